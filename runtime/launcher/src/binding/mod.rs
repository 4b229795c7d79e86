//! Decides which processors each rank of a host may use.
//!
//! By default the ranks share out the cores along NUMA borders, so that a rank with threads has room for them. A
//! binding that is asked for follows the launcher whose spelling asked for it.

mod dealt;
pub mod devices;
mod hydra;
pub mod intel;
pub mod lists;
pub mod memory;
mod shares;

use std::collections::HashMap;

use lists::{List, Slots};
use serde::{Deserialize, Serialize};
use weft_topology::{CpuSet, InnerCaches, Level, Sysfs, allowed_processors};

use crate::Result;

/// What each rank is bound to.
#[derive(Debug, Default, Clone, PartialEq, Serialize, Deserialize)]
pub enum Width {
    #[default]
    FairShare,
    Unbound,
    /// The unit around the rank's first free core, as in Open MPI.
    Unit(Level),
    /// So many units, as in Hydra.
    Units(Level, u32),
    /// One processor, in the order of the kernel's numbers.
    Processor,
    /// The kernel's numbers for each of a host's ranks, and how many ranks get them. Further ranks start the list
    /// again, or are not bound.
    Listed {
        sets: Vec<(List, u32)>,
        repeats: bool,
    },
    /// The slots of each of the job's ranks.
    Slots(Vec<Slots>),
    Near(devices::Devices),
    Domain(intel::Domain),
}

/// The units that a host's ranks are dealt to.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Deal {
    /// One rank to each group of so many units, in turn.
    InTurn(Level, u32),
    /// So many ranks to one unit, then to the next.
    Each(Level, u32),
}

/// The order in which ranks that have been placed get their numbers.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Ranking {
    /// Host by host, as they were placed.
    #[default]
    Slot,
    /// One from each host in turn.
    Node,
    /// All of one unit, then all of the next.
    Fill,
    /// One from each unit of every host in turn.
    Span,
    /// Host by host, one from each of these units in turn.
    Across(Level),
}

/// What happens when a binding that was asked for gives several ranks the same core.
#[derive(Debug, Default, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Overload {
    #[default]
    Said,
    Allowed,
    Refused,
}

/// All that the options say about the processors, memory and GPUs of a host's ranks.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Binding {
    pub width: Width,
    pub deal: Option<Deal>,
    pub ranking: Ranking,
    pub cpus_per_rank: Option<u32>,
    /// Whether a CPU is a hardware thread rather than a core.
    pub counts_threads: bool,
    /// The only CPUs to use, by position, and whether each rank gets the next one alone.
    pub cpu_list: Option<(List, bool)>,
    /// The kernel's numbers of processors to leave out.
    pub excluded: Option<List>,
    /// Whether to use only the first hardware thread of each core.
    pub skips_siblings: bool,
    pub overload: Overload,
    pub memory: Option<memory::Policy>,
    pub gpus_per_rank: Option<u32>,
    /// Whether each rank's processors are printed as it starts.
    pub report: bool,
    pub quiet: bool,
}

/// The ranks of one host, as a binding needs to know them.
pub struct LocalRanks {
    /// Their numbers, in ascending order.
    pub ranks: Vec<u32>,
    /// How many of them each of the host's programs has.
    pub per_program: Vec<usize>,
    /// What `OMP_NUM_THREADS` says.
    pub threads_per_rank: Option<usize>,
}

/// The result of a binding on one host.
pub struct Assignment {
    /// The processors of each rank; none for a rank that is not bound.
    pub processors: Vec<Vec<u32>>,
    pub notice: Option<String>,
}

const OVERLOADED: &str = "the binding that was asked for does not give each rank its own processors";

impl Deal {
    pub fn level(self) -> Level {
        let (Deal::InTurn(level, _) | Deal::Each(level, _)) = self;
        level
    }
}

impl Binding {
    /// Returns the level that Open MPI's options count as a CPU.
    pub fn cpu(&self) -> Level {
        let names_threads = self.width == Width::Unit(Level::Thread)
            || self.deal.is_some_and(|it| it.level() == Level::Thread);
        if self.counts_threads || names_threads { Level::Thread } else { Level::Core }
    }

    /// Whether the user has said how wide a rank's binding is.
    pub fn is_explicit(&self) -> bool {
        self.width != Width::FairShare || self.cpus_per_rank.is_some() || self.cpu_list.is_some()
    }

    /// Whether a host can turn out to be unfit for this binding.
    pub fn can_fail(&self) -> bool {
        let names_some = matches!(self.width, Width::Listed { .. } | Width::Slots(_));
        names_some || self.cpu_list.is_some() || self.excluded.is_some() || self.overload == Overload::Refused
    }

    /// Whether this process may use every processor that the binding names.
    pub fn fits_here(&self) -> bool {
        let alone = LocalRanks { ranks: vec![0], per_program: vec![1], threads_per_rank: None };
        !self.can_fail() || self.assign_here(&alone).is_ok()
    }

    /// Whether a host takes no more ranks than it has CPUs for, while another has room.
    pub fn limits_hosts(&self) -> bool {
        let takes_cpus = matches!(self.width, Width::Unit(_) | Width::FairShare) && self.is_explicit();
        takes_cpus && self.overload != Overload::Allowed
    }

    /// Returns how many ranks a host has CPUs for, and how many if a rank may span sockets.
    pub fn room(&self, topology: &CpuSet) -> Result<(u32, u32)> {
        Ok(dealt::room(self, &self.usable(topology)?))
    }

    fn usable(&self, topology: &CpuSet) -> Result<CpuSet> {
        let mut usable = match &self.cpu_list {
            Some((list, _)) => {
                let listed =
                    list.units(topology, self.cpu()).map_err(|why| format!("in the CPU list, {why}"))?;
                topology.around(&CpuSet::join(&listed), Level::Thread)
            }
            None => topology.clone(),
        };
        if self.skips_siblings {
            usable = CpuSet(usable.units(Level::Core).iter().map(|core| core.0[0]).collect());
        }
        if let Some(excluded) = &self.excluded {
            usable = usable.only(|processor| !excluded.contains(processor.number()));
        }
        if usable.0.is_empty() {
            Err("no processor is left for the job; exclude fewer".into())
        } else {
            Ok(usable)
        }
    }

    fn is_default(&self) -> bool {
        !self.is_explicit() && self.deal.is_none() && self.excluded.is_none() && !self.skips_siblings
    }

    fn leaves_unbound(&self, local_ranks: &LocalRanks, processors: usize) -> bool {
        let ranks = local_ranks.ranks.len();
        let cannot_share =
            ranks == 1 || ranks.saturating_mul(local_ranks.threads_per_rank.unwrap_or(1)) > processors;
        self.width == Width::Unbound || self.is_default() && cannot_share
    }

    /// Binds the ranks on this host, and reads no more of its topology than that takes.
    pub fn assign_here(&self, local_ranks: &LocalRanks) -> Result<Assignment> {
        if self.leaves_unbound(local_ranks, allowed_processors().len()) {
            return self.assign(&CpuSet::default(), local_ranks);
        }
        let inner_caches = if self.is_default() { InnerCaches::PerCore } else { InnerCaches::Read };
        self.assign(&Sysfs::here().allowed_cpus(inner_caches), local_ranks)
    }

    /// Binds the ranks on a host with these processors. It is a pure function, so the head and a proxy agree.
    pub fn assign(&self, whole: &CpuSet, local_ranks: &LocalRanks) -> Result<Assignment> {
        let count = local_ranks.ranks.len();
        if self.leaves_unbound(local_ranks, whole.0.len()) {
            return Ok(Assignment { processors: vec![Vec::new(); count], notice: None });
        }
        let topology = &self.usable(whole)?;
        let in_turn = |sets: Vec<CpuSet>| Vec::from_iter(sets.into_iter().cycle().take(count));
        let exclusive = |sets: Vec<CpuSet>| (overlap(&sets), sets);
        let shared = |sets: Vec<CpuSet>| (outnumber(&sets), sets);
        let (is_overloaded, sets) = match (&self.width, &self.cpu_list) {
            (Width::Slots(slots), _) => {
                let of_rank = |&rank: &u32| slots[rank as usize].on(whole, self.cpu());
                exclusive(local_ranks.ranks.iter().map(of_rank).collect::<Result<_>>()?)
            }
            (_, Some((list, true))) => exclusive(in_turn(list.units(whole, self.cpu())?)),
            (Width::FairShare, Some(_)) if self.cpus_per_rank.is_none() && self.deal.is_none() => {
                shared(vec![topology.clone(); count])
            }
            (Width::FairShare | Width::Unbound | Width::Unit(_), _) => {
                dealt::assign(self, topology, local_ranks)
            }
            (&Width::Units(level, each), _) => {
                let sets = hydra::assign(topology, (level, each), self.deal, count);
                if level >= Level::Core { exclusive(sets) } else { shared(sets) }
            }
            (Width::Processor, _) => {
                let mut threads = topology.units(Level::Thread);
                threads.sort_by_key(CpuSet::numbers);
                exclusive(in_turn(threads))
            }
            (Width::Listed { sets, repeats }, _) => {
                let mut found = Vec::new();
                for (list, times) in sets {
                    let set = list.processors(whole)?;
                    found.extend(std::iter::repeat_n(set, (*times as usize).min(count - found.len())));
                }
                if !repeats {
                    found.resize_with(count, CpuSet::default);
                }
                let is_repeated = sets.iter().any(|(_, times)| *times > 1);
                if is_repeated { shared(in_turn(found)) } else { exclusive(in_turn(found)) }
            }
            (Width::Near(devices), _) => shared(devices.assign(topology, count)?),
            (Width::Domain(domain), _) => {
                let sets = domain.assign(topology, local_ranks);
                if domain.is_exclusive() { exclusive(sets) } else { shared(sets) }
            }
        };
        let notice = match self.overload {
            Overload::Refused if is_overloaded => {
                return Err(format!("{OVERLOADED}; start fewer ranks on a host"));
            }
            Overload::Said if is_overloaded && !self.quiet => {
                Some(format!("{OVERLOADED}; --report-bindings shows what they get"))
            }
            _ => None,
        };
        Ok(Assignment { processors: sets.iter().map(CpuSet::numbers).collect(), notice })
    }
}

fn overlap(sets: &[CpuSet]) -> bool {
    CpuSet::join(sets).numbers().len() < sets.iter().map(|set| set.numbers().len()).sum()
}

/// Whether some set has more ranks than processors.
fn outnumber(sets: &[CpuSet]) -> bool {
    let mut ranks = HashMap::<_, usize>::new();
    sets.iter().for_each(|set| *ranks.entry(set.numbers()).or_default() += 1);
    ranks.iter().any(|(set, ranks)| !set.is_empty() && *ranks > set.len())
}
