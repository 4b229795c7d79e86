//! Bruck's algorithm, for short blocks of one length: a block travels one hop for each bit of its distance.

use crate::collective::{Blocks, Team};

pub async fn alltoall_doubling(team: Team<'_>, out: Option<&Blocks>, into: &Blocks) {
    let out = out.unwrap_or(into);
    let len = out.len_of(0);
    let [held, leaving, arriving] = [(); 3].map(|()| team.scratch(len * team.size as usize));
    let block = |span: &crate::Span, place: u32| span.slice(place as usize * len..(place as usize + 1) * len);
    (0..team.size)
        .for_each(|offset| team.call.copy(&out.get(team.after(team.rank, offset)), &block(&held, offset)));
    for distance in team.distances() {
        let moving = || (0..team.size).filter(move |offset| offset & distance != 0).zip(0..);
        moving().for_each(|(offset, place)| block(&leaving, place).copy_from(&block(&held, offset)));
        let bytes = 0..moving().count() * len;
        let (to, from) = (team.after(team.rank, distance), team.before(team.rank, distance));
        team.exchange(to, &leaving.slice(bytes.clone()), from, arriving.slice(bytes)).await;
        moving().for_each(|(offset, place)| block(&held, offset).copy_from(&block(&arriving, place)));
    }
    (0..team.size)
        .for_each(|offset| team.call.copy(&block(&held, offset), &into.get(team.before(team.rank, offset))));
}
