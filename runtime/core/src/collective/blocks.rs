//! Buffers that are cut into one block for each rank.

use std::ops::Range;

use crate::Span;

/// A buffer with one block for each rank.
#[derive(Clone)]
pub enum Blocks {
    /// Adjacent blocks of this length, which every rank knows.
    Even(Span, usize),
    Listed(Vec<Span>),
}

impl Blocks {
    /// Makes the blocks of a rank on which the buffer is not used. It still says which kind the others have.
    pub fn unused(even: bool) -> Blocks {
        if even { Blocks::Even(Span::EMPTY, 0) } else { Blocks::Listed(Vec::new()) }
    }

    /// Cuts `span` into blocks of these lengths.
    pub fn cut(span: &Span, lengths: impl IntoIterator<Item = usize>) -> Blocks {
        let mut end = 0;
        let block = |len| {
            end += len;
            span.slice(end - len..end)
        };
        Blocks::Listed(lengths.into_iter().map(block).collect())
    }

    /// Does what [`Blocks::cut`] does, but makes no list if the lengths are equal.
    pub(super) fn of_lengths(span: &Span, lengths: &[usize]) -> Blocks {
        match lengths.iter().all(|len| *len == lengths[0]) {
            true => Blocks::Even(span.clone(), lengths[0]),
            false => Blocks::cut(span, lengths.iter().copied()),
        }
    }

    /// Cuts `span` into `count` nearly equal blocks, at multiples of `unit`.
    pub(super) fn shares(span: &Span, unit: usize, count: u32) -> Blocks {
        let (units, count) = (span.len() / unit, count as usize);
        Blocks::cut(span, (0..count).map(|share| (units / count + usize::from(share < units % count)) * unit))
    }

    #[inline(always)]
    pub fn get(&self, rank: u32) -> Span {
        match self {
            Blocks::Even(span, len) => span.slice(rank as usize * len..(rank as usize + 1) * len),
            Blocks::Listed(spans) => spans[rank as usize].clone(),
        }
    }

    /// Returns a span that holds the block, and the block's bytes in it. That is quicker than to make its own.
    #[inline(always)]
    pub(super) fn find(&self, rank: u32) -> (&Span, Range<usize>) {
        match self {
            Blocks::Even(span, len) => (span, rank as usize * len..(rank as usize + 1) * len),
            Blocks::Listed(spans) => (&spans[rank as usize], 0..spans[rank as usize].len()),
        }
    }

    #[inline(always)]
    pub(super) fn len_of(&self, rank: u32) -> usize {
        match self {
            Blocks::Even(_, len) => *len,
            Blocks::Listed(spans) => spans[rank as usize].len(),
        }
    }

    pub(super) fn total(&self) -> usize {
        match self {
            Blocks::Even(span, _) => span.len(),
            Blocks::Listed(spans) => spans.iter().map(Span::len).sum(),
        }
    }

    #[inline(always)]
    pub(super) fn is_even(&self) -> bool {
        matches!(self, Blocks::Even(..))
    }

    /// Whether a block of this length travels, in a call that has blocks of this kind. An empty one of a list does not, so
    /// a sparse call reaches only its partners. Even ones always do, so that a wrong count of zero is reported.
    #[inline(always)]
    pub(super) fn carries(&self, len: usize) -> bool {
        len > 0 || self.is_even()
    }

    #[inline(always)]
    pub(super) fn travels(&self, rank: u32) -> bool {
        self.carries(self.len_of(rank))
    }
}
