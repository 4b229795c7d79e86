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
    let mut board = Board::for_reduction(
        team,
        input.len(),
        if input.len() <= LEAST_SHARE { 0 } else { input.len() },
        |_| 2,
    );
    let kernel = reducer.kernel().expect("its row needs a kernel");
    let (total, size, mut done) = (input.len(), team.size as usize, 0);
    let others = (0..team.size).filter(|rank| *rank != team.rank);
    while done < total {
        let len = reducer.whole_operands(board.round_bytes(size) / 2, total - done);
        let longest = len.div_ceil(size).max(LEAST_SHARE).next_multiple_of(reducer.unit);
        let holders = 0..len.div_ceil(longest) as u32;
        let share_of = |holder: u32| holder as usize * longest..len.min((holder as usize + 1) * longest);
        let mut draft = board.room(OPERAND, len, false).await;
        input.read(done, draft.get_mut(0..len));
        let readers = holders.clone().filter(|holder| *holder != team.rank);
        let mut own = Some(board.post(draft, total, readers));
        if holders.contains(&team.rank) {
            let share = share_of(team.rank);
            let all = team.scratch(size * share.len());
            // A rank whose count differs spoils only the results from its own on.
            let mut valid = all.len();
            for rank in 0..team.size {
                let operand = match own.take_if(|_| rank == team.rank) {
                    Some(own) => own,
                    None => board.read(rank, OPERAND).await,
                };
                let start = rank as usize * share.len();
                if operand.label != total || operand.len() != len {
                    valid = valid.min(start);
                    continue;
                }
                all.lend_part_mut(start.saturating_sub(share.len())..start + share.len(), |results| {
                    match results.split_at_mut(results.len() - share.len()) {
                        ([], result) => result.copy_from_slice(operand.get(share.clone())),
                        (lower, result) => kernel(lower, Some(operand.get(share.clone())), result),
                    }
                });
            }
            let mut draft = board.room(RESULTS, valid, false).await;
            all.read(0, draft.get_mut(0..valid));
            own = Some(board.post(draft, total, others.clone()));
        }
        for (holder, share) in holders.map(|holder| (holder, share_of(holder))) {
            let results = match own.take_if(|_| holder == team.rank) {
                Some(own) => own,
                None => board.read(holder, RESULTS).await,
            };
            let end = (team.rank as usize + usize::from(inclusive)) * share.len();
            team.call.check_fit(if end <= results.len() { results.label } else { 0 }, total);
            if 0 < end && end <= results.len() {
                copy_out(&results, end - share.len()..end, output, done + share.start..total);
            }
        }
        done += len;
        board.next_round();
    }
    board.finish().await;
}
