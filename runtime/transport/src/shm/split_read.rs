//! Where a rank posts the read that it is doing, so that the memory's owner can do part of the copying.
//!
//! The read is cut into parts. One word names the owner and the parts that nobody has taken: the reader takes them
//! from the front and the owner from the back, so an owner that is busy elsewhere delays nothing. The owner learns the
//! addresses only after it has taken a part, and they stay as they are until it has reported every part that it took.

use std::ops::Range;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use super::AtomicU64;

const PAGE: usize = 4096;
/// The longest part. Shorter parts cost more calls, and longer ones leave one side idle for longer at the end.
const LONGEST_PART: usize = 1 << 20;
const FIELD_BITS: u32 = 24;
const FIELD: u64 = (1 << FIELD_BITS) - 1;
/// What a failed part adds to the count of reported parts.
const FAILURE: u64 = 1 << 32;

/// One read. `from` is an address of the owner's, and `into` one of the reader's.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Read {
    pub from: usize,
    pub into: usize,
    pub len: usize,
}

impl Read {
    /// The longest read whose parts can be counted.
    pub const LONGEST: usize = LONGEST_PART * FIELD as usize;

    fn part_len(self) -> usize {
        self.len.div_ceil(2).next_multiple_of(PAGE).min(LONGEST_PART)
    }

    fn parts(self) -> u64 {
        self.len.div_ceil(self.part_len()) as u64
    }

    fn part(self, number: u64) -> Range<usize> {
        let start = number as usize * self.part_len();
        start..self.len.min(start + self.part_len())
    }
}

/// The shared state of the read that a rank is doing.
#[derive(Default)]
#[repr(C, align(128))]
pub struct SplitRead {
    /// The owner, the first part that is free and the one after the last, from the top bits down.
    free: AtomicU64,
    reported: AtomicU64,
    from: AtomicU64,
    into: AtomicU64,
    len: AtomicU64,
}

fn front(free: u64) -> u64 {
    free >> FIELD_BITS & FIELD
}

fn back(free: u64) -> u64 {
    free & FIELD
}

impl SplitRead {
    /// Posts a read, once the last one has its [`SplitRead::outcome`]. The reader keeps the first part, which is
    /// returned.
    pub fn post(&self, owner: usize, read: Read) -> Range<usize> {
        self.reported.store(0, Relaxed);
        self.from.store(read.from as u64, Relaxed);
        self.into.store(read.into as u64, Relaxed);
        self.len.store(read.len as u64, Relaxed);
        self.free.swap(((owner as u64) << FIELD_BITS | 1) << FIELD_BITS | read.parts(), Release);
        read.part(0)
    }

    fn posted(&self) -> Read {
        let [from, into, len] = [&self.from, &self.into, &self.len].map(|it| it.load(Relaxed) as usize);
        Read { from, into, len }
    }

    /// Takes the first free part, for the reader.
    pub fn take_first(&self) -> Option<Range<usize>> {
        let take = |free| (front(free) < back(free)).then_some(free + (1 << FIELD_BITS));
        self.free.fetch_update(Relaxed, Relaxed, take).ok().map(|free| self.posted().part(front(free)))
    }

    /// Tells the reader, once no part is free, whether the owner's were copied. Returns `None` while the owner is
    /// still at one.
    pub fn outcome(&self) -> Option<bool> {
        let taken = self.posted().parts() - back(self.free.load(Relaxed));
        let reported = self.reported.load(Acquire);
        (reported % FAILURE == taken).then_some(reported < FAILURE)
    }

    /// Takes the last free part for `owner`, which must then report.
    pub fn take_last(&self, owner: usize) -> Option<(Read, Range<usize>)> {
        let take =
            |free| (free >> (2 * FIELD_BITS) == owner as u64 && front(free) < back(free)).then(|| free - 1);
        let free = self.free.fetch_update(AcqRel, Relaxed, take).ok()?;
        let read = self.posted();
        Some((read, read.part(back(free) - 1)))
    }

    pub fn report(&self, was_copied: bool) {
        self.reported.fetch_add(if was_copied { 1 } else { 1 + FAILURE }, Release);
    }
}
