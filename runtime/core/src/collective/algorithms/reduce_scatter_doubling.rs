//! Every rank reduces all the blocks by recursive doubling, and keeps its own.

use super::allreduce_doubling;
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn reduce_scatter_doubling(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let whole = team.scratch_beside(input, input.len());
    allreduce_doubling(team, input, &whole, reducer).await;
    let start = lengths[..team.rank as usize].iter().sum();
    mine.copy_from(&whole.slice(start..whole.len()));
}
