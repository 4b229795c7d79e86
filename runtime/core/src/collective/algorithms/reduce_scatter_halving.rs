//! Recursive halving, in which a rank's share is its own block and that of any rank that it stands for.

use crate::Span;
use crate::collective::Team;
use crate::collective::halving::{Halving, first_rank_of};
use crate::op::Reducer;

pub async fn reduce_scatter_halving(
    team: Team<'_>,
    input: &Span,
    lengths: &[usize],
    mine: &Span,
    reducer: &Reducer,
) {
    let halving =
        Halving::new(team, |participant| lengths[..first_rank_of(team, participant) as usize].iter().sum());
    let Some(share) = halving.reduce(input, reducer).await else {
        return team.receive(team.rank + 1, mine.clone()).await;
    };
    let start = share.len() - lengths[team.rank as usize];
    if halving.stands_for_two() {
        team.send(team.rank - 1, &share.slice(0..start)).await;
    }
    mine.copy_from(&share.slice(start..share.len()));
}
