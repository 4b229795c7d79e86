//! Each rank posts its block once, and reads all the others'. Ranks that share a cache fetch each line into it once.

use weft_blocking::also_blocking;

use crate::collective::shared::{Board, exchange_streams, exchange_streams_blocking};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn allgather_shared(team: Team<'_>, blocks: &Blocks) {
        let others = (1..team.size).map(|distance| team.before(team.rank, distance));
        exchange_streams(Board::new(team, |_| 1), Some(&blocks.get(team.rank)), others.clone(), others, blocks).await;
    
}
