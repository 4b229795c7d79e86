//! Decides which processors each rank of a host may use.
//!
//! By default the ranks share out all the cores, so that a rank with threads has room for them.

use std::fs;

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

use crate::Result;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Level {
    Socket,
    Numa,
    Cache,
    Core,
    Thread,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Width {
    #[default]
    FairShare,
    Unbound,
    Unit(Level),
}

#[derive(Debug, Default, Clone, Copy, Serialize, Deserialize)]
pub struct Binding {
    pub width: Width,
    pub units_per_rank: Option<u32>,
    /// Deal this many ranks to each of these units in turn.
    pub deal: Option<(Level, u32)>,
    pub gpus_per_rank: Option<u32>,
    pub report: bool,
}

/// The unit of each [`Level`] that a processor belongs to; the last is its own number.
type Processor = [u32; 5];

impl Level {
    /// `also` names the other words that the caller accepts.
    pub fn parse(text: &str, also: &str) -> Result<Level> {
        Ok(match text {
            "socket" | "package" => Level::Socket,
            "numa" => Level::Numa,
            "l3cache" => Level::Cache,
            "core" => Level::Core,
            "hwthread" => Level::Thread,
            _ => {
                return Err(format!(
                    "{text:?} is not one of {also}, hwthread, core, l3cache, numa and socket"
                ));
            }
        })
    }

    pub fn count_here(self) -> u32 {
        self.units(&topology()).len() as u32
    }

    /// `processors` must be sorted.
    fn units(self, processors: &[Processor]) -> Vec<&[Processor]> {
        processors.chunk_by(|one, other| one[..=self as usize] == other[..=self as usize]).collect()
    }
}

pub fn allowed_processors() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU as u32).filter(|&number| allowed.is_set(number as usize)).collect()
}

pub fn set_of(processors: &[u32]) -> CpuSet {
    let mut set = CpuSet::new();
    processors.iter().for_each(|&processor| set.set(processor as usize));
    set
}

fn topology() -> Vec<Processor> {
    let describe = |number: u32| {
        let folder = format!("/sys/devices/system/cpu/cpu{number}");
        let first_number = |file| {
            let text = fs::read_to_string(format!("{folder}/{file}")).ok()?;
            text.split([',', '-', '\n']).next()?.parse().ok()
        };
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        let numa = entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok());
        let socket = first_number("topology/physical_package_id").unwrap_or(0);
        let cache = first_number("cache/index3/shared_cpu_list").unwrap_or(0);
        [
            socket,
            numa.unwrap_or(0),
            cache,
            first_number("topology/thread_siblings_list").unwrap_or(number),
            number,
        ]
    };
    let mut processors: Vec<_> = allowed_processors().into_iter().map(describe).collect();
    processors.sort_unstable();
    processors
}

impl Binding {
    /// The processors of each of this host's ranks; none for a rank that is not bound.
    pub fn assign(self, ranks: usize, threads_per_rank: usize) -> Vec<Vec<u32>> {
        let by_default =
            self.width == Width::FairShare && self.units_per_rank.is_none() && self.deal.is_none();
        let fits = || ranks.saturating_mul(threads_per_rank) <= allowed_processors().len();
        if self.width == Width::Unbound || by_default && (ranks == 1 || !fits()) {
            return vec![Vec::new(); ranks];
        }
        self.assign_among(&topology(), ranks)
    }

    fn assign_among(self, processors: &[Processor], ranks: usize) -> Vec<Vec<u32>> {
        let mut assigned = vec![Vec::new(); ranks];
        let groups = self.deal.map_or(vec![processors], |(level, _)| level.units(processors));
        let at_a_time = self.deal.map_or(1, |(_, each)| each as usize);
        for (position, group) in groups.iter().enumerate().filter(|(_, group)| !group.is_empty()) {
            let members: Vec<_> =
                (0..ranks).filter(|rank| rank / at_a_time % groups.len() == position).collect();
            for (index, &rank) in members.iter().enumerate() {
                assigned[rank] =
                    self.choose(group, index, members.len()).concat().iter().map(|unit| unit[4]).collect();
                assigned[rank].sort_unstable();
            }
        }
        assigned
    }

    /// The units for rank `index` of the `count` in `group`.
    fn choose(self, group: &[Processor], index: usize, count: usize) -> Vec<&[Processor]> {
        let level = match (self.width, self.units_per_rank) {
            (Width::Unit(level), _) => level,
            (_, Some(_)) => Level::Core,
            (_, None) => {
                let levels = [Level::Core, Level::Thread].map(|level| level.units(group));
                let Some(units) = levels.iter().find(|units| units.len() >= count) else {
                    return vec![group];
                };
                return units[index * units.len() / count..(index + 1) * units.len() / count].to_vec();
            }
        };
        let units = level.units(group);
        let width = units.len().min(self.units_per_rank.unwrap_or(1) as usize);
        (index * width..(index + 1) * width).map(|unit| units[unit % units.len()]).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Two sockets of two cores of two threads, numbered as Linux often does: sockets alternate, siblings come last.
    fn assign(binding: Binding, ranks: usize) -> Vec<Vec<u32>> {
        let mut processors: Vec<_> = (0..8).map(|cpu| [cpu % 2, cpu % 2, cpu % 2, cpu % 4, cpu]).collect();
        processors.sort_unstable();
        binding.assign_among(&processors, ranks)
    }

    #[test]
    fn ranks_share_out_whole_neighbouring_cores() {
        assert_eq!(assign(Binding::default(), 2), [[0, 2, 4, 6], [1, 3, 5, 7]]);
        assert_eq!(assign(Binding::default(), 3), [vec![0, 4], vec![2, 6], vec![1, 3, 5, 7]]);
        assert_eq!(assign(Binding::default(), 8).concat(), [0, 4, 2, 6, 1, 5, 3, 7]);
    }

    #[test]
    fn a_named_unit_is_given_exactly_and_reused_when_they_run_out() {
        let cores = Binding { width: Width::Unit(Level::Core), ..Binding::default() };
        assert_eq!(assign(cores, 5), [[0, 4], [2, 6], [1, 5], [3, 7], [0, 4]]);
        assert_eq!(assign(Binding { units_per_rank: Some(2), ..cores }, 1), [[0, 2, 4, 6]]);
        assert_eq!(assign(Binding { deal: Some((Level::Socket, 1)), ..cores }, 3), [[0, 4], [1, 5], [2, 6]]);
    }
}
