//! The root sends each block straight to its rank.

use crate::Span;
use crate::collective::team::all;
use crate::collective::{Blocks, Team};

pub async fn scatter_linear(team: Team<'_>, blocks: &Blocks, mine: Option<&Span>, root: u32) {
    if team.rank == root {
        let receivers = (0..team.size).filter(|rank| *rank != root && blocks.travels(*rank));
        all(receivers.map(|rank| team.send(rank, &blocks.get(rank)))).await;
        if let Some(mine) = mine {
            team.call.copy(&blocks.get(root), mine);
        }
    } else if let Some(mine) = mine.filter(|mine| blocks.carries(mine.len())) {
        team.receive(root, mine.clone()).await;
    }
}
