//! A packet that is being filled.

use super::buffer::Buffer;
use super::packet::{self, Trailer, WORD};
use super::sys::ibv_sge;

pub struct Draft {
    pub buffer: Buffer,
    capacity: usize,
    body_len: usize,
    /// The packet's trailer, once it has its credit and its place in the connection's order.
    pub booked: Option<Trailer>,
}

impl Draft {
    /// # Safety
    /// The buffer was allocated with at least `capacity` bytes.
    pub unsafe fn new(buffer: Buffer, capacity: usize) -> Draft {
        Draft { buffer, capacity, body_len: 0, booked: None }
    }

    /// Returns the packet's length, with its trailer.
    pub fn len(&self) -> usize {
        self.body_len + WORD
    }

    pub fn has_room_for(&self, message: usize) -> bool {
        self.len() + packet::framed_len(message) <= self.capacity
    }

    pub fn is_half_full(&self) -> bool {
        self.len() > self.capacity / 2
    }

    fn rest(&mut self) -> &mut [u8] {
        // SAFETY: see `new`.
        unsafe { &mut self.buffer.bytes(self.capacity)[self.body_len..] }
    }

    /// Lengthens the body by whole words, and returns them.
    pub fn extend(&mut self, len: usize) -> &mut [u8] {
        let start = self.body_len;
        self.body_len += len;
        // SAFETY: see `new`.
        unsafe { &mut self.buffer.bytes(self.capacity)[start..start + len] }
    }

    pub fn seal(&mut self, rail: usize, trailer: Trailer) -> ibv_sge {
        let trailer = Trailer { words: (self.body_len / WORD) as u16, ..trailer };
        self.rest()[..WORD].copy_from_slice(&trailer.encode());
        self.buffer.segment(rail, self.len())
    }
}
