//! Each round takes a piece of every block. Each rank reduces a share at each level of the machine, and at the top its
//! own block's piece.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, Sweep};
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_scatter_shared(team: Team<'_>, input: &Span, lengths: &[usize], mine: &Span, reducer: &Reducer) {
    let mut board = Board::new(team, |tiers| tiers.len());
    let blocks = Blocks::cut(input, lengths.iter().copied());
    let longest = lengths.iter().copied().fold(0, usize::max);
    let busy = lengths.iter().filter(|len| **len > 0).count().max(1);
    let piece = reducer.whole_operands(board.round_bytes(busy) / busy, usize::MAX);
    for done in (0..longest).step_by(piece) {
        let piece_of = |block: &Span| block.slice(done.min(block.len())..block.len().min(done + piece));
        let pieces = Vec::from_iter((0..team.size).map(|rank| piece_of(&blocks.get(rank))));
        let mut end = 0;
        let shares = Vec::from_iter(pieces.iter().zip(0..).map(|(piece, rank)| {
            end += piece.len();
            (rank, end - piece.len()..end)
        }));
        let sweep = Sweep::new(&board, end, reducer, Some(shares));
        // In place, this covers only bytes that have been posted: no block begins before the front of the input.
        let own = piece_of(mine);
        let result = if own.is_contiguous() { own.clone() } else { team.scratch(sweep.own().len()) };
        sweep.up(&board, &pieces, input.len(), reducer, Some(result.clone())).await;
        own.copy_from(&result);
        board.next_round();
    }
    board.finish().await;
}
