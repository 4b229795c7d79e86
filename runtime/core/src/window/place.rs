//! Where in a window an operation's bytes lie.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use crate::Span;
use crate::datatype::{Datatype, Run};

/// Some of the bytes of a target buffer.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub rank: u32,
    /// The distance from the window's base to the first byte or, if it is scattered, to the base of its array.
    pub offset: isize,
    pub len: usize,
    /// The array's count and type, and how many of its bytes come before these.
    pub scattered: Option<(usize, &'a Rc<Datatype>, usize)>,
}

impl<'a> Place<'a> {
    #[inline(always)]
    pub fn part(self, bytes: Range<usize>) -> Place<'a> {
        let len = bytes.len();
        match self.scattered {
            None => Place { offset: self.offset.wrapping_add_unsigned(bytes.start), len, ..self },
            Some((count, datatype, skipped)) => {
                Place { scattered: Some((count, datatype, skipped + bytes.start)), len, ..self }
            }
        }
    }

    /// Returns these bytes of `window`, against whose size the place has been checked.
    #[inline(always)]
    pub fn within(&self, window: &Span) -> Span {
        match self.scattered {
            None => window.slice(self.offset as usize..self.offset as usize + self.len),
            Some((count, datatype, skipped)) => {
                let array =
                    window.array_at(self.offset, count, datatype).expect("the place is in the window");
                array.slice(skipped..skipped + self.len)
            }
        }
    }

    /// Returns the blocks, by the addresses of a process whose window is at `base`.
    pub fn runs(&self, base: usize) -> Vec<Run> {
        let origin = self.offset.wrapping_add_unsigned(base);
        let Some((_, datatype, skipped)) = self.scattered else {
            return vec![Run { offset: origin, len: self.len, count: 1, stride: 0 }];
        };
        let mut runs = Vec::new();
        datatype.walk(skipped..skipped + self.len, |run| {
            runs.push(Run { offset: run.offset.wrapping_add(origin), ..run });
        });
        runs
    }
}

/// Returns consecutive ranges that cover `len` bytes.
pub fn pieces(len: usize, longest: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(longest).map(move |start| start..len.min(start + longest))
}

/// Memory that is open to one-sided access, by its owner's address, and the means to reach it.
#[derive(Clone)]
pub struct Chunk<T> {
    pub start: usize,
    pub len: usize,
    pub handle: T,
}

/// Chunks that do not overlap, by their addresses.
#[derive(Clone)]
pub struct Chunks<T>(BTreeMap<usize, Chunk<T>>);

impl<T> Default for Chunks<T> {
    fn default() -> Self {
        Chunks(BTreeMap::new())
    }
}

impl<T> FromIterator<Chunk<T>> for Chunks<T> {
    fn from_iter<I: IntoIterator<Item = Chunk<T>>>(chunks: I) -> Self {
        Chunks(chunks.into_iter().map(|chunk| (chunk.start, chunk)).collect())
    }
}

impl<T> Chunks<T> {
    pub fn insert(&mut self, chunk: Chunk<T>) {
        self.0.insert(chunk.start, chunk);
    }

    pub fn remove(&mut self, start: usize) -> Option<Chunk<T>> {
        self.0.remove(&start)
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Chunk<T>> {
        self.0.values()
    }

    /// Returns the last chunk that has any of these addresses.
    pub fn overlapping(&self, addresses: Range<usize>) -> Option<&Chunk<T>> {
        let (_, chunk) = self.0.range(..addresses.end).next_back()?;
        (addresses.start < chunk.start + chunk.len).then_some(chunk)
    }
}

/// Contiguous bytes of one chunk.
pub struct Block<'a, T> {
    pub chunk: &'a Chunk<T>,
    pub offset: usize,
    /// Their positions in the operation's data.
    pub bytes: Range<usize>,
}

impl<T> Block<'_, T> {
    pub fn address(&self) -> usize {
        self.chunk.start + self.offset
    }
}

/// Cuts the runs into blocks of one chunk each. Returns `None` if any byte is outside the chunks.
pub fn blocks<'a, T>(chunks: &'a Chunks<T>, runs: &[Run]) -> Option<Vec<Block<'a, T>>> {
    let mut blocks = Vec::<Block<T>>::new();
    let mut position = 0;
    for run in runs.iter().filter(|run| run.len > 0) {
        for repeat in 0..run.count {
            let mut address = run.offset.wrapping_add(run.stride.wrapping_mul(repeat as isize)) as usize;
            let end = position + run.len;
            while position < end {
                let chunk = match blocks.last() {
                    Some(last) if address.wrapping_sub(last.chunk.start) < last.chunk.len => last.chunk,
                    _ => chunks.overlapping(address..address.checked_add(1)?)?,
                };
                let offset = address - chunk.start;
                let len = (end - position).min(chunk.len - offset);
                blocks.push(Block { chunk, offset, bytes: position..position + len });
                (address, position) = (address + len, position + len);
            }
        }
    }
    Some(blocks)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use weft_simulator::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn runs_are_accepted_exactly_when_every_byte_is_in_a_chunk(
            (offset, len, count, stride) in (-5isize..60, 1usize..25, 1usize..4, -25isize..25),
        ) {
            let chunks = Chunks::from_iter([(10, 10), (20, 5), (40, 10)].map(|(start, len)| Chunk { start, len, handle: () }));
            let wanted: Vec<_> = (0..count as isize)
                .flat_map(|repeat| (0..len as isize).map(move |byte| (offset + repeat * stride + byte) as usize))
                .collect();
            let is_inside = wanted.iter().all(|byte| (10..25).contains(byte) || (40..50).contains(byte));
            let found = blocks(&chunks, &[Run { offset, len, count, stride }]).map(|blocks| {
                blocks.iter().flat_map(|it| it.address()..it.address() + it.bytes.len()).collect::<Vec<_>>()
            });
            prop_assert_eq!(found, is_inside.then_some(wanted));
        }
    }
}
