//! The keep-alive target: a little memory that every connected peer may reach without this process taking part.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU32, Ordering::Relaxed};

use super::device::{ANY_ACCESS, Device};
use super::memory::{Memory, Remote};
use super::options::MOST_PORTS;
use super::packet::WORD;
use super::queues::Request;
use super::sys::{IBV_WR_RDMA_READ, IBV_WR_RDMA_WRITE};
use crate::Peer;

/// The word that probes read and are read into.
const PROBED: usize = 0;
/// The bytes 0 and 1, for writing to a peer.
const BOOLEANS: usize = 8;
/// A byte for each rank, which it sets while it is not watching our ring. The table of keys follows.
const ASLEEP: usize = 64;
/// The rows of that table. Each has the keys of one window's memory, for each rail.
pub const KEY_ROWS: usize = 4096;
pub const KEY_LEN: usize = size_of::<u32>();

pub struct KeepAliveTarget {
    memory: Memory,
    ranks: u32,
}

fn key_offset(ranks: u32, row: usize, rail: usize) -> usize {
    (ASLEEP + ranks as usize).next_multiple_of(WORD) + (row * MOST_PORTS + rail) * KEY_LEN
}

impl KeepAliveTarget {
    pub fn len(ranks: u32, rails: usize) -> usize {
        key_offset(ranks, if rails > 1 { KEY_ROWS } else { 0 }, 0)
    }

    pub fn new(devices: &[Arc<Device>], ranks: u32) -> io::Result<KeepAliveTarget> {
        let memory = Memory::new(devices, KeepAliveTarget::len(ranks, devices.len()), ANY_ACCESS)?;
        // SAFETY: the place is in the new memory, which nobody else knows yet.
        unsafe { memory.at(BOOLEANS + 1).write(1) };
        Ok(KeepAliveTarget { memory, ranks })
    }

    pub fn remote(&self, rail: usize) -> Remote {
        self.memory.remote(rail)
    }

    /// Returns a read of the peer's target, which its device answers for as long as the peer lives, however busy it
    /// is.
    pub fn probe(&self, rail: usize, theirs: Remote) -> Request {
        Request::new(IBV_WR_RDMA_READ, self.memory.segment(rail, PROBED, WORD), theirs.plus(PROBED))
    }

    /// Returns the write that tells a peer whether this rank watches its ring.
    pub fn announce_sleep(&self, rail: usize, theirs: Remote, rank: Peer, asleep: bool) -> Request {
        let local = self.memory.segment(rail, BOOLEANS + usize::from(asleep), 1);
        Request::new(IBV_WR_RDMA_WRITE, local, theirs.plus(ASLEEP + rank as usize))
    }

    #[inline]
    fn sleep_of(&self, peer: Peer) -> &AtomicU8 {
        // SAFETY: there is a byte for every rank, and it lives as long as `self`.
        unsafe { AtomicU8::from_ptr(self.memory.at(ASLEEP + peer as usize)) }
    }

    #[inline]
    pub fn is_asleep(&self, peer: Peer) -> bool {
        self.sleep_of(peer).load(Relaxed) != 0
    }

    /// Forgets what `peer` said of a ring that went with its connection.
    pub fn forget_sleep(&self, peer: Peer) {
        self.sleep_of(peer).store(0, Relaxed);
    }

    /// # Safety
    /// The target was made for several devices, and `row` is below [`KEY_ROWS`].
    pub unsafe fn publish_key(&self, row: usize, rail: usize, key: u32) {
        let place = self.memory.at(key_offset(self.ranks, row, rail % MOST_PORTS));
        // SAFETY: by the caller's promise it is an aligned place in the table.
        unsafe { AtomicU32::from_ptr(place.cast()) }.store(key, Relaxed);
    }

    /// Returns where a peer has published a key.
    pub fn place_of_key(&self, theirs: Remote, row: usize, rail: usize) -> Remote {
        theirs.plus(key_offset(self.ranks, row, rail))
    }
}
