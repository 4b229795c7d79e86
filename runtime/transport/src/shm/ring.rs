//! The queue from one rank to another.
//!
//! It has a ring of one-cache-line slots and a ring of data lines. A short message lies in its slot; a longer one
//! takes the next data lines, at a place that both sides work out from the lengths alone. The producer writes the
//! message and then, with release order, the slot's stamp: the number of the message, with its length. The consumer
//! polls that word, so a short message costs one transfer of one line. Slots only ever hold stamps in that word, so
//! old bytes never look like a message. The consumer publishes how far it has read, and the producer looks there
//! only when the queue seems full.
//!
//! Data lines must come back from the consumer's cache before they are written again. A producer of long messages
//! fetches them while it has nothing to do. For other cases the two ranks have a few bounce buffers between them. A
//! rank that holds one puts its message there and names it in the stamp. The buffer then belongs to the receiver, which
//! has just brought it into its cache, and uses it for its own next message.

use std::sync::atomic::Ordering::{Acquire, Release};

use super::AtomicU64;
use super::lines::Lines;
use crate::HEADER;

pub const LINE: usize = 64;
const INLINE: usize = LINE - size_of::<u64>();
/// The length from which a message is placed so that what follows its header begins a line, which copies a fifth
/// faster.
const ALIGN_FROM: usize = 4 * LINE;
/// How much of a message that has just come is prefetched, so that its lines travel together and while it is matched.
const FETCHED_AT_ONCE: usize = 40 * LINE;
/// The room for the consumer's progress word. It is two lines, since processors fetch lines in pairs.
const PROGRESS_BYTES: usize = 2 * LINE;
/// The length from which data lines that were fetched ahead are quicker to read than a bounce buffer.
pub const WARM_FROM: usize = 8 << 10;
const WARMED_AT_ONCE: u32 = 4 * LINE as u32;
const MOST_WARM: u32 = 128 << 10;
/// The traffic after which a ring takes all its pages. It is then likely to go all the way round, and one system call
/// is cheaper than a fault a page.
const POPULATE_AFTER: u32 = 32 << 10;
const BOUNCE_BITS: u32 = 4;
pub const MOST_BOUNCE_BUFFERS: u32 = 1 << (BOUNCE_BITS - 1);
/// A stamp has the bounce buffer's number plus one above the length, and the length above the message's number.
const BOUNCE_SHIFT: u32 = 56;
const LENGTH_SHIFT: u32 = 32;

/// The sizes of a ring.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The number of slots. Like `data_bytes`, it is a power of two.
    pub slots: u32,
    pub data_bytes: u32,
    /// How many bounce buffers each rank begins with, which is at most [`MOST_BOUNCE_BUFFERS`].
    pub bounce_buffers: u32,
    pub bounce_bytes: u32,
}

impl Shape {
    pub fn bytes(self) -> usize {
        PROGRESS_BYTES + self.slots as usize * LINE + self.data_bytes as usize
    }

    pub fn bytes_of_bounce_buffers(self) -> usize {
        2 * (self.bounce_buffers * self.bounce_bytes) as usize
    }

    /// Returns the length of the longest message that fits an empty queue wherever the last one ended.
    pub fn longest_message(self) -> usize {
        self.data_bytes as usize / 2
    }
}

/// The bounce buffers that one rank of a pair holds. The last to come is the first to go.
#[derive(Clone, Copy, Default)]
pub struct BounceBuffers {
    stack: u64,
    count: u32,
}

impl BounceBuffers {
    pub fn at_first(shape: Shape, is_lower_rank: bool) -> BounceBuffers {
        let mut bounce_buffers = BounceBuffers::default();
        for bounce in 0..shape.bounce_buffers {
            bounce_buffers.push(2 * bounce + u32::from(is_lower_rank));
        }
        bounce_buffers
    }

    #[inline(always)]
    fn push(&mut self, bounce: u32) {
        *self = BounceBuffers { stack: self.stack << BOUNCE_BITS | u64::from(bounce), count: self.count + 1 };
    }

    #[inline(always)]
    fn pop(&mut self) -> Option<u32> {
        let bounce = self.stack as u32 % (1 << BOUNCE_BITS);
        *self = BounceBuffers { stack: self.stack >> BOUNCE_BITS, count: self.count.checked_sub(1)? };
        Some(bounce)
    }
}

/// A count of messages and of data bytes. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    messages: u32,
    data: u32,
}

#[derive(Clone, Copy)]
pub struct Ring {
    lines: Lines,
    bounce_buffers: Lines,
    shape: Shape,
}

#[inline(always)]
fn gap_before(len: usize, room: usize) -> usize {
    if len >= ALIGN_FROM && len + LINE <= room { LINE - HEADER } else { 0 }
}

impl Ring {
    /// # Safety
    /// `lines` hold `shape.bytes()` bytes, zero at first, that are used by one producer and one consumer only.
    /// `bounce_buffers` hold `shape.bytes_of_bounce_buffers()`, shared only with the opposite ring, whose ends
    /// are given
    /// the same [`BounceBuffers`] as this one's in their process. Both outlive the ring.
    pub unsafe fn new(lines: Lines, bounce_buffers: Lines, shape: Shape) -> Ring {
        Ring { lines, bounce_buffers, shape }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass the progress word's or a slot's offset; both are aligned and only used atomically.
        unsafe { self.lines.word(offset) }
    }

    #[inline(always)]
    fn slot(&self, at: Position) -> usize {
        PROGRESS_BYTES + (at.messages & (self.shape.slots - 1)) as usize * LINE
    }

    #[inline(always)]
    fn data(&self, position: u32) -> usize {
        let Shape { data_bytes, .. } = self.shape;
        self.shape.bytes() - data_bytes as usize + (position & (data_bytes - 1)) as usize
    }

    /// Returns where the message of `len` bytes that comes at `at` lies, and the position after it.
    #[inline(always)]
    fn place(&self, at: Position, len: usize, bounce: Option<u32>) -> (Lines, usize, Position) {
        let next = Position { messages: at.messages.wrapping_add(1), ..at };
        if len <= INLINE {
            return (self.lines, self.slot(at) + LINE - INLINE, next);
        }
        if let Some(bounce) = bounce {
            let room = self.shape.bounce_bytes as usize;
            assert!(len <= room && bounce < 2 * self.shape.bounce_buffers);
            return (self.bounce_buffers, bounce as usize * room + gap_before(len, room), next);
        }
        assert!(len <= self.shape.longest_message());
        let capacity = self.shape.data_bytes;
        let gap = gap_before(len, self.shape.longest_message());
        let offset = at.data & (capacity - 1);
        let taken = (gap + len).next_multiple_of(LINE) as u32;
        let start = at.data.wrapping_add(if offset + taken > capacity { capacity - offset } else { 0 });
        (self.lines, self.data(start) + gap, Position { data: start.wrapping_add(taken), ..next })
    }
}

/// The sending end of a ring.
pub struct Producer {
    ring: Ring,
    written: Position,
    /// What the consumer had read when this side last looked.
    read: Position,
    /// The position after the message that is being written, and its stamp.
    reserved: (Position, u64),
    /// The bytes of long messages since [`Producer::warm`] was last called, and in the burst before that.
    burst: u32,
    last_burst: u32,
    /// The position up to which the data lines are warm.
    warm_end: u32,
    /// The position in the data at which to populate it, until that is done.
    populate_at: u32,
}

impl Producer {
    pub fn new(ring: Ring) -> Producer {
        Producer {
            ring,
            written: Position::default(),
            read: Position::default(),
            reserved: Default::default(),
            burst: 0,
            last_burst: 0,
            warm_end: 0,
            populate_at: POPULATE_AFTER,
        }
    }

    #[inline(always)]
    pub fn reserve(&mut self, len: usize, bounce_buffers: &mut BounceBuffers) -> Option<&mut [u8]> {
        let fits_bounce_buffer = len > INLINE && len <= self.ring.shape.bounce_bytes as usize;
        let is_warm = len >= WARM_FROM && self.warm_bytes() as usize >= len;
        let bounce = if fits_bounce_buffer && !is_warm { bounce_buffers.pop() } else { None };
        let (lines, start, end) = self.ring.place(self.written, len, bounce);
        if !self.has_room_until(end) {
            self.look_at_progress();
            if !self.has_room_until(end) {
                if let Some(bounce) = bounce {
                    bounce_buffers.push(bounce);
                }
                return None;
            }
        }
        if end.data > self.populate_at {
            self.populate();
        }
        if len >= WARM_FROM {
            self.burst = MOST_WARM.min(self.burst + (len + LINE) as u32);
        }
        let named = bounce.map_or(0, |bounce| u64::from(bounce) + 1);
        self.reserved = (end, named << BOUNCE_SHIFT | (len as u64) << LENGTH_SHIFT | u64::from(end.messages));
        // SAFETY: the place is in range, and the consumer has finished with it and waits for the stamp.
        Some(unsafe { lines.bytes_mut(start, len) })
    }

    #[cold]
    fn populate(&mut self) {
        self.populate_at = u32::MAX;
        self.ring.lines.populate(self.ring.data(0), self.ring.shape.data_bytes as usize);
    }

    /// Whether the data lines would take `bytes` in pieces of up to `piece`, one of which may have to skip the end.
    pub fn has_room_for(&mut self, bytes: usize, piece: usize) -> bool {
        let Position { messages, data } = self.written;
        let pieces = bytes.div_ceil(piece.min(WARM_FROM)) + 1;
        let data = data.wrapping_add((bytes + piece + 2 * LINE * pieces) as u32);
        let end = Position { messages: messages.wrapping_add(pieces as u32), data };
        self.has_room_until(end) || {
            self.look_at_progress();
            self.has_room_until(end)
        }
    }

    #[inline(always)]
    fn look_at_progress(&mut self) {
        let progress = self.ring.word(0).load(Acquire);
        self.read = Position { messages: progress as u32, data: (progress >> 32) as u32 };
    }

    #[inline(always)]
    fn has_room_until(&self, end: Position) -> bool {
        end.messages.wrapping_sub(self.read.messages) <= self.ring.shape.slots
            && end.data.wrapping_sub(self.read.data) <= self.ring.shape.data_bytes
    }

    #[inline(always)]
    pub fn commit(&mut self) {
        let (end, stamp) = self.reserved;
        self.ring.word(self.ring.slot(self.written)).store(stamp, Release);
        self.written = end;
    }

    #[inline(always)]
    fn warm_bytes(&self) -> u32 {
        Some(self.warm_end.wrapping_sub(self.written.data)).filter(|it| *it <= 2 * MOST_WARM).unwrap_or(0)
    }

    /// Fetches a few of the lines that another burst like the last would fill. Returns whether there are more.
    pub fn warm(&mut self) -> bool {
        if self.burst > 0 {
            self.last_burst = std::mem::take(&mut self.burst);
            self.look_at_progress();
        }
        let start = self.written.data.wrapping_add(self.warm_bytes());
        let end = Position { data: start.wrapping_add(WARMED_AT_ONCE), ..self.written };
        if self.warm_bytes() >= self.last_burst || !self.has_room_until(end) {
            return false;
        }
        for ahead in (0..WARMED_AT_ONCE).step_by(LINE) {
            self.ring.lines.fetch_to_write(self.ring.data(start.wrapping_add(ahead)));
        }
        self.warm_end = end.data;
        true
    }
}

/// The stamp of a message that has come.
pub struct Arrival(u64);

/// The receiving end of a ring.
pub struct Consumer {
    ring: Ring,
    read: Position,
}

impl Consumer {
    pub fn new(ring: Ring) -> Consumer {
        Consumer { ring, read: Position::default() }
    }

    /// Passes the next message, if there is one, to `take`.
    #[inline(always)]
    pub fn consume(&mut self, bounce_buffers: &mut BounceBuffers, take: impl FnOnce(&[u8])) -> bool {
        let Some(arrival) = self.arrival() else { return false };
        self.open(arrival, bounce_buffers, take);
        true
    }

    #[inline(always)]
    pub fn arrival(&self) -> Option<Arrival> {
        let stamp = self.ring.word(self.ring.slot(self.read)).load(Acquire);
        (stamp as u32 == self.read.messages.wrapping_add(1)).then_some(Arrival(stamp))
    }

    #[inline(always)]
    pub fn open<T>(
        &mut self,
        Arrival(stamp): Arrival,
        bounce_buffers: &mut BounceBuffers,
        take: impl FnOnce(&[u8]) -> T,
    ) -> T {
        assert!(stamp as u32 == self.read.messages.wrapping_add(1));
        let len = ((stamp % (1 << BOUNCE_SHIFT)) >> LENGTH_SHIFT) as usize;
        let bounce = ((stamp >> BOUNCE_SHIFT) as u32).checked_sub(1);
        let (lines, start, end) = self.ring.place(self.read, len, bounce);
        if len > INLINE {
            (start / LINE * LINE..start + len.min(FETCHED_AT_ONCE))
                .step_by(LINE)
                .for_each(|it| lines.fetch(it));
            if let Some(bounce) = bounce {
                bounce_buffers.push(bounce);
                lines.mark_written(start, len);
            }
            self.ring.lines.fetch(self.ring.slot(end));
        }
        // SAFETY: the place is in range. The producer has given up a bounce buffer, and leaves any other place
        // alone until the progress word passes it.
        let taken = take(unsafe { lines.bytes(start, len) });
        self.read = end;
        self.ring.word(0).store(u64::from(end.data) << 32 | u64::from(end.messages), Release);
        taken
    }
}
