//! Every kind of operation, mixed by a seed.

use std::process::Command;
use std::time::Duration;

use super::{TRAPS, source};
use crate::rdma::variant;
use crate::support::{Install, Run, checkout, install, scratch};

/// The algorithms by messages that the model seldom chooses for so few ranks.
const RARE: &str =
    "bcast_segmented,reduce_halving,allreduce_halving,reduce_scatter_halving,alltoall_doubling";

/// Ranks, threads in each, transports and forced algorithms. Two processors are oversubscribed by all but the first.
/// With twelve ranks, a receiver has more senders than rings. Verbs runs on a guest's Soft-RoCE, with fewer
/// connections than peers.
type Shape = (u32, u32, &'static str, &'static str);
const SHAPES: [Shape; 7] = [
    (2, 1, "shm", ""),
    (12, 1, "shm", ""),
    (3, 3, "shm", ""),
    (5, 1, "tcp", RARE),
    (7, 1, "shm", ""),
    (3, 3, "tcp", ""),
    (4, 1, "verbs", ""),
];

/// Returns the most KiB that a rank's memory grew by in the second half of a run.
fn stress(variant: &Install, shapes: &[Shape], seconds: u64) -> i64 {
    let scratch = scratch();
    let flags = [&["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"], &TRAPS[..]].concat();
    let program = variant.compile(&scratch, &source("stress.c"), &flags);
    let run = |(seed, (ranks, threads, transport, algorithms)): (u32, &Shape)| {
        let limit = seconds + 180;
        let mut job = scratch.command(checkout("tests/lab/loopback-only"));
        if *transport == "verbs" {
            job = Command::new(checkout("tests/lab/rdma-vm"));
            job.current_dir(scratch.path()).args(["--timeout", &limit.to_string(), "--"]);
            job.args(["env", "WEFT_CONNECTION_LIMIT=2"]);
        }
        job.args(["env", &format!("WEFT_TRANSPORTS={transport}"), &format!("WEFT_ALGORITHMS={algorithms}")]);
        job.arg(variant.bin("mpiexec")).args(["-n", &ranks.to_string()]).arg(&program);
        job.args([seed.into(), seconds, u64::from(*threads)].map(|number| number.to_string()));
        let ran = job.run_within(Duration::from_secs(limit));
        assert!(ran.status.success(), "{ran}");
        println!("{ranks} ranks, {threads} threads, {transport}: {}", ran.says("passed").stdout);
        ran.stdout.split_once(" KiB").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
    };
    (1..).zip(shapes).map(run).max().unwrap()
}

#[test]
fn a_moment_of_everything_at_once_gives_the_right_data() {
    stress(install(), &SHAPES[..4], 1);
}

mod rdma {
    use super::*;

    #[test]
    #[ignore = "make test-rdma"]
    fn a_moment_of_everything_at_once_gives_the_right_data() {
        stress(&variant("verbs"), &SHAPES[6..], 10);
    }
}

#[test]
#[ignore = "make test-soak"]
fn soak_for_half_an_hour_with_flat_memory() {
    let grown = stress(&variant("verbs"), &SHAPES, 30 * 60 / SHAPES.len() as u64);
    assert!(grown < 4 << 10, "{grown} KiB");
}
