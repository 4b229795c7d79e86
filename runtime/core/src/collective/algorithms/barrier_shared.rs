//! An allreduce of nothing, in shared memory.

use super::allreduce_shared_tree;
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn barrier_shared(team: Team<'_>) {
    allreduce_shared_tree(team, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING).await;
}
