//! An allreduce of nothing, over the hosts.

use super::allreduce_hosts;
use crate::Span;
use crate::collective::Team;
use crate::op::Reducer;

pub async fn barrier_hosts(team: Team<'_>) {
    allreduce_hosts(team, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING).await;
}
