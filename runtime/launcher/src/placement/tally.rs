//! The ranks that have been placed, and the two ways to place more.

use std::collections::{BTreeMap, HashMap};

use crate::Result;
use crate::hosts::{Host, MOST_RANKS};

/// The host of each rank that has been placed so far.
#[derive(Default)]
pub struct Placement {
    /// The hosts that have a rank, in the order of their lowest.
    pub names: Vec<String>,
    pub host_of_rank: Vec<u32>,
    /// For each name, its number and how many ranks it has.
    taken: HashMap<String, (u32, u32)>,
    /// The ranks of other worlds.
    others: BTreeMap<String, u32>,
}

/// How one host takes part in [`Placement::add_blocks`].
pub struct Share {
    /// The ranks that it has CPUs for.
    pub room: u32,
    /// How many ranks it takes at each turn, and how many of those are numbered at each turn.
    pub taken_together: u32,
    pub numbered_together: u32,
}

/// The most ranks that a host may have after one pass over all hosts, and how many it takes at each turn.
type Pass = fn(&Host, &Share) -> (u32, u32);

/// Adds up the slots of each name that is listed more than once.
pub fn merge(listed: &[Host]) -> Vec<Host> {
    let mut hosts = Vec::<Host>::new();
    let mut positions = HashMap::new();
    for host in listed {
        let position = *positions.entry(&host.name).or_insert(hosts.len());
        match hosts.get_mut(position) {
            Some(earlier) => earlier.slots = Some((slots(earlier) + slots(host)).min(MOST_RANKS)),
            None => hosts.push(host.clone()),
        }
    }
    hosts
}

/// Adds up the slots of a name only where its entries are next to each other.
pub fn merge_neighbours(listed: &[Host]) -> Vec<Host> {
    listed.chunk_by(|one, next| one.name == next.name).flat_map(merge).collect()
}

pub fn slots(host: &Host) -> u32 {
    host.slots.unwrap_or(1)
}

fn limit(host: &Host) -> u32 {
    host.limit.unwrap_or(u32::MAX)
}

pub fn total_slots(hosts: &[Host]) -> u32 {
    hosts.iter().map(slots).fold(0, u32::saturating_add)
}

/// Deals up to `count` ranks, and returns each turn as a position and an amount. A taker has its room and its step.
fn deal(mut count: u32, takers: impl Iterator<Item = (u32, u32)>) -> Vec<(usize, u32)> {
    let mut takers = Vec::from_iter(takers.enumerate());
    let mut turns = Vec::new();
    while count > 0 && !takers.is_empty() {
        takers.retain_mut(|(position, (room, step))| {
            let amount = count.min(*room).min(*step);
            count -= amount;
            *room -= amount;
            if amount > 0 {
                turns.push((*position, amount));
            }
            *room > 0
        });
    }
    turns
}

impl Placement {
    /// Starts a placement on hosts that already have so many ranks of other worlds.
    pub fn beside(others: &[(String, u32)]) -> Placement {
        Placement { others: others.iter().cloned().collect(), ..Placement::default() }
    }

    /// Returns how many ranks each host has, of all worlds.
    pub fn taken(&self) -> Vec<(String, u32)> {
        let mut all = self.others.clone();
        self.taken.iter().for_each(|(name, (_, ranks))| *all.entry(name.clone()).or_default() += ranks);
        all.into_iter().collect()
    }

    pub fn free_slots(&self, hosts: &[Host]) -> u32 {
        merge(hosts).iter().map(|host| self.left(host, slots(host))).fold(0, u32::saturating_add)
    }

    /// Places ranks as Hydra does: entries take them in the order listed, each up to its slots, and then the list
    /// starts again.
    pub fn add(&mut self, count: u32, entries: &[Host]) -> Result<()> {
        let hosts = merge(entries);
        let size = self.check_room(count, &hosts)?;
        let mut allowed: HashMap<_, _> = hosts.iter().map(|host| (&host.name, (host, 0u32))).collect();
        let mut entries = entries.iter().cycle();
        while let Some(entry) = entries.next().filter(|_| self.host_of_rank.len() < size) {
            let Some((host, most)) = allowed.get_mut(&entry.name) else { break };
            *most = most.saturating_add(slots(entry));
            self.give(&host.name, self.left(host, *most).min((size - self.host_of_rank.len()) as u32));
        }
        Ok(())
    }

    /// Places ranks as Open MPI does: it decides how many each host gets, then numbers them. Hosts fill up to their
    /// CPUs, then up to their slots, and what is left is spread evenly. With `ignores_slots`, all of it is.
    pub fn add_blocks(
        &mut self,
        count: u32,
        hosts: &[Host],
        shares: &[Share],
        ignores_slots: bool,
    ) -> Result<()> {
        self.check_room(count, hosts)?;
        let mut counts = vec![0; hosts.len()];
        let mut left = count;
        let passes: [Pass; 3] = [
            |host, share| (slots(host).min(share.room), share.taken_together),
            |host, _| (slots(host), 1),
            |_, _| (u32::MAX, 1),
        ];
        for pass in &passes[if ignores_slots { 2 } else { 0 }..] {
            let takers = hosts.iter().zip(shares).zip(&counts).map(|((host, share), &given)| {
                let (most, step) = pass(host, share);
                (self.left(host, most).saturating_sub(given), step)
            });
            for (position, amount) in deal(left, takers) {
                counts[position] += amount;
                left -= amount;
            }
        }
        let takers = counts.iter().zip(shares).map(|(&count, share)| (count, share.numbered_together));
        for (position, amount) in deal(count, takers) {
            self.give(&hosts[position].name, amount);
        }
        Ok(())
    }

    /// Refuses more ranks than the hosts' limits allow, and returns the job's size with these.
    fn check_room(&self, count: u32, hosts: &[Host]) -> Result<usize> {
        let size = self.host_of_rank.len() + count as usize;
        let room =
            self.host_of_rank.len() + hosts.iter().map(|it| self.left(it, u32::MAX) as usize).sum::<usize>();
        if size > MOST_RANKS as usize {
            Err(format!("a job can have at most {MOST_RANKS} ranks, not {size}"))
        } else if size > room {
            Err(format!("max_slots leaves room for {room} ranks, not {size}; raise it or add hosts"))
        } else {
            Ok(size)
        }
    }

    /// Returns how many more ranks a host takes before it has `most`.
    fn left(&self, host: &Host, most: u32) -> u32 {
        let room = most.min(limit(host)).saturating_sub(self.others.get(&host.name).copied().unwrap_or(0));
        room.saturating_sub(self.taken.get(&host.name).map_or(0, |(_, ranks)| *ranks))
    }

    fn give(&mut self, name: &str, count: u32) {
        if count == 0 {
            return;
        }
        let (number, ranks) = self.taken.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            (self.names.len() as u32 - 1, 0)
        });
        *ranks += count;
        self.host_of_rank.extend(std::iter::repeat_n(*number, count as usize));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::parse_list;

    #[test]
    fn a_spawned_world_takes_the_slots_that_others_have_left() {
        let mut placement = Placement::beside(&[("a".into(), 2), ("b".into(), 1)]);
        placement.add(3, &parse_list("a:2,b:2,c").unwrap()).unwrap();
        assert_eq!(placement.names, ["b", "c", "a"]);
        assert_eq!(placement.taken(), [("a".into(), 3), ("b".into(), 2), ("c".into(), 1)]);
    }

    #[test]
    fn a_hosts_limit_is_kept() {
        let hosts = [Host { name: "a".into(), slots: Some(1), limit: Some(2) }];
        assert!(Placement::default().add(2, &hosts).is_ok());
        assert!(Placement::default().add(3, &hosts).unwrap_err().contains("room for 2 ranks, not 3"));
    }
}
