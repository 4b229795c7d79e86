//! Each block goes round a ring, straight from one rank's buffer to the next one's.

use crate::Span;
use crate::collective::{Blocks, Team};

pub async fn allgather_ring(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    mine.inspect(|mine| team.call.copy(mine, &blocks.get(team.rank)));
    let (next, previous) = (team.after(team.rank, 1), team.before(team.rank, 1));
    for step in 1..team.size {
        let [out, into] = [step - 1, step].map(|back| blocks.get(team.before(team.rank, back)));
        team.exchange_some((next, &out), (previous, into), blocks.carries(0)).await;
    }
}
