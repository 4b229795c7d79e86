//! Each rank posts its block once, and reads all the others'. Ranks that share a cache fetch each line into it once.

use crate::collective::shared::{Board, exchange_streams};
use crate::collective::{Blocks, Team};

#[inline(always)]
pub fn allgather_shared(team: Team<'_>, blocks: &Blocks) -> impl Future<Output = ()> {
    #[inline(always)]
    async move {
        let others = (1..team.size).map(|distance| team.before(team.rank, distance));
        exchange_streams(Board::new(team, |_| 1), Some(&blocks.get(team.rank)), others.clone(), others, blocks).await;
    }
}
