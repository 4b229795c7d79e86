//! Rank 0 combines all the operands and hands out the result. Each other rank needs its processor only once, which
//! is what counts where ranks share them. Operands are grouped as in recursive doubling, so the bits are the same.

use crate::Span;
use crate::collective::team::all;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

pub async fn allreduce_star(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    if team.rank > 0 {
        team.send(0, input).await;
        return team.receive(0, output.clone()).await;
    }
    let operands = Blocks::Even(team.scratch_beside(input, input.len() * team.size as usize), input.len());
    operands.get(0).copy_from(input);
    all((1..team.size).map(|rank| team.receive(rank, operands.get(rank)))).await;

    let combine = |left, right| reducer.apply(&operands.get(left), &operands.get(right));
    let participants = 1 << team.size.ilog2();
    let pairs = team.size - participants;
    (0..pairs).for_each(|pair| combine(2 * pair, 2 * pair + 1));
    let rank_of = |participant: u32| participant + pairs.min(participant + 1);
    for distance in (0..participants.ilog2()).map(|bit| 1 << bit) {
        for last in (2 * distance - 1..participants).step_by(2 * distance as usize) {
            combine(rank_of(last - distance), rank_of(last));
        }
    }
    output.copy_from(&operands.get(team.size - 1));
    all((1..team.size).map(|rank| team.send(rank, output))).await;
}
