//! Cost: p - 1 steps, n(p - 1) bytes. It makes no extra copy.

use crate::collective::{Blocks, Team};

pub async fn allgather_ring(team: Team<'_>, blocks: &Blocks) {
    let (next, previous) = (team.after(team.rank, 1), team.before(team.rank, 1));
    for step in 1..team.size {
        let [out, into] = [step - 1, step].map(|back| blocks.get(team.before(team.rank, back)));
        team.exchange(next, &out, previous, into).await;
    }
}
