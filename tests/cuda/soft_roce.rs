//! GPU buffers over verbs, on the stand-in and a guest's emulated adapter.

use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::buffers::{LONG_SIZES, SIZES};
use super::{NETWORKED, SHARED, counter, program, variant};
use crate::support::{Ran, Run, checkout, clean, scratch};

const LIMIT: Duration = Duration::from_secs(3000);

/// The setting that lets Soft-RoCE register a GPU's memory, which it otherwise refuses.
static IN_PLACE: LazyLock<String> = LazyLock::new(|| {
    let adapter = SHARED.join("adapter.so");
    let mut compile = clean("gcc");
    compile.args(["-shared", "-fPIC", "-o"]).arg(&adapter).arg(checkout("tests/cuda/stand_in/adapter.c"));
    compile.arg("-libverbs").succeeds();
    format!("LD_PRELOAD={}", adapter.display())
});

/// `line` is a program of this folder and its arguments.
fn in_guest(settings: &str, ranks: usize, line: &str) -> Ran {
    let (scratch, mut words) = (scratch(), line.split(' '));
    let mut command = Command::new(checkout("tests/lab/rdma-vm"));
    command.current_dir(scratch.path()).args(["--timeout", &LIMIT.as_secs().to_string(), "--", "env"]);
    // A rank that spins takes the time of the emulated device, which works on the same processors.
    command.args(["WEFT_TRANSPORTS=verbs", "WEFT_REPORT=transports", "WEFT_SPIN_MICROSECONDS=0"]);
    command.arg(format!("LD_LIBRARY_PATH={}", SHARED.display()));
    command.args(settings.split_whitespace());
    command.arg(variant(&NETWORKED, "gcc-cuda13-verbs").join("bin/mpiexec")).args(["-n", &ranks.to_string()]);
    let ran = command.arg(program(words.next().unwrap())).args(words).run_within(2 * LIMIT);
    assert!(ran.status.success(), "{ran}");
    ran.says(&format!("passed on {ranks} ranks"));
    ran
}

#[test]
#[ignore = "make test-cuda"]
fn every_pairing_passes_through_pinned_buffers() {
    let ran = in_guest("", 2, &format!("pairs {SIZES} {LONG_SIZES}"));
    assert_eq!([0, 1].map(|rank| counter(&ran, rank, "gpu_registrations")), [0, 0]);
}

#[test]
#[ignore = "make test-cuda"]
fn every_pairing_passes_in_place() {
    let ran = in_guest(&IN_PLACE, 2, &format!("pairs {SIZES} {LONG_SIZES}"));
    assert!((0..2).all(|rank| counter(&ran, rank, "gpu_registrations") > 0), "{ran}");
}

#[test]
#[ignore = "make test-cuda"]
fn a_buffer_is_registered_once_and_never_passes_through_the_host() {
    let ran = in_guest(&format!("{} WEFT_CUDA_CACHE_SECONDS=3600", *IN_PLACE), 2, "corners repeat");
    assert_eq!(["gpu_registrations", "staged_bytes"].map(|name| counter(&ran, 0, name)), [2, 0]);
}

#[test]
#[ignore = "make test-cuda"]
fn every_call_gives_the_result_that_it_gives_on_the_host() {
    in_guest(&IN_PLACE, 3, "calls");
}
