//! Revoked communicators, whose operations end with an error in place of waiting.

use std::collections::BTreeSet;
use std::task::Waker;

use weft_transport::Peer;

use super::{Messaging, State};
use crate::lane::Lane;
use crate::pending::Operation;
use crate::transfer::{Outcome, Stage};
use crate::wire::Head;

pub(super) struct Revocations {
    /// The names of revoked communicators. One may be heard of before it is made, or after it is freed.
    names: BTreeSet<u64>,
    /// The names that the engine has yet to hear of, and the waker that tells it to look.
    news: Vec<u64>,
    engine: Waker,
}

impl Revocations {
    pub fn new(engine: Waker) -> Revocations {
        Revocations { names: BTreeSet::new(), news: Vec::new(), engine }
    }
}

impl State {
    pub(super) fn revoke(&mut self, name: u64) {
        if !self.revocations.names.insert(name) {
            return;
        }
        self.transfers.events += 1;
        self.revocations.news.push(name);
        self.revocations.engine.wake_by_ref();
        for id in self.transfers.labelled_on(name) {
            let transfer = &mut self.transfers[id];
            // A message that has been matched goes on to its end.
            if let Stage::Posted
            | Stage::Queued { .. }
            | Stage::Unmatched { .. }
            | Stage::SendingFragments { is_matched: false, .. } = transfer.stage
            {
                transfer.outcome = Outcome::REVOKED;
                self.cancel(id);
            }
        }
    }
}

impl Messaging {
    /// Revokes the communicator of this name here, and tells its other members.
    pub fn revoke(&mut self, name: u64, others: impl Iterator<Item = Peer>) {
        if !self.is_revoked(name) {
            self.state.revoke(name);
            others.for_each(|peer| self.state.answer(peer, Operation::Control(Head::Revoke(name))));
        }
    }

    #[inline(always)]
    pub(crate) fn is_revoked(&self, context: u64) -> bool {
        let names = &self.state.revocations.names;
        !names.is_empty() && names.contains(&Lane::name_of(context))
    }

    /// Returns the names that have been revoked since the last call.
    pub(crate) fn take_revocations(&mut self) -> Vec<u64> {
        std::mem::take(&mut self.state.revocations.news)
    }

    /// Begins to collect the unfinished transfers that their owners give up.
    pub(crate) fn begin_recall(&mut self) {
        self.state.transfers.recalled = Some(Vec::new());
    }

    /// Cancels the transfers that were collected, and makes them the caller's to await.
    pub(crate) fn end_recall(&mut self) -> Vec<u32> {
        let recalled = self.state.transfers.recalled.take().unwrap_or_default();
        recalled.iter().for_each(|id| self.state.cancel(*id));
        recalled
    }
}
