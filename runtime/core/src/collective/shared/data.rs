//! Bytes that are read, and room that is filled, wherever they lie.

use std::ops::Range;

use weft_transport::{Draft, Links, Peer, Post, Posted};

use crate::op::Kernel;
use crate::{Engine, Span};

/// Tells a post's writer, which may sleep for want of room, once the post has been read.
pub struct Receipt<'a>(pub &'a Engine, pub Peer);

impl Drop for Receipt<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        Links::rouse(&self.0.messaging.borrow().links, self.1);
    }
}

pub enum Data<'a> {
    /// Another rank's post.
    Theirs(Post<'a>, #[expect(dead_code, reason = "it acts when dropped")] Receipt<'a>),
    /// This rank's own post.
    Posted(Posted<'a>),
    /// The program's buffer, or a post that has gone by messages.
    Private(Span),
}

impl Data<'_> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        match self {
            Data::Theirs(post, _) => post.len(),
            Data::Posted(posted) => posted.len(),
            Data::Private(span) => span.len(),
        }
    }

    #[inline(always)]
    pub fn lend<T>(&self, bytes: Range<usize>, work: impl FnOnce(&[u8]) -> T) -> T {
        match self {
            Data::Theirs(post, _) => work(post.get(bytes)),
            Data::Posted(posted) => work(&posted[bytes]),
            Data::Private(span) => lend_slice(span, bytes, work),
        }
    }

    /// Copies these bytes to `position` in `into`, as far as that reaches.
    #[inline(always)]
    pub fn copy_out(&self, bytes: Range<usize>, into: &Span, position: usize) {
        let len = bytes.len().min(into.len().saturating_sub(position));
        if len > 0 {
            self.lend(bytes.start..bytes.start + len, |bytes| into.write(position, bytes));
        }
    }
}

#[inline(never)]
fn lend_slice<T>(span: &Span, bytes: Range<usize>, work: impl FnOnce(&[u8]) -> T) -> T {
    span.slice(bytes).lend(work)
}

pub enum Room<'a> {
    Draft(Draft<'a>),
    /// The program's buffer, or a post that will go by messages. It is contiguous.
    Private(Span),
}

impl Room<'_> {
    pub fn len(&self) -> usize {
        match self {
            Room::Draft(draft) => draft.len(),
            Room::Private(span) => span.len(),
        }
    }

    #[inline(always)]
    pub fn lend(&mut self, bytes: Range<usize>, work: impl FnOnce(&mut [u8])) {
        match self {
            Room::Draft(draft) => work(draft.get_mut(bytes)),
            Room::Private(span) => {
                let Ok(_) = span.slice(bytes).lend_mut(|bytes| {
                    work(bytes);
                    Ok::<_, std::convert::Infallible>(bytes.len())
                });
            }
        }
    }

    /// Fills these bytes from `position` in `from`.
    #[inline(always)]
    pub fn copy_in(&mut self, bytes: Range<usize>, from: &Span, position: usize) {
        self.lend(bytes, |room| from.read(position, room));
    }
}

/// A reduction of equally long operands, which reads each once and copies none.
pub struct Sum<'a> {
    kernel: Kernel,
    len: usize,
    /// The first operand and where it begins, until a second has come.
    first: Option<(Data<'a>, usize)>,
    count: u32,
}

impl<'a> Sum<'a> {
    #[inline(always)]
    pub fn new(kernel: Kernel, len: usize) -> Sum<'a> {
        Sum { kernel, len, first: None, count: 0 }
    }

    /// Takes the operand that begins at `start` in `data`. `room` is the same each time.
    #[inline(always)]
    pub fn add(&mut self, room: &mut Room, data: Data<'a>, start: usize) {
        let Sum { kernel, len, .. } = *self;
        self.count += 1;
        if len == 0 {
            return;
        }
        if self.count == 1 {
            self.first = Some((data, start));
            return;
        }
        let first = self.first.take();
        data.lend(start..start + len, |next| {
            room.lend(0..len, |room| match &first {
                Some((first, start)) => {
                    first.lend(*start..start + len, |first| kernel(first, Some(next), room))
                }
                None => kernel(next, None, room),
            });
        });
    }

    /// Leaves the result so far in `room`.
    #[inline(always)]
    pub fn settle(&mut self, room: &mut Room) {
        if let Some((only, start)) = self.first.take() {
            only.lend(start..start + self.len, |only| {
                room.lend(0..only.len(), |room| room.copy_from_slice(only))
            });
        }
    }

    /// Takes operands as though `room` held the first.
    #[inline(always)]
    pub fn onto_room(self) -> Sum<'a> {
        Sum { count: 1, ..self }
    }
}
