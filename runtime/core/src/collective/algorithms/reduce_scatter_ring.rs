//! For commutative operations. Each block goes round the ring, gathering operands, and ends at its rank.
//! Cost: p - 1 steps, n(p - 1) bytes.

use crate::Span;
use crate::collective::{Blocks, Team};
use crate::op::{Reducer, Side};

/// `mine` may be this rank's block of `inputs`.
pub async fn reduce_scatter_ring(team: Team<'_>, inputs: &Blocks, mine: &Span, reducer: &Reducer) {
    let (next, previous) = (team.after(team.rank, 1), team.before(team.rank, 1));
    let mut partial = inputs.get(previous);
    for step in 2..=team.size {
        let own = inputs.get(team.before(team.rank, step));
        let lands_in_place = step == team.size && !mine.starts_with(&own);
        let theirs = if lands_in_place { mine.clone() } else { team.scratch_beside(&own, own.len()) };
        if step == team.size && !lands_in_place {
            team.exchange(next, &partial, previous, theirs.clone()).await;
            return reducer.apply(&theirs, mine);
        }
        if let Some(fold) = reducer.fold(&own, Side::Left, &theirs) {
            let sending = team.send(next, &partial);
            team.receive_folding(previous, fold).await;
            sending.await;
        } else {
            team.exchange(next, &partial, previous, theirs.clone()).await;
            reducer.apply(&own, &theirs);
        }
        partial = theirs;
    }
    if team.size == 1 {
        mine.copy_from(&partial);
    }
}
