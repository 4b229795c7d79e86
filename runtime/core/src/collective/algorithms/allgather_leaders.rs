//! Each host's leader gathers its blocks, the leaders exchange them, and each broadcasts them all. It suits short blocks.

use crate::Span;
use crate::collective::hosts::{Cluster, Cut, Lanes, Parcel};
use crate::collective::{Blocks, Team};

pub async fn allgather_leaders(team: Team<'_>, mine: Option<&Span>, blocks: &Blocks) {
    let cluster @ Cluster { host, hosts, .. } = Cluster::of(team);
    let own = blocks.get(team.rank);
    if let Some(mine) = mine {
        team.call.copy(mine, &own);
    }
    let packed = team.scratch(blocks.total());
    let parcel = |host| Parcel { blocks, ranks: hosts.ranks(host), cut: Cut::Joined, bytes: 0..packed.len() };
    let by_host = Blocks::cut(&packed, (0..hosts.count()).map(|host| parcel(host).len()));
    let lengths = cluster.own_ranks().iter().map(|rank| blocks.len_of(rank));
    host.gather(Some(&own), &Blocks::cut(&by_host.get(cluster.here), lengths), 0).await;
    if let Some(leaders) = Lanes::new(cluster, 1, 1).team() {
        leaders.allgather(None, &by_host).await;
    }
    host.bcast(&packed, 0).await;
    for host in 0..hosts.count() {
        parcel(host).unpack(team, &by_host.get(host));
    }
}
