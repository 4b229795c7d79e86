//! Turns the options into everything that the head and the proxies need to know.

use std::ffi::{OsStr, OsString};
use std::hash::{BuildHasher, RandomState};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_settings::Setting;

use crate::binding::lists::List;
use crate::binding::{Binding, Tenants};
use crate::checkpoints::{self, Checkpoints, Restart};
use crate::hosts::MOST_RANKS;
use crate::options::{Inherit, Options};
use crate::output::{Output, Streams};
use crate::placement::{self, Placed, Shapes, merge};
use crate::scheduler::{Allocation, Choices, Launcher};
use crate::spawned::Universe;
use crate::topology::Shape;
use crate::{Result, preview, survey};

const THREADS: &str = "OMP_NUM_THREADS";

pub type Variables = Vec<(OsString, OsString)>;

/// What every proxy is told.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Job {
    /// No other job has it, since ranks tell worlds apart by it.
    pub name: String,
    pub programs: Vec<Program>,
    pub hosts: Vec<String>,
    pub host_of_rank: Vec<u32>,
    pub universe_size: u32,
    pub universe: Universe,
    /// Where the parents of a spawned world wait for it.
    pub parent_port: Option<Vec<u8>>,
    /// The head's variables that do not reach a proxy by inheritance.
    pub forwarded: Variables,
    /// This variant's `lib` folder.
    pub libraries: Option<PathBuf>,
    pub binding: Binding,
    pub streams: Streams,
    /// The first rank that reads standard input.
    pub input_rank: Option<u32>,
    /// The input rank's proxy already has the head's standard input, so it need not be relayed.
    pub input_is_inherited: bool,
    /// How long ranks have between the signal to end and KILL.
    pub grace: Duration,
    /// How long either end of a link to another host bears silence.
    pub patience: Option<Duration>,
    pub checkpoints: Option<Checkpoints>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    /// One more than its highest rank.
    pub end: u32,
    pub app_number: u32,
    pub directory: PathBuf,
    pub search_path: Option<OsString>,
    pub inherit: Inherit,
    pub variables: Variables,
}

/// The job, and what only the head needs.
pub struct Plan {
    pub job: Job,
    pub launcher: Launcher,
    pub label: bool,
    pub output: Output,
    /// What was asked to be printed before the start.
    pub displays: String,
    pub timeout: Option<Duration>,
}

impl Job {
    pub fn program_of(&self, rank: u32) -> usize {
        self.programs.partition_point(|program| program.end <= rank)
    }

    pub fn ranks_on(&self, host: usize) -> impl Iterator<Item = u32> {
        (0..).zip(&self.host_of_rank).filter(move |(_, on)| **on as usize == host).map(|(rank, _)| rank)
    }

    pub fn reads_input(&self, rank: u32) -> bool {
        self.input_rank == Some(rank) || self.streams.readers.as_ref().is_some_and(|it| it.contains(rank))
    }

    /// A variable as a program has it on this host, whether or not it is passed on.
    pub fn variable(&self, program: usize, name: &str) -> Option<OsString> {
        let mut given = self.forwarded.iter().chain(&self.programs[program].variables);
        given
            .rfind(|(given, _)| given == name)
            .map(|(_, value)| value.clone())
            .or_else(|| std::env::var_os(name))
    }

    /// What a binding needs to know of one host's ranks.
    pub fn tenants(&self, ranks: Vec<u32>) -> Tenants {
        let programs = || ranks.chunk_by(|&one, &next| self.program_of(one) == self.program_of(next));
        let threads = |ranks: &[u32]| -> Option<usize> {
            let number = self.program_of(ranks[0]);
            let program = &self.programs[number];
            let setting = self.variable(number, THREADS).filter(|_| program.passes_on(THREADS.as_ref()))?;
            setting.to_str()?.split(',').next()?.parse().ok()
        };
        let threads_per_rank = programs().filter_map(threads).filter(|count| *count > 0).max();
        Tenants { per_program: programs().map(<[u32]>::len).collect(), threads_per_rank, ranks }
    }

    pub fn restart(&self) -> Option<&Restart> {
        self.checkpoints.as_ref()?.restart.as_ref()
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.host_of_rank.get(rank as usize).map_or("", |&host| &self.hosts[host as usize])
    }
}

impl Program {
    pub fn passes_on(&self, name: &OsStr) -> bool {
        let Inherit::Only(listed) = &self.inherit else { return true };
        listed.iter().any(|listed| **listed == *name) || self.variables.iter().any(|(given, _)| given == name)
    }
}

pub fn plan(options: Options) -> Result<Plan> {
    plan_with(options, survey::shapes)
}

/// `survey` gives the shapes of some hosts.
pub fn plan_with(
    mut options: Options,
    survey: impl Fn(&Allocation, &Choices, &[String]) -> Result<Vec<Shape>>,
) -> Result<Plan> {
    // One message here is better than the same from every rank.
    for setting in weft_settings::ALL {
        setting.text().map_err(|invalid| invalid.to_string())?;
    }
    let checkpoints = checkpoints::plan(&mut options)?;
    let allocation = options.launch.allocation()?;
    let survey = |hosts: &[String]| survey(&allocation, &options.launch, hosts);
    let mut shapes = Shapes::new(&survey);
    let Placed { placement, ends, hosts: offered, is_alone, slots } =
        placement::place(&options, &allocation.hosts, &mut shapes)?;
    let programs = programs(&options, &ends)?;
    let universe =
        Universe { hosts: offered.clone(), taken: placement.taken(), launch: options.launch.clone() };
    let (hosts, host_of_rank) = match checkpoints.as_ref().and_then(|it| it.restart.as_ref()) {
        Some(restart) => {
            (restart.hosts((!is_alone).then(|| merge(&offered)))?, restart.record.host_of_rank.clone())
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
    if !options.quiet && options.parent_port.is_none() {
        launcher.notices.iter().for_each(|notice| crate::complain(notice));
    }
    let job = Job {
        name: format!("weft-{:x}", RandomState::new().hash_one(std::process::id())),
        programs,
        hosts,
        host_of_rank,
        universe_size: options.universe_size.unwrap_or(slots),
        universe,
        parent_port: options.parent_port,
        forwarded: Vec::new(),
        libraries: libraries(),
        binding: options.binding,
        streams: options.streams,
        input_rank: options.input_rank,
        input_is_inherited: false,
        grace: seconds(&weft_settings::GRACE_SECONDS),
        patience: Some(seconds(&weft_settings::HOST_TIMEOUT_SECONDS)).filter(|patience| !patience.is_zero()),
        checkpoints,
    };
    let displays = preview::preview(&job, &offered, options.displays, &mut shapes)?;
    Ok(Plan {
        job,
        launcher,
        label: options.label,
        output: options.output,
        displays,
        timeout: options.timeout,
    })
}

fn programs(options: &Options, ends: &[u32]) -> Result<Vec<Program>> {
    let (global, mut programs) = (&options.global, Vec::new());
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

/// The shell's name for the working folder comes first, since other hosts may have only that link to it.
fn absolute(folder: &Path) -> std::io::Result<PathBuf> {
    let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
    let is_here = |path: &PathBuf| {
        path.is_absolute() && identity(path).is_some_and(|it| Some(it) == identity(".".as_ref()))
    };
    let named = std::env::var_os("PWD").map(PathBuf::from).filter(is_here);
    std::path::absolute(named.map_or_else(|| folder.into(), |named| named.join(folder)))
}

fn seconds(setting: &'static Setting) -> Duration {
    Duration::from_secs(setting.number().ok().flatten().unwrap_or_default() as u64)
}

fn libraries() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    folder.join("libmpi.so.12").exists().then_some(folder)
}
