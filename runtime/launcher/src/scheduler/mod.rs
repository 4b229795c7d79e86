//! What a scheduler has given to this job, and how its hosts are reached.
//!
//! [`Choices::allocation`] finds the hosts. Once the ranks are placed, [`Allocation::launcher`] makes the commands
//! that start the proxies. Each scheduler is one file that fills in a [`Scheduler`].

mod choices;
mod flux;
mod grid_engine;
mod launcher;
mod lsf;
mod pbs;
mod slurm;
mod ssh;
mod unread;

use std::path::{Path, PathBuf};

pub use choices::Choices;
use launcher::Launch;
pub use launcher::{Killing, Launcher, Remote};
use serde::{Deserialize, Serialize};
pub use slurm::{EXTERNAL_LAUNCHER, host_of_failed_task};

use crate::Result;
use crate::hosts::Host;

/// All that the launcher knows of one scheduler.
struct Scheduler {
    title: &'static str,
    /// What `-launcher` and `-rmk` call it.
    names: &'static [&'static str],
    /// The names of its launcher's program, the best first.
    programs: &'static [&'static str],
    /// Reads the allocation. It gives `None` outside a job of this scheduler.
    read: fn() -> Result<Option<Allocation>>,
    /// Finds its launcher, or says why that cannot serve this job.
    find: fn() -> Result<Vec<String>>,
    /// Makes the commands whose standard input and output lead to the proxies.
    start: fn(&Launch) -> Result<Vec<Remote>>,
    /// The variables that its launcher sets for each host, with `*` for any ending.
    host_variables: &'static [&'static str],
    /// What to check when its launcher starts no proxy.
    hint: &'static str,
}

/// The schedulers, in the order in which they are tried. One that can run inside another's job comes before it. Flux
/// clears Slurm's variables, and no others.
static SCHEDULERS: [&Scheduler; 5] =
    [&slurm::SLURM, &flux::FLUX, &lsf::LSF, &grid_engine::GRID_ENGINE, &pbs::PBS];

fn named(name: &str) -> Option<&'static Scheduler> {
    SCHEDULERS.into_iter().find(|scheduler| scheduler.names.contains(&name))
}

/// The hosts that a scheduler has given to this job. Outside a job there are none.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Allocation {
    pub hosts: Vec<Host>,
    /// The first of its scheduler's names.
    scheduler: Option<String>,
    /// What the scheduler says of each host besides its slots.
    shares: std::collections::BTreeMap<String, Share>,
    /// Whether the scheduler's variable names the hosts, though there is no job for its launcher to join.
    is_only_a_list: bool,
    notices: Vec<String>,
    /// Why there are no hosts, though this is a job.
    unread: Option<String>,
}

/// The job's part of one host.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
struct Share {
    /// Its launcher's number for the host: a Slurm component, a Flux broker or a line of PBS's node file.
    number: Option<usize>,
    /// The job's processors. It is empty where the scheduler confines the job itself, or not at all.
    processors: Vec<u32>,
    gpus: Vec<u32>,
}

impl Allocation {
    fn of(hosts: Vec<Host>) -> Allocation {
        Allocation { hosts, ..Allocation::default() }
    }

    /// Describes a job whose hosts are unknown. `why` goes on from "since".
    fn unread(why: String) -> Allocation {
        Allocation { unread: Some(why), ..Allocation::default() }
    }

    /// Describes a job that has the variable `present`, but not `absent`, which lists its hosts.
    fn lacking(present: &str, absent: &str) -> Option<Allocation> {
        let why = format!("{present} is set but {absent} is not; set that, or name the hosts with -hostfile");
        variable(present).map(|_| Allocation::unread(why))
    }

    fn read_from(scheduler: &Scheduler) -> Result<Option<Allocation>> {
        let name = Some(scheduler.names[0].to_owned());
        Ok((scheduler.read)()?.map(|allocation| Allocation { scheduler: name, ..allocation }))
    }

    fn detect() -> Result<Allocation> {
        let mut first_unread = None;
        for scheduler in SCHEDULERS {
            match Allocation::read_from(scheduler)? {
                Some(allocation) if allocation.unread.is_none() => return Ok(allocation),
                // Inside a job of Flux, an outer scheduler's hosts are not this job's to use.
                Some(allocation) if scheduler.title == flux::FLUX.title => return Ok(allocation),
                other => first_unread = first_unread.or(other),
            }
        }
        Ok(first_unread.or_else(unread::detect).unwrap_or_default())
    }
}

fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// Puts the name of a variable in front of an error in what it holds.
fn within(name: &str) -> impl Fn(String) -> String {
    move |problem| format!("{name}: {problem}")
}

/// Looks for the first of `programs` in a scheduler's own folder, and on `PATH`.
fn find_program(programs: &[&str], folder: Option<PathBuf>) -> Result<Vec<String>> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = Vec::from_iter(folder.into_iter().chain(std::env::split_paths(&path)));
    let mut files =
        programs.iter().flat_map(|program| folders.iter().map(move |folder| folder.join(program)));
    let is_runnable =
        |file: &Path| file.is_file() && rustix::fs::access(file, rustix::fs::Access::EXEC_OK).is_ok();
    match files.find(|file| is_runnable(file)) {
        Some(file) => Ok(vec![file.to_string_lossy().into()]),
        None => Err(format!("{} is not on PATH", programs[0])),
    }
}
