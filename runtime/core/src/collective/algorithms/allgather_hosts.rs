//! Each host gathers its own blocks. Each rank then swaps them for those of the hosts that it serves, and shares what came
//! with its host, so every byte enters a host once.

use std::iter::once;
use std::ops::Range;

use crate::Span;
use crate::collective::hosts::{Cluster, Cut, Meeting, Meetings, Parcel, Parcels, ROUND, Turn};
use crate::collective::{Blocks, Team};

pub async fn allgather_hosts(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    let cluster @ Cluster { host, hosts, here, .. } = Cluster::of(team);
    host.allgather(mine, &Blocks::Listed(cluster.own_ranks().iter().map(|rank| blocks.get(rank)).collect()))
        .await;

    let parcel =
        |host, bytes: Range<usize>| Parcel { blocks, ranks: hosts.ranks(host), cut: Cut::Joined, bytes };
    let theirs = |meeting: &Meeting| parcel(meeting.host, meeting.piece.clone());
    let is_remote = |meeting: &&Meeting| meeting.host != here;
    let up = async |turn: &Turn| {
        let ours =
            turn[host.rank as usize].as_ref().filter(is_remote).map(|it| parcel(here, it.piece.clone()));
        Parcels::new(team, once(ours)).packed().get(0)
    };
    let room = |meeting: &Meeting| Parcels::new(team, once(Some(theirs(meeting)))).blocks.get(0);
    let down = async |turn: &Turn, came: Span| {
        let parcels = Parcels::new(team, turn.iter().map(|it| it.as_ref().filter(is_remote).map(theirs)));
        let is_in_place = came.starts_with(&parcels.blocks.get(host.rank));
        host.allgather((!is_in_place).then_some(&came), &parcels.blocks).await;
        parcels.unpack();
    };
    let longest = (0..hosts.count()).map(|host| parcel(host, 0..usize::MAX).len()).fold(0, usize::max);
    Meetings::new(cluster, longest, cluster.step()..ROUND / hosts.widest as usize, 1)
        .hold(up, room, down)
        .await;
}
