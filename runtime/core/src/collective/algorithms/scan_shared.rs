//! Each rank takes a share of the data, works out every rank's result for it, and posts them all.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, copy_out};
use crate::op::Reducer;

const OPERAND: u8 = 0;
const RESULTS: u8 = 1;
/// The fewest bytes that are worth a share of their own.
const LEAST_SHARE: usize = 64;

#[also_blocking]
#[inline(never)]
pub async fn scan_shared(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, inclusive: bool) {
    let mut board = Board::new(team, |_| 2);
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let (total, size, mut done) = (input.len(), team.size as usize, 0);
    let others = (0..team.size).filter(|rank| *rank != team.rank);
    while done < total {
        let len = reducer.whole_operands(board.round_bytes(size) / 2, total - done);
        let longest = len.div_ceil(size).max(LEAST_SHARE).next_multiple_of(reducer.unit);
        let holders = 0..len.div_ceil(longest) as u32;
        let share_of = |holder: u32| holder as usize * longest..len.min((holder as usize + 1) * longest);
        let mut draft = board.draft(OPERAND, len).await;
        input.read(done, draft.get_mut(0..len));
        let readers = holders.clone().filter(|holder| *holder != team.rank);
        let mut own = Some(board.post(draft, team.call.label(total), readers));
        if holders.contains(&team.rank) {
            let share = share_of(team.rank);
            let all = team.scratch(size * share.len());
            for rank in 0..team.size {
                let operand = if rank == team.rank {
                    own.take()
                } else {
                    board.read_operand(rank, OPERAND, total, len).await
                };
                let (Some(operand), start) = (operand, rank as usize * share.len()) else { continue };
                all.lend_part_mut(start.saturating_sub(share.len())..start + share.len(), |results| {
                    match results.split_at_mut(results.len() - share.len()) {
                        ([], result) => result.copy_from_slice(operand.get(share.clone())),
                        (lower, result) => kernel(lower, Some(operand.get(share.clone())), result),
                    }
                });
            }
            let mut draft = board.draft(RESULTS, all.len()).await;
            all.read(0, draft.get_mut(0..all.len()));
            own = Some(board.post(draft, team.call.label(total), others.clone()));
        }
        for (holder, share) in holders.map(|holder| (holder, share_of(holder))) {
            let results = match holder == team.rank {
                true => own.take(),
                false => board.read_operand(holder, RESULTS, total, size * share.len()).await,
            };
            if let (Some(results), Some(last)) =
                (results, (team.rank as usize).checked_sub(usize::from(!inclusive)))
            {
                copy_out(
                    &results,
                    last * share.len()..(last + 1) * share.len(),
                    output,
                    done + share.start..total,
                );
            }
        }
        done += len;
        board.next_round();
    }
    board.finish().await;
}
