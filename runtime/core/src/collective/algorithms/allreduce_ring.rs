//! Each rank reduces one share of the data round a ring, and the results then go round it.

use super::allgather_ring;
use crate::Span;
use crate::collective::ring::reduce_round_ring;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

pub async fn allreduce_ring(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let [inputs, outputs] = [input, output].map(|span| Blocks::shares(span, reducer.unit, team.size));
    reduce_round_ring(team, &inputs, &outputs.get(team.rank), reducer).await;
    allgather_ring(team, None, &outputs).await;
}
