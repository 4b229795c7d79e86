//! A host's boards, with where each of their ranks runs.
//!
//! They have a mapping of their own, which a checkpoint keeps as it does a window's. So posts need no draining.

use std::ops::Deref;
use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use rustix::param::page_size;
use weft_topology::Seat;

use super::board::{Boards, Sizes};
use super::mapping::Mapping;
use crate::{Fault, Peer};

/// The bytes of a rank's pool. On a larger host it is half that, since each rank has page tables for all pools.
const POOL: usize = 512 << 10;
const MOST_RANKS_WITH_WHOLE_POOL: usize = 256;
const HAS_GPU: u64 = 1 << 63;

pub struct HostBoards {
    boards: Boards,
    /// The host's ranks, ascending.
    ranks: Vec<Peer>,
    mapping: Mapping,
}

fn sizes(ranks: usize) -> Sizes {
    let pool = if ranks <= MOST_RANKS_WITH_WHOLE_POOL { POOL } else { POOL / 2 };
    Sizes {
        ranks,
        granule: pool / u128::BITS as usize,
        stride: Sizes::bytes_of_slots(ranks).next_multiple_of(page_size()),
    }
}

impl HostBoards {
    /// Returns the room for so many ranks' boards, and for a word about each rank.
    pub(crate) fn bytes(ranks: usize) -> usize {
        sizes(ranks).bytes() + ranks * size_of::<u64>()
    }

    /// Maps the boards that begin at `offset`, and tells the others about this rank, which is `ranks[me]`.
    ///
    /// # Safety
    /// The memory is zero at first, and each rank does this once.
    pub(crate) unsafe fn map(
        (memory, offset): (BorrowedFd, usize),
        ranks: &[Peer],
        me: usize,
        seat: Seat,
        has_gpu: bool,
    ) -> Result<HostBoards, Fault> {
        let sizes = sizes(ranks.len());
        let mapping = Mapping::of(memory, offset..offset + HostBoards::bytes(ranks.len()))?;
        if let Some(node) = seat.numa() {
            mapping.prefer_node(sizes.slots(me)..sizes.slots(me + 1), node);
            mapping.prefer_node(sizes.pool(me)..sizes.pool(me + 1), node);
        }
        // SAFETY: the same condition, and the mapping is dropped last.
        let boards = unsafe { Boards::new(mapping.lines, sizes, me) };
        let host = HostBoards { boards, ranks: ranks.into(), mapping };
        let units = seat.0.iter().fold(0, |all, unit| all << u16::BITS | u64::from(*unit));
        host.word_about(me).store(units | if has_gpu { HAS_GPU } else { 0 }, Relaxed);
        Ok(host)
    }

    fn word_about(&self, rank: usize) -> &AtomicU64 {
        assert!(rank < self.ranks.len());
        // SAFETY: the word is in range, and only used atomically.
        unsafe { self.mapping.lines.word(sizes(self.ranks.len()).bytes() + rank * size_of::<u64>()) }
    }

    /// Returns the number of `peer` within the host.
    pub fn find(&self, peer: Peer) -> Option<usize> {
        self.ranks.binary_search(&peer).ok()
    }

    /// Returns where a rank was bound when it started, which it must have done.
    pub fn seat(&self, rank: usize) -> Seat {
        let word = self.word_about(rank).load(Relaxed);
        Seat([2, 1, 0].map(|place| (word >> (place * u16::BITS)) as u16))
    }

    /// Whether a rank that has started can take buffers on a GPU.
    pub fn has_gpu(&self, rank: usize) -> bool {
        self.word_about(rank).load(Relaxed) & HAS_GPU != 0
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn start(&self) -> usize {
        self.mapping.lines.0.addr()
    }
}

impl Deref for HostBoards {
    type Target = Boards;

    #[inline(always)]
    fn deref(&self) -> &Boards {
        &self.boards
    }
}
