//! The single copy from `MPI_Alloc_mem`'s memory, and where ordinary memory takes its place.

use std::process::Command;

use super::{Program, number, report};
use crate::support::Run;

/// How many of each rank's messages come from long blocks.
const FROM_BLOCKS: u64 = 26;

/// Runs the program on two ranks, each behind the shell's words in `prefix`, and with every long message read.
fn job(program: &Program, prefix: &str) -> Command {
    let mut command = program.isolated();
    command.arg(&program.mpiexec).args(["-n", "2", "sh", "-c", &format!("{prefix} \"$@\""), "sh"]);
    command.arg(&program.path).env("WEFT_SHM_SINGLE_COPY_FROM", "16k");
    command
}

fn mapped_copies(command: &mut Command) -> [u64; 2] {
    let ran = command.succeeds();
    [0, 1].map(|rank| number(report(ran.says("passed"), rank, "shm"), "mapped_copies"))
}

#[test]
fn a_receiver_copies_from_the_senders_block_even_where_the_kernel_would_not() {
    let program = Program::new("allocated");
    for prefix in ["exec", "exec unshare --map-root-user --pid --fork --net"] {
        assert_eq!(mapped_copies(job(&program, prefix).arg("mapped")), [FROM_BLOCKS; 2], "{prefix}");
    }
    // The tuner tries each method, whichever then wins.
    let mut tuned = job(&program, "exec");
    let copies = mapped_copies(tuned.arg("mapped").env_remove("WEFT_SHM_SINGLE_COPY_FROM"));
    assert!(copies.iter().all(|copies| (1..FROM_BLOCKS).contains(copies)), "{copies:?}");
}

#[test]
fn limits_checkpoints_and_the_setting_leave_ordinary_memory() {
    let program = Program::new("allocated");
    for prefix in ["ulimit -f 1000000; exec", "ulimit -v 4000000; exec", "WEFT_SHM_MAPPED_FROM=1024g exec"] {
        assert_eq!(mapped_copies(&mut job(&program, prefix)), [0; 2], "{prefix}");
    }
    let mut saved = job(&program, "exec");
    assert_eq!(
        mapped_copies(saved.env("WEFT_CHECKPOINT_DIR", "saved").env("WEFT_CRIU", "/bin/true")),
        [0; 2]
    );
}
