//! Each rank reduces one share of the data round a ring, and sends it to the root.

use super::gather_linear;
use crate::Span;
use crate::collective::ring::reduce_round_ring;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

pub async fn reduce_ring(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let whole = if team.rank == root { output.clone() } else { team.scratch_beside(input, input.len()) };
    let [inputs, outputs] = [input, &whole].map(|span| Blocks::shares(span, reducer.unit, team.size));
    let mine = outputs.get(team.rank);
    reduce_round_ring(team, &inputs, &mine, reducer).await;
    gather_linear(team, (team.rank != root).then_some(&mine), &outputs, root).await;
}
