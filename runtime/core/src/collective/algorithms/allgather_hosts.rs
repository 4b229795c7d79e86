//! Each host gathers its own blocks. Each rank then swaps them for those of the hosts that it serves, and shares what came
//! with its host, so every byte enters a host once.
//!
//! A host that has far more than the mean would send it to every other, so its blocks are broadcast instead.

use std::iter::once;
use std::ops::Range;

use crate::Span;
use crate::collective::hosts::{Cluster, Cut, Meeting, Meetings, Parcel, Parcels, ROUND, Turn};
use crate::collective::{Blocks, Team};

/// About how many steps' worth of a host's bytes a broadcast takes, beside its own.
const STEPS_A_BROADCAST: usize = 64;

pub async fn allgather_hosts(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    let cluster @ Cluster { host, hosts, here, .. } = Cluster::of(team);
    host.allgather(mine, &Blocks::Listed(cluster.own_ranks().iter().map(|rank| blocks.get(rank)).collect()))
        .await;

    let joined = |host, bytes| Parcel { blocks, ranks: hosts.ranks(host), cut: Cut::Joined, bytes };
    let mut lengths = Vec::from_iter((0..hosts.count()).map(|host| joined(host, 0..usize::MAX).len()));
    let heavy =
        (4 * blocks.total() + STEPS_A_BROADCAST * cluster.step() * hosts.widest as usize) / lengths.len();
    for (len, host) in lengths.iter_mut().zip(0..).filter(|(len, _)| **len > heavy) {
        *len = 0;
        for rank in hosts.ranks(host).iter().filter(|rank| blocks.len_of(*rank) > 0) {
            team.bcast(&blocks.get(rank), rank).await;
        }
    }

    let parcel =
        |host, bytes: Range<usize>| joined(host, if lengths[host as usize] > 0 { bytes } else { 0..0 });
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
    let longest = lengths.iter().copied().fold(0, usize::max);
    Meetings::new(cluster, longest, cluster.step()..ROUND / hosts.widest as usize, 1)
        .hold(up, room, down)
        .await;
}
