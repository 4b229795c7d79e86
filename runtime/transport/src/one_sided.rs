//! Writes, reads and atomics on the memory of a peer that takes no part in them.

use crate::{Detail, Peer, Region, RemoteKey};

/// One operation on a peer's memory. Its region is the host's memory, and is left to the transport until the access
/// is reported.
#[derive(Debug, Clone, Copy)]
pub enum Access {
    Write(Region),
    Read(Region),
    /// Both atomics work on a 64-bit word at an address that is a multiple of 8, and fetch its old value.
    FetchAdd(u64),
    CompareSwap {
        expected: u64,
        new: u64,
    },
}

/// What a device's atomic operations are atomic against.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Atomics {
    None,
    /// Atomics are atomic only against others through the target's device, so the target and its neighbours must use
    /// the device too.
    AmongThemselves,
    /// Atomics are also atomic against the target's processors.
    Coherent,
}

/// A device that reaches a peer's memory without that peer's help.
pub trait OneSided {
    /// Returns the atomics that the device offers on this rank's memory, and can start on others'.
    fn atomics(&self) -> Atomics;

    /// Opens `memory` to whoever has the key, until it is unshared. With `None` it is empty or cannot be pinned.
    /// A key's last word fits 32 bits, tells it from the others in use, and means nothing to a peer.
    fn share(&mut self, memory: Region) -> Option<RemoteKey>;

    fn unshare(&mut self, key: RemoteKey);

    /// Starts an access at `offset` bytes into memory that `peer` has shared, or queues it. A later poll reports
    /// `token` once the access is complete both here and there. An access beyond the memory ends the job.
    ///
    /// Atomics to one peer take effect in the order in which they were started. Nothing else is ordered, not even
    /// with messages. The peer may be on this host and, if the device has atomics, this rank itself.
    fn start(&mut self, peer: Peer, key: RemoteKey, offset: usize, access: Access, token: u64);
}

/// How many accesses of each kind a transport has started.
#[derive(Default)]
pub(crate) struct AccessCounters {
    writes: u64,
    reads: u64,
    atomics: u64,
}

impl AccessCounters {
    pub fn count(&mut self, access: &Access) {
        match access {
            Access::Write(_) => self.writes += 1,
            Access::Read(_) => self.reads += 1,
            _ => self.atomics += 1,
        }
    }

    pub fn details(&self) -> [(&'static str, Detail); 3] {
        [("window_writes", self.writes), ("window_reads", self.reads), ("window_atomics", self.atomics)]
            .map(|(name, count)| (name, Detail::Count(count)))
    }
}
