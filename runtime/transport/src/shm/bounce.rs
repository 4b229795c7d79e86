//! Bounce buffers, which travel with the messages in them.
//!
//! A rank that holds one puts its message there. The buffer then belongs to the receiver, which has just brought it
//! into its cache, and uses it for its own next message to anyone. A rank that comes to hold too many sends the
//! coldest back to its home: the rank that began with it.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::lines::{LINE, Lines};

/// The most that a rank begins with. It holds up to twice as many as it began with.
pub const MOST_EACH: usize = 8;
const MOST_HELD: usize = 2 * MOST_EACH;

/// The sizes of a host's bounce buffers.
#[derive(Debug, Clone, Copy)]
pub struct Stock {
    pub ranks: usize,
    /// How many each rank begins with, which is from one to [`MOST_EACH`].
    pub each: usize,
    pub len: usize,
}

impl Stock {
    /// Each rank's buffers are followed, after all the others', by a line that lists those that have come home.
    fn home(self, rank: usize) -> usize {
        self.ranks * self.each * self.len + rank * LINE
    }

    pub fn bytes(self) -> usize {
        self.home(self.ranks)
    }
}

/// The bounce buffers that one rank holds. The last to come is the first to go.
pub struct BounceBuffers {
    lines: Lines,
    stock: Stock,
    rank: usize,
    held: [u16; MOST_HELD],
    count: usize,
    /// The place in `held` of the last to come. Places wrap, so the coldest can leave too.
    top: usize,
}

impl BounceBuffers {
    /// # Safety
    /// `lines` hold `stock.bytes()` bytes, are zero at first, and outlive this. Each rank makes one, and uses it with
    /// all its rings.
    pub unsafe fn new(lines: Lines, stock: Stock, rank: usize) -> BounceBuffers {
        let mut buffers = BounceBuffers { lines, stock, rank, held: [0; MOST_HELD], count: 0, top: 0 };
        buffers.take_own(u64::MAX);
        buffers
    }

    #[inline(always)]
    pub fn longest(&self) -> usize {
        self.stock.len
    }

    #[inline(always)]
    fn home(&self, rank: usize) -> &AtomicU64 {
        // SAFETY: the word is in range, as the rank is, and is only used atomically.
        unsafe { self.lines.word(self.stock.home(rank)) }
    }

    /// Returns where a buffer lies, once it has checked that there is such a one and that it takes `len` bytes.
    #[inline(always)]
    pub fn place(&self, buffer: u16, len: usize) -> (Lines, usize) {
        assert!(len <= self.stock.len && usize::from(buffer) < self.stock.ranks * self.stock.each);
        (self.lines, usize::from(buffer) * self.stock.len)
    }

    /// Names the buffer for a message of `len` bytes, if there is one. It is held until [`BounceBuffers::give_offered`].
    #[inline(always)]
    pub fn offer(&mut self, len: usize) -> Option<u16> {
        if self.count == 0 && self.home(self.rank).load(Relaxed) != 0 {
            self.take_own(self.home(self.rank).swap(0, Acquire));
        }
        (self.count > 0 && len <= self.stock.len).then_some(self.held[self.top % MOST_HELD])
    }

    #[inline(always)]
    pub fn give_offered(&mut self) {
        self.count -= 1;
        self.top = self.top.wrapping_sub(1);
    }

    /// Takes over the buffer of a message that has come.
    #[inline(always)]
    pub fn take(&mut self, buffer: u16) {
        if self.count == 2 * self.stock.each {
            self.send_coldest_home();
        }
        self.count += 1;
        self.top = self.top.wrapping_add(1);
        self.held[self.top % MOST_HELD] = buffer;
    }

    #[cold]
    fn take_own(&mut self, which: u64) {
        for nth in (0..self.stock.each).filter(|nth| which >> nth & 1 == 1) {
            self.take((self.rank * self.stock.each + nth) as u16);
        }
    }

    #[cold]
    fn send_coldest_home(&mut self) {
        self.count -= 1;
        let buffer = usize::from(self.held[self.top.wrapping_sub(self.count) % MOST_HELD]);
        self.home(buffer / self.stock.each).fetch_or(1 << (buffer % self.stock.each), Release);
    }
}
