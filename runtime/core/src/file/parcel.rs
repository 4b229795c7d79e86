//! A rank's bytes within one aggregator's window, and how they are described to it.

use std::ops::Range;

use super::Transfer;
use crate::Span;
use crate::datatype::Run;

pub struct Parcel {
    pub aggregator: u32,
    /// Runs from the start of the window, as four 32-bit numbers each: offset, length, count and stride.
    pub description: Span,
    pub data: Span,
}

impl Parcel {
    /// The positions ascend within the window.
    pub(super) fn new(transfer: &Transfer, positions: Range<usize>, aggregator: u32, window: u64) -> Parcel {
        let mut runs = Vec::<[u32; 4]>::new();
        transfer.view.runs(positions.clone(), |run| {
            let (offset, len) = ((run.offset as u64 - window) as u32, run.len as u32);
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
        Parcel { aggregator, description: Span::from_bytes(&bytes), data }
    }

    pub fn runs(description: &Span) -> Vec<Run> {
        let run = |words: &[[u8; 4]; 4]| {
            let [offset, len, count, stride] = words.map(|word| u32::from_le_bytes(word) as usize);
            Run { offset: offset as isize, len, count, stride: stride as isize }
        };
        description.lend(|bytes| bytes.as_chunks().0.as_chunks().0.iter().map(run).collect())
    }
}

/// The stretches of a window that the ranks' runs cover together, ascending.
pub fn covered(layouts: &[Vec<Run>]) -> Vec<Range<usize>> {
    let runs = || layouts.iter().flatten();
    // The map has one cell for each largest power of two that divides all the numbers.
    let bits = runs().fold(1 << 30, |bits, run| bits | run.offset as usize | run.len | run.stride as usize);
    let shift = bits.trailing_zeros();
    let mut map = vec![0u8; runs().map(Run::end).max().unwrap_or(0) >> shift];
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
