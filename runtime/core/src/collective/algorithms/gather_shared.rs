//! Each rank posts its block, and the root reads them all.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, exchange_streams, exchange_streams_blocking};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn gather_shared(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks, root: u32) {
    let is_root = team.rank == root;
    let writers = (1..if is_root { team.size } else { 0 }).map(|distance| team.after(root, distance));
    let writers = writers.filter(|writer| blocks.travels(*writer));
    let posted = mine.filter(|mine| !is_root && blocks.carries(mine.len())).map(|mine| (mine, 0..mine.len()));
    let kept = mine.filter(|_| is_root);
    exchange_streams(Board::new(team, |_| 1), posted, kept, root..root + 1, writers, blocks).await;
}
