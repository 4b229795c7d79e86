//! Every rank reports to rank 0, which then releases them all.

use super::allreduce_star;
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn barrier_star(team: Team<'_>) {
    allreduce_star(team, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING).await;
}
