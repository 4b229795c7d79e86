//! The shared memory of one host, and the collectives that work in it.

use super::build;
use crate::support::{Run, checkout, install, scratch};

#[test]
fn shared_memory_serves_late_ranks_wrong_counts_and_many_ranks() {
    let scratch = scratch();
    let program = build(&scratch, "host.c");
    for (ranks, case) in [
        (3, "late_readers"),
        (4, "counts"),
        (4, "plans"),
        (2, "loose"),
        (5, "loose"),
        (2, "to_itself"),
        (96, "memory"),
    ] {
        install().mpiexec(ranks, &program).arg(case).succeeds().says("passed");
    }
}

#[test]
fn hosts_choose_alike_when_only_one_is_oversubscribed() {
    let scratch = scratch();
    let program = build(&scratch, "host.c");
    let processor = weft_topology::allowed_processors()[0].to_string();
    for case in ["lengths", "loose"] {
        let mut job = scratch.command(checkout("tests/lab/loopback-only"));
        job.args(["taskset", "-c", &processor]).arg(install().bin("mpiexec"));
        job.args(["-launcher", "fork", "-hosts", "a:3,b:1"])
            .arg(&program)
            .arg(case)
            .succeeds()
            .says("passed");
    }
}

#[test]
fn a_floating_point_sum_has_the_same_bits_on_every_rank_and_in_every_run() {
    let scratch = scratch();
    let program = build(&scratch, "host.c");
    let [first, second] = [(); 2].map(|()| install().mpiexec(7, &program).arg("bits").succeeds().stdout);
    assert!(first.contains("passed") && first == second, "{first}{second}");
}

#[test]
fn a_setting_forces_an_algorithm_and_a_wrong_name_lists_the_right_ones() {
    let scratch = scratch();
    let program = build(&scratch, "host.c");
    let run = |names: &str| {
        let mut job = install().mpiexec(3, &program);
        job.arg("broadcast").env("WEFT_REPORT", "transports").env("WEFT_ALGORITHMS", names);
        job
    };
    // In a chain every rank sends messages, if only to ask for the next segment.
    let silent = |names| run(names).succeeds().says("passed").stderr.matches(" messages=0 ").count();
    assert_eq!(["", "bcast_shared", "bcast_segmented"].map(silent), [3, 3, 0]);
    run("bcast_quickly").exits(1).says("WEFT_ALGORITHMS names bcast_quickly").says("bcast_binomial");
}

#[test]
fn a_ranks_inlet_and_board_prefer_its_numa_node() {
    let scratch = scratch();
    let ran = install().mpiexec(2, build(&scratch, "host.c")).arg("placement").succeeds();
    assert!(ran.stdout.matches(" prefer:").count() >= 4, "{ran}");
}
