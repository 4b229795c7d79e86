//! Boards, on which a rank posts data once for any number of its neighbours to read in place. Collectives use them.
//!
//! A board has slots, and a pool for data too long for a slot. Writer and readers work out a post's slot and stamp
//! from its [`Key`], so a reader polls one word, and a communicator needs no memory or setup of its own. A reader has a
//! word for each writer, in which it flips a slot's bit when it has finished with the post there. The writer reads
//! those words only when it wants room back, and then frees every post that all have read.

use std::cell::RefCell;
use std::ops::{Deref, Range};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::lines::{LINE, Lines};

const SLOTS: usize = u64::BITS as usize;
/// A slot is a pair of lines, which processors fetch together. It has the stamp, a header and short data.
const SLOT: usize = 2 * LINE;
const HEADER: usize = 8;
const HEADER_BYTES: usize = 16;
const DATA: usize = HEADER + HEADER_BYTES;
const GRANULES: usize = u128::BITS as usize;
/// How many granules may be taken before the writer looks for read posts. Fewer keep the pool in the cache, and more
/// spread the cost of looking.
const TAKEN_AT_EASE: u32 = 16;
/// How much of a post that has just come is prefetched.
const FETCHED_AT_ONCE: usize = 16 * LINE;

/// The name of one post, which its writer never uses again.
#[derive(Clone, Copy, Default)]
pub struct Key {
    pub context: u64,
    /// The number of the call in its context.
    pub call: u64,
    /// A writer may wait for the readers of its earlier rounds in a call, so they must need nothing more from it.
    pub round: u64,
    /// Which of a round's posts this is, and how many it has at most. That is a power of two, so that the same part
    /// of each round falls on slots that its readers have in their caches.
    pub part: u8,
    pub parts: u8,
    /// Whether every rank ends the context's calls in order, so that a writer may wait for earlier calls too.
    pub is_in_order: bool,
}

impl Key {
    /// Contexts are random names, so two keys share a stamp no more often than two communicators share a name.
    #[inline(always)]
    fn stamp(self) -> u64 {
        let call =
            (self.context ^ self.context >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(self.call);
        let call = (call ^ call >> 32).wrapping_add(1).wrapping_mul(0xd6e8_feb8_6659_fd93);
        call.wrapping_add(self.round << 8 | u64::from(self.part)) | 1 << 63
    }

    #[inline(always)]
    fn slot(self) -> usize {
        let turn = self.call.wrapping_mul(5).wrapping_add(self.round).wrapping_add(self.context >> 4);
        (turn as usize).wrapping_mul(self.parts.into()).wrapping_add(self.part.into()) % SLOTS
    }

    fn may_wait_for(self, other: Key) -> bool {
        self.context == other.context
            && if self.call == other.call {
                other.round < self.round
            } else {
                self.is_in_order && other.call < self.call
            }
    }
}

/// The sizes of a host's boards.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub ranks: usize,
    /// The unit in which a pool is handed out, which is a multiple of a line.
    pub granule: usize,
    /// The distance from one rank's slots to the next one's. It is at least [`Sizes::bytes_of_slots`].
    pub stride: usize,
}

impl Sizes {
    /// Returns the room for a rank's slots and for its words as a reader.
    pub fn bytes_of_slots(ranks: usize) -> usize {
        SLOTS * SLOT + ranks * size_of::<u64>()
    }

    #[inline(always)]
    pub fn bytes_of_pool(self) -> usize {
        GRANULES * self.granule
    }

    #[inline(always)]
    pub fn slots(self, rank: usize) -> usize {
        rank * self.stride
    }

    /// The pools lie apart from the slots, so that a rank that reads everyone's slots needs few page tables.
    #[inline(always)]
    pub fn pool(self, rank: usize) -> usize {
        self.slots(self.ranks) + rank * self.bytes_of_pool()
    }

    pub fn bytes(self) -> usize {
        self.pool(self.ranks)
    }
}

/// A word of the boards, with the value that it had. Whoever got this tries again once the word has changed.
#[derive(Clone, Copy)]
pub struct Watch {
    offset: usize,
    seen: u64,
}

/// Why a post has no room.
pub enum Refusal {
    /// Readers that need nothing from this rank will make some.
    Wait(Watch),
    /// Other calls have taken it, and to wait for them could deadlock.
    Taken,
}

/// What a rank remembers of its own board.
struct Ledger {
    /// The slots that have a draft, or a post that may be unread, with the key and the granules of each.
    slots: u64,
    drafts: u64,
    posts: [(Key, u128); SLOTS],
    granules: u128,
    /// What each reader's word will be once it has read everything, and whether it is in `readers`.
    expected: Vec<(u64, bool)>,
    readers: Vec<u32>,
}

/// One rank's view of its host's boards. Ranks are counted within the host.
pub struct Boards {
    lines: Lines,
    sizes: Sizes,
    rank: usize,
    ledger: RefCell<Ledger>,
}

/// Returns the first run of `count` granules that are not `taken`.
fn find_run(taken: u128, count: usize) -> Option<u128> {
    let (mut starts, mut known) = (!taken, 1);
    while known < count {
        let step = known.min(count - known);
        starts &= starts >> step;
        known += step;
    }
    (starts != 0).then(|| u128::MAX >> (GRANULES - count) << starts.trailing_zeros())
}

fn each_bit(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as usize);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl Boards {
    /// # Safety
    /// `lines` hold `sizes.bytes()` bytes, are zero at first, and outlive this. Each rank makes one.
    pub unsafe fn new(lines: Lines, sizes: Sizes, rank: usize) -> Boards {
        let ledger = Ledger {
            slots: 0,
            drafts: 0,
            posts: [Default::default(); SLOTS],
            granules: 0,
            expected: vec![(0, false); sizes.ranks],
            readers: Vec::new(),
        };
        Boards { lines, sizes, rank, ledger: ledger.into() }
    }

    /// Returns the most bytes that one round's posts may have together. Two such rounds fit a pool.
    #[inline(always)]
    pub fn longest_round(&self) -> usize {
        self.sizes.bytes_of_pool() / 2
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offset is one that `slot` or `receipts` gave, whose words are only used atomically.
        unsafe { self.lines.word(offset) }
    }

    #[inline(always)]
    fn store(&self, offset: usize, value: u64) {
        self.lines.note_store(offset);
        self.word(offset).store(value, Release);
    }

    #[inline(always)]
    fn slot(&self, writer: usize, slot: usize) -> usize {
        assert!(writer < self.sizes.ranks);
        self.sizes.slots(writer) + slot * SLOT
    }

    #[inline(always)]
    fn receipts(&self, reader: usize, writer: usize) -> usize {
        self.slot(reader, SLOTS) + writer * size_of::<u64>()
    }

    #[inline(always)]
    pub fn has_changed(&self, watch: Watch) -> bool {
        self.word(watch.offset).load(Relaxed) != watch.seen
    }

    /// Takes room for a post of `len` bytes.
    #[inline(always)]
    pub fn draft(&self, key: Key, len: usize) -> Result<Draft<'_>, Refusal> {
        let ledger = &mut *self.ledger.borrow_mut();
        let slot = key.slot();
        let (mut start, mut granules) = (self.slot(self.rank, slot) + DATA, 0);
        if len > SLOT - DATA || ledger.slots >> slot & 1 == 1 {
            granules = self.find_room(ledger, key, len)?;
            if granules != 0 {
                start = self.sizes.pool(self.rank) + granules.trailing_zeros() as usize * self.sizes.granule;
            }
        }
        ledger.slots |= 1 << slot;
        ledger.drafts |= 1 << slot;
        ledger.granules |= granules;
        ledger.posts[slot] = (key, granules);
        Ok(Draft { boards: self, slot, start, len })
    }

    #[inline(never)]
    fn find_room(&self, ledger: &mut Ledger, key: Key, len: usize) -> Result<u128, Refusal> {
        let count = if len > SLOT - DATA { len.div_ceil(self.sizes.granule) } else { 0 };
        let room = |slots: u64, granules| match count {
            _ if slots >> key.slot() & 1 == 1 || count > GRANULES => None,
            0 => Some(0),
            _ => find_run(granules, count),
        };
        if ledger.granules.count_ones() < TAKEN_AT_EASE
            && let Some(granules) = room(ledger.slots, ledger.granules)
        {
            return Ok(granules);
        }
        loop {
            self.free_read_posts(ledger);
            if let Some(granules) = room(ledger.slots, ledger.granules) {
                return Ok(granules);
            }
            let posts = each_bit(ledger.slots & !ledger.drafts).map(|slot| (slot, ledger.posts[slot]));
            let (mut slots, mut granules, mut oldest) = (ledger.slots, ledger.granules, None);
            for (slot, (other, taken)) in posts.filter(|(_, (other, _))| key.may_wait_for(*other)) {
                (slots, granules) = (slots & !(1 << slot), granules & !taken);
                let age = (other.call, other.round, slot);
                oldest = Some(oldest.map_or(age, |oldest| age.min(oldest)));
            }
            let (Some(_), Some((.., slot))) = (room(slots, granules), oldest) else {
                return Err(Refusal::Taken);
            };
            for reader in ledger.readers.iter().map(|reader| *reader as usize) {
                let offset = self.receipts(reader, self.rank);
                let seen = self.word(offset).load(Relaxed);
                if (seen ^ ledger.expected[reader].0) >> slot & 1 == 1 {
                    return Err(Refusal::Wait(Watch { offset, seen }));
                }
            }
        }
    }

    fn free_read_posts(&self, ledger: &mut Ledger) {
        let mut unread = ledger.drafts;
        ledger.readers.retain(|reader| {
            let (expected, is_listed) = &mut ledger.expected[*reader as usize];
            let owed = self.word(self.receipts(*reader as usize, self.rank)).load(Acquire) ^ *expected;
            unread |= owed;
            *is_listed = owed != 0;
            *is_listed
        });
        if ledger.granules != 0 {
            each_bit(ledger.slots & !unread).for_each(|slot| ledger.granules &= !ledger.posts[slot].1);
        }
        ledger.slots &= unread;
    }

    /// Starts to fetch the slot of a post, so that the misses on several writers' slots overlap.
    #[inline(always)]
    pub fn expect(&self, writer: usize, key: Key) {
        self.lines.fetch(self.slot(writer, key.slot()));
    }

    /// Looks for a post.
    ///
    /// A rank may read only those that name it as a reader, and each of them once. Another could change as it is read.
    #[inline(always)]
    pub fn read(&self, writer: usize, key: Key) -> Result<Post<'_>, Watch> {
        let slot = key.slot();
        let offset = self.slot(writer, slot);
        let seen = self.word(offset).load(Acquire);
        if seen != key.stamp() {
            return Err(Watch { offset, seen });
        }
        // SAFETY: the header is in range, and the writer leaves it alone until this rank's receipt.
        let header = unsafe { self.lines.bytes(offset + HEADER, HEADER_BYTES) };
        let word = |at: usize| u64::from_ne_bytes(std::array::from_fn(|byte| header[at + byte]));
        let (label, len, place) = (word(0), word(8) as u32 as usize, (word(8) >> 32) as usize);
        let mut start = offset + DATA;
        if len > SLOT - DATA {
            assert!(place + len <= self.sizes.bytes_of_pool());
            start = self.sizes.pool(writer) + place;
            (start..start + len.min(FETCHED_AT_ONCE)).step_by(LINE).for_each(|it| self.lines.fetch(it));
        }
        Ok(Post { boards: self, writer, slot, start, len, label })
    }
}

/// The room for a post. If it is dropped, the room is free again.
pub struct Draft<'a> {
    boards: &'a Boards,
    slot: usize,
    start: usize,
    len: usize,
}

impl<'a> Draft<'a> {
    #[expect(clippy::len_without_is_empty, reason = "no caller asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn get_mut(&mut self, bytes: Range<usize>) -> &mut [u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        // SAFETY: they are in range, and this draft's alone.
        unsafe { self.boards.lines.bytes_mut(self.start + bytes.start, bytes.len()) }
    }

    /// Posts it, with a `label` whose meaning is the caller's.
    #[inline(always)]
    pub fn post(self, label: u64, readers: impl Iterator<Item = usize>) -> Posted<'a> {
        let Draft { boards, slot, start, len } = self;
        let ledger = &mut *boards.ledger.borrow_mut();
        let offset = boards.slot(boards.rank, slot);
        let place = start.saturating_sub(boards.sizes.pool(boards.rank));
        // SAFETY: the header is in range, and the slot's last post has been read.
        let header = unsafe { boards.lines.bytes_mut(offset + HEADER, HEADER_BYTES) };
        header[..8].copy_from_slice(&label.to_ne_bytes());
        header[8..].copy_from_slice(&((place as u64) << 32 | len as u64).to_ne_bytes());
        boards.store(offset, ledger.posts[slot].0.stamp());
        for reader in readers {
            let (expected, is_listed) = &mut ledger.expected[reader];
            *expected ^= 1 << slot;
            if !std::mem::replace(is_listed, true) {
                ledger.readers.push(reader as u32);
            }
        }
        Posted(self)
    }
}

/// A post of this rank's, which stays until this is dropped even if all its readers have finished.
pub struct Posted<'a>(Draft<'a>);

impl Deref for Posted<'_> {
    type Target = [u8];

    #[inline(always)]
    fn deref(&self) -> &[u8] {
        // SAFETY: the room is in range, and nobody writes it any more.
        unsafe { self.0.boards.lines.bytes(self.0.start, self.0.len) }
    }
}

impl Drop for Draft<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.boards.ledger.borrow_mut().drafts &= !(1 << self.slot);
    }
}

/// A post that is being read. Its writer gets a receipt when this is dropped.
pub struct Post<'a> {
    boards: &'a Boards,
    writer: usize,
    slot: usize,
    start: usize,
    len: usize,
    pub label: u64,
}

impl Post<'_> {
    #[inline(always)]
    #[expect(clippy::len_without_is_empty, reason = "no caller asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Returns some of its bytes.
    #[inline(always)]
    pub fn get(&self, bytes: Range<usize>) -> &[u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        // SAFETY: they are in range, and the writer leaves them alone until this rank's receipt.
        unsafe { self.boards.lines.bytes(self.start + bytes.start, bytes.len()) }
    }
}

impl Drop for Post<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        let receipts = self.boards.receipts(self.boards.rank, self.writer);
        self.boards.store(receipts, self.boards.word(receipts).load(Relaxed) ^ 1 << self.slot);
    }
}
