//! Rabenseifner's algorithm: recursive halving leaves each rank a share of the result, and doubling gathers them.

use crate::Span;
use crate::collective::Team;
use crate::collective::halving::{Halving, evenly};
use crate::op::Reducer;

pub async fn allreduce_halving(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let halving = Halving::new(team, evenly(team, input.len(), reducer.unit));
    let (Some(share), Some(own)) = (halving.reduce(input, reducer).await, halving.own()) else {
        return team.receive(team.rank + 1, output.clone()).await;
    };
    output.slice(halving.bytes(own, 1)).copy_from(&share);
    for width in halving.widths() {
        let [ours, theirs] = [own, own ^ width].map(|half| output.slice(halving.bytes(half, width)));
        let partner = halving.rank_of(own ^ width);
        team.exchange(partner, &ours, partner, theirs).await;
    }
    if halving.stands_for_two() {
        team.send(team.rank - 1, output).await;
    }
}
