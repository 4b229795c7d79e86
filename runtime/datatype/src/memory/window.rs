//! Memory that other processes use at the same time.

use std::rc::Rc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

use weft_transport::{SharedMemory, valgrind};

use super::Span;
use crate::datatype::Datatype;

/// Bytes that the processor can update in one step. Their value is the low end of a word.
#[derive(Clone, Copy)]
pub enum Atomic<'a> {
    One(&'a AtomicU8),
    Two(&'a AtomicU16),
    Four(&'a AtomicU32),
    Eight(&'a AtomicU64),
}

macro_rules! at_its_width {
    ($atomic:expr, $cell:ident => $work:expr) => {
        match $atomic {
            Atomic::One($cell) => $work.into(),
            Atomic::Two($cell) => $work.into(),
            Atomic::Four($cell) => $work.into(),
            Atomic::Eight($cell) => $work,
        }
    };
}

/// Each operation returns the old value.
impl Atomic<'_> {
    #[inline(always)]
    pub fn load(self) -> u64 {
        at_its_width!(self, cell => cell.load(SeqCst))
    }

    #[inline(always)]
    pub fn fetch_add(self, amount: u64) -> u64 {
        at_its_width!(self, cell => cell.fetch_add(amount as _, SeqCst))
    }

    #[inline(always)]
    pub fn swap_if(self, expected: u64, new: u64) -> u64 {
        at_its_width!(self, cell => cell.compare_exchange(expected as _, new as _, SeqCst, SeqCst).unwrap_or_else(|old| old))
    }
}

impl Span {
    /// Makes a span of shared memory. Whoever keeps the span must keep `memory` too.
    pub fn of_shared(memory: &SharedMemory) -> Span {
        let region = memory.region();
        // SAFETY: the mapping is valid while it is kept.
        unsafe { Span::of_user_bytes(region.start(), region.len()) }
    }

    /// Returns the address of the first byte, if the span is one block of the host's memory.
    #[inline(always)]
    pub fn address(&self) -> Option<usize> {
        self.region(0).map(|region| region.start().expose_provenance())
    }

    /// Tells valgrind that other processes and devices may write the span from now on.
    pub fn expect_unseen_writes(&self) {
        self.region(self.len()).into_iter().for_each(valgrind::mark_defined);
    }

    /// Returns the array whose base is `offset` bytes into this span, if all its data lies within.
    pub fn array_at(&self, offset: isize, count: usize, datatype: &Rc<Datatype>) -> Option<Span> {
        let Some(region) = self.region(0) else { return self.device_array_at(offset, count, datatype) };
        let (start, reach) = (region.start(), datatype.reach(count)?);
        if offset.checked_add(reach.start)? < 0 || offset.checked_add(reach.end)? > self.len() as isize {
            return None;
        }
        // SAFETY: all of the array's data was checked to be within this span.
        unsafe { Span::of_user(start.wrapping_offset(offset), count, datatype) }
    }

    /// Returns the bytes as an atomic, if they are within the span and have the size and alignment of an integer.
    #[inline(always)]
    pub fn atomic(&self, offset: usize, len: usize) -> Option<Atomic<'_>> {
        let start = self.region(0)?.start().wrapping_add(offset);
        if offset > self.len() || len > self.len() - offset || start.addr() & len.wrapping_sub(1) != 0 {
            return None;
        }
        // SAFETY: the bytes are valid and aligned. Whoever uses them meanwhile does so atomically too.
        unsafe {
            Some(match len {
                8 => Atomic::Eight(AtomicU64::from_ptr(start.cast())),
                4 => Atomic::Four(AtomicU32::from_ptr(start.cast())),
                2 => Atomic::Two(AtomicU16::from_ptr(start.cast())),
                1 => Atomic::One(AtomicU8::from_ptr(start)),
                _ => return None,
            })
        }
    }

    /// Returns one word of the runtime's own memory, whose layout is known.
    #[inline(always)]
    pub fn word(&self, offset: usize) -> &AtomicU64 {
        let Some(Atomic::Eight(word)) = self.atomic(offset, 8) else {
            unreachable!("no word is at {offset}")
        };
        word
    }
}
