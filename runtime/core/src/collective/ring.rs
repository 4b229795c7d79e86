//! The reduction round a ring, which several algorithms begin with.

use super::{Blocks, Team};
use crate::Span;
use crate::op::{Reducer, Side};

/// Leaves each rank the reduction of its block of `inputs`, in `mine`, which may be that block. Each block goes round
/// the ring and gathers operands, so the operation must commute.
pub async fn reduce_round_ring(team: Team<'_>, inputs: &Blocks, mine: &Span, reducer: &Reducer) {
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
