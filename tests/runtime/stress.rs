//! Every kind of operation, mixed by a seed.

use std::time::Duration;

use super::{TRAPS, source};
use crate::support::{Run, checkout, install, scratch};

/// The algorithms by messages that the model seldom chooses for so few ranks.
const RARE: &str =
    "bcast_segmented,reduce_halving,allreduce_halving,reduce_scatter_halving,alltoall_doubling";

/// Ranks, threads in each, transports and forced algorithms. Two processors are oversubscribed by all but the first.
/// With twelve ranks, a receiver has more senders than rings.
type Shape = (u32, u32, &'static str, &'static str);
const SHAPES: [Shape; 6] = [
    (2, 1, "shm", ""),
    (12, 1, "shm", ""),
    (3, 3, "shm", ""),
    (5, 1, "tcp", RARE),
    (7, 1, "shm", ""),
    (3, 3, "tcp", ""),
];

/// Returns the most KiB that a rank's memory grew by in the second half of a run.
fn stress(shapes: &[Shape], seconds: u64) -> i64 {
    let scratch = scratch();
    let program = install().compile(
        &scratch,
        &source("stress.c"),
        &[&["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"], &TRAPS[..]].concat(),
    );
    let run = |(seed, (ranks, threads, transport, algorithms)): (u32, &Shape)| {
        let mut job = scratch.command(checkout("tests/lab/loopback-only"));
        job.arg(install().bin("mpiexec")).args(["-n", &ranks.to_string()]).arg(&program);
        job.args([seed.into(), seconds, u64::from(*threads)].map(|number| number.to_string()));
        job.env("WEFT_TRANSPORTS", transport).env("WEFT_ALGORITHMS", algorithms);
        let ran = job.run_within(Duration::from_secs(seconds + 180));
        assert!(ran.status.success(), "{ran}");
        println!("{ranks} ranks, {threads} threads, {transport}: {}", ran.says("passed").stdout);
        ran.stdout.split_once(" KiB").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
    };
    (1..).zip(shapes).map(run).max().unwrap()
}

#[test]
fn a_moment_of_everything_at_once_gives_the_right_data() {
    stress(&SHAPES[..4], 1);
}

#[test]
#[ignore = "make test-soak"]
fn soak_for_half_an_hour_with_flat_memory() {
    let grown = stress(&SHAPES, 30 * 60 / SHAPES.len() as u64);
    assert!(grown < 4 << 10, "{grown} KiB");
}
