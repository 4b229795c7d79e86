//! Bringing messages to rest for a checkpoint. Those that have arrived or been offered stay where they are.

use super::Messaging;
use super::transfer::Stage;

/// Once the job's sums of these agree twice running, and every rank is idle, nothing is in flight.
pub struct Tally {
    pub sent: u64,
    pub received: u64,
    pub is_idle: bool,
}

impl Messaging {
    pub fn tally(&self) -> Tally {
        let received = self.state.arrivals.iter().sum();
        Tally { sent: self.links.messages_sent(), received, is_idle: self.is_idle() }
    }

    /// Whether only a new message can give this rank something to do.
    pub(super) fn is_idle(&self) -> bool {
        self.state.reads == 0 && self.state.chores.is_empty() && !self.state.windows.uses_device()
    }

    pub fn rebuilds(&self) -> u32 {
        self.state.rebuilds
    }

    /// Comes when nothing is in flight. Receivers will have the data of these offers copied.
    pub fn withdraw_offered_memory(&mut self) {
        let exposed = self.state.transfers.all().filter_map(|(id, transfer)| match transfer.stage {
            Stage::Offered(peer, Some(key)) => Some((id, peer, key)),
            _ => None,
        });
        for (id, peer, key) in Vec::from_iter(exposed) {
            self.links.to(peer).withdraw(key);
            self.state.transfers[id].stage = Stage::Offered(peer, None);
        }
    }

    /// Comes when nothing more will be matched.
    pub fn free_hash_tables(&mut self) {
        let state = &mut self.state;
        (state.queues, state.devices, state.windows, state.chores) = Default::default();
    }

    /// The next transports may have other limits, and they know no key of these.
    pub fn release_links(&mut self) {
        self.links.release();
        self.state.arrivals.fill(0);
        self.state.rebuilds += 1;
        self.state.peers.iter_mut().for_each(|peer| peer.eager = 0);
    }
}
