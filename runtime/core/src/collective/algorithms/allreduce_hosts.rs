//! Each host reduces its operands into its lanes, each lane reduces its share between the hosts, and each host spreads the
//! result.

use crate::Span;
use crate::collective::Team;
use crate::collective::hosts::{Cluster, Lanes, Rounds, pipeline};
use crate::op::Reducer;

pub async fn allreduce_hosts(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer) {
    let cluster = Cluster::of(team);
    let rounds = Rounds::for_reduction(cluster, input.len(), reducer);
    let lanes = Lanes::for_reduction(cluster, rounds.len, reducer);
    let up = async |round| lanes.reduce(&rounds.of(input, round), reducer).await;
    let across = async |round, share: Span| {
        if let Some(lane) = lanes.team() {
            lane.allreduce(&share, &lanes.share(lanes.own(), &rounds.of(output, round)), reducer).await;
        }
    };
    let down = async |round, ()| lanes.spread(&rounds.of(output, round)).await;
    pipeline(team.call, rounds.count, up, across, down).await;
}
