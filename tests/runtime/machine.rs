//! How the runtime behaves on an oversubscribed, restricted or heavily used machine.

use std::time::Duration;

use super::build;
use crate::support::{Run, clean, install, scratch};

fn load(ranks: usize, name: &str, amount: u64) {
    let scratch = scratch();
    install()
        .mpiexec(ranks, build(&scratch, "loads.c"))
        .args([name, &amount.to_string()])
        .succeeds()
        .says("passed");
}

/// Spinning through a time slice for each message would take many minutes.
#[test]
fn more_ranks_than_processors_take_seconds() {
    let scratch = scratch();
    let program = build(&scratch, "loads.c");
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let allowed = status.split_once("Cpus_allowed_list:").unwrap().1.trim_start();
    let processor = allowed.split(|it: char| !it.is_ascii_digit()).next().unwrap();
    for ranks in ["2", "8"] {
        let mut command = clean("taskset");
        command.args(["-c", processor]).arg(install().bin("mpiexec")).args(["-n", ranks]).arg(&program);
        command.args(["allreduces", "10000"]).run_within(Duration::from_secs(150)).says("passed");
    }
}

#[test]
fn a_waiting_rank_leaves_its_processor_alone() {
    load(2, "idle", 3);
}

#[test]
fn a_long_message_is_copied_with_one_notice_where_reading_other_processes_is_forbidden() {
    let scratch = scratch();
    let refusal = "#include <errno.h>\nlong process_vm_readv(void) { errno = EPERM; return -1; }";
    scratch
        .command("cc")
        .args(["-shared", "-fPIC", "-o", "refusal.so"])
        .arg(scratch.write("refusal.c", refusal))
        .succeeds();
    let mut command = install().mpiexec(2, build(&scratch, "loads.c"));
    command.args(["long", "8388608"]).env("WEFT_SHM_SINGLE_COPY_FROM", "1m").env("WEFT_REPORT", "transports");
    let ran = command.env("LD_PRELOAD", scratch.join("refusal.so")).succeeds();
    assert_eq!(
        ran.says("passed").says("single_copies=0").stderr.matches("cannot read other ranks").count(),
        1,
        "{ran}"
    );
}

#[test]
fn making_and_freeing_objects_leaves_memory_flat() {
    load(2, "churn", 50_000);
}

#[test]
fn eight_threads_a_rank_send_receive_and_make_communicators() {
    load(2, "threads", 2);
}

#[test]
#[ignore = "takes minutes and 6 GiB: make test-long"]
fn the_same_loads_hold_at_full_size() {
    load(2, "long", (1 << 31) + 12_345);
    load(2, "churn", 1_000_000);
    load(2, "idle", 10);
    load(2, "threads", 60);
}
