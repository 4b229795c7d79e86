//! Boards, on which a rank posts data once for any number of its neighbours to read in place. Collectives use them.
//!
//! A board has slots, and a pool for data too long for a slot. Writer and readers work out a post's slot and stamp
//! from its [`Key`], so a reader polls one word, and a communicator needs no memory or setup of its own. A reader has a
//! word for each writer, in which it flips a slot's bit when it has finished with the post there. The writer reads
//! those words only when it wants room back, and then frees every post that all have read. A post for one reader may
//! instead lie in a bounce buffer, which that reader then keeps.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::bounce::{BounceBuffers, Stock};
use super::key::{Key, Origin, SLOTS};
use super::lines::{LINE, Lines};
use super::post::{Address, Draft, Hold, Post};

/// A slot is a pair of lines, which processors fetch together. It has the stamp, a header and short data.
const SLOT: usize = 2 * LINE;
const HEADER: usize = 8;
const HEADER_BYTES: usize = 16;
const DATA: usize = HEADER + HEADER_BYTES;
pub const DESK_BYTES: usize = SLOTS * SLOT;
/// What a header adds to the number of a bounce buffer, in place of a granule's.
const BOUNCED: usize = 1 << 16;
const GRANULES: usize = u128::BITS as usize;
/// How many granules may be taken before the writer looks for read posts. Fewer keep the pool in the cache, and more
/// spread the cost of looking.
const TAKEN_AT_EASE: u32 = 16;
/// How much of a post that has just come is prefetched.
const FETCHED_AT_ONCE: usize = 32 * LINE;

/// The sizes of a host's boards.
#[derive(Debug, Clone, Copy)]
pub struct Sizes {
    pub ranks: usize,
    /// The unit in which a pool is handed out, which is a multiple of a line.
    pub granule: usize,
    /// The distance from one rank's slots to the next one's. It is at least [`Sizes::bytes_of_slots`].
    pub stride: usize,
    pub stock: Stock,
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
        self.pool(self.ranks) + self.stock.bytes()
    }
}

/// A word of the boards, with the value that it had. Whoever got this tries again once the word has changed.
#[derive(Clone, Copy)]
pub struct Watch {
    offset: usize,
    seen: u64,
    pub awaited: Awaited,
}

/// What a change of a watched word brings.
#[derive(Clone, Copy)]
pub enum Awaited {
    /// A post by the rank that has this number.
    Post(usize),
    /// A reader's receipt for an earlier round of the call. No receipt wakes a sleeper.
    Round(usize),
    /// A receipt for a call before the one that has this context and number.
    Call(u64, u64),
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
    /// How many posts this rank has made.
    pub posts: Cell<u64>,
    bounce_buffers: RefCell<BounceBuffers>,
    /// The buffers that have come and may still be read, each with its receipt's word, bit, and bit before the receipt.
    arrived: RefCell<Vec<(u16, usize, u64, u64)>>,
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
            posts: Cell::new(0),
            // SAFETY: the same condition.
            bounce_buffers: unsafe {
                BounceBuffers::new(lines.after(sizes.pool(sizes.ranks)), sizes.stock, rank)
            }
            .into(),
            arrived: RefCell::default(),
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

    /// Takes room for a post of `len` bytes. One that `may_bounce` is for one reader, and not for this rank to read.
    #[inline(always)]
    pub fn draft(&self, key: Key, len: usize, may_bounce: bool) -> Result<Draft<'_>, Refusal> {
        let slot = key.slot();
        let (mut room, mut place) = (self.desk.after(slot * SLOT + DATA), 0);
        if len > SLOT - DATA || self.slots.get() >> slot & 1 == 1 {
            (room, place) = self.find_room(&{ key }, len, may_bounce)?.unwrap_or((room, place));
        }
        self.slots.update(|slots| slots | 1 << slot);
        self.origins[slot].set(key.origin);
        let address = Address { slot, stamp: key.stamp, place };
        // SAFETY: the room is in range, and all its earlier readers have finished.
        Ok(unsafe { Draft::new(room, len, Hold::take(&self.held, 1 << slot), Some(address)) })
    }

    /// Frees the key's slot, and returns the room for data that is too long for it, with its place.
    #[inline(never)]
    fn find_room(&self, key: &Key, len: usize, may_bounce: bool) -> Result<Option<(Lines, usize)>, Refusal> {
        let buffers = &mut *self.bounce_buffers.borrow_mut();
        let is_long = len > SLOT - DATA;
        if is_long && may_bounce {
            self.keep_read_buffers(buffers);
            if let Some(buffer) = buffers.offer(len) {
                if self.slots.get() >> key.slot() & 1 == 1 {
                    self.take_granules(key, 0)?;
                }
                buffers.give_offered();
                let (lines, start) = buffers.place(buffer, len);
                return Ok(Some((lines.after(start), BOUNCED + usize::from(buffer))));
            }
        }
        let first = self.take_granules(key, if is_long { len.div_ceil(self.sizes.granule) } else { 0 })?;
        Ok(is_long
            .then(|| (self.lines.after(self.sizes.pool(self.rank) + first * self.sizes.granule), first)))
    }

    #[inline(always)]
    fn keep_read_buffers(&self, buffers: &mut BounceBuffers) {
        self.arrived.borrow_mut().retain(|&(buffer, receipts, bit, unread)| {
            let is_unread = self.word(receipts).load(Relaxed) & bit == unread;
            if !is_unread {
                buffers.take(buffer);
            }
            is_unread
        });
    }

    /// Frees the key's slot, and takes `count` granules. Returns the first.
    #[inline(never)]
    fn take_granules(&self, key: &Key, count: usize) -> Result<usize, Refusal> {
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
        Ok(granules.trailing_zeros() as usize)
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
        let (oldest_call, _, slot) = oldest.filter(|_| leaves_room(slots, granules)).ok_or(Refusal::Taken)?;
        for reader in self.readers.borrow().iter() {
            let offset = self.receipts(*reader, self.rank);
            let seen = self.word(offset).load(Relaxed);
            if (seen ^ self.expected[*reader].0.get()) >> slot & 1 == 1 {
                let Origin { context, call, .. } = key.origin;
                let awaited =
                    if oldest_call == call { Awaited::Round(*reader) } else { Awaited::Call(context, call) };
                return Err(Refusal::Wait(Watch { offset, seen, awaited }));
            }
        }
        Ok(())
    }

    /// Has no later post wait for those before this call, as if they were another communicator's.
    pub fn stop_waiting_before(&self, context: u64, call: u64) {
        for origin in self.origins.iter().filter(|it| it.get().context == context && it.get().call < call) {
            origin.set(Origin { call: u64::MAX, ..origin.get() });
        }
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
        let Some(Address { slot, stamp, place }) = draft.address else { return draft.into_post(label) };
        let offset = self.slot(self.rank, slot);
        let len = draft.len();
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
            header[8..].copy_from_slice(&((place as u64) << 32 | len as u64).to_ne_bytes());
        }
        self.word(offset).store(stamp, Release);
        self.posts.update(|posts| posts + 1);
        for reader in readers {
            let (expected, is_listed) = &self.expected[reader];
            expected.update(|expected| expected ^ 1 << slot);
            if !is_listed.get() {
                self.list(reader);
            }
        }
        let post = draft.into_post(label);
        if place >= BOUNCED { post.emptied() } else { post }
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
            return Err(Watch { offset, seen, awaited: Awaited::Post(writer) });
        }
        // SAFETY: the header is in range, and the writer leaves it alone until this rank's receipt.
        let header = unsafe { self.lines.bytes(offset + HEADER, HEADER_BYTES) };
        let word = |at: usize| u64::from_ne_bytes(std::array::from_fn(|byte| header[at + byte]));
        let (label, len, place) = (word(0) as usize, word(8) as u32 as usize, (word(8) >> 32) as usize);
        let receipts = self.receipts(self.rank, writer);
        let data = if len > SLOT - DATA {
            self.open(writer, slot, place, len)
        } else {
            self.lines.after(offset + DATA)
        };
        self.lines.note_store(receipts);
        // SAFETY: the data is in range, and nobody writes it until the receipt.
        Ok(unsafe { Post::new(data, len, label, Hold::until_receipt(self.word(receipts), 1 << slot)) })
    }

    /// Returns the data of a post that is too long for its slot, and starts to fetch it.
    #[inline(never)]
    fn open(&self, writer: usize, slot: usize, place: usize, len: usize) -> Lines {
        let fetched = |lines: Lines| {
            (0..len.min(FETCHED_AT_ONCE)).step_by(LINE).for_each(|line| lines.fetch(line));
            lines
        };
        let Some(buffer) = place.checked_sub(BOUNCED) else {
            assert!(place * self.sizes.granule + len <= self.sizes.bytes_of_pool());
            return fetched(self.lines.after(self.sizes.pool(writer) + place * self.sizes.granule));
        };
        let buffers = &mut *self.bounce_buffers.borrow_mut();
        let (lines, start) = buffers.place(buffer as u16, len);
        let data = fetched(lines.after(start));
        data.mark_written(0, len);
        self.keep_read_buffers(buffers);
        let (receipts, bit) = (self.receipts(self.rank, writer), 1 << slot);
        self.arrived.borrow_mut().push((
            buffer as u16,
            receipts,
            bit,
            self.word(receipts).load(Relaxed) & bit,
        ));
        data
    }
}
