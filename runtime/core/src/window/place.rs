//! Where in a window an operation's bytes lie.

use std::ops::Range;
use std::rc::Rc;

use crate::Span;
use crate::datatype::{Datatype, Run};

/// Some of the bytes of a target buffer.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub rank: u32,
    /// From the window's base to the first byte or, if it is scattered, to the base of its array.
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

    /// It has been checked against the size of `window`.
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

    /// By the addresses of a process whose window is at `base`.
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

/// Consecutive ranges that cover `len` bytes.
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

/// `None` if any byte is outside the chunks, which ascend and are not empty.
pub fn blocks<'a, T>(chunks: &'a [Chunk<T>], runs: &[Run]) -> Option<Vec<Block<'a, T>>> {
    let (mut blocks, mut position) = (Vec::new(), 0);
    for run in runs.iter().filter(|run| run.len > 0) {
        for repeat in 0..run.count {
            let mut address = run.offset.wrapping_add(run.stride.wrapping_mul(repeat as isize)) as usize;
            let end = position + run.len;
            while position < end {
                let chunk = chunks[..chunks.partition_point(|chunk| chunk.start <= address)].last()?;
                let offset = Some(address - chunk.start).filter(|offset| *offset < chunk.len)?;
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
    use crate::simulator::seeded;

    proptest! {
        #![proptest_config(seeded(2000))]

        #[test]
        fn runs_are_accepted_exactly_when_every_byte_is_in_a_chunk(
            (offset, len, count, stride) in (-5isize..60, 1usize..25, 1usize..4, -25isize..25),
        ) {
            let chunks = [(10, 10), (20, 5), (40, 10)].map(|(start, len)| Chunk { start, len, handle: () });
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
