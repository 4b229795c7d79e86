//! A ring of slots at a receiver, which one busy peer fills by RDMA write.
//!
//! A packet is written against the end of its slot, so the receiver polls a single word, the trailer, and that
//! shares its cache line with the end of the payload. The receiver clears the word before it returns the slot.
//! This holds only where the device places the bytes of a write in order.

use std::io;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::device::{ANY_ACCESS, Device};
use super::memory::{Memory, Remote};
use super::packet::{Trailer, WORD};

const SLOTS: u8 = 32;
const SLOT: usize = 2048;
pub const LEN: usize = SLOTS as usize * SLOT;
/// The most peers that get a ring, since every poll looks at each.
pub const MOST_RINGS: usize = 16;

fn end_of(slot: u8) -> usize {
    (usize::from(slot) + 1) * SLOT
}

pub struct Writer {
    ring: Remote,
    next: u8,
    free: u8,
}

impl Writer {
    pub fn new(ring: Remote) -> Writer {
        Writer { ring, next: 0, free: SLOTS }
    }

    pub fn takes(&self, len: usize) -> bool {
        self.free > 0 && len <= SLOT
    }

    /// Takes the next slot, and returns where to write a packet of `len` bytes in it.
    pub fn claim(&mut self, len: usize) -> Remote {
        let place = self.ring.plus(end_of(self.next) - len);
        self.free -= 1;
        self.next = (self.next + 1) % SLOTS;
        place
    }

    pub fn gain(&mut self, slots: u8) {
        self.free = self.free.saturating_add(slots);
    }
}

pub struct Reader {
    memory: Memory,
    next: u8,
    owed: u8,
}

impl Reader {
    pub fn new(device: &Arc<Device>) -> io::Result<Reader> {
        Ok(Reader { memory: Memory::new(std::slice::from_ref(device), LEN, ANY_ACCESS)?, next: 0, owed: 0 })
    }

    pub fn remote(&self) -> Remote {
        self.memory.remote(0)
    }

    fn last_word(&self) -> &AtomicU64 {
        // SAFETY: it is an aligned word of the ring, which lives as long as `self`.
        unsafe { AtomicU64::from_ptr(self.memory.at(end_of(self.next) - WORD).cast()) }
    }

    /// Returns the next packet, if it has arrived. It stays until [`Reader::advance`].
    #[inline]
    pub fn peek(&self) -> Option<(&[u8], Trailer)> {
        let trailer = Trailer::decode(self.last_word().load(Acquire).to_ne_bytes())?;
        let len = trailer.body_len().min(SLOT - WORD);
        // SAFETY: the body lies in the slot, which the peer does not write again until it is returned.
        Some((
            unsafe { std::slice::from_raw_parts(self.memory.at(end_of(self.next) - WORD - len), len) },
            trailer,
        ))
    }

    pub fn advance(&mut self) {
        self.last_word().store(0, Release);
        self.next = (self.next + 1) % SLOTS;
        self.owed += 1;
    }

    pub fn must_repay(&self) -> bool {
        self.owed >= SLOTS / 2
    }

    pub fn repay(&mut self) -> u8 {
        std::mem::take(&mut self.owed)
    }
}
