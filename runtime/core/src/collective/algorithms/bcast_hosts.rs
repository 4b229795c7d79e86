//! The data goes in rounds down a tree of hosts. Each lane carries its share of a round, and passes it on before its host
//! spreads the round. A single lane begins at the root itself.

use std::mem::replace;

use crate::Span;
use crate::collective::Team;
use crate::collective::hosts::{Cluster, Lanes, Rounds};
use crate::collective::team::all;

/// A host's children. With as many adapters, it passes data on as fast as one adapter brings it.
pub const FANOUT: u32 = 4;

/// Returns the depth of the tree.
pub fn depth(hosts: u32) -> u32 {
    ((hosts - 1) * (FANOUT - 1) + 1).ilog(FANOUT)
}

pub async fn bcast_hosts(team: Team<'_>, data: &Span, root: u32) {
    let cluster = Cluster::of(team);
    let ((home, place), count) = (cluster.locate(root), cluster.hosts.count());
    // Every level waits for the first share, so a deep tree takes short ones. A shallow one saves messages instead.
    let depth = depth(count) as usize;
    let share = (12 * cluster.step()).div_ceil(depth.pow(3));
    let balanced = data.len().saturating_mul(2 * cluster.step() / depth).isqrt();
    let rounds = Rounds::new(data.len(), balanced.max(FANOUT as usize * share));
    let lanes = Lanes::new(cluster, rounds.len.div_ceil(share), 1);

    let node = cluster.distance_from(home);
    let starts_at_root = |node| node == 0 && lanes.count == 1;
    let lane = if starts_at_root(node) { (team.rank == root).then_some(0) } else { lanes.own() };
    let rank_at =
        |node, lane| if starts_at_root(node) { root } else { lanes.rank(lane, cluster.after(home, node)) };
    let receive = |round| {
        let parent = rank_at(node.checked_sub(1)? / FANOUT, lane?);
        (round < rounds.count).then(|| team.receive(parent, lanes.share(lane, &rounds.of(data, round))))
    };
    let (mut receiving, mut sending) = (receive(0), Vec::new());
    for round in 0..rounds.count {
        let part = rounds.of(data, round);
        if node == 0 && lanes.count > 1 {
            cluster.host.bcast(&part, place).await;
        }
        all(replace(&mut receiving, receive(round + 1)).into_iter()).await;
        let children = node * FANOUT + 1..count.min((node + 1) * FANOUT + 1);
        let sends =
            children.filter_map(|child| Some(team.send(rank_at(child, lane?), &lanes.share(lane, &part))));
        let earlier = replace(&mut sending, sends.collect());
        if node > 0 {
            lanes.spread(&part).await;
        } else if lanes.count == 1 {
            cluster.host.bcast(&part, place).await;
        }
        all(earlier.into_iter()).await;
    }
    all(sending.into_iter()).await;
}
