//! Each block goes round a ring, gathering operands, and ends at its rank.

use crate::Span;
use crate::collective::ring::reduce_round_ring;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

pub async fn reduce_scatter_ring(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let result = team.scratch_beside(input, mine.len());
    reduce_round_ring(team, &Blocks::cut(input, lengths.iter().copied()), &result, reducer).await;
    mine.copy_from(&result);
}
