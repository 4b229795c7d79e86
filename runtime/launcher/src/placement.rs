//! Decides which host runs each rank.

use std::collections::{BTreeMap, HashMap};

use crate::Result;
use crate::hosts::{Host, MOST_RANKS};

/// Hosts take ranks in the order listed, each up to its slots. When all are full, they all get as many again.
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

/// Adds up the slots of each name that is listed more than once.
pub fn merge(listed: &[Host]) -> Vec<Host> {
    let (mut hosts, mut positions) = (Vec::<Host>::new(), HashMap::new());
    for host in listed {
        let position = *positions.entry(&host.name).or_insert(hosts.len());
        match hosts.get_mut(position) {
            Some(earlier) => earlier.slots = Some((slots(earlier) + slots(host)).min(MOST_RANKS)),
            None => hosts.push(host.clone()),
        }
    }
    hosts
}

fn slots(host: &Host) -> u32 {
    host.slots.unwrap_or(1)
}

pub fn total_slots(hosts: &[Host]) -> u32 {
    hosts.iter().map(slots).fold(0, u32::saturating_add)
}

impl Placement {
    pub fn beside(others: &[(String, u32)]) -> Placement {
        Placement { others: others.iter().cloned().collect(), ..Placement::default() }
    }

    /// How many ranks each host has, of all worlds.
    pub fn taken(&self) -> Vec<(String, u32)> {
        let mut all = self.others.clone();
        self.taken.iter().for_each(|(name, (_, ranks))| *all.entry(name.clone()).or_default() += ranks);
        all.into_iter().collect()
    }

    /// Places the next `count` ranks. With `in_turn`, each host takes one at a time.
    pub fn add(&mut self, count: u32, hosts: &[Host], in_turn: bool) -> Result<()> {
        let size = self.host_of_rank.len() + count as usize;
        if size > MOST_RANKS as usize {
            return Err(format!("a job can have at most {MOST_RANKS} ranks, not {size}"));
        }
        let mut round = 1;
        while self.host_of_rank.len() < size {
            let before = self.host_of_rank.len();
            for host in hosts {
                let room = self.room(host, round).min(if in_turn { 1 } else { u32::MAX });
                (0..(room as usize).min(size - self.host_of_rank.len())).for_each(|_| self.give(&host.name));
            }
            if self.host_of_rank.len() == before {
                if hosts.iter().all(|host| self.room(host, u32::MAX) == 0) {
                    return Err(format!(
                        "max_slots leaves room for {before} ranks, not {size}; raise it or add hosts"
                    ));
                }
                round += 1;
            }
        }
        Ok(())
    }

    fn room(&self, host: &Host, round: u32) -> u32 {
        let capacity = slots(host).saturating_mul(round).min(host.limit.unwrap_or(u32::MAX));
        let capacity = capacity.saturating_sub(self.others.get(&host.name).copied().unwrap_or(0));
        capacity.saturating_sub(self.taken.get(&host.name).map_or(0, |(_, ranks)| *ranks))
    }

    fn give(&mut self, name: &str) {
        let (number, ranks) = self.taken.entry(name.into()).or_insert_with(|| {
            self.names.push(name.into());
            (self.names.len() as u32 - 1, 0)
        });
        *ranks += 1;
        self.host_of_rank.push(*number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosts::parse_list;

    fn place(list: &str, counts: &[u32], in_turn: bool) -> String {
        let mut placement = Placement::default();
        for &count in counts {
            placement.add(count, &merge(&parse_list(list).unwrap()), in_turn).unwrap();
        }
        placement.host_of_rank.iter().map(|&host| &*placement.names[host as usize]).collect()
    }

    #[test]
    fn slots_fill_in_order_and_then_again() {
        assert_eq!(place("a:2,b", &[7], false), "aabaaba");
        assert_eq!(place("a,b,a", &[3], false), "aab");
        assert_eq!(place("a:3,b:2", &[6], true), "ababaa");
    }

    #[test]
    fn a_later_program_takes_the_slots_that_are_left() {
        assert_eq!(place("a:2,b:2", &[1, 2, 2], false), "aabba");
    }

    #[test]
    fn a_spawned_world_takes_the_slots_that_others_have_left() {
        let mut placement = Placement::beside(&[("a".into(), 2), ("b".into(), 1)]);
        placement.add(3, &parse_list("a:2,b:2,c").unwrap(), false).unwrap();
        assert_eq!(placement.names, ["b", "c", "a"]);
        assert_eq!(placement.taken(), [("a".into(), 3), ("b".into(), 2), ("c".into(), 1)]);
    }

    #[test]
    fn a_hosts_limit_is_kept() {
        let hosts = [Host { name: "a".into(), slots: Some(1), limit: Some(2) }];
        assert!(Placement::default().add(2, &hosts, false).is_ok());
        assert!(Placement::default().add(3, &hosts, false).unwrap_err().contains("room for 2 ranks, not 3"));
    }
}
