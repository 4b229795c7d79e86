//! What a scheduler has given to this job, and how its hosts are reached.

use crate::hosts::{self, Host, parse_list, read_file};
use crate::{Result, ranges};

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Starter {
    Fork,
    Ssh,
    Slurm,
}

impl Starter {
    pub fn named(name: &str) -> Result<Starter> {
        match name {
            "fork" => Ok(Starter::Fork),
            "ssh" => Ok(Starter::Ssh),
            "slurm" | "srun" => Ok(Starter::Slurm),
            _ => Err(format!("{name:?} is not one of ssh, slurm and fork")),
        }
    }
}

/// The hosts that a scheduler has given to this job.
#[derive(Default)]
pub struct Allocation {
    pub hosts: Vec<Host>,
    pub from_slurm: bool,
}

pub fn allocation() -> Result<Allocation> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    if let (Some(_), Some(list)) = (variable("SLURM_JOB_ID"), variable("SLURM_JOB_NODELIST")) {
        let mut hosts = parse_list(&list).map_err(|problem| format!("SLURM_JOB_NODELIST: {problem}"))?;
        // Inside a step, the first counts the tasks of that step and may not cover the allocation.
        let counts = ["SLURM_TASKS_PER_NODE", "SLURM_JOB_CPUS_PER_NODE"].into_iter();
        let counts = counts.filter_map(variable).find_map(|text| ranges::counts(&text, hosts.len()));
        hosts.iter_mut().zip(counts.unwrap_or_default()).for_each(|(host, slots)| host.slots = Some(slots));
        return Ok(Allocation { hosts, from_slurm: true });
    }
    let hosts = variable("PBS_NODEFILE").map(|file| read_file(file.as_ref())).transpose();
    let hosts = hosts.map_err(|problem| format!("PBS_NODEFILE: {problem}"))?;
    Ok(Allocation { hosts: hosts.unwrap_or_default(), from_slurm: false })
}

impl Allocation {
    /// How to reach `hosts`, unless the user has `chosen`.
    pub fn starter(&self, chosen: Option<Starter>, hosts: &[String]) -> Result<Starter> {
        let allocated: std::collections::HashSet<_> = self.hosts.iter().map(|host| &host.name).collect();
        Ok(chosen.unwrap_or_else(|| {
            if hosts.iter().all(|name| hosts::is_this_host(name)) {
                Starter::Fork
            } else if self.from_slurm && hosts.iter().all(|name| allocated.contains(name)) {
                Starter::Slurm
            } else {
                Starter::Ssh
            }
        }))
    }
}

pub fn starter_command(starter: Starter, given: Option<String>) -> Result<Vec<String>> {
    let setting = if starter == Starter::Slurm { &weft_settings::SRUN } else { &weft_settings::SSH };
    let text = given.map_or_else(|| setting.text().map_err(|invalid| invalid.to_string()), Ok)?;
    let words = shlex::split(&text).filter(|words| !words.is_empty());
    words.ok_or_else(|| {
        format!("{text:?} is not a command; check its quotes in -launcher-exec or {}", setting.name)
    })
}
