//! Chooses how the proxies are started, and which variables travel to them.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use super::choices::{FORK, Resolved, command_in};
use super::{Allocation, Choices, SCHEDULERS, Scheduler, Share, named, slurm, ssh};
use crate::proxy_command::{self, proxy_command};
use crate::{Result, hosts};

/// Variables that describe a host or a login.
const OF_HOST: [&str; 14] = [
    "DBUS_SESSION_*",
    "DISPLAY",
    "FLUX_URI",
    "HOSTNAME",
    "KRB5CCNAME",
    "PBS_NODENUM",
    "PBS_TASKNUM",
    "PBS_VNODENUM",
    "SLURMD_*",
    "SLURM_NODEID",
    "SSH_*",
    "XAUTHORITY",
    "XDG_RUNTIME_DIR",
    "XDG_SESSION_*",
];
/// Variables by which a scheduler gives a job its devices on one host.
const OF_DEVICES: [&str; 9] = [
    "CUDA_VISIBLE_DEVICES",
    "CUDA_MPS_PIPE_DIRECTORY",
    "GPU_DEVICE_ORDINAL",
    "HIP_VISIBLE_DEVICES",
    "NVIDIA_VISIBLE_DEVICES",
    "OFFLOAD_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "SLURM_JOB_GPUS",
    "ZE_AFFINITY_MASK",
];

/// How the proxies of one job start.
#[derive(Debug, Default)]
pub struct Launcher {
    /// The hosts whose proxies are forks of the head, each with the processors that it must keep to, if any.
    pub local: Vec<(usize, Vec<u32>)>,
    pub remotes: Vec<Remote>,
    /// Whether those commands are logins, which any host may be able to make.
    pub logs_in: bool,
    /// The head's variables that the proxies do not inherit, but their ranks should have.
    pub forwarded: Vec<(OsString, OsString)>,
    /// What to check when a command starts no proxy.
    pub hint: &'static str,
    pub notices: Vec<String>,
}

/// A command whose standard input and output lead to the proxies of some hosts.
#[derive(Debug)]
pub struct Remote {
    pub hosts: Vec<usize>,
    pub command: Command,
    /// Whether its standard error is part of the link too.
    pub merges_errors: bool,
    pub killing: Killing,
}

/// How to be rid of a command whose proxies are no longer wanted.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Killing {
    /// Kill it with its process group.
    Group,
    /// Kill it alone, since its child then ends the proxies.
    Alone,
    /// Kill it only once it has had time to end by itself. The scheduler may otherwise hold its slot, or end the whole
    /// job.
    LastResort,
}

/// What a launcher is asked to start.
pub struct Launch<'a> {
    /// The program, and any options that were named with it.
    pub words: Vec<String>,
    /// The user's further options.
    pub arguments: Vec<String>,
    pub targets: Vec<Target<'a>>,
    /// Whether the user named this launcher, so that no other may stand in for it.
    pub is_chosen: bool,
}

/// A host on which a proxy is to start.
pub struct Target<'a> {
    /// Its place among the job's hosts.
    pub host: usize,
    pub name: &'a str,
    /// The scheduler's name for it, which may have a domain more or less.
    pub node: &'a str,
    pub(super) share: Share,
}

impl Launch<'_> {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]).args(self.runs("flux").then_some("exec")).args(&self.arguments);
        command
    }

    pub fn runs(&self, program: &str) -> bool {
        Path::new(&self.words[0]).ends_with(program)
    }

    /// Makes one command for each host. `complete` adds the arguments.
    pub fn each(
        &self,
        killing: Killing,
        complete: impl Fn(&mut Command, &Target) -> Result<()>,
    ) -> Result<Vec<Remote>> {
        let remote = |target: &Target| {
            let mut command = self.command();
            complete(&mut command, target)?;
            Ok(Remote { hosts: vec![target.host], command, merges_errors: false, killing })
        };
        self.targets.iter().map(remote).collect()
    }
}

impl Target<'_> {
    /// Returns the proxy's command as one line, for a launcher that hands it to a shell.
    pub fn shell_line(&self) -> Result<OsString> {
        let arguments =
            proxy_command::arguments(self.name, &self.share.processors).into_iter().map(OsString::from);
        quote([OsString::from("exec")].into_iter().chain(proxy_command()?).chain(arguments))
    }
}

/// Joins words into a line that a shell splits into the same words.
pub fn quote(words: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Result<OsString> {
    let words = Vec::from_iter(words);
    let line = shlex::bytes::try_join(words.iter().map(|word| word.as_ref().as_bytes()));
    line.map(OsString::from_vec).map_err(|error| error.to_string())
}

/// Keeps this host's devices from a launcher that would copy its own environment to the other host.
pub fn withhold_devices(command: &mut Command) {
    for name in OF_DEVICES.into_iter().chain(["HOSTNAME"]) {
        command.env_remove(name);
    }
}

/// Whether a name fits one of the patterns, in which a last `*` stands for any ending.
pub fn matches(patterns: &[&str], name: &OsStr) -> bool {
    patterns.iter().any(|&pattern| match pattern.strip_suffix('*') {
        Some(start) => name.as_bytes().starts_with(start.as_bytes()),
        None => name == pattern,
    })
}

enum Method {
    Fork,
    Ssh,
    Through(&'static Scheduler),
}

impl Allocation {
    /// Decides how to start a proxy on each of `hosts`.
    pub fn launcher(&self, choices: &Choices, hosts: &[String]) -> Result<Launcher> {
        let mut chosen = choices.resolve()?;
        let notices = std::mem::take(&mut chosen.notices);
        let mut launcher = Launcher { notices, hint: "see the message above", ..Launcher::default() };
        launcher.notices.extend(self.notices.iter().cloned());
        if let Some(why) = self.unread.as_ref().filter(|_| hosts.iter().all(|name| hosts::is_this_host(name)))
        {
            launcher.notices.push(format!("this job runs on this host alone, since {why}"));
        }

        let (targets, unallocated) = self.targets(hosts);
        let mut method = self.method(&chosen, hosts, &unallocated);
        let is_slurm = matches!(method, Method::Through(scheduler) if scheduler.title == slurm::SLURM.title);
        // Under Slurm this host's ranks belong in the step too, where its limits and signals find them.
        let (local, targets): (Vec<_>, Vec<_>) = targets.into_iter().partition(|target| {
            matches!(method, Method::Fork) || !is_slurm && hosts::is_this_host(target.name)
        });
        launcher.local = local.into_iter().map(|target| (target.host, target.share.processors)).collect();
        if targets.is_empty() {
            return Ok(launcher);
        }

        let is_chosen = chosen.launcher.is_some() || chosen.command.is_some();
        let words = match (chosen.command, &method) {
            (Some(command), _) => command,
            (None, Method::Through(scheduler)) => match (scheduler.find)() {
                Ok(command) => command,
                Err(why) if is_slurm => return Err(why),
                Err(why) if is_chosen => return Err(format!("{why}; choose another -launcher")),
                Err(why) => {
                    launcher.notices.push(ssh::outside_limits(scheduler.title, &why));
                    method = Method::Ssh;
                    command_in(&weft_settings::SSH)?
                }
            },
            (None, _) if chosen.launcher.as_deref() == Some("rsh") => vec!["rsh".into()],
            (None, _) => command_in(&weft_settings::SSH)?,
        };
        let launch = Launch { words, arguments: chosen.arguments, targets, is_chosen };
        let (remotes, hint, own_variables) = match method {
            Method::Through(scheduler) => {
                ((scheduler.start)(&launch)?, scheduler.hint, scheduler.host_variables)
            }
            _ => (ssh::start(&launch)?, ssh::HINT, &[][..]),
        };
        launcher.remotes = remotes;
        launcher.logs_in = matches!(method, Method::Ssh);
        launcher.hint = hint;
        let forwarded = std::env::vars_os().filter(|(name, value)| match is_slurm {
            true => slurm::is_withheld(name),
            false => !matches(own_variables, name) && !self.is_of_this_host(name, value),
        });
        launcher.forwarded = forwarded.collect();
        Ok(launcher)
    }

    /// Whether a variable describes only this host. Outside a job, a list of devices is meant for every host, unless it
    /// names them by UUID.
    fn is_of_this_host(&self, name: &OsStr, value: &OsStr) -> bool {
        let is_job = self.scheduler.is_some() || self.unread.is_some() || !self.hosts.is_empty();
        matches(&OF_HOST, name)
            || matches(&OF_DEVICES, name) && (is_job || matches(&["GPU-*", "MIG-*"], value))
    }

    /// Matches the hosts with the scheduler's names, and also returns those that are not in the allocation.
    fn targets<'a>(&'a self, hosts: &'a [String]) -> (Vec<Target<'a>>, Vec<&'a str>) {
        let short = |name: &'a str| match name.parse::<std::net::IpAddr>() {
            Ok(_) => name,
            Err(_) => name.split('.').next().unwrap_or(name),
        };
        let names = || self.hosts.iter().map(|host| host.name.as_str());
        let mut nodes = HashMap::new();
        // A proxy under srun knows only Slurm's own name for its host.
        if self.scheduler.as_deref() != Some(slurm::SLURM.names[0]) {
            nodes.extend(names().map(|node| (short(node), node)));
            nodes.extend(Vec::from_iter(
                hosts.iter().filter_map(|name| Some((&**name, *nodes.get(short(name))?))),
            ));
        }
        nodes.extend(names().map(|node| (node, node)));
        let own = names().find(|node| hosts::is_this_host(node));
        let target = |(host, name): (usize, &'a String)| {
            let node =
                nodes.get(&**name).copied().or(own.filter(|_| hosts::is_this_host(name))).unwrap_or(name);
            Target { host, name, node, share: self.shares.get(node).cloned().unwrap_or_default() }
        };
        let unallocated = hosts.iter().map(String::as_str).filter(|name| !nodes.contains_key(name));
        (hosts.iter().enumerate().map(target).collect(), unallocated.collect())
    }

    fn method(&self, chosen: &Resolved, hosts: &[String], unallocated: &[&str]) -> Method {
        let program = chosen.command.as_ref().and_then(|words| Path::new(&words[0]).file_name()?.to_str());
        let runs = |programs: &[&str]| program.is_some_and(|program| programs.contains(&program));
        let is_alone = hosts.iter().all(|name| hosts::is_this_host(name));
        let launcher = chosen.launcher.as_deref();
        if launcher == Some(FORK) || launcher.is_none() && is_alone {
            return Method::Fork;
        }
        // Scripts for Intel MPI name the likes of pbs_tmrsh as their rsh.
        let by_program = SCHEDULERS.into_iter().find(|scheduler| runs(scheduler.programs));
        if let Some(scheduler) = by_program.or(launcher.and_then(named)) {
            return Method::Through(scheduler);
        }
        if launcher.is_some() || runs(&ssh::NAMES) || self.is_only_a_list {
            return Method::Ssh;
        }
        match self.scheduler.as_deref().and_then(named) {
            Some(slurm) if slurm.title == slurm::SLURM.title => match unallocated {
                [] => Method::Through(slurm),
                _ => Method::Ssh,
            },
            // A command of another name stands for ssh.
            Some(other) if program.is_none() && unallocated.iter().all(|name| hosts::is_this_host(name)) => {
                Method::Through(other)
            }
            _ => Method::Ssh,
        }
    }
}
