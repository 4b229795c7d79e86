//! Learns the topologies of other hosts by running a small job on them first, started as the real one will be.

use std::io::{self, Read};
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;

use base64::prelude::{BASE64_STANDARD, Engine};
use rustix::process::{Signal, WaitOptions, set_parent_process_death_signal, waitpid};
use weft_settings::limits::explain_spawn;
use weft_topology::{CpuSet, InnerCaches, Sysfs};

use crate::binding::Width;
use crate::hosts::Host;
use crate::options::{Options, Scoped};
use crate::plan::plan;
use crate::scheduler::{Allocation, Choices};
use crate::{Result, head, process};

/// The one argument of that job's ranks.
pub const FLAG: &str = "--weft-topology";

/// Returns what each of that job's ranks prints.
pub fn answer() -> String {
    let rank: usize = std::env::var("PMI_RANK").ok().and_then(|rank| rank.parse().ok()).unwrap_or(0);
    let bytes = postcard::to_stdvec(&(rank, Sysfs::here().allowed_cpus(InnerCaches::Read)))
        .expect("it has a known length");
    BASE64_STANDARD.encode(bytes) + "\n"
}

/// Returns the processors of each host. It forks, so it comes before the first thread.
pub fn topologies(allocation: &Allocation, launch: &Choices, hosts: &[String]) -> Result<Vec<CpuSet>> {
    let launcher = allocation.launcher(launch, hosts)?;
    if launcher.remotes.is_empty() && launcher.local.iter().all(|(_, processors)| processors.is_empty()) {
        return Ok(vec![Sysfs::here().allowed_cpus(InnerCaches::Read); hosts.len()]);
    }
    let text = run(launch, hosts)
        .map_err(|error| format!("cannot learn the hosts' processors: {}", explain_spawn(&error)))?;
    let decode = |line| postcard::from_bytes::<(usize, CpuSet)>(&BASE64_STANDARD.decode(line).ok()?).ok();
    let mut answers: Vec<_> = text.lines().filter_map(decode).collect();
    answers.sort_by_key(|(rank, _)| *rank);
    if answers.len() != hosts.len() {
        return Err(format!(
            "{} of {} hosts said what processors they have; name each host once",
            answers.len(),
            hosts.len()
        ));
    }
    Ok(answers.into_iter().map(|(_, topology)| topology).collect())
}

/// Runs the small job and returns its output. If the job fails it has said why, and this process ends as it did.
fn run(launch: &Choices, hosts: &[String]) -> io::Result<String> {
    let listed = hosts.iter().map(|name| Host { name: name.clone(), slots: Some(1), limit: None });
    let own = Scoped { hosts: listed.collect(), directory: Some("/".into()), ..Scoped::default() };
    let mut options = Options {
        programs: vec![(own, vec![std::env::current_exe()?.into(), FLAG.into()])],
        launch: launch.clone(),
        quiet: true,
        ..Options::default()
    };
    options.binding.width = Width::Unbound;

    let (mut output, input) = io::pipe()?;
    let Some(child) = process::fork()? else {
        let ready = set_parent_process_death_signal(Some(Signal::TERM))
            .and_then(|()| rustix::stdio::dup2_stdout(&input));
        let plan = ready.map_err(|error| error.to_string()).and_then(|()| plan(options, topologies));
        let status = match plan {
            Ok(mut plan) => {
                plan.job.checkpoints = None;
                head::run(plan).status
            }
            Err(why) => {
                crate::complain(&why);
                crate::BAD_USAGE
            }
        };
        std::process::exit(status.into());
    };
    drop(input);
    let mut text = String::new();
    output.read_to_string(&mut text)?;
    let status = waitpid(Some(child), WaitOptions::empty())?.map_or(0, |(_, status)| status.as_raw());
    match ExitStatus::from_raw(status) {
        status if status.success() => Ok(text),
        status => std::process::exit(status.code().unwrap_or(128 + status.signal().unwrap_or(0))),
    }
}
