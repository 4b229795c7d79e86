//! OpenPBS, PBS Professional and Torque.
//!
//! `pbs_tmrsh` and `pbsdsh` have the task manager run a command, with no shell and none of the caller's variables.
//! Its input is `/dev/null` and its output is the job's, so the proxy [calls back](crate::callback).

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::choices::command_in;
use super::launcher::{Killing, Launch, Remote, quote};
use super::{Allocation, Scheduler, Share, find_program, ssh, variable, within};
use crate::proxy_command::proxy_command;
use crate::{Result, callback, hosts};

pub static PBS: Scheduler = Scheduler {
    title: "PBS",
    names: &["pbs", "pbsdsh"],
    programs: &["pbs_tmrsh", "pbsdsh"],
    read,
    find,
    start,
    // Every task has the cookie already, and it must not cross the link that it guards.
    host_variables: &["PBS_JOBCOOKIE"],
    hint: "the host must be in this job, with mpiexec at the same path, and either be able to connect to this \
           host or take ssh without a password",
};

fn read() -> Result<Option<Allocation>> {
    let Some(file) = variable("PBS_NODEFILE") else {
        return Ok(Allocation::lacking("PBS_JOBID", "PBS_NODEFILE"));
    };
    let mut allocation = Allocation::of(hosts::read_file(file.as_ref()).map_err(within("PBS_NODEFILE"))?);
    for (line, host) in allocation.hosts.iter().enumerate() {
        allocation
            .shares
            .entry(host.name.clone())
            .or_insert(Share { number: Some(line), ..Share::default() });
    }
    // With no job, it is only a list of hosts.
    allocation.is_only_a_list = variable("PBS_JOBID").is_none();
    Ok(Some(allocation))
}

/// Finds the folder of PBS's commands in its configuration, since they are often not on a job's `PATH`.
fn folder() -> Option<PathBuf> {
    let configured = || {
        let text =
            std::fs::read_to_string(variable("PBS_CONF_FILE").unwrap_or("/etc/pbs.conf".into())).ok()?;
        text.lines().find_map(|line| Some(line.trim().strip_prefix("PBS_EXEC=")?.to_owned()))
    };
    Some(Path::new(&variable("PBS_EXEC").or_else(configured)?).join("bin"))
}

fn find() -> Result<Vec<String>> {
    let program = find_program(PBS.programs, folder())?;
    callback::secret()?;
    // Both programs take a host's line in that file for its number in the job, so with a copy they pick wrong hosts.
    let job = variable("PBS_JOBID").unwrap_or_default();
    let file = variable("PBS_NODEFILE").unwrap_or_default();
    if Path::new(&file).file_name() != Some(job.as_ref()) {
        return Err("PBS_NODEFILE is not the file that PBS wrote".into());
    }
    Ok(program)
}

fn start(launch: &Launch) -> Result<Vec<Remote>> {
    callback::secret()?;
    let attach = attach_line()?;
    let ssh = command_in(&weft_settings::SSH)?;
    let words = |command: &Command| quote([command.get_program()].into_iter().chain(command.get_args()));
    launch.each(Killing::Group, |command, target| {
        if launch.runs("pbsdsh") {
            let line =
                target.share.number.ok_or_else(|| format!("{} is not in PBS_NODEFILE", target.name))?;
            command.args(["-n", &line.to_string(), "--"]);
        } else {
            command.arg(target.node);
        }
        let mut fallback = Command::new(&ssh[0]);
        ssh::complete(fallback.args(&ssh[1..]), target, &attach)?;
        let fallback = if launch.is_chosen { OsString::new() } else { words(&fallback)? };

        let [program, own @ ..] = proxy_command()?;
        let task_manager = words(command)?;
        *command = Command::new(program);
        command.args(own).args([callback::LISTEN, target.node, target.name]).args([task_manager, fallback]);
        Ok(())
    })
}

/// Returns what a shell that ssh has started runs to join the job. Should that fail, it says so and the proxy still
/// starts.
pub fn attach_line() -> Result<OsString> {
    let program =
        variable("PBS_JOBID").and_then(|job| Some((find_program(&["pbs_attach"], folder()).ok()?, job)));
    let Some((program, job)) = program else { return Ok(OsString::new()) };
    let mut line = quote([&program[0], "-j", &job])?;
    line.push(" -p $$ </dev/null; ");
    Ok(line)
}
