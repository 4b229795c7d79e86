//! Bruck's algorithm: each step doubles the run of blocks that a rank has, starting with its own.

use crate::Span;
use crate::collective::{Blocks, Team};

pub async fn allgather_doubling(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    mine.inspect(|mine| team.call.copy(mine, &blocks.get(team.rank)));
    let owner = |place: u32| team.after(team.rank, place);
    let length =
        |places: std::ops::Range<u32>| places.map(|place| blocks.len_of(owner(place))).sum::<usize>();
    let packed = team.scratch(blocks.total());
    packed.copy_from(&blocks.get(team.rank));
    for distance in team.distances() {
        let count = distance.min(team.size - distance);
        let held = length(0..distance);
        let (out, into) = (
            packed.slice(0..length(0..count)),
            packed.slice(held..held + length(distance..distance + count)),
        );
        team.exchange_some(
            (team.before(team.rank, distance), &out),
            (owner(distance), into),
            blocks.carries(0),
        )
        .await;
    }
    let mut position = length(0..1);
    for block in (1..team.size).map(|place| blocks.get(owner(place))) {
        block.copy_from(&packed.slice(position..packed.len()));
        position += block.len();
    }
}
