//! A rank's block for itself. It is copied a piece at a time, each while a post travels.

use std::ops::Range;

use crate::Span;
use crate::collective::Call;

/// A block, as [`Blocks::find`](crate::collective::Blocks::find) gives it.
type Block<'a> = (&'a Span, Range<usize>);

/// The bytes that are still to be copied, and their place.
pub struct OwnBlock<'a>(Option<(Block<'a>, Block<'a>)>);

impl<'a> OwnBlock<'a> {
    /// Makes the checks that a message would get.
    #[inline(always)]
    pub fn new(call: &Call, blocks: Option<(Block<'a>, Block<'a>)>) -> OwnBlock<'a> {
        if let Some(((_, out), (_, place))) = &blocks {
            call.check_fit(out.len(), place.len());
        }
        OwnBlock(blocks)
    }

    #[inline(always)]
    pub fn left(&self) -> usize {
        self.0.as_ref().map_or(0, |((_, out), (_, place))| out.len().min(place.len()))
    }

    /// Copies up to `most` more bytes.
    #[inline(always)]
    pub fn copy(&mut self, most: usize) {
        #[inline(never)]
        fn with_gaps(from: &Span, out: usize, into: &Span, place: usize, len: usize) {
            into.slice(place..place + len).copy_from(&from.slice(out..out + len));
        }
        let len = most.min(self.left());
        if let Some(((from, out), (into, place))) = self.0.as_mut().filter(|_| len > 0) {
            if into.copy_block(place.start, from, out.start, len).is_none() {
                with_gaps(from, out.start, into, place.start, len);
            }
            out.start += len;
            place.start += len;
        }
    }
}
