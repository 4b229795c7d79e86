//! The queue from one rank to another.
//!
//! It has a ring of one-cache-line slots and a ring of data lines. A short message lies in its slot; a longer one
//! takes the next data lines, at a place that both sides work out from the lengths alone. The producer writes the
//! message and then, with release order, the slot's stamp: the number of the message, with its length. The consumer
//! polls that word, so a short message costs one transfer of one line. Slots only ever hold stamps in that word, so
//! old bytes never look like a message. The consumer publishes how far it has read, and the producer looks there
//! only when the queue seems full.

use std::slice;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

const LINE: usize = 64;
const INLINE: usize = LINE - size_of::<AtomicU64>();
/// Processors fetch lines in pairs.
const PROGRESS_BYTES: usize = 2 * LINE;

/// Both counts are powers of two.
#[derive(Debug, Clone, Copy)]
pub struct Shape {
    pub slots: u32,
    pub data_bytes: u32,
}

impl Shape {
    pub fn bytes(self) -> usize {
        PROGRESS_BYTES + self.slots as usize * LINE + self.data_bytes as usize
    }

    /// A message this long fits an empty queue wherever the last one ended.
    pub fn longest_message(self) -> usize {
        self.data_bytes as usize / 2
    }
}

/// Messages and data bytes so far. Both wrap.
#[derive(Clone, Copy, Default)]
struct Position {
    messages: u32,
    data: u32,
}

#[derive(Clone, Copy)]
pub struct Ring {
    start: *mut u8,
    shape: Shape,
}

impl Ring {
    /// # Safety
    /// `start` is aligned to a cache line and begins `shape.bytes()` bytes, zero at first, that outlive the ring and
    /// are used by one producer and one consumer only.
    pub unsafe fn new(start: *mut u8, shape: Shape) -> Ring {
        Ring { start, shape }
    }

    #[inline(always)]
    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: callers pass the progress word's or a slot's offset; both are aligned and only used atomically.
        unsafe { AtomicU64::from_ptr(self.start.add(offset).cast()) }
    }

    #[inline(always)]
    fn slot(&self, at: Position) -> usize {
        PROGRESS_BYTES + (at.messages & (self.shape.slots - 1)) as usize * LINE
    }

    /// Where the message of `len` bytes that comes at `at` lies, and the position after it.
    #[inline(always)]
    fn place(&self, at: Position, len: usize) -> (*mut u8, Position) {
        let messages = at.messages.wrapping_add(1);
        if len <= INLINE {
            return (self.start.wrapping_add(self.slot(at) + LINE - INLINE), Position { messages, ..at });
        }
        assert!(len <= self.shape.longest_message());
        let (capacity, taken) = (self.shape.data_bytes, len.next_multiple_of(LINE) as u32);
        let offset = at.data & (capacity - 1);
        let (offset, skipped) = if offset + taken > capacity { (0, capacity - offset) } else { (offset, 0) };
        let data = self.shape.bytes() - capacity as usize + offset as usize;
        (self.start.wrapping_add(data), Position { messages, data: at.data.wrapping_add(skipped + taken) })
    }
}

pub struct Producer {
    ring: Ring,
    written: Position,
    /// What the consumer had read when this side last looked.
    read: Position,
    reserved: (Position, u32),
}

impl Producer {
    pub fn new(ring: Ring) -> Producer {
        Producer {
            ring,
            written: Position::default(),
            read: Position::default(),
            reserved: Default::default(),
        }
    }

    #[inline(always)]
    pub fn reserve(&mut self, len: usize) -> Option<&mut [u8]> {
        let (start, end) = self.ring.place(self.written, len);
        if !self.has_room_until(end) {
            let progress = self.ring.word(0).load(Acquire);
            self.read = Position { messages: progress as u32, data: (progress >> 32) as u32 };
            if !self.has_room_until(end) {
                return None;
            }
        }
        self.reserved = (end, len as u32);
        // SAFETY: the place is inside the ring, and the consumer has finished with it and waits for the stamp.
        Some(unsafe { slice::from_raw_parts_mut(start, len) })
    }

    #[inline(always)]
    fn has_room_until(&self, end: Position) -> bool {
        end.messages.wrapping_sub(self.read.messages) <= self.ring.shape.slots
            && end.data.wrapping_sub(self.read.data) <= self.ring.shape.data_bytes
    }

    #[inline(always)]
    pub fn commit(&mut self) {
        let (end, len) = self.reserved;
        let stamp = u64::from(len) << 32 | u64::from(end.messages);
        self.ring.word(self.ring.slot(self.written)).store(stamp, Release);
        self.written = end;
    }
}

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
    pub fn consume(&mut self, take: impl FnOnce(&[u8])) -> bool {
        let stamp = self.ring.word(self.ring.slot(self.read)).load(Acquire);
        if stamp as u32 != self.read.messages.wrapping_add(1) {
            return false;
        }
        let len = (stamp >> 32) as usize;
        let (start, end) = self.ring.place(self.read, len);
        // SAFETY: the place is inside the ring, and the producer leaves it alone until the progress word passes it.
        take(unsafe { slice::from_raw_parts(start, len) });
        self.read = end;
        self.ring.word(0).store(u64::from(end.data) << 32 | u64::from(end.messages), Release);
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Clone)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "only its memory is used")] [u8; LINE]);

    struct Shared(Ring);
    // SAFETY: the test moves the consumer's copy to one other thread, as `Ring::new` allows.
    unsafe impl Send for Shared {}

    #[test]
    fn messages_of_every_length_arrive_whole_and_in_order_between_threads() {
        let shape = Shape { slots: 8, data_bytes: 1024 };
        let mut memory = vec![Line([0; LINE]); shape.bytes() / LINE];
        // SAFETY: the memory is aligned, zero and outlives both threads.
        let ring = unsafe { Ring::new(memory.as_mut_ptr().cast(), shape) };
        let message = |number: usize| vec![number as u8; number * 37 % (shape.longest_message() + 1)];
        let theirs = Shared(ring);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let mut consumer = Consumer::new({ theirs }.0);
                for number in 0..5_000 {
                    while !consumer.consume(|bytes| assert_eq!(bytes, message(number))) {
                        std::thread::yield_now();
                    }
                }
            });
            let mut producer = Producer::new(ring);
            for bytes in (0..5_000).map(message) {
                while producer.reserve(bytes.len()).map(|room| room.copy_from_slice(&bytes)).is_none() {
                    std::thread::yield_now();
                }
                producer.commit();
            }
        });
    }
}
