//! Each rank sends its block straight to the root.

use crate::Span;
use crate::collective::team::all;
use crate::collective::{Blocks, Team};

pub async fn gather_linear(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks, root: u32) {
    if team.rank == root {
        if let Some(mine) = mine {
            team.call.copy(mine, &blocks.get(root));
        }
        let senders = (0..team.size).filter(|rank| *rank != root && blocks.travels(*rank));
        all(senders.map(|rank| team.receive(rank, blocks.get(rank)))).await;
    } else if let Some(mine) = mine.filter(|mine| blocks.carries(mine.len())) {
        team.send(root, mine).await;
    }
}
