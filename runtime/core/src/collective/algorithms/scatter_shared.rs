//! The root posts the blocks in bundles, and each rank reads its own.

use weft_blocking::also_blocking;

use crate::Span;
use crate::collective::shared::{Board, Bundles, MOST_READERS};
use crate::collective::{Blocks, Team};

#[also_blocking]
#[inline(never)]
pub async fn scatter_shared(team: Team<'_>, blocks: &Blocks, mine: Option<&Span>, root: u32) {
    let place = team.before(team.rank, root);
    for first in (1..team.size).step_by(MOST_READERS as usize) {
        // Each set of readers has a run of its own, since the others cannot count its rounds.
        let mut board = Board::new(team, |_| 1);
        let readers = MOST_READERS.min(team.size - first);
        let mut bundles = Bundles::new(&board, readers).of(blocks);
        if team.rank == root {
            while bundles.post(&board, |nth| team.after(root, first + nth), blocks).await {
                bundles.next_round(&mut board);
            }
        } else if (first..first + readers).contains(&place)
            && let Some(mine) = mine.filter(|mine| blocks.carries(mine.len()))
        {
            while bundles.read(&board, root, place - first, (mine, 0..mine.len())).await {
                bundles.next_round(&mut board);
            }
        }
        board.finish().await;
    }
    if let Some(mine) = mine.filter(|_| team.rank == root) {
        team.call.copy(&blocks.get(root), mine);
    }
}
