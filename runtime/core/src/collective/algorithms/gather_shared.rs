//! Each rank posts its block, and the root reads them all.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, exchange_streams, exchange_streams_blocking};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn gather_shared(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks, root: u32) {
    let is_root = team.rank == root;
    if let Some(mine) = mine.filter(|_| is_root) {
        team.call.copy(mine, &blocks.get(root));
    }
    let writers = (1..if is_root { team.size } else { 0 }).map(|distance| team.after(root, distance));
    exchange_streams(Board::new(team, |_| 1), mine.filter(|_| !is_root), root..root + 1, writers, blocks).await;
}
