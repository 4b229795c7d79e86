//! Bringing messages to rest, before the links are closed or replaced.
//!
//! For a checkpoint, the messages that have arrived or been announced stay where they are.

use super::Messaging;
use crate::transfer::{Held, Stage, Unattended};

/// A rank's counts of messages. Once the job's sums agree twice running, and every rank is idle, nothing is in flight.
pub struct Tally {
    pub sent: u64,
    pub received: u64,
    pub is_idle: bool,
}

impl Messaging {
    pub(crate) fn tally(&self) -> Tally {
        let received = self.state.arrivals.iter().sum();
        Tally { sent: self.links.messages_sent(), received, is_idle: self.is_idle() }
    }

    /// Whether only a new message can give this rank something to do.
    pub(super) fn is_idle(&self) -> bool {
        self.state.rendezvous.reads == 0 && !self.has_pending() && !self.state.handlers.use_device()
    }

    pub(crate) fn has_pending(&self) -> bool {
        !self.state.pending.is_empty()
    }

    /// Whether there is anything to send, or a transfer that its owner has yet to collect.
    pub(crate) fn has_work_under_way(&self) -> bool {
        self.has_pending() || !self.state.transfers.is_empty()
    }

    /// Returns the unattended transfers that a peer may be waiting for. The buffered ones count only `with_buffered`.
    pub(crate) fn unflushed(&self, with_buffered: bool) -> Vec<u32> {
        let wanted =
            self.state.transfers.unattended().filter(|(_, why)| with_buffered || *why == Unattended::Freed);
        wanted.map(|(id, _)| id).filter(|id| self.is_unflushed(*id)).collect()
    }

    pub(crate) fn is_unflushed(&self, id: u32) -> bool {
        self.state.transfers.is_unattended(id)
            && match self.state.transfers[id].stage {
                Stage::Posted => false,
                Stage::Unmatched { peer, .. } | Stage::Reading { peer, .. } => {
                    self.links.connection_table().absence(peer).is_none()
                }
                _ => true,
            }
    }

    /// Returns how often checkpoints have replaced the links.
    pub(crate) fn rebuilds(&self) -> u32 {
        self.state.rendezvous.rebuilds
    }

    /// Withdraws the buffers of unmatched sends, once nothing is in flight. Their receivers will ask for the data.
    pub(crate) fn withdraw_exposed_memory(&mut self) {
        let exposed = self.state.transfers.all().filter_map(|(id, transfer)| match transfer.stage {
            Stage::Unmatched { peer, holds: Held::Exposure(key) } => Some((id, peer, key)),
            _ => None,
        });
        for (id, peer, key) in Vec::from_iter(exposed) {
            self.links.to(peer).withdraw(key);
            self.state.transfers[id].stage = Stage::Unmatched { peer, holds: Held::Nothing };
        }
    }

    /// Frees the hash tables, once nothing more will be matched.
    pub(crate) fn free_hash_tables(&mut self) {
        let state = &mut self.state;
        (state.matching, state.gpu, state.handlers, state.pending) = Default::default();
        state.ledger.reset();
    }

    /// Gives up the transports. The next ones may have other limits, and they know no key of these.
    pub(crate) fn release_links(&mut self) {
        self.links.release();
        self.state.arrivals = vec![0; self.state.arrivals.len()];
        self.state.rendezvous.rebuilds += 1;
        self.state.rescues = Default::default();
        self.state.fragments.reset();
        self.state.peers.met().for_each(|peer| peer.set_longest_eager(None));
    }

    /// Starts afresh with every peer, after all of them have closed their links.
    pub(crate) fn forget_peers(&mut self) {
        let state = &mut self.state;
        state.pending = Default::default();
        state.rescues = Default::default();
        state.arrivals = vec![0; state.arrivals.len()];
        state.fragments.reset();
        state.ledger.reset();
        state.peers.forget_all();
    }
}
