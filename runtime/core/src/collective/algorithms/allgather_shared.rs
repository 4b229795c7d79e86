//! Each rank posts its block once, and reads all the others'. Ranks that share a cache fetch each line into it once.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, exchange_streams, exchange_streams_blocking};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn allgather_shared(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    let others = (1..team.size).map(|distance| team.before(team.rank, distance));
    let posted = mine.map_or(blocks.find(team.rank), |mine| (mine, 0..mine.len()));
    let posted = blocks.travels(team.rank).then_some(posted);
    let writers = others.clone().filter(|writer| blocks.travels(*writer));
    exchange_streams(Board::new(team, |_| 1), posted, mine, others, writers, blocks).await;
}
