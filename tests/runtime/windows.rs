//! One-sided communication, by each means of reaching a target.

use std::path::Path;
use std::process::Command;

use super::{build, source};
use crate::support::{Run, Scratch, checkout, install, scratch};

const ON_ONE_HOST: &str = "-n 3";
const ON_TWO_HOSTS: &str = "-launcher fork -hosts a:2,b:2";

fn launch(scratch: &Scratch, prefix: &Path, placement: &str, transports: &str, program: &Path) -> Command {
    let mut command = scratch.command(checkout("tests/lab/loopback-only"));
    command.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("WEFT_TRANSPORTS", transports);
    command.arg(prefix.join("bin/mpiexec")).args(placement.split(' ')).arg(program);
    command
}

#[test]
fn every_kind_of_window_works_on_one_host_with_no_helper_on_both_abis() {
    let scratch = scratch();
    for wrapper in ["mpicc", "mpicc_abi"] {
        scratch.command(install().bin(wrapper)).arg("-pthread").arg(source("windows.c")).succeeds();
        for ranks in [1, 3] {
            let ran = install().mpiexec(ranks, scratch.join("a.out")).succeeds();
            ran.says("passed").says("0 windows had a helper");
        }
    }
    install().mpiexec(2, scratch.join("a.out")).env("WITH_THREADS", "1").succeeds().says("passed");
}

#[test]
fn a_helper_answers_for_a_target_that_is_reached_by_messages() {
    let scratch = scratch();
    let program = build(&scratch, "windows.c");
    for (placement, transports) in [(ON_ONE_HOST, "tcp"), (ON_TWO_HOSTS, "shm,tcp")] {
        let mut command = launch(&scratch, &install().prefix, placement, transports, &program);
        command.arg("20").succeeds().says("passed").says("3 windows had a helper");
    }
    let mut command = launch(&scratch, &install().prefix, "-n 2", "tcp", &program);
    command.arg("20").env("WITH_THREADS", "1").succeeds().says("passed");
}

#[test]
fn messages_stand_in_where_reading_other_processes_is_forbidden() {
    let scratch = scratch();
    let refusal = "#include <errno.h>\nlong process_vm_readv(void) { errno = EPERM; return -1; }";
    let refusal = scratch.write("refusal.c", refusal);
    scratch.command("cc").args(["-shared", "-fPIC", "-o", "refusal.so"]).arg(refusal).succeeds();
    let mut command = install().mpiexec(3, build(&scratch, "windows.c"));
    let ran = command.arg("20").env("LD_PRELOAD", scratch.join("refusal.so")).succeeds();
    ran.says("passed").says("2 windows had a helper");
}

#[test]
fn messages_take_over_when_a_target_makes_itself_undumpable() {
    let scratch = scratch();
    // Root may read any process, unless it gives that up.
    let mut command = scratch.command("unshare");
    command.args(["--map-root-user", "setpriv", "--bounding-set=-all"]).arg(install().bin("mpiexec"));
    command.args(["-n", "3"]).arg(build(&scratch, "windows.c")).arg("20").env("UNDUMPABLE", "1");
    command.succeeds().says("passed on 3 ranks");
}

#[test]
fn libfabric_accesses_windows_itself() {
    let scratch = scratch();
    let (program, ofi) = (build(&scratch, "windows.c"), crate::rdma::variant("ofi"));
    for (placement, transports) in [("-n 2", "ofi"), ("-launcher fork -hosts a:2,b:1", "shm,ofi")] {
        let mut command = launch(&scratch, &ofi.prefix, placement, transports, &program);
        let ran = command.arg("5").env("WEFT_OFI_PROVIDER", "tcp").succeeds();
        ran.says("passed").says("0 windows had a helper");
    }
}

/// On one rank it exchanges nothing, so that checksum owes nothing to either way of exchanging.
#[test]
fn the_jacobi_example_gives_the_same_bits_with_notified_puts() {
    let scratch = scratch();
    let program = install().compile(&scratch, &install().prefix.join("share/examples/jacobi.c"), &["-O2"]);
    let alone = install().mpiexec(1, &program).succeeds();
    for (placement, transports) in [(ON_ONE_HOST, "shm"), (ON_ONE_HOST, "tcp"), (ON_TWO_HOSTS, "shm,tcp")] {
        let ran = launch(&scratch, &install().prefix, placement, transports, &program).succeeds();
        assert_eq!(ran.says("the same bits").stdout, alone.stdout);
    }
}

#[test]
fn a_shared_window_may_be_larger_than_dev_shm() {
    let scratch = scratch();
    let script = r#"mount -t tmpfs -o size=64m small /dev/shm && "$@" && test -z "$(ls -A /dev/shm)""#;
    let mut command = scratch.command("unshare");
    command.args(["--map-root-user", "--mount", "sh", "-c", script, "sh"]).arg(install().bin("mpiexec"));
    command.args(["-n", "16"]).arg(build(&scratch, "windows.c")).arg("large");
    command.succeeds().says("passed on 16 ranks");
}
