//! Each rank reduces a share at each level of the machine, and the shares of the result come down the same way.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::Team;
use crate::collective::shared::{Board, Sweep};
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn allreduce_shared(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let mut board = Board::for_reduction(team, input.len(), input.len(), |tiers| 2 * tiers.len());
    let (total, mut done, mut plan) = (input.len(), 0, None::<Sweep>);
    while done < total {
        let len = board.operand_bytes(total - done, team.size as usize, reducer);
        plan.take_if(|sweep| sweep.len != len);
        let sweep = plan.get_or_insert_with(|| Sweep::new(&board, len, reducer, None));
        let share = output.slice(done + sweep.own().start..done + sweep.own().end);
        sweep.up(&board, input, std::slice::from_ref(&(done..done + len)), reducer, &share).await;
        sweep.down(&board, output, done).await;
        done += len;
        board.next_round();
    }
    board.finish().await;
}
