//! A queue of messages into one rank, from one other or from many.
//!
//! It has a ring of one-cache-line slots and a ring of data lines. A short message lies in its slot; a longer one
//! takes the next data lines, at a place that both sides work out from the lengths alone. The producer writes the
//! message and then, with release order, the slot's stamp: the number of the message, with its length. The consumer
//! polls that word, so a short message costs one transfer of one line. Slots only ever hold stamps in that word, so
//! old bytes never look like a message. The consumer publishes how far it has read, and the producer looks there
//! only when the queue seems full. Where producers share a ring, each first takes its place by moving the tail.
//!
//! Data lines must come back from the consumer's cache before they are written again. A producer of long messages
//! fetches them while it has nothing to do, or puts its message in a bounce buffer and names that in the stamp.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::AtomicU64;
use super::bounce::BounceBuffers;
use super::lines::{LINE, Lines};
use crate::HEADER;

const INLINE: usize = LINE - size_of::<u64>();
/// The length from which a message is placed so that what follows its header begins a line, which copies a fifth
/// faster.
const ALIGN_FROM: usize = 4 * LINE;
/// How much of a message that has just come is prefetched, so that its lines travel together and while it is matched.
const FETCHED_AT_ONCE: usize = 40 * LINE;
/// The offsets of the words before the slots. They are two lines apart, since processors fetch lines in pairs.
const PROGRESS: usize = 0;
const TAIL: usize = 2 * LINE;
/// The latest progress that any of several producers has seen. A copy of its own could grow so old that it wrapped.
const SEEN_PROGRESS: usize = 3 * LINE;
const SLOTS: usize = 4 * LINE;
/// The length from which data lines that were fetched ahead are quicker to read than a bounce buffer.
pub const WARM_FROM: usize = 8 << 10;
const WARMED_AT_ONCE: u32 = 4 * LINE as u32;
const MOST_WARM: u32 = 128 << 10;
/// The traffic after which a ring takes all its pages. It is then likely to go all the way round, and one system call
/// is cheaper than a fault a page.
const POPULATE_AFTER: u32 = 32 << 10;
/// A stamp has, from the top bits down: the bounce buffer's number plus one, the length, the sender of a message in a
/// shared ring, and the message's number.
const BOUNCE_SHIFT: u32 = 48;
const LENGTH_SHIFT: u32 = 28;
const SENDER_SHIFT: u32 = 16;
pub const MOST_SENDERS: usize = 1 << (LENGTH_SHIFT - SENDER_SHIFT);
/// A mark is no message. It has this, plus its value, in place of a bounce buffer.
const MARK: u64 = 0xff00;

/// The sizes of a ring.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    /// The number of slots. Like `data_bytes`, it is a power of two.
    pub slots: u32,
    pub data_bytes: u32,
}

impl Shape {
    pub fn bytes(self) -> usize {
        SLOTS + self.slots as usize * LINE + self.data_bytes as usize
    }

    /// Returns the length of the longest message that fits an empty queue wherever the last one ended.
    pub fn longest_message(self) -> usize {
        self.data_bytes as usize / 2
    }
}

/// A count of messages and of data bytes. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    messages: u32,
    data: u32,
}

impl Position {
    #[inline(always)]
    fn from_word(word: u64) -> Position {
        Position { messages: word as u32, data: (word >> 32) as u32 }
    }

    #[inline(always)]
    fn word(self) -> u64 {
        u64::from(self.data) << 32 | u64::from(self.messages)
    }
}

#[derive(Clone, Copy)]
pub struct Ring {
    lines: Lines,
    shape: Shape,
}

#[inline(always)]
fn gap_before(len: usize, room: usize) -> usize {
    if len >= ALIGN_FROM && len + LINE <= room { LINE - HEADER } else { 0 }
}

impl Ring {
    /// # Safety
    /// `lines` hold `shape.bytes()` bytes, are zero at first, and outlive the ring. At any time it has one consumer,
    /// and either one producer or only producers that use [`Producer::reserve_shared`].
    pub unsafe fn new(lines: Lines, shape: Shape) -> Ring {
        Ring { lines, shape }
    }

    #[inline(always)]
    fn progress(&self) -> Position {
        Position::from_word(self.word(PROGRESS).load(Acquire))
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass the offset of a slot or of a word before them, which are only used atomically.
        unsafe { self.lines.word(offset) }
    }

    #[inline(always)]
    fn slot(&self, at: Position) -> usize {
        SLOTS + (at.messages & (self.shape.slots - 1)) as usize * LINE
    }

    #[inline(always)]
    fn data(&self, position: u32) -> usize {
        let Shape { data_bytes, .. } = self.shape;
        self.shape.bytes() - data_bytes as usize + (position & (data_bytes - 1)) as usize
    }

    /// Returns where the message of `len` bytes that comes at `at` lies, and the position after it.
    #[inline(always)]
    fn place(
        &self,
        at: Position,
        len: usize,
        bounce: Option<u16>,
        buffers: &BounceBuffers,
    ) -> (Lines, usize, Position) {
        let next = Position { messages: at.messages.wrapping_add(1), ..at };
        if len <= INLINE {
            return (self.lines, self.slot(at) + LINE - INLINE, next);
        }
        if let Some(bounce) = bounce {
            let (lines, start) = buffers.place(bounce, len);
            return (lines, start + gap_before(len, buffers.longest()), next);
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
    /// Begins where the consumer is, which has read all that an earlier producer wrote.
    pub fn new(ring: Ring) -> Producer {
        let read = ring.progress();
        Producer {
            ring,
            written: read,
            read,
            reserved: Default::default(),
            burst: 0,
            last_burst: 0,
            warm_end: read.data,
            populate_at: read.data.saturating_add(POPULATE_AFTER),
        }
    }

    #[inline(always)]
    pub fn reserve(&mut self, len: usize, buffers: &mut BounceBuffers) -> Option<&mut [u8]> {
        let is_warm = len >= WARM_FROM && self.warm_bytes() as usize >= len;
        let bounce = if len > INLINE && !is_warm { buffers.offer(len) } else { None };
        let (lines, start, end) = self.ring.place(self.written, len, bounce, buffers);
        if !self.has_room_until(end) {
            self.look_at_progress();
            if !self.has_room_until(end) {
                return None;
            }
        }
        if end.data > self.populate_at {
            self.populate();
        }
        if len >= WARM_FROM {
            self.burst = MOST_WARM.min(self.burst + (len + LINE) as u32);
        }
        self.prepare(end, len, bounce, buffers);
        // SAFETY: the place is in range, and the consumer has finished with it and waits for the stamp.
        Some(unsafe { lines.bytes_mut(start, len) })
    }

    /// Does what [`Producer::reserve`] does, in a ring that other producers use too. Their later messages wait for this
    /// one's commit.
    pub fn reserve_shared(
        &mut self,
        sender: usize,
        len: usize,
        buffers: &mut BounceBuffers,
    ) -> Option<&mut [u8]> {
        let ring = self.ring;
        let bounce = if len > INLINE { buffers.offer(len) } else { None };
        self.read = Position::from_word(ring.word(SEEN_PROGRESS).load(Acquire));
        let mut has_looked = false;
        let (lines, start, end) = loop {
            let tail = ring.word(TAIL).load(Relaxed);
            self.written = Position::from_word(tail);
            let (lines, start, end) = ring.place(self.written, len, bounce, buffers);
            if self.has_room_until(end) {
                if ring.word(TAIL).compare_exchange(tail, end.word(), Relaxed, Relaxed).is_ok() {
                    break (lines, start, end);
                }
            } else if std::mem::replace(&mut has_looked, true) {
                return None;
            } else {
                self.look_at_progress();
                ring.word(SEEN_PROGRESS).store(self.read.word(), Release);
            }
        };
        self.prepare(end, len, bounce, buffers);
        self.reserved.1 |= (sender as u64) << SENDER_SHIFT;
        // SAFETY: the place is in range and this producer's alone, and the consumer waits for the stamp.
        Some(unsafe { lines.bytes_mut(start, len) })
    }

    /// Puts a mark among the messages of a shared ring. Returns whether there was room.
    pub fn mark(&mut self, sender: usize, mark: u8, buffers: &mut BounceBuffers) -> bool {
        let has_room = self.reserve_shared(sender, 0, buffers).is_some();
        if has_room {
            self.reserved.1 |= (MARK + u64::from(mark)) << BOUNCE_SHIFT;
            self.commit();
        }
        has_room
    }

    #[inline(always)]
    fn prepare(&mut self, end: Position, len: usize, bounce: Option<u16>, buffers: &mut BounceBuffers) {
        let named = bounce.map_or(0, |bounce| {
            buffers.give_offered();
            u64::from(bounce) + 1
        });
        self.reserved =
            (end, named << BOUNCE_SHIFT | (len as u64) << LENGTH_SHIFT | u64::from(end.messages as u16));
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
        self.read = self.ring.progress();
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
#[derive(Clone, Copy)]
pub struct Arrival(u64);

impl Arrival {
    /// Returns who has put it in a shared ring.
    pub fn sender(self) -> usize {
        (self.0 >> SENDER_SHIFT) as usize % MOST_SENDERS
    }

    pub fn mark(self) -> Option<u8> {
        (self.0 >> BOUNCE_SHIFT).checked_sub(MARK).map(|mark| mark as u8)
    }
}

/// The receiving end of a ring.
pub struct Consumer {
    ring: Ring,
    read: Position,
}

impl Consumer {
    /// Begins where the last consumer ended.
    pub fn new(ring: Ring) -> Consumer {
        Consumer { ring, read: ring.progress() }
    }

    /// Returns how many messages the ring has delivered. The count wraps.
    pub fn count(&self) -> u32 {
        self.read.messages
    }

    /// Passes the next message, if there is one, to `take`.
    #[inline(always)]
    pub fn consume(&mut self, buffers: &mut BounceBuffers, take: impl FnOnce(&[u8])) -> bool {
        let Some(arrival) = self.arrival() else { return false };
        self.open(arrival, buffers, take);
        true
    }

    #[inline(always)]
    pub fn arrival(&self) -> Option<Arrival> {
        self.arrival_at(self.read)
    }

    #[inline(always)]
    fn arrival_at(&self, at: Position) -> Option<Arrival> {
        let stamp = self.ring.word(self.ring.slot(at)).load(Acquire);
        (stamp as u16 == at.messages.wrapping_add(1) as u16).then_some(Arrival(stamp))
    }

    /// Whether a shared ring holds anything from `sender`, even behind a message that is still being written.
    pub fn has_any_from(&self, sender: usize) -> bool {
        let ahead = |count| Position { messages: self.read.messages.wrapping_add(count), ..self.read };
        (0..self.ring.shape.slots)
            .filter_map(|count| self.arrival_at(ahead(count)))
            .any(|it| it.sender() == sender)
    }

    #[inline(always)]
    pub fn open<T>(
        &mut self,
        Arrival(stamp): Arrival,
        buffers: &mut BounceBuffers,
        take: impl FnOnce(&[u8]) -> T,
    ) -> T {
        assert!(stamp as u16 == self.read.messages.wrapping_add(1) as u16);
        let len = ((stamp % (1 << BOUNCE_SHIFT)) >> LENGTH_SHIFT) as usize;
        let bounce = ((stamp >> BOUNCE_SHIFT) as u16).checked_sub(1);
        let (lines, start, end) = self.ring.place(self.read, len, bounce, buffers);
        if len > INLINE {
            (start / LINE * LINE..start + len.min(FETCHED_AT_ONCE))
                .step_by(LINE)
                .for_each(|it| lines.fetch(it));
            if let Some(bounce) = bounce {
                buffers.take(bounce);
                lines.mark_written(start, len);
            }
            self.ring.lines.fetch(self.ring.slot(end));
        }
        // SAFETY: the place is in range. The producer has given up a bounce buffer, and leaves any other place
        // alone until the progress word passes it.
        let taken = take(unsafe { lines.bytes(start, len) });
        self.read = end;
        self.ring.word(PROGRESS).store(end.word(), Release);
        taken
    }
}
