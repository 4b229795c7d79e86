//! The links' inbox, which passes each message to its protocol.

use weft_transport::{Inbox, Peer};

use super::State;
use crate::pending::Operation;
use crate::transfer::{Held, Stage};
use crate::wire::{Envelope, Flow, Head};

impl State {
    /// Takes a message of any kind. Like each function that it calls, it returns `None` for one that is malformed or
    /// does not suit the stage of its transfer.
    #[inline(never)]
    fn dispatch(&mut self, peer: Peer, message: &[u8]) -> Option<()> {
        self.transfers.events += 1;
        let (mut head, payload) = Head::read(message)?;
        if let Head::Eager(envelope)
        | Head::Synchronous(envelope, _)
        | Head::Rts(envelope, _)
        | Head::Fragmented { to: envelope, .. } = &mut head
            && envelope.source == Envelope::SENDER
        {
            envelope.source = peer;
        }
        match head {
            Head::Eager(envelope) => self.arrive_eager(peer, envelope, payload, None),
            Head::Synchronous(envelope, send) => self.arrive_eager(peer, envelope, payload, Some(send)),
            Head::Rts(envelope, rts) => self.arrive_rts(peer, envelope, rts, payload),
            Head::Cts { send, receive, len, delivery } => {
                self.arrive_cts(peer, send, receive, len, delivery)?
            }
            Head::Data { send, .. } if self.rescues.is_stopped(peer, send) => {}
            Head::Data { receive, .. } => self.arrive_data(receive, payload)?,
            Head::Stop { send } => self.arrive_stop(peer, send),
            Head::Fragmented { to, send, len } => self.begin_fragments(peer, to, send, len as usize)?,
            Head::Fragment => self.arrive_fragment(peer, payload)?,
            Head::Ack { send } => self.arrive_ack(peer, send)?,
            Head::Cancel { send } => self.arrive_cancel(peer, send),
            Head::Cancelled { send } => self.arrive_cancelled(peer, send)?,
            Head::Flow(flow, amount) => self.arrive_flow(peer, flow, amount),
            Head::Active(handler, header) => self.arrive_active(peer, handler, header, payload)?,
            Head::Revoke(name) => self.arrive_revocation(name, payload)?,
        }
        Some(())
    }

    /// Does what [`Inbox::message`] does, without adding its code to the caller's.
    #[inline(never)]
    pub(super) fn arrive_out_of_line(&mut self, peer: Peer, bytes: &[u8]) {
        self.message(peer, bytes);
    }

    /// Ends a send whose receiver needs nothing more from it.
    pub(super) fn arrive_ack(&mut self, peer: Peer, send: u32) -> Option<()> {
        let transfer = self.transfers.get_mut(send)?;
        let len = transfer.span.len();
        match transfer.stage {
            Stage::SendingFragments { peer: to, ref mut is_matched, .. } if to == peer && !*is_matched => {
                *is_matched = true;
                self.free_fragment_room(peer, len);
            }
            Stage::Unmatched { peer: to, holds } if to == peer => match holds {
                Held::Nothing => self.transfers.finish(send),
                Held::Exposure(key) => self.answer_from(peer, send, Stage::Withdrawing(key)),
                Held::FragmentRoom => {
                    self.free_fragment_room(peer, len);
                    self.transfers.finish(send);
                }
            },
            _ => return None,
        }
        self.cancellations.forget(peer, send);
        Some(())
    }

    fn arrive_flow(&mut self, peer: Peer, flow: Flow, amount: u32) {
        let account = &mut self.peers[peer].account;
        if let Some((flow, amount)) = self.ledger.receive(peer, account, flow, amount) {
            self.answer(peer, Operation::Control(Head::Flow(flow, amount)));
        }
        self.pending.unblock(peer);
        if flow == Flow::Request {
            for (borrower, loan) in self.ledger.sweep() {
                self.answer(borrower, Operation::Control(Head::Flow(Flow::Recall, loan)));
            }
        }
    }

    #[cold]
    fn note_offender(&mut self, peer: Peer) {
        self.offender = Some(peer);
        // The job is ended where pending operations are worked off, and an empty queue leads there.
        self.pending.of(peer);
    }
}

impl Inbox for State {
    #[inline(always)]
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.arrivals[from as usize] += 1;
        if let Some((envelope, payload)) = Head::read_eager(bytes) {
            self.arrive_eager(from, envelope, payload, None);
        } else if self.dispatch(from, bytes).is_none() {
            self.note_offender(from);
        }
    }

    #[inline(always)]
    fn is_impatient(&self) -> bool {
        self.pending.has_work()
    }

    fn foreign_message(&mut self, from: Peer, bytes: &[u8]) {
        self.peers.make_room_for(from);
        if self.dispatch(from, bytes).is_none() {
            self.note_offender(from);
        }
    }

    fn connections_changed(&mut self) {
        self.transfers.events += 1;
    }

    fn access_finished(&mut self, token: u64, fetched: u64) {
        self.transfers.events += 1;
        self.handlers.access_finished(token, fetched);
    }

    fn read_finished(&mut self, receive: u32, success: bool) {
        self.finish_read(receive, success);
    }
}
