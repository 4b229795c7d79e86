//! The layout of a host's shared memory: a header, and for each rank a mailbox, an inlet, bounce buffers and a board.
//! Parts of one kind lie together, so that a rank which reaches all the others needs few page tables.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicU32, AtomicU64};

use rustix::param::page_size;

use super::bounce::{BounceBuffers, MOST_EACH, Stock};
use super::host_boards::HostBoards;
use super::inlet::{Inlet, MOST_RINGS, Sizes};
use super::mapping::Mapping;
use super::ring::{MOST_SENDERS, Shape};
use super::sleep_state::SleepState;
use super::split_read::SplitRead;
use crate::Fault;

/// About how much data the rings into one rank hold together.
const DATA_OF_RINGS: usize = 4 << 20;
/// How many messages a queue delivers between two looks at who deserves a ring.
const EPOCH: u32 = 256;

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
    pub doorbell: AtomicU64,
    pub pid: AtomicU32,
    /// The PID namespace in which `pid` means the owner, or zero if the owner cannot tell.
    pub pid_namespace: AtomicU64,
    /// A private word of the owner's and its value, to prove that the reader can get at the owner.
    pub cookie_address: AtomicU64,
    pub cookie_value: AtomicU64,
    pub split_read: SplitRead,
    /// Whether the owner has joined or left.
    pub stage: AtomicU32,
    /// The processors that the owner may run on, a bit each.
    pub processors: [AtomicU64; 16],
}

/// The sizes and offsets of a segment, which follow from its number of ranks.
#[derive(Clone, Copy)]
pub struct Plan {
    pub sizes: Sizes,
    stock: Stock,
}

fn whole_pages(bytes: usize) -> usize {
    bytes.next_multiple_of(page_size())
}

impl Plan {
    pub fn for_ranks(ranks: usize) -> Result<Plan, Fault> {
        if ranks > MOST_SENDERS {
            return Err(Fault::new(format!("a host takes at most {MOST_SENDERS} ranks; use more hosts")));
        }
        // A line of a long ring has left the reader's own cache by the time that it is written again.
        let data_bytes = (DATA_OF_RINGS / ranks.next_power_of_two()).clamp(128 << 10, 1 << 20) as u32;
        let ring = Shape { slots: (data_bytes / 1024).min(256), data_bytes };
        let sizes = Sizes {
            ranks,
            queue: Shape { slots: 256, data_bytes },
            ring,
            rings: MOST_RINGS.min(ranks - 1),
            ring_stride: whole_pages(ring.bytes()),
            epoch: EPOCH,
        };
        let each = (data_bytes as usize / (32 << 10)).min(MOST_EACH);
        Ok(Plan { sizes, stock: Stock { ranks, each, len: (32 + 4) << 10 } })
    }

    #[inline(always)]
    fn mailbox(self, rank: usize) -> usize {
        size_of::<Header>() + rank * size_of::<Mailbox>()
    }

    fn queue(self, rank: usize) -> usize {
        whole_pages(self.mailbox(self.sizes.ranks)) + rank * whole_pages(self.sizes.bytes_of_queue())
    }

    fn rings(self, rank: usize) -> usize {
        self.queue(self.sizes.ranks) + rank * self.sizes.rings * self.sizes.ring_stride
    }

    fn bounce_buffers(self) -> usize {
        self.rings(self.sizes.ranks)
    }

    /// Returns the offset of the boards, which are mapped apart.
    pub fn boards(self) -> usize {
        whole_pages(self.bounce_buffers() + self.stock.bytes())
    }

    pub fn bytes(self) -> usize {
        self.boards() + HostBoards::bytes(self.sizes.ranks)
    }
}

/// This process's mapping of the memory. Its methods count ranks within the host.
pub struct Segment {
    mapping: Mapping,
    plan: Plan,
}

impl Segment {
    pub fn map(memory: BorrowedFd, plan: Plan) -> Result<Segment, Fault> {
        Ok(Segment { mapping: Mapping::of(memory, 0..plan.boards())?, plan })
    }

    /// Puts a rank's inlet on its own NUMA node, although its senders touch the pages first.
    pub fn place_inlet(&self, rank: usize, node: u32) {
        for part in [Plan::queue, Plan::rings] {
            self.mapping.prefer_node(part(self.plan, rank)..part(self.plan, rank + 1), node);
        }
    }

    pub fn header(&self) -> &Header {
        // SAFETY: the mapping begins with it, and it is all atomics, for which zero is valid.
        unsafe { &*self.mapping.lines.0.cast() }
    }

    #[inline(always)]
    pub fn mailbox(&self, rank: usize) -> &Mailbox {
        assert!(rank < self.plan.sizes.ranks);
        // SAFETY: it is inside the mapping and aligned, and it is all atomics, for which zero is valid.
        unsafe { &*self.mapping.lines.after(self.plan.mailbox(rank)).0.cast() }
    }

    /// # Safety
    /// Whatever is made of it is dropped before the segment, and is made as [`Inlet::new`] says.
    pub unsafe fn inlet(&self, rank: usize) -> Inlet {
        assert!(rank < self.plan.sizes.ranks);
        let [queue, rings] =
            [Plan::queue, Plan::rings].map(|part| self.mapping.lines.after(part(self.plan, rank)));
        // SAFETY: the plan gives each rank its own zeroed ranges inside the mapping.
        unsafe { Inlet::new(queue, rings, self.plan.sizes) }
    }

    /// # Safety
    /// Each rank takes its own once, and drops them before the segment.
    pub unsafe fn bounce_buffers(&self, rank: usize) -> BounceBuffers {
        // SAFETY: the plan gives them a zeroed range inside the mapping.
        unsafe {
            BounceBuffers::new(self.mapping.lines.after(self.plan.bounce_buffers()), self.plan.stock, rank)
        }
    }
}
