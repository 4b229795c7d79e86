//! Each host scans its own operands. The leaders scan the hosts' totals, and each rank puts that of the earlier hosts before
//! its own result.

use crate::Span;
use crate::collective::Team;
use crate::collective::hosts::{Cluster, Lanes, Rounds, pipeline};
use crate::op::Reducer;

pub async fn scan_hosts(team: Team<'_>, input: &Span, output: &Span, reducer: &Reducer, inclusive: bool) {
    let cluster = Cluster::of(team);
    let (host, last) = (cluster.host, cluster.host.size - 1);
    let rounds = Rounds::for_reduction(cluster, input.len(), reducer);
    let up = async |round| {
        let (input, output) = (rounds.of(input, round), rounds.of(output, round));
        let total = team.scratch_beside(&input, input.len());
        if host.rank == last {
            total.copy_from(&input);
        }
        host.scan(&input, &output, reducer, inclusive).await;
        if host.rank == last && inclusive {
            total.copy_from(&output);
        } else if host.rank == last && last > 0 {
            reducer.apply(&output, &total);
        }
        host.pass((last, &total), (0, &total)).await;
        total
    };
    let across = async |_, total: Span| {
        if let Some(leaders) = Lanes::new(cluster, 1, 1).team() {
            leaders.scan(&total, &total, reducer, false).await;
        }
        total
    };
    let down = async |round, earlier: Span| {
        if cluster.here > 0 {
            host.bcast(&earlier, 0).await;
            match inclusive || host.rank > 0 {
                true => reducer.apply(&earlier, &rounds.of(output, round)),
                false => rounds.of(output, round).copy_from(&earlier),
            }
        }
    };
    pipeline(team.call, rounds.count, up, across, down).await;
}
