//! Revoked communicators, whose operations end with an error in place of waiting.

use weft_transport::Peer;

use super::depart::Chore;
use super::transfer::{Outcome, Stage};
use super::wire::Head;
use super::{Messaging, State};
use crate::comm::Lane;

impl State {
    pub(super) fn revoke(&mut self, name: u64) {
        if !self.revoked.insert(name) {
            return;
        }
        self.transfers.events += 1;
        for id in self.transfers.labelled_on(name) {
            let transfer = &mut self.transfers[id];
            // A message that has been matched goes on to its end.
            if let Stage::Posted | Stage::Queued(..) | Stage::Offered(..) | Stage::Pushing(_, _, false) =
                transfer.stage
            {
                transfer.outcome = Outcome::REVOKED;
                self.cancel(id);
            }
        }
    }
}

impl Messaging {
    pub fn revoke(&mut self, name: u64, others: impl Iterator<Item = Peer>) {
        if !self.is_revoked(name) {
            self.state.revoke(name);
            others.for_each(|peer| self.state.queue(peer, Chore::Tell(Head::Revoke(name))));
        }
    }

    #[inline(always)]
    pub fn is_revoked(&self, context: u64) -> bool {
        !self.state.revoked.is_empty() && self.state.revoked.contains(&(context - context % Lane::PRIVATE))
    }

    pub fn released(&self) -> Vec<u32> {
        self.state.transfers.released_ids()
    }

    /// Cancels the transfers that were released since `earlier` were, and makes them the caller's to await.
    pub fn recall(&mut self, earlier: &[u32]) -> Vec<u32> {
        let recalled =
            Vec::from_iter(self.released().into_iter().filter(|id| earlier.binary_search(id).is_err()));
        for &id in &recalled {
            self.state.transfers.retain(id);
            self.state.cancel(id);
        }
        recalled
    }
}
