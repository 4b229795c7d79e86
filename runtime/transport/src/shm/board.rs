//! Boards, on which a rank posts data once for any number of its neighbours to read in place. Collectives use them.
//!
//! A board has slots, and a pool for data too long for a slot. Writer and readers work out a post's slot and stamp
//! from its [`Key`], so a reader polls one word, and a communicator needs no memory or setup of its own. A reader has a
//! word for each writer, in which it flips a slot's bit when it has finished with the post there. The writer reads
//! those words only when it wants room back, and then frees every post that all have read.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::lines::{LINE, Lines};
use super::post::{Draft, Hold, Post};

const SLOTS: usize = u64::BITS as usize;
/// A slot is a pair of lines, which processors fetch together. It has the stamp, a header and short data.
const SLOT: usize = 2 * LINE;
const HEADER: usize = 8;
const HEADER_BYTES: usize = 16;
const DATA: usize = HEADER + HEADER_BYTES;
pub const DESK_BYTES: usize = SLOTS * SLOT;
const GRANULES: usize = u128::BITS as usize;
/// How many granules may be taken before the writer looks for read posts. Fewer keep the pool in the cache, and more
/// spread the cost of looking.
const TAKEN_AT_EASE: u32 = 16;
/// How much of a post that has just come is prefetched.
const FETCHED_AT_ONCE: usize = 16 * LINE;

/// The name of one post, which its writer never uses again.
#[derive(Clone, Copy)]
pub struct Key {
    origin: Origin,
    stamp: u64,
    /// Its slot, before that wraps.
    slot: usize,
    parts: u8,
    /// Whether every rank ends the context's calls in order, so that a writer may wait for earlier calls too.
    pub is_in_order: bool,
}

#[derive(Clone, Copy, Default)]
struct Origin {
    context: u64,
    call: u64,
    round: u64,
}

impl Key {
    /// Names the first post of a round of the call that has this number in its context. A writer may wait for the readers
    /// of its earlier rounds, so they must need nothing more from it.
    ///
    /// A round has at most `parts` posts. That is a power of two, so that the same part of each round falls on slots that
    /// its readers have in their caches.
    #[inline(always)]
    pub fn new(context: u64, call: u64, round: u64, parts: u8, is_in_order: bool) -> Key {
        // Contexts are random names, so two keys share a stamp no more often than two communicators share a name.
        let mixed = (context ^ context >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(call);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let turn = call.wrapping_mul(5).wrapping_add(round).wrapping_add(context >> 4) as usize;
        // It is odd, as no slot's word is at first.
        let stamp = mixed.wrapping_add(round << 9) | 1;
        Key {
            origin: Origin { context, call, round },
            stamp,
            slot: turn.wrapping_mul(parts.into()),
            parts,
            is_in_order,
        }
    }

    #[inline(always)]
    pub fn part(self, part: u8) -> Key {
        Key {
            stamp: self.stamp.wrapping_add(u64::from(part) << 1),
            slot: self.slot.wrapping_add(part.into()),
            ..self
        }
    }

    #[inline(always)]
    pub fn round(self) -> u64 {
        self.origin.round
    }

    #[inline(always)]
    pub fn next_round(&mut self) {
        self.origin.round += 1;
        self.stamp = self.stamp.wrapping_add(1 << 9);
        self.slot = self.slot.wrapping_add(self.parts.into());
    }

    #[inline(always)]
    fn slot(self) -> usize {
        self.slot % SLOTS
    }

    fn may_wait_for(self, other: Origin) -> bool {
        let Origin { context, call, round } = self.origin;
        context == other.context
            && if call == other.call { other.round < round } else { self.is_in_order && other.call < call }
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
    /// Whether it is a reader's, which wakes nobody when it changes the word.
    pub is_silent: bool,
}

/// Why a post has no room.
pub enum Refusal {
    /// Readers that need nothing from this rank will make some.
    Wait(Watch),
    /// Other calls have taken it, and to wait for them could deadlock.
    Taken,
}

/// One rank's view of its host's boards, with what it remembers of its own. Ranks are counted within the host.
pub struct Boards {
    lines: Lines,
    /// Where short drafts are written. A reader polls the slot's line, and would take it away between two stores.
    desk: Lines,
    sizes: Sizes,
    rank: usize,
    /// The slots that have a draft or a post that may be unread, and those of them that this rank still uses itself.
    slots: Cell<u64>,
    held: AtomicU64,
    origins: [Cell<Origin>; SLOTS],
    /// The granules that are taken, and those of each slot.
    granules: Cell<u128>,
    granules_of: [Cell<u128>; SLOTS],
    /// What each reader's word will be once it has read everything, and whether it is in `readers`.
    expected: Box<[(Cell<u64>, Cell<bool>)]>,
    readers: RefCell<Vec<usize>>,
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
    /// `lines` hold `sizes.bytes()` bytes, are zero at first, and outlive this. Each rank makes one. `desk` holds
    /// [`DESK_BYTES`] of its own, and outlives this too.
    pub unsafe fn new(lines: Lines, desk: Lines, sizes: Sizes, rank: usize) -> Boards {
        Boards {
            lines,
            desk,
            sizes,
            rank,
            slots: Cell::new(0),
            held: AtomicU64::new(0),
            origins: std::array::from_fn(|_| Cell::default()),
            granules: Cell::new(0),
            granules_of: std::array::from_fn(|_| Cell::new(0)),
            expected: vec![Default::default(); sizes.ranks].into(),
            readers: RefCell::default(),
        }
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
        let slot = key.slot();
        let mut room = self.desk.after(slot * SLOT + DATA);
        if len > SLOT - DATA || self.slots.get() >> slot & 1 == 1 {
            room = self.take_granules(&{ key }, len)?.map_or(room, |start| self.lines.after(start));
        }
        self.slots.update(|slots| slots | 1 << slot);
        self.origins[slot].set(key.origin);
        // SAFETY: the room is in range, and all its earlier readers have finished.
        Ok(unsafe { Draft::new(room, len, Hold::take(&self.held, 1 << slot), Some((slot, key.stamp))) })
    }

    /// Frees the key's slot, and takes the granules for `len` bytes. Returns where those begin, if it needs any.
    #[inline(never)]
    fn take_granules(&self, key: &Key, len: usize) -> Result<Option<usize>, Refusal> {
        let count = if len > SLOT - DATA { len.div_ceil(self.sizes.granule) } else { 0 };
        let room = |slots: u64, granules| match count {
            _ if slots >> key.slot() & 1 == 1 || count > GRANULES => None,
            0 => Some(0),
            _ => find_run(granules, count),
        };
        let is_at_ease = self.granules.get().count_ones() < TAKEN_AT_EASE;
        let mut found = if is_at_ease { room(self.slots.get(), self.granules.get()) } else { None };
        let granules = loop {
            if let Some(granules) = found {
                break granules;
            }
            self.free_read_posts();
            found = room(self.slots.get(), self.granules.get());
            if found.is_none() {
                self.explain_shortage(key, |slots, granules| room(slots, granules).is_some())?;
            }
        };
        self.granules.update(|taken| taken | granules);
        self.granules_of[key.slot()].set(granules);
        Ok((count > 0)
            .then(|| self.sizes.pool(self.rank) + granules.trailing_zeros() as usize * self.sizes.granule))
    }

    /// Says why there is no room, unless a post has been read meanwhile.
    #[cold]
    fn explain_shortage(&self, key: &Key, leaves_room: impl Fn(u64, u128) -> bool) -> Result<(), Refusal> {
        let posts = each_bit(self.slots.get() & !self.held.load(Relaxed));
        let (mut slots, mut granules, mut oldest) = (self.slots.get(), self.granules.get(), None);
        for (slot, origin) in posts.map(|slot| (slot, self.origins[slot].get())) {
            if key.may_wait_for(origin) {
                (slots, granules) = (slots & !(1 << slot), granules & !self.granules_of[slot].get());
                let age = (origin.call, origin.round, slot);
                oldest = Some(oldest.map_or(age, |oldest| age.min(oldest)));
            }
        }
        let (.., slot) = oldest.filter(|_| leaves_room(slots, granules)).ok_or(Refusal::Taken)?;
        for reader in self.readers.borrow().iter() {
            let offset = self.receipts(*reader, self.rank);
            let seen = self.word(offset).load(Relaxed);
            if (seen ^ self.expected[*reader].0.get()) >> slot & 1 == 1 {
                return Err(Refusal::Wait(Watch { offset, seen, is_silent: true }));
            }
        }
        Ok(())
    }

    fn free_read_posts(&self) {
        let mut unread = self.held.load(Relaxed);
        self.readers.borrow_mut().retain(|reader| {
            let (expected, is_listed) = &self.expected[*reader];
            let owed = self.word(self.receipts(*reader, self.rank)).load(Acquire) ^ expected.get();
            unread |= owed;
            is_listed.set(owed != 0);
            owed != 0
        });
        if self.granules.get() != 0 {
            for slot in each_bit(self.slots.get() & !unread) {
                self.granules.update(|taken| taken & !self.granules_of[slot].take());
            }
        }
        self.slots.update(|slots| slots & unread);
    }

    /// Posts one of this board's drafts, with a `label` whose meaning is the caller's. A draft that lies elsewhere is only
    /// turned into a post. The post stays for as long as this rank keeps it.
    #[inline(always)]
    pub fn post<'a>(&self, draft: Draft<'a>, label: usize, readers: impl Iterator<Item = usize>) -> Post<'a> {
        let Some((slot, stamp)) = draft.slot else { return draft.into_post(label) };
        let offset = self.slot(self.rank, slot);
        let len = draft.len();
        let granule = if len > SLOT - DATA { self.granules_of[slot].get().trailing_zeros() } else { 0 };
        // SAFETY: all is within the slot and its place on the desk, and the slot's last post has been read.
        unsafe {
            let copy = |start: usize, len: usize| {
                let data = self.desk.bytes(slot * SLOT + start, len);
                self.lines.bytes_mut(offset + start, len).copy_from_slice(data);
            };
            if (LINE - DATA + 1..=SLOT - DATA).contains(&len) {
                copy(LINE, LINE);
            }
            if len > 0 {
                copy(DATA, LINE - DATA);
            }
            let header = self.lines.bytes_mut(offset + HEADER, HEADER_BYTES);
            header[..8].copy_from_slice(&(label as u64).to_ne_bytes());
            header[8..].copy_from_slice(&(u64::from(granule) << 32 | len as u64).to_ne_bytes());
        }
        self.word(offset).store(stamp, Release);
        for reader in readers {
            let (expected, is_listed) = &self.expected[reader];
            expected.update(|expected| expected ^ 1 << slot);
            if !is_listed.get() {
                self.list(reader);
            }
        }
        draft.into_post(label)
    }

    #[inline(never)]
    fn list(&self, reader: usize) {
        self.expected[reader].1.set(true);
        self.readers.borrow_mut().push(reader);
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
        if seen != key.stamp {
            return Err(Watch { offset, seen, is_silent: false });
        }
        // SAFETY: the header is in range, and the writer leaves it alone until this rank's receipt.
        let header = unsafe { self.lines.bytes(offset + HEADER, HEADER_BYTES) };
        let word = |at: usize| u64::from_ne_bytes(std::array::from_fn(|byte| header[at + byte]));
        let (label, len, granule) = (word(0) as usize, word(8) as u32 as usize, (word(8) >> 32) as usize);
        let mut start = offset + DATA;
        if len > SLOT - DATA {
            assert!(granule * self.sizes.granule + len <= self.sizes.bytes_of_pool());
            start = self.sizes.pool(writer) + granule * self.sizes.granule;
            (start..start + len.min(FETCHED_AT_ONCE)).step_by(LINE).for_each(|it| self.lines.fetch(it));
        }
        let receipts = self.receipts(self.rank, writer);
        self.lines.note_store(receipts);
        // SAFETY: the data is in range, and the writer leaves it alone until the receipt.
        Ok(unsafe {
            Post::new(
                self.lines.after(start),
                len,
                label,
                Hold::until_receipt(self.word(receipts), 1 << slot),
            )
        })
    }
}
