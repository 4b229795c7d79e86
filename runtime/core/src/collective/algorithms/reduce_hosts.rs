//! Each host reduces its operands into its lanes, each lane reduces its share to the root's host, and the root collects the
//! shares.

use crate::Span;
use crate::collective::Team;
use crate::collective::hosts::{Cluster, Lanes, Rounds, pipeline};
use crate::op::Reducer;

pub async fn reduce_hosts(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
    let cluster = Cluster::of(team);
    let (home, place) = cluster.locate(root);
    let rounds = Rounds::for_reduction(cluster, input.len(), reducer);
    let lanes = Lanes::for_reduction(cluster, rounds.len, reducer);
    let up = async |round| lanes.reduce(&rounds.of(input, round), reducer).await;
    let across = async |_, share: Span| {
        if let Some(lane) = lanes.team() {
            lane.reduce(&share, &share, reducer, home).await;
        }
        share
    };
    let down = async |round, share: Span| {
        if cluster.here == home {
            lanes.collect(&share, &rounds.of(output, round), place).await;
        }
    };
    pipeline(team.call, rounds.count, up, across, down).await;
}
