//! Sends messages on a connection.
//!
//! On an idle link each message is a packet and leaves at once. On a busy one the packet is held so that later
//! messages can join it, until the link has drained, the packet is full, or the progress thread's short timer ends.

use super::connection::{Connection, Work};
use super::draft::Draft;
use super::outbox::Outbox;
use super::packet::{ANNOUNCES_RING, CLOSING, STARVED, Trailer, WORD};
use super::queues::Request;
use super::ring;
use super::sys::IBV_WR_RDMA_WRITE;

/// How many unacknowledged packets make a link busy: another would only queue behind them.
pub const BUSY: u32 = 6;

impl Connection {
    /// Returns a packet with room for a message of `len` bytes.
    #[inline]
    pub fn draft(&mut self, outbox: &mut Outbox, len: usize) -> Option<Draft> {
        if let Some(held) = self.held.take_if(|held| held.has_room_for(len)) {
            return Some(held);
        }
        self.flush();
        self.may_start_packet(outbox).then(|| outbox.draft())?
    }

    #[inline]
    pub fn may_start_packet(&self, outbox: &Outbox) -> bool {
        self.credits.spare() > 0 && self.has_room(outbox)
    }

    #[inline]
    pub fn flush(&mut self) {
        if let Some(held @ Draft { booked: Some(trailer), .. }) = self.held.take() {
            self.post_packet(held, trailer, false);
        }
    }

    /// Whether a packet that is held should stay so.
    pub fn is_still_busy(&self) -> bool {
        self.packets_under_way > BUSY || self.credits.spare() == 0
    }

    /// Takes back a draft to which a message has been added.
    #[inline]
    pub fn commit(&mut self, outbox: &mut Outbox, mut draft: Draft) {
        if let Some(trailer) = draft.booked {
            outbox.counters.coalesced += 1;
            if self.is_still_busy() {
                return self.hold(outbox, draft);
            }
            return self.post_packet(draft, trailer, false);
        }
        let by_ring = self.ring.as_ref().is_some_and(|ring| ring.takes(draft.len()))
            && !outbox.rails.keep_alive.is_asleep(self.peer);
        let is_last = !by_ring && self.credits.spare() == 1;
        if (self.packets_under_way < BUSY && !is_last) || draft.is_half_full() {
            return self.send_messages(outbox, draft, by_ring);
        }
        outbox.counters.packets += 1;
        // It repays nothing, or two sides could each hold the credits that the other waits for.
        self.credits.spend();
        self.book(outbox, Work::Packet);
        draft.booked = Some(self.next_trailer(if is_last { STARVED } else { 0 }));
        self.hold(outbox, draft);
    }

    /// Sends a packet of messages that was made while there was no connection for it, if there is room.
    pub fn send_waiting(&mut self, outbox: &mut Outbox, messages: &[u8]) -> bool {
        let Some(mut draft) = self.may_start_packet(outbox).then(|| outbox.draft()).flatten() else {
            return false;
        };
        draft.extend(messages.len()).copy_from_slice(messages);
        self.send_messages(outbox, draft, false);
        true
    }

    #[inline]
    fn send_messages(&mut self, outbox: &mut Outbox, draft: Draft, by_ring: bool) {
        outbox.counters.packets += 1;
        outbox.counters.ring_writes += u64::from(by_ring);
        outbox.counters.inline += u64::from(draft.len() as u32 <= self.endpoint.pair.inline);
        let is_last = !by_ring && self.credits.spare() == 1;
        self.dispatch(outbox, draft, if is_last { STARVED } else { 0 }, by_ring);
    }

    fn hold(&mut self, outbox: &Outbox, draft: Draft) {
        self.held = Some(draft);
        outbox.summons.raise(&outbox.summons.flush_is_due);
    }

    fn next_trailer(&mut self, flags: u8) -> Trailer {
        let sequence = self.sequence;
        self.sequence = sequence.wrapping_add(1);
        Trailer { sequence, flags, ..Trailer::default() }
    }

    #[inline]
    fn dispatch(&mut self, outbox: &mut Outbox, draft: Draft, flags: u8, by_ring: bool) {
        let slots = self.inbound.ring.as_mut().map_or(0, ring::Reader::repay);
        let trailer = Trailer { credits: self.credits.repay(), slots, ..self.next_trailer(flags) };
        if !by_ring && flags & CLOSING == 0 {
            self.credits.spend();
        }
        self.book(outbox, Work::Packet);
        self.post_packet(draft, trailer, by_ring);
    }

    /// Posts a packet that is booked. Even if it goes inline its buffer is kept, since another connection may have to
    /// repeat it.
    #[inline]
    fn post_packet(&mut self, mut draft: Draft, trailer: Trailer, by_ring: bool) {
        let mut request = Request::send(draft.seal(self.path.ours, trailer));
        request.is_solicited = trailer.flags == CLOSING;
        if let Some(ring) = self.ring.as_mut().filter(|_| by_ring) {
            (request.opcode, request.remote) = (IBV_WR_RDMA_WRITE, ring.claim(draft.len()));
        }
        let messages = if trailer.flags & ANNOUNCES_RING == 0 { draft.len() - WORD } else { 0 };
        self.lent.push_back((draft.buffer, messages));
        // SAFETY: the buffer stays in `lent` until the request completes.
        self.submit(Work::Packet, |pair, id| unsafe { pair.post(Request { id, ..request }) });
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
