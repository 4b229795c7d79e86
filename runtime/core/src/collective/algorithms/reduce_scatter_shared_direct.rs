//! Each rank posts its blocks in bundles, and reduces its own block's pieces as it reads them.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, Bundles, MOST_READERS};
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn reduce_scatter_shared_direct(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let blocks = Blocks::of_lengths(input, lengths);
    let (operand, own) = blocks.find(team.rank);
    let is_direct = input.is_contiguous() && mine.is_contiguous() && !mine.overlaps(input);
    let result = if is_direct { mine.clone() } else { team.scratch(own.len()) };
    if !is_direct {
        result.copy_from(&operand.slice(own.clone()));
    }
    for first in (1..team.size).step_by(MOST_READERS as usize) {
        let mut board = Board::for_reduction(team, input.len(), input.len(), |_| 1);
        let count = MOST_READERS.min(team.size - first);
        let mut bundles = Bundles::new(&board, count);
        let (mut goes_on, mut is_unread) = (true, true);
        while goes_on || is_unread {
            goes_on =
                goes_on && bundles.post(&board, |nth| team.after(team.rank, first + nth), &blocks).await;
            let bytes = bundles.piece_of(own.len());
            board.expect((0..count).map(|nth| team.before(team.rank, first + nth)), 0);
            for nth in 0..if is_unread { count } else { 0 } {
                let bundle = board.read(team.before(team.rank, first + nth), 0).await;
                let (place, total) = bundles.find(&bundle, nth);
                team.call.check_fit(total, own.len());
                if total != own.len() || place.len() != bytes.len() {
                    continue;
                }
                result.lend_part_mut(bytes.clone(), |sum| match is_direct && first + nth == 1 {
                    true => operand.lend_part(own.start + bytes.start..own.start + bytes.end, |own| {
                        kernel(bundle.get(place), Some(own), sum);
                    }),
                    false => kernel(bundle.get(place), None, sum),
                });
            }
            is_unread = bytes.end < own.len();
            bundles.next_round(&mut board);
        }
        board.finish().await;
    }
    mine.copy_from(&result);
}
