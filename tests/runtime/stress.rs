//! Every kind of operation, mixed by a seed.

use std::time::Duration;

use super::{TRAPS, source};
use crate::support::{Run, checkout, install, scratch};

/// Ranks, threads in each, and transports. Two processors are oversubscribed by all but the first.
const SHAPES: [(u32, u32, &str); 5] =
    [(2, 1, "shm"), (7, 1, "shm"), (3, 3, "shm"), (5, 1, "tcp"), (3, 3, "tcp")];

/// Returns the most KiB that a rank's memory grew by in the second half of a run.
fn stress(shapes: &[(u32, u32, &str)], seconds: u64) -> i64 {
    let scratch = scratch();
    let program = install().compile(
        &scratch,
        &source("stress.c"),
        &[&["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"], &TRAPS[..]].concat(),
    );
    let run = |(seed, (ranks, threads, transport)): (u32, &(u32, u32, &str))| {
        let mut job = scratch.command(checkout("tests/lab/loopback-only"));
        job.arg(install().bin("mpiexec")).args(["-n", &ranks.to_string()]).arg(&program);
        job.args([seed.into(), seconds, u64::from(*threads)].map(|number| number.to_string()));
        let ran = job.env("WEFT_TRANSPORTS", transport).run_within(Duration::from_secs(seconds + 180));
        assert!(ran.status.success(), "{ran}");
        println!("{ranks} ranks, {threads} threads, {transport}: {}", ran.says("passed").stdout);
        ran.stdout.split_once(" KiB").unwrap().0.rsplit(' ').next().unwrap().parse().unwrap()
    };
    (1..).zip(shapes).map(run).max().unwrap()
}

#[test]
fn a_moment_of_everything_at_once_gives_the_right_data() {
    stress(&[SHAPES[0], SHAPES[2], SHAPES[3]], 1);
}

#[test]
#[ignore = "make test-soak"]
fn soak_for_half_an_hour_with_flat_memory() {
    let grown = stress(&SHAPES, 30 * 60 / SHAPES.len() as u64);
    assert!(grown < 4 << 10, "{grown} KiB");
}
