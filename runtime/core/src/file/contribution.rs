//! A rank's bytes within one aggregator's window, and how they are described to it.

use std::ops::Range;

use super::Transfer;
use super::domains::Window;
use crate::Span;
use crate::datatype::Run;

/// Sorting one block costs about as much as filling and searching this many cells of a map.
const CELLS_FOR_A_BLOCK: usize = 64;

pub struct Contribution {
    pub aggregator: u32,
    /// Runs from the start of the aggregator's buffer, as four 32-bit numbers each: offset, length, count and stride.
    pub description: Span,
    pub data: Span,
}

impl Contribution {
    /// Describes the bytes at these positions, which ascend within the window.
    pub(super) fn new(
        transfer: &Transfer,
        positions: Range<usize>,
        aggregator: u32,
        window: &Window,
    ) -> Contribution {
        let mut runs = Vec::<[u32; 4]>::new();
        transfer.view.runs(positions.clone(), |run| {
            let offset = (run.offset as u64 - window.offsets.start + window.place) as u32;
            let len = run.len as u32;
            match runs.last_mut() {
                // Lists of displacements are often regular.
                Some([first, same, count, stride])
                    if run.count == 1
                        && *same == len
                        && (*count == 1 || offset == *first + *count * *stride) =>
                {
                    (*stride, *count) = ((offset - *first) / *count, *count + 1);
                }
                _ => runs.push([
                    offset,
                    len,
                    run.count as u32,
                    if run.count > 1 { run.stride as u32 } else { 0 },
                ]),
            }
        });
        let bytes: Vec<_> = runs.into_iter().flatten().flat_map(u32::to_le_bytes).collect();
        let data = transfer.data.slice(positions.start - transfer.start..positions.end - transfer.start);
        Contribution { aggregator, description: Span::from_bytes(&bytes), data }
    }

    pub fn runs(description: &Span) -> Vec<Run> {
        let run = |words: &[[u8; 4]; 4]| {
            let [offset, len, count, stride] = words.map(|word| u32::from_le_bytes(word) as usize);
            Run { offset: offset as isize, len, count, stride: stride as isize }
        };
        description.lend(|bytes| bytes.as_chunks().0.as_chunks().0.iter().map(run).collect())
    }
}

/// Joins the ascending stretches that are at most `widest_gap` apart.
pub fn joined(stretches: impl IntoIterator<Item = Range<usize>>, widest_gap: usize) -> Vec<Range<usize>> {
    let mut joined = Vec::<Range<usize>>::new();
    for stretch in stretches {
        match joined.last_mut() {
            Some(last) if stretch.start <= last.end + widest_gap => last.end = last.end.max(stretch.end),
            _ => joined.push(stretch),
        }
    }
    joined
}

/// Returns the stretches of a buffer that the ranks' runs cover together, ascending.
pub fn covered(layouts: &[Vec<Run>]) -> Vec<Range<usize>> {
    let runs = || layouts.iter().flatten();
    // The map has one cell for each largest power of two that divides all the numbers.
    let bits = runs().fold(1 << 30, |bits, run| bits | run.offset as usize | run.len | run.stride as usize);
    let shift = bits.trailing_zeros();
    let cells = runs().map(Run::end).max().unwrap_or(0) >> shift;
    if runs().map(|run| run.count).sum::<usize>() * CELLS_FOR_A_BLOCK < cells {
        let blocks = |run: &Run| {
            let Run { offset, len, count, stride } = *run;
            (0..count)
                .map(move |block| offset as usize + block * stride as usize)
                .map(move |start| start..start + len)
        };
        let mut blocks = Vec::from_iter(runs().flat_map(blocks));
        blocks.sort_by_key(|block| block.start);
        return joined(blocks, 0);
    }
    let mut map = vec![0u8; cells];
    for run in runs() {
        let [first, len, stride] = [run.offset as usize, run.len, run.stride as usize].map(|it| it >> shift);
        let starts = (0..run.count).map(|block| first + block * stride);
        match len {
            1 => starts.for_each(|start| map[start] = 1),
            _ => starts.for_each(|start| map[start..start + len].fill(1)),
        }
    }
    // Mostly the ranks fill the window between them, which a search for one byte finds quickly.
    let first = runs().map(|run| run.offset as usize).min().unwrap_or(0);
    if !map[first >> shift..].contains(&0) {
        return (!map.is_empty()).then_some(first..map.len() << shift).into_iter().collect();
    }
    let mut end = 0;
    let stretch = |cells: &[u8]| {
        end += cells.len() << shift;
        (cells[0] == 1).then_some(end - (cells.len() << shift)..end)
    };
    map.chunk_by(|one, next| one == next).filter_map(stretch).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use weft_simulator::seeded;

    use super::*;

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn dense_and_sparse_runs_cover_exactly_their_bytes(
            runs in prop::collection::vec((0..60isize, 1..9usize, 1..5usize, 9..20isize), 1..6),
            spread in prop::sample::select(vec![1, 301]),
        ) {
            let runs = Vec::from_iter(runs.into_iter().map(|(offset, len, count, stride)| {
                Run { offset: offset * spread, len, count, stride: stride * spread }
            }));
            let bytes = |run: &Run| Vec::from_iter((0..run.count * run.len).map(|byte| {
                run.offset as usize + byte / run.len * run.stride as usize + byte % run.len
            }));
            let expected = std::collections::BTreeSet::from_iter(runs.iter().flat_map(bytes));
            let stretches = covered(&[runs]);
            prop_assert!(stretches.windows(2).all(|pair| pair[0].end < pair[1].start));
            prop_assert!(stretches.into_iter().flatten().eq(expected));
        }
    }
}
