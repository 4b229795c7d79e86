//! Pairs swap through a copy of one block. Cost: p steps, n(p - 1) bytes.

use crate::collective::{Blocks, Team};

pub async fn alltoall_in_place(team: Team<'_>, blocks: &Blocks) {
    // In step `sum`, the ranks that add up to it round the ring are partners.
    for partner in
        (0..team.size).map(|sum| team.before(sum, team.rank)).filter(|partner| *partner != team.rank)
    {
        let block = blocks.get(partner);
        let out = team.scratch_beside(&block, block.len());
        out.copy_from(&block);
        team.exchange(partner, &out, partner, block).await;
    }
}
