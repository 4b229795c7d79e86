//! Collectives over several hosts, which are played on this one.

use std::path::Path;
use std::process::Command;

use super::build;
use crate::support::{Run, Scratch, checkout, install, scratch};

fn job(scratch: &Scratch, hosts: &str, program: &Path) -> Command {
    let mut job = scratch.command(checkout("tests/lab/loopback-only"));
    job.arg(install().bin("mpiexec")).args(["-launcher", "fork", "-hosts", hosts]).arg(program);
    job
}

#[test]
fn every_collective_is_right_over_hosts_in_all_three_forms() {
    let scratch = scratch();
    let program = build(&scratch, "hosts.c");
    job(&scratch, "a:3,b:4,c:3", &program).arg("every").succeeds().says("passed");
    job(&scratch, "a:3,b:1,c:3", &build(&scratch, "tour.c")).succeeds().says("passed");
}

#[test]
fn short_blocks_cross_the_network_together() {
    let scratch = scratch();
    let program = build(&scratch, "hosts.c");
    let messages = |call: &str| -> usize {
        let ran =
            job(&scratch, "a:3,b:3,c:3,d:3", &program).arg(call).env("WEFT_REPORT", "transports").succeeds();
        let lines = ran.stderr.lines().filter(|line| line.contains("transport tcp:"));
        let counts =
            lines.filter_map(|line| line.split(' ').find_map(|field| field.strip_prefix("messages=")));
        counts.map(|count| count.parse::<usize>().unwrap()).sum()
    };
    let idle = messages("none");
    for (call, each) in
        [("gather", 3), ("scatter", 3), ("allgather", 8), ("alltoall", 12), ("reduce_scatter", 12)]
    {
        // The rest is flow control's.
        assert_eq!((messages(call) - idle) / 100, each, "{call}");
    }
}
