//! Cancelling sends and receives. A send that has been announced asks its receiver to drop it, and either ends as
//! cancelled or has been matched meanwhile.

use std::collections::{BTreeMap, BTreeSet};

use weft_transport::Peer;

use super::{Messaging, State};
use crate::pending::Operation;
use crate::transfer::Stage;
use crate::wire::Head;

/// The sends that each peer has been asked to drop. A process that has finalized its sessions may exit before its
/// peers, and then answers nothing.
#[derive(Default)]
pub(super) struct Cancellations(BTreeMap<Peer, BTreeSet<u32>>);

impl Cancellations {
    /// Notes that `peer` has answered this send in some way.
    pub fn forget(&mut self, peer: Peer, send: u32) {
        if let Some(sends) = self.0.get_mut(&peer) {
            sends.remove(&send);
        }
    }
}

impl State {
    pub(super) fn cancel(&mut self, id: u32) {
        match self.transfers[id].stage {
            Stage::Posted => {
                self.matching.cancel_receive(id);
                self.transfers.finish_cancelled(id);
            }
            Stage::Queued { peer, .. } => {
                // Its pending operation is skipped when its turn comes.
                self.pending.unblock(peer);
                self.transfers.finish_cancelled(id);
            }
            Stage::Unmatched { peer, .. } | Stage::SendingFragments { peer, is_matched: false, .. } => {
                self.queue(peer, Operation::Control(Head::Cancel { send: id }));
                self.cancellations.0.entry(peer).or_default().insert(id);
            }
            _ => {}
        }
    }

    pub(super) fn arrive_cancel(&mut self, peer: Peer, send: u32) {
        if self.drop_unexpected(peer, send) {
            self.answer(peer, Operation::Control(Head::Cancelled { send }));
        }
    }

    /// Ends a send whose message the receiver has dropped.
    pub(super) fn arrive_cancelled(&mut self, peer: Peer, send: u32) -> Option<()> {
        self.transfers.get_mut(send)?.outcome.cancelled = true;
        self.arrive_ack(peer, send)
    }
}

impl Messaging {
    /// Cancels the transfer if it is not matched yet. Either way it will be done.
    pub fn cancel(&mut self, id: u32) {
        self.state.cancel(id);
    }

    /// Ends the cancelled sends whose receivers have left. Had they matched one, they would have said so before.
    pub(crate) fn settle_cancellations(&mut self) {
        let asked = &mut self.state.cancellations.0;
        asked.retain(|_, sends| !sends.is_empty());
        let of_leavers = asked.iter().filter(|(peer, _)| self.links.has_left(**peer));
        let sends =
            Vec::from_iter(of_leavers.flat_map(|(peer, sends)| sends.iter().map(|send| (*peer, *send))));
        for (peer, send) in sends {
            if let Stage::Unmatched { .. } = self.state.transfers[send].stage {
                self.state.arrive_cancelled(peer, send);
            }
        }
    }
}
