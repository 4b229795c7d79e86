//! Each round takes a piece of every block. Each rank reduces a share at each level of the machine, and at the top its
//! own block's piece.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Sweep};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_scatter_shared(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let mut board = Board::for_reduction(team, input.len(), input.len(), |tiers| tiers.len());
    let longest = lengths.iter().copied().fold(0, usize::max);
    let busy = lengths.iter().filter(|len| **len > 0).count().max(1);
    let piece = reducer.whole_operands(board.round_bytes(busy) / busy, usize::MAX);
    for done in (0..longest).step_by(piece) {
        let piece_of = |len: usize| done.min(len)..len.min(done + piece);
        let (mut pieces, mut shares) = (Vec::with_capacity(lengths.len()), Vec::with_capacity(lengths.len()));
        let (mut block, mut end) = (0, 0);
        for (len, rank) in lengths.iter().zip(0..) {
            let piece = piece_of(*len);
            pieces.push(block + piece.start..block + piece.end);
            shares.push((rank, end..end + piece.len()));
            (block, end) = (block + len, end + piece.len());
        }
        let sweep = Sweep::new(&board, end, reducer, Some(shares));
        // In place, this covers only bytes that have been posted: no block begins before the front of the input.
        sweep.up(&board, input, &pieces, reducer, &mine.slice(piece_of(mine.len()))).await;
        board.next_round();
    }
    board.finish().await;
}
