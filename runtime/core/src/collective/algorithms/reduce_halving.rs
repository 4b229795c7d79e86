//! Recursive halving leaves each rank a share of the result, and a binomial tree gathers them.

use crate::Span;
use crate::collective::Team;
use crate::collective::halving::{Halving, evenly};
use crate::op::Reducer;

pub async fn reduce_halving(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let halving = Halving::new(team, evenly(team, input.len(), reducer.unit));
    let top = Halving::new(Team { rank: root, ..team }, |_| 0).own().unwrap_or(root / 2);
    let mut whole = Span::EMPTY;
    if let (Some(share), Some(own)) = (halving.reduce(input, reducer).await, halving.own()) {
        let subtree = 1u32.checked_shl((own ^ top).trailing_zeros()).unwrap_or(halving.count);
        let bytes = halving.bytes(own, subtree);
        whole = if team.rank == root && own == top {
            output.clone()
        } else {
            team.scratch_beside(input, bytes.len())
        };
        let part = |participant, width| {
            let part = halving.bytes(participant, width);
            whole.slice(part.start - bytes.start..part.end - bytes.start)
        };
        part(own, 1).copy_from(&share);
        for width in halving.widths().filter(|width| *width < subtree) {
            team.receive(halving.rank_of(own ^ width), part(own ^ width, width)).await;
        }
        if own != top {
            team.send(halving.rank_of(own ^ subtree), &whole).await;
        }
    }
    if halving.rank_of(top) != root {
        team.pass((halving.rank_of(top), &whole), (root, output)).await;
    }
}
