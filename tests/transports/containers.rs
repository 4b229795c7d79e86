//! Ranks of one host that have namespaces of their own.

use std::path::Path;
use std::process::Command;

use super::{Program, SHORT, number, report};
use crate::support::{Run, checkout, install};

const EVERY_NAMESPACE: &str = "unshare --map-root-user --pid --fork --mount-proc --net --ipc --uts";

/// Each rank's shell runs `container` with the program as its arguments.
fn contained(host: &Program, ranks: &str, container: &str, program: &Path) -> Command {
    let mut command = host.isolated();
    command
        .arg(&host.mpiexec)
        .args(["-n", ranks, "sh", "-c", &format!("exec {container} \"$@\""), "sh"])
        .arg(program);
    command
}

/// Covers these folders after the rank has entered its working folder, which it therefore keeps.
/// The variant is bound in again, since the checkout may lie in one of them.
fn with_private(folders: &str) -> String {
    let variant = install().prefix.display();
    format!(
        "{EVERY_NAMESPACE} sh -ec 'exec 9<\"$0\"; for it in {folders}; do mount -t tmpfs own $it; done; \
         mkdir -p \"$0\"; mount --no-canonicalize --bind /proc/self/fd/9 \"$0\"; exec \"$@\" 9<&-' '{variant}'"
    )
}

#[test]
fn messages_of_every_size_pass_through_shared_memory_but_never_by_a_foreign_pid() {
    let suite = Program::new("suite");
    for container in ["unshare --map-root-user --pid --fork", EVERY_NAMESPACE] {
        let mut command = contained(&suite, "3", container, &suite.path);
        // Every wait is then a sleep, which a doorbell must end.
        command.env("WEFT_SPIN_MICROSECONDS", "0");
        let ran = command.args(SHORT).env("WEFT_SHM_SINGLE_COPY_FROM", "16k").succeeds();
        ran.says("on 3 ranks").says("(another PID namespace)");
        assert!((0..3).all(|rank| number(report(&ran, rank, "shm"), "single_copies") == 0), "{ran}");
    }
}

#[test]
fn windows_and_collectives_work_and_leave_no_socket_behind() {
    let host = Program::new("ring");
    let build = |name| install().compile(&host.scratch, &checkout(name), &["-pthread"]);
    // Only rank 1 is apart from the others here.
    let mixed = format!("$([ $PMI_RANK = 1 ] && echo {EVERY_NAMESPACE})");
    contained(&host, "3", &mixed, &build("tests/runtime/tour.c")).succeeds().says("passed");
    build("tests/runtime/windows.c");
    let mut command = contained(&host, "3", &with_private("/dev/shm /tmp"), Path::new("./windows"));
    command.arg("5").succeeds().says("passed");
    let names = host.scratch.command("ls").arg("-A").succeeds().stdout;
    assert!(!names.contains(".weft"), "{names}");
}

#[test]
fn ranks_that_have_nothing_in_common_are_told_what_to_share() {
    let ring = Program::new("ring");
    let mut command = contained(&ring, "2", &with_private("/dev/shm /tmp"), Path::new("sh"));
    command.args(["-c", "cp ring /tmp && cd /tmp && exec ./ring"]);
    command.exits(1).says("they share neither a network namespace nor /dev/shm");
}
