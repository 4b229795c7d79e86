//! Turns the options into everything that the head and the proxies need to know.

use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use weft_settings::Setting;

use crate::Result;
use crate::binding::Binding;
use crate::checkpoints::{self, Checkpoints, Restart};
use crate::hosts::{self, Host};
use crate::options::{Inherit, Options};
use crate::placement::{Placement, merge, total_slots};
use crate::scheduler::Launcher;
use crate::spawned::Universe;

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
    pub timeout: Option<Duration>,
}

impl Job {
    pub fn program_of(&self, rank: u32) -> usize {
        self.programs.partition_point(|program| program.end <= rank)
    }

    pub fn ranks_on(&self, host: usize) -> impl Iterator<Item = u32> {
        (0..).zip(&self.host_of_rank).filter(move |(_, on)| **on as usize == host).map(|(rank, _)| rank)
    }

    pub fn restart(&self) -> Option<&Restart> {
        self.checkpoints.as_ref()?.restart.as_ref()
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.host_of_rank.get(rank as usize).map_or("", |&host| &self.hosts[host as usize])
    }
}

pub fn plan(mut options: Options) -> Result<Plan> {
    // One message here is better than the same from every rank.
    for setting in weft_settings::ALL {
        setting.text().map_err(|invalid| invalid.to_string())?;
    }
    let checkpoints = checkpoints::plan(&mut options)?;
    let allocation = options.launch.allocation()?;
    let allocated: HashMap<_, _> =
        merge(&allocation.hosts).into_iter().map(|host| (host.name, host.slots)).collect();
    let first_listed = options.programs.iter().map(|(own, _)| &own.hosts).find(|hosts| !hosts.is_empty());
    let alone = hosts::alone();
    let lists = [Some(&options.global.hosts), first_listed, Some(&allocation.hosts)];
    let common = lists.into_iter().flatten().find(|hosts| !hosts.is_empty()).unwrap_or(&alone);

    let with_slots = |listed: &[Host]| {
        let mut hosts = merge(&one_name_for_this_host(listed));
        for host in &mut hosts {
            host.slots = options.per_host.or(host.slots).or_else(|| *allocated.get(&host.name)?);
        }
        hosts
    };

    let mut placement = Placement::beside(&options.taken);
    let mut programs = Vec::new();
    let mut slots = if common == &alone { crate::binding::allowed_processors().len() as u32 } else { 0 };
    for (own, command) in &options.programs {
        let hosts = with_slots(if own.hosts.is_empty() { common } else { &own.hosts });
        slots = slots.max(total_slots(&hosts));
        let fill = if options.programs.len() == 1 { total_slots(&hosts) } else { 1 };
        placement.add(own.count.unwrap_or(fill), &hosts, options.round_robin)?;

        let global = &options.global;
        let directory =
            std::path::absolute(own.directory.as_ref().or(global.directory.as_ref()).unwrap_or(&".".into()));
        programs.push(Program {
            command: command.clone(),
            end: placement.host_of_rank.len() as u32,
            app_number: own.app_number.unwrap_or(programs.len() as u32),
            directory: directory
                .map_err(|error| format!("no folder to start in: {error}; name one with -wdir"))?,
            search_path: own.search_path.clone().or(global.search_path.clone()),
            inherit: own.inherit.clone().or(global.inherit.clone()).unwrap_or(Inherit::All),
            variables: [&global.variables[..], &own.variables].concat(),
        });
    }
    let universe =
        Universe { hosts: with_slots(common), taken: placement.taken(), launch: options.launch.clone() };
    let (hosts, host_of_rank) = match checkpoints.as_ref().and_then(|it| it.restart.as_ref()) {
        Some(restart) => {
            let offered = (!std::ptr::eq(common, &alone)).then(|| with_slots(common));
            (restart.hosts(offered)?, restart.record.host_of_rank.clone())
        }
        None => (placement.names, placement.host_of_rank),
    };
    if let Some(rank) = options.input_rank.filter(|&rank| rank as usize >= host_of_rank.len()) {
        return Err(format!("--stdin: there is no rank {rank} in a job of {}", host_of_rank.len()));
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
        input_rank: options.input_rank,
        input_is_inherited: false,
        grace: seconds(&weft_settings::GRACE_SECONDS),
        patience: Some(seconds(&weft_settings::HOST_TIMEOUT_SECONDS)).filter(|patience| !patience.is_zero()),
        checkpoints,
    };
    Ok(Plan { job, launcher, label: options.label, timeout: options.timeout })
}

/// `localhost` and the host's own name must not get a proxy each, or their ranks would not share memory.
fn one_name_for_this_host(listed: &[Host]) -> Vec<Host> {
    let own = listed.iter().map(|host| &host.name).find(|name| hosts::is_this_host(name));
    let own = own.filter(|name| *name != "localhost").cloned().unwrap_or_else(hosts::this_host);
    let name = |host: &Host| if hosts::is_this_host(&host.name) { own.clone() } else { host.name.clone() };
    listed.iter().map(|host| Host { name: name(host), ..host.clone() }).collect()
}

fn seconds(setting: &'static Setting) -> Duration {
    Duration::from_secs(setting.number().ok().flatten().unwrap_or_default() as u64)
}

fn libraries() -> Option<PathBuf> {
    let folder = std::env::current_exe().ok()?.parent()?.parent()?.join("lib");
    folder.join("libmpi.so.12").exists().then_some(folder)
}
