//! Revoked communicators, whose operations end with an error in place of waiting.

use std::collections::BTreeSet;
use std::task::Waker;

use weft_transport::{Links, Peer};

use super::{Messaging, State};
use crate::lane::Lane;
use crate::pending::Operation;
use crate::transfer::{Outcome, Stage};
use crate::wire::{HEADER, Head};

/// The most peers that one rank tells of a revocation, where they can pass it on.
const FAN_OUT: usize = 128;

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

/// Sends the news with `others`, in as many messages as that takes. Returns whether all have gone.
pub(super) fn send_news(links: &mut Links, peer: Peer, name: u64, others: &mut Vec<Peer>) -> bool {
    while !links.has_left(peer) {
        let rest = others.len().saturating_sub((links.limits(peer).fragment - HEADER) / size_of::<Peer>());
        let list = Vec::from_iter(others[rest..].iter().flat_map(|other| other.to_le_bytes()));
        if !links
            .send(peer, HEADER + list.len(), |room| Head::Revoke(name).write(room).copy_from_slice(&list))
        {
            return links.has_left(peer);
        }
        others.truncate(rest);
        if others.is_empty() {
            break;
        }
    }
    true
}

impl State {
    pub(super) fn arrive_revocation(&mut self, name: u64, others: &[u8]) -> Option<()> {
        let (others, []) = others.as_chunks() else { return None };
        let rank_of_job = |bytes: &[u8; 4]| {
            Some(Peer::from_le_bytes(*bytes)).filter(|peer| (*peer as usize) < self.arrivals.len())
        };
        let others: Vec<_> = others.iter().map(rank_of_job).collect::<Option<_>>()?;
        self.revoke(name);
        self.spread_revocation(name, &others, FAN_OUT);
        Some(())
    }

    /// Tells at most `fan_out` of `others`, each of which tells its share of the rest.
    fn spread_revocation(&mut self, name: u64, others: &[Peer], fan_out: usize) {
        for share in others.chunks(others.len().div_ceil(fan_out).max(1)) {
            self.answer(share[0], Operation::Revoke { name, others: share[1..].into() });
        }
    }

    fn revoke(&mut self, name: u64) {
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
    /// Revokes the communicator of this name here, and tells its other members. They pass the news on only `by_relay`,
    /// for which they must all be ranks of this job that stay in MPI for as long as any of them does.
    pub fn revoke(&mut self, name: u64, others: &[Peer], by_relay: bool) {
        if !self.is_revoked(name) {
            self.state.revoke(name);
            self.state.spread_revocation(name, others, if by_relay { FAN_OUT } else { usize::MAX });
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
