//! What a job says at its start about its fabric and its settings.

use std::process::Command;

use super::Program;
use crate::rdma::variant;
use crate::support::Run;

const FALLBACK: &str = "the job falls back to TCP";

/// Each rank's shell runs `line` before the program.
fn after(line: &str, ring: &Program, placement: &str) -> Command {
    let mut command = ring.isolated();
    command.env_remove("WEFT_REPORT").arg(&ring.mpiexec).args(placement.split(' '));
    command.args(["sh", "-c", &format!("{line}; exec ./ring")]);
    command
}

/// Its fabric's library cannot be loaded, whatever this host has.
fn without_library(fabric: &str, library: &str) -> Program {
    let ring = Program::for_variant("ring", &variant(fabric).prefix);
    ring.scratch.write(format!("broken/{library}"), "");
    ring
}

#[test]
fn a_fallback_to_tcp_is_said_once_with_its_cause_and_only_between_hosts() {
    let (ring, broken) = (without_library("verbs", "libibverbs.so.1"), "export LD_LIBRARY_PATH=broken");
    let hosts = "-launcher fork -hosts a:2,b:2,c:1";
    let ran = after(broken, &ring, hosts).succeeds();
    assert_eq!(ran.says(FALLBACK).says("libibverbs").stderr.lines().count(), 1, "{ran}");
    assert_eq!(after(broken, &ring, "-n 2").succeeds().stderr, "");
    assert_eq!(after(broken, &ring, hosts).env("WEFT_TRANSPORTS", "shm,tcp").succeeds().stderr, "");

    let refusal = |assignment| after(&format!("{broken} {assignment}"), &ring, hosts).exits(1);
    refusal("WEFT_VERBS_DEVICE=mlx5_9").says("with WEFT_VERBS_DEVICE=mlx5_9: ");
    refusal("WEFT_VERBS_RING=yes").says("WEFT_VERBS_RING is \"yes\"");
}

#[test]
fn a_fallback_of_scattered_ranks_is_said_once_and_a_named_provider_is_had_or_refused() {
    let (ring, hosts) = (without_library("ofi", "libfabric.so.1"), "-launcher fork -hosts a,b,c,d");
    let line = "export WEFT_OFI_DEVICE=lo; [ $((PMI_RANK % 2)) = 0 ] || export WEFT_OFI_DEVICE= LD_LIBRARY_PATH=broken";
    let ran = after(line, &ring, hosts).succeeds();
    assert_eq!(ran.says(&format!("rank 1: {FALLBACK}")).stderr.lines().count(), 1, "{ran}");

    for (variable, value) in
        [("WEFT_OFI_PROVIDER", "efa"), ("WEFT_OFI_DEVICE", "hsn0"), ("FI_PROVIDER", "cxi")]
    {
        let ran = after(":", &ring, "-launcher fork -hosts a,b").env(variable, value).exits(1);
        ran.says(&format!("with {variable}={value}: "));
    }
}

#[test]
fn a_setting_that_must_be_the_same_is_refused_before_any_message() {
    let ring = Program::new("ring");
    let on = |rank, assignment: &str, placement| {
        after(&format!("[ $PMI_RANK != {rank} ] || export {assignment}"), &ring, placement)
    };
    for (rank, variable, value, placement) in [
        (2, "WEFT_REDUCE_BY_RING_FROM", "1m", "-launcher fork -hosts a:2,b:1"),
        (0, "WEFT_BCAST_BY_SCATTER_FROM", "1m", "-n 3"),
        (2, "WEFT_ALGORITHMS", "bcast_segmented", "-n 3"),
        (1, "WEFT_UNEXPECTED_LIMIT", "1k", "-n 3"),
        (0, "WEFT_TRANSPORTS", "tcp", "-n 3"),
        (1, "WEFT_TRANSPORTS", "tcp", "-n 3"),
    ] {
        let ran = on(rank, &format!("{variable}={value}"), placement).exits(1);
        ran.says(&format!("{variable} is ")).says("give every rank the same value");
        assert_eq!(ran.stdout, "");
    }
    on(1, "WEFT_SHM_STEP_BYTES=4096 WEFT_SHM_EAGER_LIMIT=1k", "-n 2").succeeds();
}
