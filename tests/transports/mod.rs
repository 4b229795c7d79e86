//! What every transport must do, through real jobs. Each job runs in a network namespace of its own.

pub mod accesses;
mod allocated;
mod containers;
mod limits;
mod ofi;
mod sparse;
mod start;
mod tcp;
mod variants;

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Ran, Run, Scratch, checkout, install, scratch};

/// A program of this folder, and the `mpiexec` that runs it.
struct Program {
    scratch: Scratch,
    path: PathBuf,
    mpiexec: PathBuf,
}

impl Program {
    fn new(name: &str) -> Program {
        Program::for_variant(name, &install().prefix)
    }

    fn for_variant(name: &str, prefix: &Path) -> Program {
        let scratch = scratch();
        let source = checkout(&format!("tests/transports/{name}.c"));
        let mut compile = scratch.command(prefix.join("bin/mpicc"));
        let extra = if name == "suite" { &crate::runtime::TRAPS[..] } else { &["-lm"] };
        compile.args(["-O1", "-o", name]).arg(source).args(extra).succeeds();
        Program { path: scratch.join(name), scratch, mpiexec: prefix.join("bin/mpiexec") }
    }

    fn isolated(&self) -> Command {
        let mut command = self.scratch.command(checkout("tests/lab/loopback-only"));
        command.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("WEFT_REPORT", "transports");
        command
    }

    /// `placement` is `mpiexec`'s options.
    fn launch(&self, placement: &str, transports: &str) -> Command {
        let mut command = self.isolated();
        command
            .env("WEFT_TRANSPORTS", transports)
            .arg(&self.mpiexec)
            .args(placement.split(' '))
            .arg(&self.path);
        command
    }
}

/// Runs `script` after two-hosts.sh.
fn on_two_hosts(ring: &Program, script: &str) -> Command {
    let mut command = ring.isolated();
    command.args(["unshare", "--mount", "bash", "-c", &format!("source \"$0\"; {script}")]);
    command.arg(checkout("tests/transports/two-hosts.sh")).env("ON_HOST", checkout("tests/lab/on-host"));
    command.env("MPIEXEC", &ring.mpiexec).env("RING", &ring.path);
    command
}

/// The number after the first `key=` in `text`.
#[track_caller]
fn number(text: &str, key: &str) -> u64 {
    let value = text.split_whitespace().find_map(|word| word.strip_prefix(key)?.strip_prefix('='));
    value.and_then(|value| value.parse().ok()).unwrap_or_else(|| panic!("no {key} in {text}"))
}

/// What `rank` reported of `transport`.
#[track_caller]
fn report<'a>(ran: &'a Ran, rank: u32, transport: &str) -> &'a str {
    let start = format!("weft: rank {rank}: transport {transport}: ");
    let line = ran.stderr.lines().find_map(|line| line.strip_prefix(&start));
    line.unwrap_or_else(|| panic!("rank {rank} did not use {transport}: {ran}"))
}

/// Fewer sizes, for runs that vary something else.
const SHORT: [&str; 6] = ["-m", "1048576", "-s", "1", "-n", "300"];

#[test]
fn shared_memory_passes_the_suite() {
    let ran = Program::new("suite").launch("-n 2", "shm").succeeds();
    ran.says("of up to 16777216 bytes on 2 ranks");
    assert!(number(report(&ran, 0, "shm"), "messages") > 10_000);
}

#[test]
fn shared_memory_passes_the_suite_with_more_ranks() {
    Program::new("suite").launch("-n 5", "shm").args(SHORT).succeeds().says("on 5 ranks");
}

#[test]
fn shared_memory_serves_a_host_while_tcp_joins_the_hosts() {
    let ran = Program::new("suite").launch("-launcher fork -hosts a:2,b:2", "").args(SHORT).succeeds();
    for rank in 0..4 {
        assert_eq!(number(report(&ran, rank, "shm"), "peers"), 1);
        assert_eq!(number(report(&ran, rank, "tcp"), "peers"), 2);
    }
}

#[test]
fn a_flood_of_small_messages_holds_no_more_than_the_limit_and_keeps_its_order() {
    let flood = Program::new("flood");
    for transport in ["shm", "tcp"] {
        let mut command = flood.launch("-n 4", transport);
        let ran = command.env("WEFT_UNEXPECTED_LIMIT", "4m").args(["send", "200000", "1"]).succeeds();
        // Holding them all would take over 50 MiB.
        assert!(number(&ran.stdout, "growth_kib") < 12 << 10, "{ran}");
    }
}

#[test]
fn a_message_behind_more_unmatched_sends_than_the_limit_holds_is_received_first() {
    let flood = Program::new("flood");
    for transport in ["shm", "tcp"] {
        let ran = flood
            .launch("-n 3", transport)
            .env("WEFT_UNEXPECTED_LIMIT", "1m")
            .args(["isend", "8000"])
            .succeeds();
        // Their payloads are 64 MiB.
        assert!(number(&ran.stdout, "growth_kib") < 12 << 10, "{ran}");
    }
}
