//! Takes in a connection's packets, from receive buffers and from its ring, in the order in which they were sent.
//!
//! A write into a ring wakes nobody. So a rank that is going to sleep says so in its peers' keep-alive targets, and
//! they send to its receive buffers until it has been busy again for a while.

use super::buffer::Buffer;
use super::connection::Connection;
use super::health::Cause;
use super::memory::Remote;
use super::options::Choice;
use super::outbox::Outbox;
use super::packet::{self, ANNOUNCES_RING, CLOSING, STARVED, Trailer};
use super::queues::Pair;
use super::ring;
use super::stock::Stock;
use super::sys::{IBV_WC_SUCCESS, ibv_wc};
use crate::{Fault, Inbox};

/// How many packets make their sender a busy peer.
const BUSY_AFTER: u32 = 32;

/// What the peer has been told of our ring.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Told {
    Nothing,
    Watched,
    Asleep,
}

pub struct Inbound {
    sequence: u16,
    pub ring: Option<ring::Reader>,
    told: Told,
    /// How many more packets make the peer busy, and what that count starts from. `None` if it gets no ring.
    warming: Option<(u32, u32)>,
}

impl Inbound {
    pub fn new(pair: &Pair) -> Inbound {
        let warming = match pair.queues.device.options.ring {
            Choice::On => Some((1, 1)),
            Choice::Auto if pair.places_writes_in_order() => Some((BUSY_AFTER, BUSY_AFTER)),
            _ => None,
        };
        Inbound { sequence: 0, ring: None, told: Told::Nothing, warming }
    }

    fn is_busy(&self) -> bool {
        matches!(self.warming, Some((0, _)))
    }

    pub fn wants_ring(&self) -> bool {
        self.is_busy() && self.ring.is_none()
    }

    /// Gives the peer its ring. With `None` the peer goes on without one.
    pub fn give_ring(&mut self, ring: Option<ring::Reader>) {
        self.warming = self.warming.filter(|_| ring.is_some());
        self.ring = ring;
    }
}

impl Connection {
    #[inline]
    pub fn receive(
        &mut self,
        stock: &mut Stock,
        completion: &ibv_wc,
        inbox: &mut dyn Inbox,
    ) -> Result<(), Fault> {
        // SAFETY: the completion returns a buffer.
        let mut buffer = unsafe { Buffer::from_id(completion.wr_id) };
        if completion.status != IBV_WC_SUCCESS {
            self.fail_by(completion);
            // The buffers of a queue pair's own are taken back when it is destroyed.
            if !self.endpoint.pair.queues.has_shared_receives() {
                return Ok(());
            }
        } else {
            // SAFETY: the device fills no more than it was given.
            let packet = unsafe { buffer.bytes(completion.byte_len as usize) };
            match self.take_sent(packet, inbox) {
                Some(flags) if flags & STARVED != 0 => {
                    self.credits.widen(|more| stock.lend(&mut self.claim, &self.endpoint.pair, more));
                }
                Some(_) => {}
                None => self.health.fail(Cause::Fault, "it sent a malformed packet"),
            }
        }
        self.credits.owe();
        stock.recycle(&mut self.claim, &self.endpoint.pair, buffer)
    }

    /// Takes a packet from a receive buffer, and returns its flags.
    #[inline]
    fn take_sent(&mut self, packet: &[u8], inbox: &mut dyn Inbox) -> Option<u8> {
        let (body, trailer) = packet::split(packet)?;
        // What was written before this was sent is in place by now.
        while self.inbound.sequence != trailer.sequence {
            if !self.take_written(inbox) {
                return None;
            }
        }
        if trailer.flags & ANNOUNCES_RING != 0 {
            self.ring = Some(ring::Writer::new(Remote::decode(&mut &*body)?));
        } else if !body.is_empty() && self.tally.admit() {
            packet::for_each_message(body, |message| inbox.message(self.peer, message))?;
        }
        if let Some((left, _)) = &mut self.inbound.warming {
            *left = left.saturating_sub(1);
        }
        self.take_trailer(trailer);
        Some(trailer.flags)
    }

    /// Takes the connection's next packet, if that is in the ring, and returns whether it was.
    #[inline]
    pub fn take_written(&mut self, inbox: &mut dyn Inbox) -> bool {
        let Inbound { ring: Some(ring), sequence, .. } = &mut self.inbound else { return false };
        let Some((body, trailer)) = ring.peek().filter(|(_, trailer)| trailer.sequence == *sequence) else {
            return false;
        };
        if self.tally.admit()
            && packet::for_each_message(body, |message| inbox.message(self.peer, message)).is_none()
        {
            self.health.fail(Cause::Fault, "its ring holds a malformed packet; set WEFT_VERBS_RING=off");
        }
        ring.advance();
        self.take_trailer(trailer);
        true
    }

    #[inline]
    fn take_trailer(&mut self, trailer: Trailer) {
        self.inbound.sequence = trailer.sequence.wrapping_add(1);
        self.credits.gain(trailer.credits);
        if let Some(ring) = &mut self.ring {
            ring.gain(trailer.slots);
        }
        self.health.hear();
        if trailer.flags & CLOSING != 0 {
            self.closing.hear(trailer.flags);
        }
    }

    /// Whether the peer is owed something that can be sent now.
    #[inline]
    pub fn must_reply(&self) -> bool {
        let Inbound { ring, told, .. } = &self.inbound;
        let about_ring = |ring: &ring::Reader| match told {
            Told::Asleep if self.inbound.is_busy() => true,
            _ => self.credits.spare() > 0 && (*told == Told::Nothing || ring.must_repay()),
        };
        (self.credits.must_repay() || ring.as_ref().is_some_and(about_ring)) && self.is_heard()
    }

    #[inline]
    fn is_heard(&self) -> bool {
        self.takes_work() && !self.closing.has_peer_left()
    }

    pub fn reply(&mut self, outbox: &mut Outbox) {
        match (self.inbound.told, &self.inbound.ring) {
            (Told::Nothing, Some(ring)) if self.credits.spare() > 0 => {
                if self.send_control(outbox, ANNOUNCES_RING, &ring.remote().encode()) {
                    self.inbound.told = Told::Watched;
                }
            }
            (Told::Asleep, _) if self.inbound.is_busy() => self.announce(outbox, Told::Watched),
            _ => drop(self.send_control(outbox, 0, &[])),
        }
    }

    /// Tells the peer that its ring is no longer watched. Returns whether it may have thought so until now.
    pub fn stop_watching(&mut self, outbox: &mut Outbox) -> bool {
        self.inbound.warming = self.inbound.warming.map(|(_, from)| (from, from));
        let was_watched = self.inbound.told == Told::Watched && self.is_heard();
        if was_watched {
            self.announce(outbox, Told::Asleep);
        }
        was_watched
    }

    fn announce(&mut self, outbox: &mut Outbox, state: Told) {
        let request = outbox.rails.keep_alive.announce_sleep(
            self.path.ours,
            self.keep_alive,
            outbox.rails.rank,
            state == Told::Asleep,
        );
        if self.signal(outbox, request) {
            self.inbound.told = state;
        }
    }
}
