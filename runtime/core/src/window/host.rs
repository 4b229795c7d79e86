//! The memory that a window's ranks on one host share: a header for each, then any data that MPI allocated, or else
//! their bounce buffers, and last the descriptors of the ranks on other hosts.
//!
//! Accumulates exclude each other in two ways. A long one takes the target's [`COMBINING`] flag and uses plain loads
//! and stores. One that fits a processor atomic takes nothing: it names its target in its own [`UPDATING`] word and
//! goes ahead if the flag is clear. Whoever takes the flag waits until nobody names that target. Each side writes
//! before it reads, so at least one sees the other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

use weft_transport::SharedMemory;

use crate::Span;

/// The offsets of a header's words. Those with different writers have different cache lines.
pub const EPOCH_LOCK: usize = 0;
pub const ACCUMULATE_LOCK: usize = 16;
pub const BY_WORDS: usize = 32;
pub const GATE: usize = 40;
/// A message can change only the words below this.
pub const COUNTERS: usize = 128;
const COMBINING: usize = 128;
pub const DOORBELL: usize = 192;
const UPDATING: usize = 256;
pub const BOUNCE_STATE: usize = 320;
pub const DIRECTORY: usize = 384;
pub const HEADER: usize = 512;

const SPINS: u32 = 256;

/// One host's part of a window. Its ranks are numbered from zero, as neighbours.
pub struct Host {
    pub me: usize,
    pub neighbours: usize,
    pub memory: Span,
    _mapping: SharedMemory,
}

impl Host {
    pub fn new(mapping: SharedMemory, me: usize, neighbours: usize) -> Host {
        Host { me, neighbours, memory: Span::of_shared(&mapping), _mapping: mapping }
    }

    pub fn header(&self, neighbour: usize) -> Span {
        self.memory.slice(neighbour * HEADER..(neighbour + 1) * HEADER)
    }

    #[inline(always)]
    pub fn word(&self, neighbour: usize, offset: usize) -> &AtomicU64 {
        self.memory.word(neighbour * HEADER + offset)
    }

    /// Runs `update`, which uses processor atomics, unless a long accumulate is under way.
    #[inline(always)]
    pub fn alongside_others<T>(&self, target: usize, update: impl FnOnce() -> T) -> Option<T> {
        let updating = self.word(self.me, UPDATING);
        updating.store(target as u64 + 1, SeqCst);
        let result = (self.word(target, COMBINING).load(SeqCst) == 0).then(update);
        updating.store(0, Release);
        result
    }

    /// Runs `work` while no other accumulate changes the target. `work` must wait for nothing.
    pub fn exclusively<T>(&self, target: usize, work: impl FnOnce() -> T) -> T {
        let combining = self.word(target, COMBINING);
        spin_until(|| combining.load(Relaxed) == 0 && combining.swap(1, SeqCst) == 0);
        for neighbour in 0..self.neighbours {
            spin_until(|| self.word(neighbour, UPDATING).load(SeqCst) != target as u64 + 1);
        }
        let result = work();
        combining.store(0, Release);
        result
    }
}

#[inline(always)]
fn spin_until(holds: impl Fn() -> bool) {
    let mut spins = 0;
    while !holds() {
        if spins < SPINS {
            spins += 1;
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}
