//! The operands and the results of reductions, in posts or in the program's buffers.

use std::ops::Range;

use weft_transport::{Draft, Post};

use crate::Span;
use crate::op::Kernel;

/// Copies some of a post's bytes to the front of `place` in `into`, as far as that reaches.
#[inline(always)]
pub fn copy_out(post: &Post, bytes: Range<usize>, into: &Span, place: Range<usize>) {
    let len = bytes.len().min(place.len());
    if len > 0 {
        into.write(place.start, post.get(bytes.start..bytes.start + len));
    }
}

/// Bytes to read, from a position on. A span is contiguous.
pub enum Operand<'a> {
    Post(Post<'a>, usize),
    Span(&'a Span, usize),
}

impl Operand<'_> {
    #[inline(always)]
    pub fn lend(&self, len: usize, work: impl FnOnce(&[u8])) {
        match *self {
            Operand::Post(ref post, start) => work(post.get(start..start + len)),
            Operand::Span(span, start) => span.lend_part(start..start + len, work),
        }
    }
}

/// Room for a result.
pub trait Room {
    fn lend(&mut self, bytes: Range<usize>, work: impl FnOnce(&mut [u8]));
}

impl Room for Draft<'_> {
    #[inline(always)]
    fn lend(&mut self, bytes: Range<usize>, work: impl FnOnce(&mut [u8])) {
        work(self.get_mut(bytes));
    }
}

/// A contiguous span, from a position on.
impl Room for (&Span, usize) {
    #[inline(always)]
    fn lend(&mut self, bytes: Range<usize>, work: impl FnOnce(&mut [u8])) {
        self.0.lend_part_mut(self.1 + bytes.start..self.1 + bytes.end, work);
    }
}

/// A reduction of equally long operands, which reads each once and copies none.
pub struct Sum<'a> {
    kernel: Kernel,
    len: usize,
    /// The first operand, until a second has come.
    first: Option<Operand<'a>>,
    has_begun: bool,
}

impl<'a> Sum<'a> {
    #[inline(always)]
    pub fn new(kernel: Kernel, len: usize) -> Sum<'a> {
        Sum { kernel, len, first: None, has_begun: false }
    }

    /// Takes the next operand. `room` is the same each time.
    #[inline(always)]
    pub fn add(&mut self, room: &mut impl Room, next: Operand<'a>) {
        let Sum { kernel, len, .. } = *self;
        if len == 0 {
            return;
        }
        if !std::mem::replace(&mut self.has_begun, true) {
            self.first = Some(next);
            return;
        }
        let first = self.first.take();
        next.lend(
            len,
            #[inline(always)]
            |next| {
                room.lend(
                    0..len,
                    #[inline(always)]
                    |room| match &first {
                        Some(first) => first.lend(len, |first| kernel(first, Some(next), room)),
                        None => kernel(next, None, room),
                    },
                );
            },
        );
    }

    /// Leaves the result so far in `room`, whose bytes from now on count as an operand.
    #[inline(always)]
    pub fn settle(&mut self, room: &mut impl Room) {
        self.has_begun = true;
        if let Some(only) = self.first.take() {
            only.lend(self.len, |only| room.lend(0..only.len(), |room| room.copy_from_slice(only)));
        }
    }
}
