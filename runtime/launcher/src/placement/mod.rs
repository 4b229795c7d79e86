//! Decides which host runs each rank.

mod tally;
mod topologies;

use std::collections::HashMap;

pub use tally::{Placement, merge, slots, total_slots};
use tally::{Share, merge_neighbours};
pub use topologies::Topologies;
use weft_topology::{CpuSet, Level, allowed_processors};

use crate::Result;
use crate::binding::{Ranking, Width};
use crate::hosts::{self, Host, MOST_RANKS};
use crate::mapping::rank_file::RankFile;
use crate::mapping::{By, Listing};
use crate::options::{Options, Scoped};

/// The hosts of a job's ranks.
pub struct Placed {
    pub placement: Placement,
    /// For each program, one more than its highest rank.
    pub ends: Vec<u32>,
    /// The job's own list, with its slots.
    pub hosts: Vec<Host>,
    /// Whether nothing names a host, so that the list has only this one.
    pub is_alone: bool,
    /// The most slots that a program has.
    pub slots: u32,
}

/// A list of hosts whose slots are settled.
struct HostList {
    entries: Vec<Host>,
    in_blocks: bool,
}

struct Placer<'a, 's> {
    options: &'a Options,
    allocated: HashMap<String, Option<u32>>,
    topologies: &'a mut Topologies<'s>,
    placement: Placement,
}

/// Gives each program's ranks their hosts, from the options' lists or else the scheduler's allocation.
pub fn place(options: &Options, allocation: &[Host], topologies: &mut Topologies) -> Result<Placed> {
    let own_lists = options.programs.iter().map(|(own, _)| own);
    let from_scheduler = Scoped { hosts: allocation.into(), ..Scoped::default() };
    let lists = [&options.global].into_iter().chain(own_lists).chain([&from_scheduler, &options.by_default]);
    let common = lists.into_iter().find(|list| !list.hosts.is_empty());
    let allocated = merge(allocation).into_iter().map(|host| (host.name, host.slots)).collect();
    let mut placer = Placer { options, allocated, topologies, placement: Placement::beside(&options.taken) };

    let host_list = placer.resolve(common)?;
    let mut slots = if common.is_none() { allowed_processors().len() as u32 } else { 0 };
    let mut ends = Vec::new();
    for (own, _) in &options.programs {
        let own_list = (!own.hosts.is_empty()).then(|| placer.resolve(Some(own))).transpose()?;
        let host_list = own_list.as_ref().unwrap_or(&host_list);
        slots = slots.max(total_slots(&host_list.entries));
        let count = own.count.or((options.programs.len() > 1).then_some(1));
        match &options.mapping.by {
            By::File(file) => placer.add_from_file(file, count, host_list, common.is_some())?,
            _ => placer.add(count, host_list)?,
        }
        ends.push(placer.placement.host_of_rank.len() as u32);
    }
    if let (By::File(file), Width::Slots(_)) = (&options.mapping.by, &options.binding.width) {
        placer.check_slots(file)?;
    }
    Ok(Placed {
        placement: placer.placement,
        ends,
        hosts: host_list.entries,
        is_alone: common.is_none(),
        slots,
    })
}

fn names(hosts: &[Host]) -> impl Iterator<Item = &String> + Clone {
    hosts.iter().map(|host| &host.name)
}

impl Placer<'_, '_> {
    /// Settles the order and the slots of a list's hosts. No list stands for this host.
    fn resolve(&mut self, list: Option<&Scoped>) -> Result<HostList> {
        let Options { mapping, binding, .. } = self.options;
        let mut listed = list.map_or_else(hosts::alone, |list| one_name_for_this_host(&list.hosts));
        listed.retain(|host| !(mapping.skips_this_host && hosts::is_this_host(&host.name)));
        if listed.is_empty() {
            return Err("-nolocal leaves the job no host; name others with -hosts".into());
        }
        let entries = merge_neighbours(&listed);
        let merged = merge(&listed);
        let listing = list.map_or(Listing::List, |list| list.listing);
        let is_interleaved = entries.len() > merged.len();
        let needs_hosts = mapping.spans || matches!(binding.ranking, Ranking::Node | Ranking::Span);
        let in_blocks = match mapping.by {
            By::Node | By::Unit(..) | By::File(_) => true,
            By::Turn | By::Line | By::Entry(_) | By::Positions(_) => false,
            By::Slot if needs_hosts || listing == Listing::OpenMpiFile => true,
            By::Slot if is_interleaved && listing == Listing::File => false,
            By::Slot => mapping.in_blocks,
        };
        let mut entries = match mapping.by {
            By::Line => listed.into_iter().map(|host| Host { slots: Some(1), ..host }).collect(),
            _ if in_blocks || listing == Listing::OpenMpiList => merged.clone(),
            _ => entries,
        };

        // A name that is listed twice has a slot for each time.
        let counted: HashMap<_, _> = merged.iter().map(|host| (&host.name, host.slots.is_some())).collect();
        for host in &mut entries {
            host.slots = match mapping.by {
                By::Entry(each) => Some(each),
                By::Unit(..) => None,
                _ if counted[&host.name] => Some(slots(host)),
                _ => host.slots.or_else(|| *self.allocated.get(&host.name)?),
            };
        }
        // Dealt in turn, a given number of ranks goes round hosts of any size alike.
        let slots_matter = mapping.by != By::Node
            || mapping.oversubscribes == Some(false)
            || entries.iter().any(|host| host.slots.is_some())
            || self.options.programs.iter().any(|(own, _)| own.count.is_none());
        let counts_cpus = match listing {
            _ if list.is_none() => mapping.counts_cpus,
            Listing::OpenMpiFile => true,
            Listing::File => mapping.counts_cpus && in_blocks,
            Listing::List | Listing::OpenMpiList => false,
        };
        let by_default = match mapping.by {
            By::Unit(level, each) => Some((level, each)),
            By::File(_) => None,
            _ => mapping.default_slots.or((counts_cpus && slots_matter).then_some((binding.cpu(), 1))),
        };
        if let Some((level, each)) = by_default {
            self.count_slots(&mut entries, level, each)?;
        }
        if let Some(largest_first) = mapping.largest_first {
            entries.sort_by_key(|host| if largest_first { u32::MAX - slots(host) } else { slots(host) });
        }
        Ok(HostList { entries, in_blocks })
    }

    /// Gives each host that has no slots so many for each of its units.
    fn count_slots(&mut self, hosts: &mut [Host], level: Level, each: u32) -> Result<()> {
        let lacking = Vec::from_iter(hosts.iter().filter(|host| host.slots.is_none()).cloned());
        let units = self.count_units(&lacking, level)?;
        for (host, units) in hosts.iter_mut().filter(|host| host.slots.is_none()).zip(units) {
            host.slots = Some(each.saturating_mul(units).min(MOST_RANKS));
        }
        Ok(())
    }

    fn count_units(&mut self, hosts: &[Host], level: Level) -> Result<Vec<u32>> {
        if level == Level::Host {
            return Ok(vec![1; hosts.len()]);
        }
        let count = |topology: &&CpuSet| topology.units(level).len() as u32;
        Ok(self.topologies.of(names(hosts))?.iter().map(count).collect())
    }

    /// Returns for each host how many ranks it has CPUs for: within sockets, and at most.
    fn rooms(&mut self, hosts: &[Host]) -> Result<Vec<(u32, u32)>> {
        let topologies = self.topologies.of(names(hosts))?;
        let room =
            |(topology, name)| self.options.binding.room(topology).map_err(|why| format!("on {name}, {why}"));
        topologies.into_iter().zip(names(hosts)).map(room).collect()
    }

    /// Returns the size of a program without `-n`: one rank a slot, unless each takes several CPUs or one from a list.
    fn default_count(&mut self, hosts: &[Host]) -> Result<u32> {
        let Options { mapping, binding, .. } = self.options;
        let is_wide = binding.cpus_per_rank.is_some_and(|each| each > 1) || binding.cpu_list.is_some();
        if !is_wide || !matches!(mapping.by, By::Slot | By::Node) {
            return Ok(total_slots(hosts));
        }
        let hosts = merge(hosts);
        let room = self.rooms(&hosts)?.iter().map(|(_, most)| *most).fold(0, u32::saturating_add);
        Ok(room.clamp(1, total_slots(&hosts)))
    }

    fn add(&mut self, count: Option<u32>, HostList { entries, in_blocks }: &HostList) -> Result<()> {
        let Options { mapping, binding, .. } = self.options;
        let count = count.map_or_else(|| self.default_count(entries), Ok)?;
        let free = self.placement.free_slots(entries);
        if count > free && mapping.oversubscribes == Some(false) {
            return Err(format!(
                "{count} ranks do not fit in {free} free slots; add hosts or slots, or leave out NOOVERSUBSCRIBE"
            ));
        }
        // Hosts are asked for their CPUs only if the answer can move a rank.
        let may_spill = binding.limits_hosts()
            && matches!(mapping.by, By::Slot | By::Node)
            && (2..=merge(entries).len()).contains(&entries.len())
            && count < free;
        let singly = |host: &Host| Host { slots: Some(1), ..host.clone() };
        if let By::Positions(positions) = &mapping.by {
            let entry = |&position: &u32| {
                let last = entries.len() - 1;
                let missing = || format!("-rankmap: there is no host {position}; the job's are 0 to {last}");
                entries.get(position as usize).map(singly).ok_or_else(missing)
            };
            return self.placement.add(count, &positions.iter().map(entry).collect::<Result<Vec<_>>>()?);
        } else if mapping.by == By::Turn {
            return self.placement.add(count, &Vec::from_iter(entries.iter().map(singly)));
        } else if !in_blocks && !may_spill {
            return self.placement.add(count, entries);
        }

        let rooms = if may_spill { self.rooms(entries)? } else { vec![(u32::MAX, u32::MAX); entries.len()] };
        let spanned = binding.deal.filter(|_| mapping.spans || binding.ranking == Ranking::Span);
        let units = self.count_units(entries, spanned.map_or(Level::Host, |deal| deal.level()))?;
        let share = |((room, _), units)| Share {
            room,
            taken_together: match mapping.by {
                _ if mapping.deals_singly => 1,
                By::Slot if mapping.spans => units,
                _ => u32::MAX,
            },
            numbered_together: match binding.ranking {
                Ranking::Node => 1,
                Ranking::Span => units,
                _ => u32::MAX,
            },
        };
        let shares = Vec::from_iter(rooms.into_iter().zip(units).map(share));
        let ignores_slots = mapping.by == By::Node && (count > free || mapping.oversubscribes == Some(true));
        self.placement.add_blocks(count, entries, &shares, ignores_slots)
    }

    fn add_from_file(
        &mut self,
        file: &RankFile,
        count: Option<u32>,
        host_list: &HostList,
        has_hosts: bool,
    ) -> Result<()> {
        let size = self.placement.host_of_rank.len();
        let end = count.map_or(file.lines.len(), |count| size + count as usize);
        let hosts = file.hosts(end, &host_list.entries, has_hosts)?;
        hosts[size..].chunks(1).try_for_each(|host| self.placement.add(1, host))
    }

    /// Checks that every line of a rank file fits its host, before any host starts a rank.
    fn check_slots(&mut self, file: &RankFile) -> Result<()> {
        let Placement { names, host_of_rank, .. } = &self.placement;
        let topologies = self.topologies.of(names.iter())?;
        for (line, &host) in file.lines.iter().zip(host_of_rank) {
            let blame = |why| file.blame(line, &format!("on {}, {why}", names[host as usize]));
            line.slots.on(topologies[host as usize], self.options.binding.cpu()).map_err(blame)?;
        }
        Ok(())
    }
}

/// Gives all of this host's entries one name. With a proxy for each name, their ranks would not share memory.
fn one_name_for_this_host(listed: &[Host]) -> Vec<Host> {
    let own = listed.iter().map(|host| &host.name).find(|name| hosts::is_this_host(name));
    let own = own.filter(|name| *name != "localhost").cloned().unwrap_or_else(hosts::this_host);
    let name = |host: &Host| if hosts::is_this_host(&host.name) { own.clone() } else { host.name.clone() };
    listed.iter().map(|host| Host { name: name(host), ..host.clone() }).collect()
}
