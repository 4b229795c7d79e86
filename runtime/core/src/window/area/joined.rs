//! The kernel and the device charge for each block of a target, whatever its length. So blocks that touch move as one,
//! through a copy that has the target's layout, and a read also takes short gaps along.

use std::ops::Range;

use crate::Span;
use crate::window::place::Block;

/// The widest gap that a read takes along, which costs about as much as another block. It is less than a page, so a gap
/// has no page of its own.
pub const WIDEST_GAP: usize = 1024;
/// No gap makes a copy longer than this.
const LONGEST_COPY: usize = 8 << 20;
/// Saving fewer blocks does not pay for the copy, or for waiting until it has been read.
const FEWEST_SAVED: usize = 16;

pub struct Joined<'a, T> {
    /// The joined blocks, which cover the copy.
    pub blocks: Vec<Block<'a, T>>,
    pub len: usize,
    /// For each of the original blocks, where it begins in the copy, and its positions in the operation's data.
    parts: Vec<(usize, Range<usize>)>,
}

impl<'a, T> Joined<'a, T> {
    /// Returns `None` if too few blocks are within `widest_gap` of another.
    pub fn new(separate: &[Block<'a, T>], widest_gap: usize) -> Option<Self> {
        let most = separate.len().checked_sub(FEWEST_SAVED)?;
        let mut ascending = Vec::from_iter(separate);
        ascending.sort_by_key(|block| block.address());
        let mut joined = Joined { blocks: Vec::new(), len: 0, parts: Vec::with_capacity(separate.len()) };
        for block in ascending {
            joined.add(block, if joined.len + widest_gap <= LONGEST_COPY { widest_gap } else { 0 });
        }
        (joined.blocks.len() <= most).then_some(joined)
    }

    fn add(&mut self, block: &Block<'a, T>, widest_gap: usize) {
        let is_near = |last: &Block<T>| {
            std::ptr::eq(last.chunk, block.chunk)
                && block.offset <= last.offset + last.bytes.len() + widest_gap
        };
        if !self.blocks.last().is_some_and(is_near) {
            self.blocks.push(Block { bytes: self.len..self.len, ..*block });
        }
        let last = self.blocks.last_mut().expect("there is one now");
        let start = last.bytes.start + (block.offset - last.offset);
        self.len = self.len.max(start + block.bytes.len());
        last.bytes.end = self.len;
        self.parts.push((start, block.bytes.clone()));
    }

    pub fn spread(&self, data: &Span, copy: &Span) {
        let data = data.to_vec();
        self.parts.iter().for_each(|(start, bytes)| copy.write(*start, &data[bytes.clone()]));
    }

    pub fn pick(&self, copy: &Span, data: &Span) {
        let mut picked = vec![0; data.len()];
        self.parts.iter().for_each(|(start, bytes)| copy.read(*start, &mut picked[bytes.clone()]));
        data.write(0, &picked);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::datatype::Run;
    use crate::window::place::{Chunk, Chunks, blocks};
    use weft_simulator::seeded;

    #[test]
    fn the_columns_of_a_matrix_become_one_block_and_a_write_leaves_gaps_alone() {
        let chunks = Chunks::from_iter([Chunk { start: 64, len: 400, handle: () }]);
        let column = |first: isize| Run { offset: 64 + 4 * first, len: 4, count: 10, stride: 40 };
        let count = |columns: Range<isize>, widest_gap| {
            let separate = blocks(&chunks, &Vec::from_iter(columns.map(column))).unwrap();
            Joined::new(&separate, widest_gap).map(|joined| joined.blocks.len())
        };
        assert_eq!([count(0..10, 0), count(0..9, 0), count(0..9, 4)], [Some(1), Some(10), Some(1)]);
        assert_eq!(count(0..1, WIDEST_GAP), None);
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn joined_blocks_move_the_same_bytes(
            places in prop::collection::vec((0isize..240, 1usize..8), 30..80),
            widest_gap in 0usize..4,
        ) {
            let chunks = Chunks::from_iter([(0, 100), (100, 150)].map(|(start, len)| Chunk { start, len, handle: () }));
            let runs = Vec::from_iter(places.iter().map(|&(offset, len)| Run { offset, len, count: 1, stride: 0 }));
            let separate = blocks(&chunks, &runs).unwrap();
            let Some(joined) = Joined::new(&separate, widest_gap) else { return Ok(()) };
            // Each byte of the target is its own address.
            let bytes_of = |blocks: &[Block<()>]| -> Vec<u8> {
                blocks.iter().flat_map(|it| (it.address()..).take(it.bytes.len())).map(|it| it as u8).collect()
            };
            let (data, copy) = (bytes_of(&separate), bytes_of(&joined.blocks));
            prop_assert!(joined.blocks.iter().all(|it| it.offset + it.bytes.len() <= it.chunk.len));

            let (picked, spread) = (Span::zeroed(data.len()), Span::zeroed(joined.len));
            joined.pick(&Span::from_bytes(&copy), &picked);
            prop_assert_eq!(&picked.to_vec(), &data);
            joined.spread(&picked, &spread);
            prop_assert!(widest_gap > 0 || spread.to_vec() == copy);
        }
    }
}
