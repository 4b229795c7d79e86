//! Each rank swaps with the two ranks at each distance, through copies of their two blocks.

use crate::collective::{Blocks, Team};

pub async fn alltoall_in_place(team: Team<'_>, _: Option<&Blocks>, blocks: &Blocks) {
    let copy_for = |rank| {
        let block = blocks.get(rank);
        let copy = team.scratch_beside(&block, block.len());
        copy.copy_from(&block);
        copy
    };
    for distance in 1..=team.size / 2 {
        let (after, before) = (team.after(team.rank, distance), team.before(team.rank, distance));
        if !(blocks.travels(after) || blocks.travels(before)) {
            continue;
        }
        let for_before = (before != after).then(|| copy_for(before));
        team.exchange_some((after, &copy_for(after)), (before, blocks.get(before)), blocks.carries(0)).await;
        if let Some(for_before) = for_before {
            team.exchange_some((before, &for_before), (after, blocks.get(after)), blocks.carries(0)).await;
        }
    }
}
