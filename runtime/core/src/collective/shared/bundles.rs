//! Posts that hold a piece for each of several readers.
//!
//! A bundle begins with a word for each reader, which has the length of its whole block and the place of its piece. The
//! first round's names every reader, and the later ones only those whose blocks go on.

use weft_blocking::also_blocking;

use super::Board;
use crate::Span;

/// The most readers of one bundle. With more, their pieces would be too short to copy quickly.
pub const MOST_READERS: u32 = 16;
const WORD: usize = size_of::<u64>();
const PLACE_BITS: u32 = 20;
const LINE: usize = 64;
/// The length from which a piece begins a line, so that no two readers fetch the same ones.
const ALIGN_FROM: usize = 4 * LINE;

/// The bundles of one set of readers.
#[derive(Clone, Copy)]
pub struct Bundles {
    readers: u32,
    /// The length of a piece, and how much of each block earlier rounds have carried.
    piece: usize,
    done: usize,
}

impl Bundles {
    #[inline(always)]
    pub fn new(board: &Board<'_>, readers: u32) -> Bundles {
        let round = board.round_bytes(readers as usize) as u32;
        let piece = if readers == 1 { round } else { round / readers.next_power_of_two() };
        Bundles { readers, piece: piece as usize, done: 0 }
    }

    #[inline(always)]
    pub fn next_round(&mut self, board: &mut Board) {
        self.done += self.piece;
        board.next_round();
    }

    /// Returns where the piece of a block lies, when the pieces before it end at `end`.
    #[inline(always)]
    fn place(self, end: usize, total: usize) -> std::ops::Range<usize> {
        let len = total.saturating_sub(self.done).min(self.piece);
        let start = if len >= ALIGN_FROM { end.next_multiple_of(LINE) } else { end };
        start..start + len
    }

    /// Posts this round's bundle. `reader` gives each reader's rank. Returns whether any block goes on.
    #[also_blocking]
    #[inline(always)]
    pub async fn post(
        self,
        board: &Board<'_>,
        reader: impl Fn(u32) -> u32 + Copy,
        blocks: &crate::collective::Blocks,
    ) -> bool {
        let (readers, directory) = ((0..self.readers).map(reader), self.readers as usize * WORD);
        let len = readers.clone().fold(directory, |end, rank| self.place(end, blocks.len_of(rank)).end);
        let mut room = board.draft(0, len).await;
        let (mut end, mut goes_on) = (directory, false);
        for (nth, block) in readers.clone().map(|rank| blocks.get(rank)).enumerate() {
            let place = self.place(end, block.len());
            let entry = (block.len() as u64) << PLACE_BITS | place.start as u64;
            room.lend(nth * WORD..(nth + 1) * WORD, |word| word.copy_from_slice(&entry.to_ne_bytes()));
            end = place.end;
            room.copy_in(place, &block, self.done.min(block.len()));
            goes_on |= block.len() > self.done + self.piece;
        }
        board.post(room, 0, readers.filter(move |rank| self.done == 0 || blocks.len_of(*rank) > self.done));
        goes_on
    }

    /// Reads the `nth` reader's piece of this round's bundle. Returns whether its block goes on.
    #[also_blocking]
    #[inline(always)]
    pub async fn read(self, board: &Board<'_>, writer: u32, nth: u32, block: &Span) -> bool {
        let (bundle, _) = board.read(writer, 0).await;
        let word = nth as usize * WORD..(nth as usize + 1) * WORD;
        // Only a rank that is in another collective posts something else.
        let entry = match word.end <= bundle.len() {
            true => bundle.lend(word, |word| u64::from_ne_bytes(std::array::from_fn(|byte| word[byte]))),
            false => 0,
        };
        let total = (entry >> PLACE_BITS) as usize;
        if self.done == 0 {
            board.team.call.check_fit(total, block.len());
        }
        let place = self.place((entry % (1 << PLACE_BITS)) as usize, total);
        bundle.copy_out(place.start..place.end.min(bundle.len()), block, self.done);
        total > self.done + self.piece
    }
}
