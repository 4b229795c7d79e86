//! `ssh`, and any command that takes a host and a shell's line as it does.

use std::ffi::OsString;
use std::process::Command;

use super::launcher::{Killing, Launch, Remote, Target};
use super::pbs;
use crate::Result;

pub const NAMES: [&str; 2] = ["ssh", "rsh"];
pub const HINT: &str = "the host must be reachable without a password, with mpiexec at the same path";

pub fn start(launch: &Launch) -> Result<Vec<Remote>> {
    let attach = pbs::attach_line()?;
    launch.each(Killing::Group, |command, target| complete(command, target, &attach))
}

/// Adds the host and the proxy's line to a command. The remote shell runs `first` before the proxy.
pub fn complete(command: &mut Command, target: &Target, first: &OsString) -> Result<()> {
    if std::path::Path::new(command.get_program()).ends_with("ssh") {
        // Nobody could answer a prompt, and a terminal would alter the bytes.
        command.args(["-T", "-x", "-o", "BatchMode=yes"]);
    }
    command.arg(target.name).arg(OsString::from_iter([first.clone(), target.shell_line()?]));
    Ok(())
}

/// Returns the notice for a job whose scheduler's launcher cannot serve it.
pub fn outside_limits(scheduler: &str, why: &str) -> String {
    format!(
        "{why}, so ranks start by ssh, and {scheduler} may not limit or count them; -launcher ssh accepts this"
    )
}
