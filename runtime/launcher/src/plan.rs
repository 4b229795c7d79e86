//! Turns the options into everything that the head and the proxies need to know.

use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use weft_settings::Setting;
use weft_topology::CpuSet;

use crate::binding::lists::List;
use crate::hosts::MOST_RANKS;
use crate::job::{Job, Program, Universe};
use crate::options::{Inherit, Options};
use crate::output::Output;
use crate::placement::{self, Placed, Topologies, merge};
use crate::scheduler::{Allocation, Choices, Launcher};
use crate::{Result, checkpoints, preview};

/// The job, and what only the head needs.
pub struct Plan {
    pub job: Job,
    pub launcher: Launcher,
    pub tree_width: usize,
    pub universe: Universe,
    /// Whether notices about the start are left out.
    pub is_quiet: bool,
    pub label: bool,
    pub output: Output,
    /// What was asked to be printed before the start.
    pub displays: String,
    pub timeout: Option<Duration>,
}

/// Places and checks a job, and starts none of it. `probe` gives the processors of some hosts, if those matter.
pub fn plan(
    mut options: Options,
    probe: impl Fn(&Allocation, &Choices, &[String]) -> Result<Vec<CpuSet>>,
) -> Result<Plan> {
    // One message here is better than the same from every rank.
    for setting in weft_settings::ALL {
        setting.text().map_err(|invalid| invalid.to_string())?;
    }
    let checkpoints = checkpoints::plan(&mut options)?;
    let allocation = options.launch.allocation()?;
    let probe = |hosts: &[String]| probe(&allocation, &options.launch, hosts);
    let mut topologies = Topologies::new(&probe);
    let Placed { placement, ends, hosts: listed, is_alone, slots } =
        placement::place(&options, &allocation.hosts, &mut topologies)?;
    let programs = programs(&options, &ends)?;
    let universe =
        Universe { hosts: listed.clone(), taken: placement.taken(), launch: options.launch.clone() };
    let (hosts, host_of_rank) = match checkpoints.as_ref().and_then(|it| it.restart.as_ref()) {
        Some(restart) => {
            (restart.hosts((!is_alone).then(|| merge(&listed)))?, restart.record.host_of_rank.clone())
        }
        None => (placement.names, placement.host_of_rank),
    };
    let readers = options.streams.readers.as_ref();
    let last_reader = readers.map(List::last).filter(|last| *last < MOST_RANKS).or(options.input_rank);
    if let Some(rank) = last_reader.filter(|&rank| rank as usize >= host_of_rank.len()) {
        return Err(format!("--stdin: there is no rank {rank} in a job of {}", host_of_rank.len()));
    }
    if readers.is_some() && checkpoints.is_some() {
        return Err("--stdin: a checkpoint saves the input of one rank; name one".into());
    }

    let launcher = allocation.launcher(&options.launch, &hosts)?;
    let is_quiet = options.quiet || options.parent_port.is_some();
    if !is_quiet {
        launcher.notices.iter().for_each(|notice| crate::complain(notice));
    }
    let job = Job {
        name: format!("weft-{:x}", RandomState::new().hash_one(std::process::id())),
        programs,
        hosts,
        host_of_rank,
        universe_size: options.universe_size.unwrap_or(slots),
        parent_port: options.parent_port,
        forwarded: Vec::new(),
        libraries: libraries(),
        binding: options.binding,
        streams: options.streams,
        input_rank: options.input_rank,
        input_is_inherited: false,
        grace: seconds(&weft_settings::GRACE_SECONDS),
        host_timeout: Some(seconds(&weft_settings::HOST_TIMEOUT_SECONDS))
            .filter(|host_timeout| !host_timeout.is_zero()),
        checkpoints,
    };
    let displays = preview::preview(&job, &listed, options.displays, &mut topologies)?;
    Ok(Plan {
        job,
        launcher,
        tree_width: number(&weft_settings::TREE_WIDTH),
        universe,
        is_quiet,
        label: options.label,
        output: options.output,
        displays,
        timeout: options.timeout,
    })
}

fn programs(options: &Options, ends: &[u32]) -> Result<Vec<Program>> {
    let global = &options.global;
    let mut programs = Vec::new();
    for ((own, command), &end) in options.programs.iter().zip(ends) {
        let directory =
            absolute(own.directory.as_deref().or(global.directory.as_deref()).unwrap_or(".".as_ref()));
        programs.push(Program {
            command: command.clone(),
            end,
            app_number: own.app_number.unwrap_or(programs.len() as u32),
            directory: directory
                .map_err(|error| format!("no folder to start in: {error}; name one with -wdir"))?,
            search_path: own.search_path.clone().or(global.search_path.clone()),
            inherit: own.inherit.clone().or(global.inherit.clone()).unwrap_or(Inherit::All),
            variables: [&global.variables[..], &own.variables].concat(),
        });
    }
    Ok(programs)
}

/// Makes a folder's path absolute. It prefers the shell's name for the working folder, since other hosts may have only
/// that link to it.
fn absolute(folder: &Path) -> std::io::Result<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_here = |path: &PathBuf| {
        path.is_absolute() && identity(path).is_some_and(|it| Some(it) == identity(".".as_ref()))
    };
    let named = std::env::var_os("PWD").map(PathBuf::from).filter(is_here);
    std::path::absolute(named.map_or_else(|| folder.into(), |named| named.join(folder)))
}

fn number(setting: &'static Setting) -> usize {
    setting.number().ok().flatten().unwrap_or_default()
}

fn seconds(setting: &'static Setting) -> Duration {
    Duration::from_secs(number(setting) as u64)
}

fn libraries() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    folder.join("libmpi.so.12").exists().then_some(folder)
}
