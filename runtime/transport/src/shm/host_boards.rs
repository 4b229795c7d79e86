//! A host's boards, with where each of their ranks runs.
//!
//! They have a mapping of their own, which a checkpoint keeps as it does a window's. So posts need no draining.

use std::cell::{Cell, RefCell};
use std::ops::Deref;
use std::os::fd::BorrowedFd;
use std::rc::Rc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

use rustix::param::page_size;
use weft_topology::Seat;

use super::board::{Boards, DESK_BYTES, Sizes};
use super::bounce::Stock;
use super::lines::{LINE, Lines};
use super::mapping::Mapping;
use super::post::{Draft, Hold};
use crate::{Fault, Peer};

/// The bytes of a rank's pool. On a larger host it is half that, since each rank has page tables for all pools.
const POOL: usize = 512 << 10;
const MOST_RANKS_WITH_WHOLE_POOL: usize = 256;
/// The room about each rank, which has its seat, its processors, its declaration's name and length, and the name of the last
/// reduction that it gave up.
const ABOUT: usize = 2 * LINE;
const SEAT: usize = 0;
const NAME: usize = 1;
const LENGTH: usize = 2;
const GIVEN_UP: usize = 3;
const PROCESSORS: usize = 4;
/// The count of declarations, twice over. It is odd during one.
const SEQUENCE: usize = 5;
const HAS_GPU: u64 = 1 << 63;

pub struct HostBoards {
    boards: Boards,
    /// The host's ranks, ascending.
    ranks: Vec<Peer>,
    me: usize,
    about: Lines,
    /// The count of the ranks that sleep until something is posted.
    sleepers: Lines,
    spares: RefCell<Vec<Rc<Spare>>>,
    _desk: Vec<Cell<u8>>,
    _mapping: Mapping,
}

/// Room for a post in this process's own memory.
struct Spare {
    is_held: AtomicU64,
    bytes: Box<[Cell<u8>]>,
}

fn sizes(ranks: usize) -> Sizes {
    let pool = if ranks <= MOST_RANKS_WITH_WHOLE_POOL { POOL } else { POOL / 2 };
    Sizes {
        ranks,
        granule: pool / u128::BITS as usize,
        stride: Sizes::bytes_of_slots(ranks).next_multiple_of(page_size()),
        stock: Stock { ranks, each: 4, len: HostBoards::BOUNCE_BYTES + 4096 },
    }
}

impl HostBoards {
    /// How much data a bounce buffer takes, beside a few words.
    pub const BOUNCE_BYTES: usize = 64 << 10;

    /// Returns the room for so many ranks' boards, two lines about each rank and the count of sleepers.
    pub(crate) fn bytes(ranks: usize) -> usize {
        sizes(ranks).bytes().next_multiple_of(ABOUT) + ranks * ABOUT + LINE
    }

    /// Maps the boards that begin at `offset`, and tells the others about this rank, which is `ranks[me]`.
    ///
    /// # Safety
    /// The memory is zero at first, and each rank does this once.
    pub(crate) unsafe fn map(
        (memory, offset): (BorrowedFd, usize),
        ranks: &[Peer],
        me: usize,
        (seat, processors): (Seat, &[u32]),
        has_gpu: bool,
    ) -> Result<HostBoards, Fault> {
        let sizes = sizes(ranks.len());
        let mapping = Mapping::of(memory, offset..offset + HostBoards::bytes(ranks.len()))?;
        if let Some(node) = seat.numa() {
            mapping.prefer_node(sizes.slots(me)..sizes.slots(me + 1), node);
            mapping.prefer_node(sizes.pool(me)..sizes.pool(me + 1), node);
        }
        let desk = vec![Cell::new(0); DESK_BYTES];
        // SAFETY: the same condition, and the mapping and the desk are dropped last.
        let boards = unsafe { Boards::new(mapping.lines, Lines(desk.as_ptr().cast_mut().cast()), sizes, me) };
        let sleepers = mapping.lines.after(HostBoards::bytes(ranks.len()) - LINE);
        let host = HostBoards {
            boards,
            ranks: ranks.into(),
            me,
            about: mapping.lines.after(sizes.bytes().next_multiple_of(ABOUT)),
            sleepers,
            spares: RefCell::default(),
            _desk: desk,
            _mapping: mapping,
        };
        let units = seat.0.iter().fold(0, |all, unit| all << u16::BITS | u64::from(*unit));
        host.word_about(me, SEAT).store(units | if has_gpu { HAS_GPU } else { 0 }, Relaxed);
        let first = processors.first().copied().unwrap_or(0);
        host.word_about(me, PROCESSORS).store(u64::from(first) << 32 | processors.len() as u64, Relaxed);
        Ok(host)
    }

    #[inline(always)]
    fn word_about(&self, rank: usize, word: usize) -> &AtomicU64 {
        assert!(rank < self.ranks.len());
        // SAFETY: the word is in range, and only used atomically.
        unsafe { self.about.word(rank * ABOUT + word * size_of::<u64>()) }
    }

    /// Shows the length that this rank gives to the reduction of this name. Ranks whose counts differ may have planned it
    /// differently, and would wait for each other for ever.
    pub fn declare(&self, name: u64, len: usize) {
        let sequence = self.word_about(self.me, SEQUENCE).load(Relaxed);
        for (word, value) in
            [(SEQUENCE, sequence + 1), (NAME, name), (LENGTH, len as u64), (SEQUENCE, sequence + 2)]
        {
            self.word_about(self.me, word).store(value, Release);
        }
    }

    pub fn give_up(&self, name: u64) {
        self.word_about(self.me, GIVEN_UP).store(name, Relaxed);
    }

    /// If `rank` has declared another length for this rank's latest reduction, returns its name and that length. One
    /// that has given it up counts as having declared zero.
    pub fn disagreement(&self, rank: usize) -> Option<(u64, usize)> {
        let declared =
            |rank| [SEQUENCE, NAME, LENGTH, SEQUENCE].map(|word| self.word_about(rank, word).load(Acquire));
        let ([_, name, len, _], [first, their_name, theirs, again]) = (declared(self.me), declared(rank));
        if name != 0 && self.word_about(rank, GIVEN_UP).load(Relaxed) == name {
            return Some((name, 0));
        }
        (first == again && first % 2 == 0 && name != 0 && their_name == name && theirs != len)
            .then_some((name, theirs as usize))
    }

    #[inline(always)]
    fn sleepers(&self) -> &AtomicU64 {
        // SAFETY: the word is in range, and only used atomically.
        unsafe { self.sleepers.word(0) }
    }

    /// Whether a post's readers may need waking. As with a mailbox's word, no fence comes before this.
    #[inline(always)]
    pub fn has_sleepers(&self) -> bool {
        self.sleepers().load(Relaxed) != 0
    }

    /// Counts this rank among the sleepers, or no longer.
    pub fn count_sleeper(&self, is_asleep: bool) {
        self.sleepers().fetch_add(if is_asleep { 1 } else { u64::MAX }, SeqCst);
    }

    /// Returns room that is not on the board, for a post that travels as a message.
    pub fn spare(&self, len: usize) -> Draft<'_> {
        let mut spares = self.spares.borrow_mut();
        // Only a full list is searched, so that many calls at once cost no more each.
        if spares.len() == spares.capacity() {
            spares.retain(|spare| spare.is_held.load(Relaxed) != 0);
            let count = spares.len();
            spares.shrink_to(2 * count + 1);
            spares.reserve_exact(count + 1);
        }
        let spare = Rc::new(Spare { is_held: AtomicU64::new(0), bytes: vec![Cell::new(0); len].into() });
        // SAFETY: the list keeps it in its place for as long as it is held, and nothing else uses its bytes.
        unsafe {
            let Spare { is_held, bytes } = &*Rc::as_ptr(&spare);
            spares.push(spare);
            Draft::new(Lines(bytes.as_ptr().cast_mut().cast()), len, Hold::take(is_held, 1), None)
        }
    }

    /// Returns the number of `peer` within the host.
    pub fn find(&self, peer: Peer) -> Option<usize> {
        self.ranks.binary_search(&peer).ok()
    }

    /// Returns where a rank was bound when it started, which it must have done.
    pub fn seat(&self, rank: usize) -> Seat {
        let word = self.word_about(rank, SEAT).load(Relaxed);
        Seat([2, 1, 0].map(|place| (word >> (place * u16::BITS)) as u16))
    }

    /// Returns the first of the processors that a rank had when it started, and how many they were.
    pub fn processors(&self, rank: usize) -> (u32, u32) {
        let word = self.word_about(rank, PROCESSORS).load(Relaxed);
        ((word >> 32) as u32, word as u32)
    }

    /// Whether a rank that has started can take buffers on a GPU.
    pub fn has_gpu(&self, rank: usize) -> bool {
        self.word_about(rank, SEAT).load(Relaxed) & HAS_GPU != 0
    }

    #[cfg(feature = "simulation")]
    pub(crate) fn start(&self) -> usize {
        self._mapping.lines.0.addr()
    }
}

impl Deref for HostBoards {
    type Target = Boards;

    #[inline(always)]
    fn deref(&self) -> &Boards {
        &self.boards
    }
}
