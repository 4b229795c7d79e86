//! The transport as a one-sided device.

use super::Verbs;
use super::access::Task;
use super::connect::connect_to_self;
use super::keys::Shared;
use super::network::Errand;
use crate::{Access, Atomics, OneSided, Peer, Region, RemoteKey};

impl OneSided for Verbs {
    fn atomics(&self) -> Atomics {
        self.manager.shared.rails.atomics()
    }

    fn share(&mut self, memory: Region) -> Option<RemoteKey> {
        let (lease, pinned) = self.cache.share(memory)?;
        let key = self.keys.share(memory, (lease, pinned), &self.manager.shared.rails);
        if key.is_none() {
            self.cache.release(lease);
        }
        key
    }

    fn unshare(&mut self, key: RemoteKey) {
        self.cache.release(self.keys.unshare(key));
    }

    fn start(&mut self, peer: Peer, key: RemoteKey, offset: usize, access: Access, token: u64) {
        let pinned = match access {
            Access::Write(memory) | Access::Read(memory) if memory.len() >= self.cache.read_from().max(1) => {
                let held = self.cache.acquire(memory, matches!(access, Access::Read(_)));
                held.map(|(lease, pinned)| (lease, pinned.clone()))
            }
            _ => None,
        };
        let task = Task { token, access, memory: Shared(key), offset, posted: 0, pinned };
        self.change(|network| {
            network.outbox.counters.accesses.count(&access);
            if peer == network.outbox.rails.rank
                && network.main(peer).is_none()
                && let Err(fault) = connect_to_self(&network.outbox.rails).and_then(|it| network.adopt(it))
            {
                return network.ask(Errand::Fail(fault));
            }
            network.channel(peer).accesses.push_back(task);
            network.serve(peer);
        });
    }
}
