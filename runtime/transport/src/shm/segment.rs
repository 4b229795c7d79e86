//! The layout of a host's shared memory: a header, a mailbox for each rank, and for each pair two rings and their
//! bounce buffers.

use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use weft_job::Context;

use super::lines::Lines;
use super::ring::{MOST_BOUNCE_BUFFERS, Ring, Shape};
use super::sleep_state::SleepState;
use super::split_read::SplitRead;
use crate::Fault;

const MOST_RANKS: usize = 4096;
/// About how much the rings into one rank share, so that a host's memory grows with its ranks, not their square.
const DATA_PER_RECEIVER: usize = 4 << 20;
const PAGE: usize = 4096;

/// What all the host's ranks share.
#[repr(C, align(128))]
pub struct Header {
    /// The processors that the ranks may run on, a bit each.
    pub processors: [AtomicU64; 16],
    pub joined: AtomicU32,
    /// A flag that is set by the first rank that says that it cannot read other ranks' memory.
    pub refusal_reported: AtomicU32,
}

/// What one rank, its owner, shows to its neighbours.
#[repr(C, align(128))]
pub struct Mailbox {
    pub sleep_state: SleepState,
    /// How many bits `senders` has.
    pub sender_count: AtomicU32,
    pub doorbell: AtomicU64,
    pub pid: AtomicU32,
    /// The PID namespace in which `pid` means the owner, or zero if the owner cannot tell.
    pub pid_namespace: AtomicU64,
    /// A private word of the owner's and its value, to prove that the reader can get at the owner.
    pub cookie_address: AtomicU64,
    pub cookie_value: AtomicU64,
    /// The ranks that have begun to use their rings to the owner, a bit each.
    pub senders: [AtomicU64; MOST_RANKS / 64],
    pub split_read: SplitRead,
    /// Whether the owner has joined or left.
    pub stage: AtomicU32,
    /// The processors that the owner may run on, a bit each.
    pub processors: [AtomicU64; 16],
}

/// The sizes and offsets of a segment, which follow from its number of ranks.
#[derive(Clone, Copy)]
pub struct Plan {
    pub ranks: usize,
    pub shape: Shape,
}

impl Plan {
    pub fn for_ranks(ranks: usize) -> Result<Plan, Fault> {
        if ranks > MOST_RANKS {
            return Err(Fault::new(format!("a host takes at most {MOST_RANKS} ranks; use more hosts")));
        }
        // A line of a long ring has left the reader's own cache by the time that it is written again.
        let data_bytes = (DATA_PER_RECEIVER / ranks.next_power_of_two()).clamp(32 << 10, 1 << 20) as u32;
        let slots = (data_bytes / 1024).min(256);
        let bounce_buffers = (data_bytes / (32 << 10)).min(MOST_BOUNCE_BUFFERS);
        let bounce_bytes = (data_bytes / 2).min(32 << 10) + PAGE as u32;
        Ok(Plan { ranks, shape: Shape { slots, data_bytes, bounce_buffers, bounce_bytes } })
    }

    fn mailbox_offset(self, rank: usize) -> usize {
        size_of::<Header>() + rank * size_of::<Mailbox>()
    }

    fn ring_offset(self, from: usize, to: usize) -> usize {
        self.mailbox_offset(self.ranks).next_multiple_of(PAGE)
            + (to * self.ranks + from) * self.shape.bytes().next_multiple_of(PAGE)
    }

    fn bounce_buffers_offset(self, lower: usize, higher: usize) -> usize {
        self.ring_offset(0, self.ranks)
            + (higher * (higher - 1) / 2 + lower) * self.shape.bytes_of_bounce_buffers()
    }

    pub fn bytes(self) -> usize {
        self.bounce_buffers_offset(0, self.ranks)
    }
}

/// This process's mapping of the memory. Its methods count ranks within the host.
pub struct Segment {
    start: *mut u8,
    pub plan: Plan,
}

impl Segment {
    pub fn map(memory: OwnedFd, plan: Plan) -> Result<Segment, Fault> {
        let access = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start = unsafe { mmap(std::ptr::null_mut(), plan.bytes(), access, MapFlags::SHARED, memory, 0) };
        let start = start.cannot(&format!("map {} bytes of shared memory (see ulimit -v)", plan.bytes()))?;
        Ok(Segment { start: start.cast(), plan })
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping begins with it, and it is all atomics, for which zero is valid.
        unsafe { &*self.start.cast() }
    }

    #[inline(always)]
    pub fn mailbox(&self, rank: usize) -> &Mailbox {
        assert!(rank < self.plan.ranks);
        // SAFETY: it is inside the mapping and aligned, and it is all atomics, for which zero is valid.
        unsafe { &*self.start.add(self.plan.mailbox_offset(rank)).cast() }
    }

    /// # Safety
    /// Each of the two ranks takes this ring once, and drops it before the segment. It uses one
    /// [`BounceBuffers`](super::ring::BounceBuffers) for both directions.
    pub unsafe fn ring(&self, from: usize, to: usize) -> Ring {
        assert!(from != to && from.max(to) < self.plan.ranks);
        let offsets =
            [self.plan.ring_offset(from, to), self.plan.bounce_buffers_offset(from.min(to), from.max(to))];
        let [lines, bounce_buffers] = offsets.map(|offset| Lines(self.start.wrapping_add(offset)));
        // SAFETY: the plan gives each pair its own page-aligned, zeroed range inside the mapping.
        unsafe { Ring::new(lines, bounce_buffers, self.plan.shape) }
    }
}

impl Drop for Segment {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `map` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.start.cast(), self.plan.bytes()) };
    }
}
