//! A rank with few neighbours reaches those, and the partners of logarithmic collectives.

use super::{Program, number, report};
use crate::support::Run;

const CALLS: [&str; 4] = ["graph", "alltoallv", "window", "communicators"];

#[test]
fn sparse_calls_reach_only_neighbours_and_logarithmic_partners() {
    const RANKS: u32 = 32;
    let sparse = Program::new("sparse");
    let ran = sparse.launch(&format!("-launcher fork -hosts h[01-{RANKS}]:1"), "tcp").args(CALLS).succeeds();
    ran.says("passed on 32 ranks");
    for rank in 0..RANKS {
        // Those are the two neighbours, and the ranks a power of two ahead or behind.
        let most = 2 + 2 * u64::from(RANKS.ilog2());
        let peers = number(report(&ran, rank, "tcp"), "peers");
        assert!(peers <= most, "rank {rank} reached {peers} others");
    }
}

#[test]
fn sparse_calls_are_right_however_the_ranks_share_hosts_and_memory() {
    let sparse = Program::new("sparse");
    for (hosts, transports) in
        [("a:4,b:3,c:1", "shm,tcp"), ("a:1,b:1,c:1,a:2,b:1,c:1,a:1", "shm,tcp"), ("a:4,b:3,c:1", "tcp")]
    {
        let mut command = sparse.launch(&format!("-launcher fork -hosts {hosts}"), transports);
        command.args(CALLS).succeeds().says("passed on 8 ranks");
    }
}
