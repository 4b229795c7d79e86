//! Messages of middling length that go in pieces without being asked for, which saves a round trip.
//!
//! A receiver that has found pieces to be quickest lets its sender push a number of messages. The one after them is
//! offered again, so the receiver goes on timing. Nothing else that can be matched comes between a message's pieces.
//!
//! A clock decides on pushes, so they must not change what a program can see. A pushed send therefore ends only when
//! it is matched, as an offered one does, and pushes have room of their own, apart from the budget for short messages.

use weft_transport::Peer;

use super::depart::Chore;
use super::transfer::Stage;
use super::trial::Task;
use super::wire::{Envelope, HEADER, Head};
use super::{Messaging, State};

pub const PUSHES: u8 = 32;
/// Beyond this, the round trip hardly counts, and a copy for a receive that is not yet posted would.
pub const LONGEST_PUSH: usize = 128 << 10;

/// The receiver is idle during the first piece and the sender during the last, so a short message needs short ones.
const SHORT_PIECE: usize = 16 << 10;

/// How much of a sender's share of the receiver's memory is set aside for pushes.
pub fn room_within(share: u32) -> u32 {
    let room = (share as usize / 8).min(usize::from(PUSHES) * LONGEST_PUSH);
    (room - room % SHORT_PIECE) as u32
}

/// A message whose pieces are coming.
pub struct Inflow {
    peer: Peer,
    send: u32,
    len: usize,
    got: usize,
    landing: Landing,
}

enum Landing {
    Receive(u32),
    /// It is matched once it is whole.
    Held(Envelope, Vec<u8>),
}

impl Messaging {
    /// For a send that may be pushed. Returns whether all of it has gone; if not, it is called again.
    pub(super) fn push(&mut self, id: u32) -> bool {
        let (links, transfer) = (&mut self.links, &mut self.state.transfers[id]);
        let len = transfer.span.len();
        if let Stage::Queued(peer, envelope, _) = transfer.stage {
            let head = Head::Push { to: envelope, send: id, len: len as u32 };
            if !links.send(peer, head.len(), |room| _ = head.write(room)) {
                return false;
            }
            let state = &mut self.state.peers[peer as usize];
            (state.pushes, state.pushed) = (state.pushes - 1, state.pushed + len as u32);
            (transfer.stage, transfer.is_pushed) = (Stage::Pushing(peer, 0, false), true);
        }
        while let Stage::Pushing(peer, sent, is_matched) = transfer.stage {
            let piece = (links.limits(peer).fragment - HEADER)
                .min(SHORT_PIECE.max((len / 4).next_multiple_of(4096)))
                .min(len - sent);
            if !links.send(peer, HEADER + piece, |room| transfer.span.read(sent, Head::Pushed.write(room))) {
                return false;
            }
            if sent + piece < len {
                transfer.stage = Stage::Pushing(peer, sent + piece, is_matched);
            } else if is_matched {
                self.state.transfers.finish(id);
                break;
            } else {
                transfer.stage = Stage::Offered(peer, None);
            }
        }
        true
    }
}

impl State {
    /// `None` if it makes no sense.
    pub(super) fn begin_inflow(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        send: u32,
        len: usize,
    ) -> Option<()> {
        if !(1..=LONGEST_PUSH).contains(&len) || self.inflows.iter().any(|inflow| inflow.peer == peer) {
            return None;
        }
        let landing = match self.queues(envelope.context).posted.take(&envelope) {
            Some(id) => {
                self.transfers[id].matched(envelope, len);
                self.transfers[id].stage = Stage::Pushed;
                // It travels while the pieces do, so the sender need not wait for it.
                self.queue_first(peer, Chore::Tell(Head::Received { send }));
                Landing::Receive(id)
            }
            None => Landing::Held(envelope, Vec::with_capacity(len)),
        };
        let is_folded = matches!(landing, Landing::Receive(id) if self.transfers[id].fold.is_some());
        self.trial.count_push(Task { len, is_folded });
        self.inflows.push(Inflow { peer, send, len, got: 0, landing });
        Some(())
    }

    /// `None` if it makes no sense.
    pub(super) fn continue_inflow(&mut self, peer: Peer, piece: &[u8]) -> Option<()> {
        let place = self.inflows.iter().position(|it| it.peer == peer && piece.len() <= it.len - it.got)?;
        let inflow = &mut self.inflows[place];
        match &mut inflow.landing {
            Landing::Receive(id) => {
                let transfer = &self.transfers[*id];
                let position = inflow.got.min(transfer.outcome.kept);
                let kept = &piece[..piece.len().min(transfer.outcome.kept - position)];
                match &transfer.fold {
                    Some(fold) => fold.absorb(position, kept, false),
                    None if kept.is_empty() => {}
                    None => self.devices.write(*id, &transfer.span, position, transfer.outcome.kept, kept),
                }
            }
            Landing::Held(_, payload) => payload.extend_from_slice(piece),
        }
        inflow.got += piece.len();
        self.trial.note_piece(piece.len());
        if inflow.got == inflow.len {
            match self.inflows.swap_remove(place) {
                Inflow { landing: Landing::Receive(id), send, .. } => self.end_inflow(peer, send, id),
                Inflow { landing: Landing::Held(envelope, payload), send, .. } => {
                    self.arrive_pushed(peer, envelope, payload, send)
                }
            }
        }
        Some(())
    }

    /// The receive must not end before its sender has been told, since its owner may not be back for long.
    fn end_inflow(&mut self, peer: Peer, send: u32, receive: u32) {
        let is_it =
            |chore: &&mut Chore| matches!(chore, Chore::Tell(head) if *head == Head::Received { send });
        let waiting = self.peers[peer as usize].backlog.then(|| self.chores.of(peer));
        match waiting.and_then(|chores| chores.iter_mut().find(is_it)) {
            Some(chore) => {
                *chore = Chore::Acknowledge { send, receive };
                self.transfers[receive].stage = Stage::Acknowledging;
            }
            None => self.transfers.finish(receive),
        }
    }
}
