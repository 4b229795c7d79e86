//! Posts that hold a piece for each of several readers.
//!
//! A bundle begins with a word for each reader, which has the length of its whole block and the place of its piece. The
//! first round's names every reader whose block travels, and the later ones only those whose blocks go on.

use std::ops::Range;

use weft_blocking::also_blocking;
use weft_transport::Post;

use super::{Board, copy_out};
use crate::Span;
use crate::collective::Blocks;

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
    pub piece: usize,
    done: usize,
    /// Whether the readers of empty blocks are left out.
    is_sparse: bool,
}

impl Bundles {
    #[inline(always)]
    pub fn new(board: &Board<'_>, readers: u32) -> Bundles {
        let piece = board.round_bytes(readers as usize) >> readers.next_power_of_two().trailing_zeros();
        Bundles { readers, piece, done: 0, is_sparse: false }
    }

    /// Leaves out the blocks that do not travel in a call with blocks of this kind.
    #[inline(always)]
    pub fn of(self, kind: &Blocks) -> Bundles {
        Bundles { is_sparse: !kind.carries(0), ..self }
    }

    #[inline(always)]
    pub fn next_round(&mut self, board: &mut Board) {
        self.done += self.piece;
        board.next_round();
    }

    /// Returns where the piece of a block lies, when the pieces before it end at `end`.
    #[inline(always)]
    fn place(self, end: usize, total: usize) -> Range<usize> {
        let len = total.saturating_sub(self.done).min(self.piece);
        let start = if len >= ALIGN_FROM { end.next_multiple_of(LINE) } else { end };
        start..start + len
    }

    /// Posts this round's bundle. `reader` gives each reader's rank. Returns whether any block goes on.
    #[also_blocking]
    #[inline(always)]
    pub async fn post(self, board: &Board<'_>, reader: impl Fn(u32) -> u32 + Copy, blocks: &Blocks) -> bool {
        let (readers, directory) = ((0..self.readers).map(reader), self.readers as usize * WORD);
        let len = readers.clone().fold(directory, |end, rank| self.place(end, blocks.len_of(rank)).end);
        if self.is_sparse && len == directory {
            return false;
        }
        let mut draft = board.draft(0, len).await;
        let (mut end, mut goes_on) = (directory, false);
        for nth in 0..self.readers {
            let (span, block) = blocks.find(reader(nth));
            let place = self.place(end, block.len());
            let entry = (block.len() as u64) << PLACE_BITS | place.start as u64;
            draft.get_mut(Bundles::entry(nth)).copy_from_slice(&entry.to_ne_bytes());
            end = place.end;
            span.read(block.end.min(block.start + self.done), draft.get_mut(place));
            goes_on |= block.len() > self.done + self.piece;
        }
        let names_all = self.done == 0 && !self.is_sparse;
        board.post(draft, 0, readers.filter(move |rank| names_all || blocks.len_of(*rank) > self.done));
        goes_on
    }

    #[inline(always)]
    fn entry(nth: u32) -> Range<usize> {
        nth as usize * WORD..(nth as usize + 1) * WORD
    }

    /// Reads the `nth` reader's piece of this round's bundle. Returns whether its block goes on.
    #[also_blocking]
    #[inline(always)]
    pub async fn read(
        self,
        board: &Board<'_>,
        writer: u32,
        nth: u32,
        (into, block): (&Span, Range<usize>),
    ) -> bool {
        let bundle = board.read(writer, 0).await;
        let (place, total) = self.find(&bundle, nth);
        board.team.call.check_fit(total, block.len());
        if self.is_sparse && total == 0 && bundle.len() > 0 {
            // The counts disagree, and the post does not name this rank. A receipt would free it under its readers.
            std::mem::forget(bundle);
            return false;
        }
        copy_out(&bundle, place, into, block.start + self.done..block.end);
        total > self.done + self.piece
    }

    /// Returns where the `nth` reader's piece lies in a bundle, and the length of its whole block.
    #[inline(always)]
    pub fn find(self, bundle: &Post, nth: u32) -> (Range<usize>, usize) {
        let mut entry = [0; WORD];
        // Only a rank that is in another collective, or has given up, posts something shorter.
        if Bundles::entry(nth).end <= bundle.len() {
            entry.copy_from_slice(bundle.get(Bundles::entry(nth)));
        }
        let entry = u64::from_ne_bytes(entry);
        let total = (entry >> PLACE_BITS) as usize;
        let place = self.place((entry % (1 << PLACE_BITS)) as usize, total);
        (place.start.min(bundle.len())..place.end.min(bundle.len()), total)
    }

    /// Returns the bytes of a block that this round carries.
    #[inline(always)]
    pub fn piece_of(self, len: usize) -> Range<usize> {
        self.done.min(len)..len.min(self.done + self.piece)
    }
}
