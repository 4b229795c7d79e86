//! Parallel I/O, on a local file system, on a mock of one that promises little, and on NFS.

use std::process::Command;
use std::time::Duration;

use super::{build, source};
use crate::support::{Run, Scratch, checkout, install, scratch};

fn run(scratch: &Scratch, parts: &[&str], adjust: impl Fn(&mut Command)) {
    let mut command = install().mpiexec(3, scratch.join("files"));
    adjust(command.args(parts).current_dir(scratch.path()));
    command.succeeds().says("passed");
}

#[test]
fn files_hold_what_was_written_and_failures_reach_every_rank_on_both_abis() {
    let scratch = scratch();
    for wrapper in ["mpicc", "mpicc_abi"] {
        scratch.command(install().bin(wrapper)).arg(source("files.c")).args(["-o", "files"]).succeeds();
        run(&scratch, &["data", "representations", "failures"], |_| {});
    }
    // Without shared memory, rank 0 keeps the shared pointer and the locks.
    run(&scratch, &["data"], |command| _ = command.env("WEFT_TRANSPORTS", "tcp"));
}

#[test]
fn files_are_right_with_stale_caches_short_transfers_and_no_locks() {
    let scratch = scratch();
    build(&scratch, "files.c");
    scratch
        .command("cc")
        .args(["-shared", "-fPIC", "-o", "remote.so"])
        .arg(source("remote_files.c"))
        .succeeds();
    run(&scratch, &["data", "late-failure"], |command| {
        command.env("LD_PRELOAD", scratch.join("remote.so")).env("FILE_NAME", "nfs:remote.data");
    });
}

#[test]
#[ignore = "boots a guest: make test-long"]
fn files_are_right_on_nfs_with_a_client_for_each_rank() {
    let scratch = scratch();
    let mut command = Command::new(checkout("tests/lab/with-nfs"));
    command.current_dir(scratch.path()).arg(install().bin("mpiexec")).args(["-n", "3", "sh", "-c"]);
    command.arg(r#"cd "/mnt/$PMI_RANK" && exec "$0" data representations small-disk"#);
    command.arg(build(&scratch, "files.c")).run_within(Duration::from_secs(600)).says("passed");
}
