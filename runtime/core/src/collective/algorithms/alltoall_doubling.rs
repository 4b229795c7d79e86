//! Bruck's algorithm, for short blocks of one length: a block travels one hop for each bit of its distance.
//! Cost: ⌈log p⌉ steps, n bytes for each bit that is set in 1 to p - 1. That is at most n(p/2)⌈log p⌉.

use crate::collective::{Blocks, Team};

/// `out` may be `into`.
pub async fn alltoall_doubling(team: Team<'_>, out: &Blocks, into: &Blocks) {
    let len = into.len_of(0);
    let [held, leaving, arriving] = [(); 3].map(|()| team.scratch(len * team.size as usize));
    let block = |span: &crate::Span, place: u32| span.slice(place as usize * len..(place as usize + 1) * len);
    (0..team.size).for_each(|way| team.call.copy(&out.get(team.after(team.rank, way)), &block(&held, way)));
    for distance in team.distances() {
        let moving = || (0..team.size).filter(move |way| way & distance != 0).zip(0..);
        moving().for_each(|(way, place)| block(&leaving, place).copy_from(&block(&held, way)));
        let bytes = 0..moving().count() * len;
        let (to, from) = (team.after(team.rank, distance), team.before(team.rank, distance));
        team.exchange(to, &leaving.slice(bytes.clone()), from, arriving.slice(bytes)).await;
        moving().for_each(|(way, place)| block(&held, way).copy_from(&block(&arriving, place)));
    }
    (0..team.size).for_each(|way| into.get(team.before(team.rank, way)).copy_from(&block(&held, way)));
}
