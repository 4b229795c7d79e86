//! The one-sided device, behind keys that outlive a checkpoint.
//!
//! A key's last word is a lease of 32 bits, and the rest of that word here counts the rebuilds before it was made.
//! After a rebuild each rank shares its memory again and publishes what its old keys have become, so whoever holds
//! one never needs to know.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use weft_job::Job;

use crate::{Access, Atomics, Fault, OneSided, Peer, Region, RemoteKey, valgrind};

const RENEWED_KEY: &str = "renewed-keys";

/// The keys of the memory that this rank has shared, and what peers' old keys have become.
#[derive(Default)]
pub(crate) struct Keys {
    rebuilds: u64,
    /// Each shared region with the device's present key, by the last word of the key that was given out.
    own: BTreeMap<u64, (Region, RemoteKey)>,
    /// The present keys of each peer that has been accessed by an old one.
    renewed: BTreeMap<Peer, BTreeMap<u64, RemoteKey>>,
}

/// The transport that reaches peers' memory, with the translation of keys.
pub struct Device<'a> {
    pub(crate) device: &'a mut dyn OneSided,
    pub(crate) keys: &'a mut Keys,
    pub(crate) job: &'a Job,
}

/// The methods are those of [`OneSided`].
impl Device<'_> {
    pub fn atomics(&self) -> Atomics {
        self.device.atomics()
    }

    pub fn share(self, memory: Region) -> Option<RemoteKey> {
        let key @ [place, name, lease] = self.device.share(memory)?;
        let last = self.keys.rebuilds << 32 | lease;
        self.keys.own.insert(last, (memory, key));
        Some([place, name, last])
    }

    pub fn unshare(self, [.., last]: RemoteKey) {
        if let Some((_, key)) = self.keys.own.remove(&last) {
            self.device.unshare(key);
        }
    }

    pub fn start(self, peer: Peer, key: RemoteKey, offset: usize, access: Access, token: u64) {
        let key = if key[2] >> 32 == self.keys.rebuilds {
            key
        } else {
            self.keys.renewed(self.job, peer, key[2]).unwrap_or_else(|fault| self.job.fail(fault))
        };
        if let Access::Read(into) = access {
            valgrind::mark_defined(into);
        }
        self.device.start(peer, key, offset, access, token);
    }

    /// Unshares all memory for a checkpoint, and keeps the record of it.
    pub(crate) fn release(self) {
        for (_, key) in self.keys.own.values() {
            self.device.unshare(*key);
        }
    }
}

impl Keys {
    /// Shares the memory again and publishes the new keys. Call it after [`Device::release`], and before the
    /// launcher's barrier.
    pub fn renew(&mut self, job: &Job, mut device: Option<&mut dyn OneSided>) -> Result<(), Fault> {
        self.rebuilds += 1;
        self.renewed.clear();
        let mut table = BTreeMap::new();
        for (last, (memory, key)) in &mut self.own {
            *key = device.as_mut().and_then(|device| device.share(*memory)).ok_or_else(|| {
                Fault::new(
                    "cannot register a window's memory again after the checkpoint; \
                     the host needs the kind of RDMA device and the ulimit -l that the job began with",
                )
            })?;
            table.insert(*last, *key);
        }
        if !table.is_empty() {
            job.put(RENEWED_KEY, &table)?;
        }
        Ok(())
    }

    fn renewed(&mut self, job: &Job, peer: Peer, last: u64) -> Result<RemoteKey, Fault> {
        let table = match self.renewed.entry(peer) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(unknown) => unknown.insert(job.get(peer, RENEWED_KEY)?),
        };
        let gone = || Fault::new(format!("rank {peer} no longer has that memory in its window"));
        table.get(&last).copied().ok_or_else(gone)
    }
}
