//! An allreduce of nothing, in shared memory.

use weft_blocking::also_blocking;

use super::allreduce_shared_tree::{reduce_for_all, reduce_for_all_blocking};
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

#[also_blocking]
#[inline(never)]
pub async fn barrier_shared(team: Team<'_>) {
    reduce_for_all(team, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING).await;
}
