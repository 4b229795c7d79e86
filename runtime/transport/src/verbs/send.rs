//! Sends messages on a connection.
//!
//! On an idle link each message is a packet and leaves at once. On a busy one the packet is held so that later
//! messages can join it, until the link has drained, the packet is full, or the connection manager's short timer
//! ends.

use super::connection::{Connection, Work};
use super::draft::Draft;
use super::outbox::Outbox;
use super::packet::{STARVED, Trailer};
use super::queues::Request;
use super::ring;
use super::shared::lock;
use super::sys::IBV_WR_RDMA_WRITE;

/// How many unacknowledged packets make a link busy: another would only queue behind them.
pub const BUSY: u32 = 6;

impl Connection {
    /// Returns a packet with room for a message of `len` bytes.
    #[inline]
    pub fn draft(&mut self, outbox: &mut Outbox, len: usize) -> Option<Draft> {
        match self.take_held() {
            Some(held) if held.has_room_for(len) => return Some(held),
            Some(held) => self.health.check(held.post(&self.endpoint.pair)),
            None => {}
        }
        self.may_start_packet(outbox).then(|| outbox.draft())?
    }

    #[inline]
    pub fn may_start_packet(&self, outbox: &Outbox) -> bool {
        self.credits.spare() > 0 && self.has_room(outbox)
    }

    #[inline]
    fn take_held(&mut self) -> Option<Draft> {
        std::mem::take(&mut self.is_holding).then(|| lock(&self.endpoint.held).take())?
    }

    pub fn flush(&mut self) {
        if let Some(held) = self.take_held() {
            self.health.check(held.post(&self.endpoint.pair));
        }
    }

    /// Whether a packet that is held should stay so.
    pub fn is_still_busy(&self) -> bool {
        self.packets_under_way > BUSY || self.credits.spare() == 0
    }

    /// Takes back a draft to which a message has been added.
    #[inline]
    pub fn commit(&mut self, outbox: &mut Outbox, mut draft: Draft) {
        if draft.booked.is_some() {
            outbox.counters.coalesced += 1;
            if self.is_still_busy() {
                return self.hold(outbox, draft);
            }
            return self.health.check(draft.post(&self.endpoint.pair));
        }
        outbox.counters.packets += 1;
        let by_ring = self.ring.as_ref().is_some_and(|ring| ring.takes(draft.len()))
            && !outbox.shared.keep_alive.is_asleep(self.peer);
        let is_last = !by_ring && self.credits.spare() == 1;
        let flags = if is_last { STARVED } else { 0 };
        if (self.packets_under_way < BUSY && !is_last) || draft.is_half_full() {
            outbox.counters.ring_writes += u64::from(by_ring);
            outbox.counters.inline += u64::from(draft.len() as u32 <= self.endpoint.pair.inline);
            return self.dispatch(outbox, draft, flags, by_ring);
        }
        // It repays nothing, or two sides could each hold the credits that the other waits for.
        self.credits.spend();
        self.lent.push_back(draft.buffer.id());
        draft.booked = Some((self.next_trailer(flags), self.book(outbox, Work::Packet)));
        self.hold(outbox, draft);
    }

    fn hold(&mut self, outbox: &Outbox, draft: Draft) {
        *lock(&self.endpoint.held) = Some(draft);
        self.is_holding = true;
        outbox.shared.schedule_flush();
    }

    fn next_trailer(&mut self, flags: u8) -> Trailer {
        let sequence = self.sequence;
        self.sequence = sequence.wrapping_add(1);
        Trailer { sequence, flags, ..Trailer::default() }
    }

    #[inline]
    fn dispatch(&mut self, outbox: &mut Outbox, mut draft: Draft, flags: u8, by_ring: bool) {
        let slots = self.inbound.ring.as_mut().map_or(0, ring::Reader::repay);
        let trailer = Trailer { credits: self.credits.repay(), slots, ..self.next_trailer(flags) };
        let mut request = Request::send(draft.seal(trailer), None);
        match self.ring.as_mut().filter(|_| by_ring) {
            Some(ring) => (request.opcode, request.remote) = (IBV_WR_RDMA_WRITE, ring.claim(draft.len())),
            None => self.credits.spend(),
        }
        let is_inline = request.local.length <= self.endpoint.pair.inline;
        // SAFETY: unless the bytes go inline, their buffer stays in `lent` until the request completes.
        unsafe { self.post(outbox, if is_inline { Work::InlinePacket } else { Work::Packet }, request) };
        if is_inline {
            outbox.free.push(draft.buffer);
        } else {
            self.lent.push_back(draft.buffer.id());
        }
    }

    /// Sends a packet of the transport's own, which also repays what is owed. The caller has seen to its credit.
    pub fn send_control(&mut self, outbox: &mut Outbox, flags: u8, body: &[u8]) -> bool {
        self.flush();
        let Some(mut draft) = self.has_room(outbox).then(|| outbox.draft()).flatten() else { return false };
        draft.extend(body.len()).copy_from_slice(body);
        outbox.counters.control += 1;
        self.dispatch(outbox, draft, flags, false);
        true
    }
}
