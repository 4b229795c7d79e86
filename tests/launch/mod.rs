//! Real MPI programs under Weft's launcher and others'.

mod checkpoints;
mod cluster;
mod dynamic;
mod inspect;
mod loaded;
mod one_host;
mod schedulers;
mod sessions;
mod tree;

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use crate::support::{Ran, Scratch, checkout, install, scratch};

/// A program, compiled in a scratch folder.
struct Job {
    scratch: Scratch,
    program: PathBuf,
}

impl Job {
    fn new() -> Job {
        Job::of("job.c")
    }

    fn of(source: &str) -> Job {
        let scratch = scratch();
        Job { program: install().compile(&scratch, &checkout("tests/launch").join(source), &[]), scratch }
    }

    /// A shell script with the functions of `scenario.sh` and Weft on its PATH, run by the `wrappers`.
    fn script(&self, wrappers: &[impl AsRef<OsStr>], script: &str) -> Command {
        let mut command = self.scratch.command("env");
        command.args(wrappers).args(["bash", "-c", &format!(". \"$0\"\n{script}")]);
        command.arg(checkout("tests/launch/scenario.sh")).env("JOB", &self.program);
        command.env("PATH", format!("{}/bin:/usr/sbin:/usr/bin:/bin", install().prefix.display()));
        command
    }
}

/// Asserts that the ranks greeted as one world, with each on the host listed for it.
#[track_caller]
fn assert_one_world(ran: &Ran, hosts: &[&str]) {
    let greeting = |(rank, host): (usize, &&str)| {
        let neighbours = hosts.iter().filter(|other| *other == host).count();
        format!("rank {rank} of {}, one of {neighbours} on {host}", hosts.len())
    };
    let mut lines: Vec<_> = ran.stdout.lines().collect();
    lines.sort_unstable();
    assert_eq!(lines, hosts.iter().enumerate().map(greeting).collect::<Vec<_>>(), "{ran}");
}

fn this_host() -> String {
    std::fs::read_to_string("/proc/sys/kernel/hostname").unwrap().trim().into()
}
