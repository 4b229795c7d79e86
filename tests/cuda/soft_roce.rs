//! GPU buffers over verbs, on the stand-in and a guest's emulated adapter.

use std::process::Command;
use std::time::Duration;

use super::buffers::{LONG_SIZES, SIZES};
use super::{GCC, SHARED, build, counter, program, variant};
use crate::support::{Ran, Run, Scratch, checkout, scratch};

const LIMIT: Duration = Duration::from_secs(3000);

fn in_guest(scratch: &Scratch, settings: &str, sizes: &str) -> Ran {
    let mut command = Command::new(checkout("tests/lab/rdma-vm"));
    command.current_dir(scratch.path()).args(["--timeout", &LIMIT.as_secs().to_string(), "--", "env"]);
    command.args(["WEFT_TRANSPORTS=verbs", "WEFT_REPORT=transports"]);
    command.arg(format!("LD_LIBRARY_PATH={}", SHARED.display())).args(settings.split_whitespace());
    command.arg(variant(scratch.path(), "gcc-cuda13-verbs").join("bin/mpiexec")).args(["-n", "2"]);
    let mut ran = command.arg(program("pairs")).args(sizes.split(' ')).run_within(2 * LIMIT);
    assert!(ran.status.success(), "{ran}");
    ran.says("passed on 2 ranks");
    ran.stderr += &ran.stdout;
    ran
}

#[test]
#[ignore = "make test-cuda"]
fn every_pairing_passes_through_pinned_buffers_and_in_place() {
    let scratch = scratch();
    build(scratch.path(), &format!("{GCC}[stack.weft]\nfabrics = ['verbs']\ncuda = ['cuda13']\n"));
    let mut compile = scratch.command("gcc");
    compile.args(["-shared", "-fPIC", "-o", "adapter.so"]).arg(checkout("tests/cuda/stand_in/adapter.c"));
    compile.arg("-libverbs").succeeds();

    // Soft-RoCE itself refuses a GPU's memory.
    let staged = in_guest(&scratch, "", &format!("{SIZES} {LONG_SIZES}"));
    let preload = format!("LD_PRELOAD={}", scratch.join("adapter.so").display());
    let direct = in_guest(&scratch, &preload, &format!("{SIZES} {LONG_SIZES}"));
    for rank in 0..2 {
        assert_eq!(counter(&staged, rank, "gpu_registrations"), 0);
        assert!(counter(&direct, rank, "gpu_registrations") > 0, "{direct}");
        assert!(counter(&direct, rank, "staged_bytes") < counter(&staged, rank, "staged_bytes"), "{direct}");
    }
}
