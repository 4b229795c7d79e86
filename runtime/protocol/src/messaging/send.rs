//! Starting a send: the choice of its protocol, and the eager one.

use weft_datatype::Span;
use weft_transport::Peer;

use super::{Messaging, transmit};
use crate::credit::{Shortage, cost};
use crate::pending::Operation;
use crate::transfer::{Held, Stage};
use crate::wire::{Envelope, Flow, HEADER, Head};

/// The length of the longest head of an eager message.
const LONGEST_EAGER_HEAD: usize = HEADER + 8;
const LONGEST_EAGER: usize = 1 << 30;
/// The length from which a message to this rank itself looks for its receive. A shorter one is as quickly queued.
const HANDED_OVER_FROM: usize = 256;

impl Messaging {
    /// Starts a send. Returns the transfer to wait for, unless the message has gone already.
    #[inline(always)]
    pub fn send(&mut self, peer: Peer, envelope: Envelope, span: &Span, is_synchronous: bool) -> Option<u32> {
        let len = span.len();
        if len >= HANDED_OVER_FROM && peer == self.links.rank() && self.hands_over(envelope, &span.clone()) {
            return None;
        }
        let state = &mut self.state.peers[peer];
        if state.may_go_at_once(len)
            && !is_synchronous
            && let Some(credit) = state.account.credit.checked_sub(cost(len))
            && self.links.send(
                peer,
                HEADER + len,
                #[inline(always)]
                |room| span.read(0, Head::Eager(envelope).write(room)),
            )
        {
            state.account.credit = credit;
            return None;
        }
        Some(self.send_slowly(peer, envelope, span.clone(), is_synchronous))
    }

    /// Copies a message to this rank itself straight into its receive. Returns `false` if none is posted.
    #[inline(never)]
    fn hands_over(&mut self, envelope: Envelope, span: &Span) -> bool {
        let rank = self.links.rank();
        // Earlier messages must be matched first.
        self.links.poll_loopback(&mut self.state);
        self.work_if_pending();
        if self.state.peers[rank].has_pending() || self.links.to(rank).holds_any_from(rank) {
            return false;
        }
        let Some(id) = self.state.matching.queues(envelope.context).posted.take(&envelope) else {
            return false;
        };
        let receive = &mut self.state.transfers[id];
        receive.matched(envelope, span.len());
        receive.span.copy_from(span);
        self.state.transfers.finish(id);
        true
    }

    #[inline(never)]
    fn send_slowly(&mut self, peer: Peer, envelope: Envelope, span: Span, is_synchronous: bool) -> u32 {
        let state = &mut self.state.peers[peer];
        if !state.knows_longest_eager() {
            let longest = self.links.limits(peer).eager.saturating_sub(LONGEST_EAGER_HEAD);
            state.set_longest_eager(Some(longest.min(LONGEST_EAGER) as u32));
        }
        if state.is_short(span.len()) && state.account.credit < cost(span.len()) {
            // Credit may be waiting to be read.
            self.progress();
        }
        let serial = self.state.next_serial;
        self.state.next_serial += 1;
        let id = self.state.transfers.begin(span, Stage::Queued { peer, envelope, is_synchronous, serial });
        if self.state.peers[peer].has_pending() || !self.advance(peer, id) {
            let operation = match self.state.transfers[id].stage {
                Stage::Queued { .. } => Operation::Start { send: id, serial },
                _ => Operation::Advance(id),
            };
            self.state.queue(peer, operation);
        }
        id
    }

    /// Chooses a queued send's protocol, and sends its first message. Returns whether it has nothing more to send.
    pub(super) fn start_send(
        &mut self,
        peer: Peer,
        id: u32,
        envelope: Envelope,
        is_synchronous: bool,
        serial: u64,
    ) -> bool {
        let state = self.state.peers[peer];
        let len = self.state.transfers[id].span.len();
        if !state.is_short(len) {
            return match self.may_send_fragments(peer, id) {
                true => self.start_fragments(peer, id, envelope),
                false => self.send_rts(peer, id, envelope),
            };
        }
        if state.account.credit >= cost(len) {
            return self.send_eagerly(peer, id, envelope, is_synchronous);
        }
        match self.state.ledger.shortage(peer, serial, len) {
            Shortage::Ask => {
                let request = Head::Flow(Flow::Request, cost(len) - state.account.credit);
                if transmit(&mut self.links, peer, request, &Span::EMPTY) {
                    self.state.ledger.note_request(peer, self.state.next_serial);
                }
                false
            }
            Shortage::Wait if !self.is_gone(peer) => false,
            _ => self.send_rts(peer, id, envelope),
        }
    }

    /// Whether only a flow-control message from `peer` can let this operation go on.
    pub(super) fn waits_for_credit(&self, peer: Peer, operation: &Operation) -> bool {
        let Operation::Start { send, .. } = *operation else { return false };
        let state = &self.state.peers[peer];
        let len = self.state.transfers[send].span.len();
        state.is_short(len) && state.account.credit < cost(len) && self.state.ledger.awaits_answer(peer)
    }

    /// Lets the sends go on that wait for credit from peers who have left. It is for a rank that is about to sleep.
    pub(crate) fn give_up_on_credit_from_leavers(&mut self) {
        for peer in self.state.pending.blocked_peers() {
            if self.is_gone(peer) {
                self.state.pending.unblock(peer);
            }
        }
    }

    /// Whether `peer` will answer nothing more.
    fn is_gone(&mut self, peer: Peer) -> bool {
        self.links.has_left(peer) || self.links.connection_table().absence(peer).is_some()
    }

    /// The eager protocol sends the whole message with its envelope. Returns whether the link had room.
    fn send_eagerly(&mut self, peer: Peer, id: u32, envelope: Envelope, is_synchronous: bool) -> bool {
        let transfer = &mut self.state.transfers[id];
        let head = if is_synchronous { Head::Synchronous(envelope, id) } else { Head::Eager(envelope) };
        if !transmit(&mut self.links, peer, head, &transfer.span) {
            return false;
        }
        self.state.peers[peer].account.credit -= cost(transfer.span.len());
        if is_synchronous {
            transfer.stage = Stage::Unmatched { peer, holds: Held::Nothing };
        } else {
            self.state.transfers.finish(id);
        }
        true
    }
}
