//! A group's members by host. Collectives over several hosts work within each, and between some ranks from each.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashMap;

/// The ranks on one host, ascending. A rank's place is its position among them.
pub enum Ranks {
    /// Equally spaced ranks, as placement by blocks and round-robin both give.
    Spaced {
        first: u32,
        step: u32,
        count: u32,
    },
    Listed(Vec<u32>),
}

impl Ranks {
    fn push(&mut self, rank: u32) {
        match self {
            Ranks::Spaced { first, step, count } if *count == 1 || rank - *first == *step * *count => {
                *step = (rank - *first) / *count;
                *count += 1;
            }
            Ranks::Spaced { .. } => *self = Ranks::Listed(self.iter().chain([rank]).collect()),
            Ranks::Listed(ranks) => ranks.push(rank),
        }
    }

    pub fn count(&self) -> u32 {
        match self {
            Ranks::Spaced { count, .. } => *count,
            Ranks::Listed(ranks) => ranks.len() as u32,
        }
    }

    pub fn get(&self, place: u32) -> u32 {
        match self {
            Ranks::Spaced { first, step, .. } => first + step * place,
            Ranks::Listed(ranks) => ranks[place as usize],
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + Clone {
        (0..self.count()).map(|place| self.get(place))
    }

    /// Returns them as a range, if they are consecutive.
    pub fn range(&self) -> Option<Range<u32>> {
        let range = self.get(0)..self.get(self.count() - 1) + 1;
        (range.len() == self.count() as usize).then_some(range)
    }

    fn place_of(&self, rank: u32) -> u32 {
        match self {
            Ranks::Spaced { first, step, .. } => (rank - first) / step,
            Ranks::Listed(ranks) => ranks.partition_point(|it| *it < rank) as u32,
        }
    }
}

/// A group's hosts, numbered in the order of their first ranks, since members in different worlds name them differently.
/// It takes a few words for each host, unless the placement is irregular.
pub struct Hosts {
    ranks: Vec<Ranks>,
    numbers: FxHashMap<u32, u32>,
    /// The most and the fewest ranks that a host has.
    pub widest: u32,
    pub narrowest: u32,
    /// Whether every host's ranks are consecutive, so that to reduce host by host keeps the order of the operands.
    pub are_consecutive: bool,
}

impl Hosts {
    /// `names` has each rank's host.
    pub fn of(names: impl Iterator<Item = u32>) -> Hosts {
        let (mut ranks, mut numbers) = (Vec::<Ranks>::new(), FxHashMap::default());
        for (name, rank) in names.zip(0..) {
            let number = *numbers.entry(name).or_insert(ranks.len() as u32);
            match ranks.get_mut(number as usize) {
                Some(ranks) => ranks.push(rank),
                None => ranks.push(Ranks::Spaced { first: rank, step: 1, count: 1 }),
            }
        }
        Hosts {
            widest: ranks.iter().map(Ranks::count).max().unwrap_or(0),
            narrowest: ranks.iter().map(Ranks::count).min().unwrap_or(0),
            are_consecutive: ranks.iter().all(|ranks| ranks.range().is_some()),
            ranks,
            numbers,
        }
    }

    pub fn count(&self) -> u32 {
        self.ranks.len() as u32
    }

    pub fn ranks(&self, host: u32) -> &Ranks {
        &self.ranks[host as usize]
    }

    /// Returns the host and the place of a rank, whose host has this name.
    pub fn locate(&self, rank: u32, name: u32) -> (u32, u32) {
        let host = self.numbers[&name];
        (host, self.ranks(host).place_of(rank))
    }
}

/// A group of several hosts, as one member sees it.
pub struct Levels<Group> {
    pub hosts: Rc<Hosts>,
    /// This member's host, and its place there.
    pub here: u32,
    pub place: u32,
    /// The members on this host.
    pub host: Rc<Group>,
    /// This member's lane, for each number of lanes that has been used, by its logarithm rounded up.
    pub lanes: [OnceCell<Rc<Group>>; u32::BITS as usize],
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn regular_placements_take_no_memory_for_each_rank() {
        for name_of in [|rank| rank / 128, |rank| rank % 1024] as [fn(u32) -> u32; 2] {
            let hosts = Hosts::of((0..1 << 17).map(name_of));
            assert!(hosts.ranks.iter().all(|ranks| matches!(ranks, Ranks::Spaced { count: 128, .. })));
            let (host, place) = hosts.locate(77_777, name_of(77_777));
            assert_eq!(hosts.ranks(host).get(place), 77_777);
        }
    }

    #[test]
    fn an_irregular_placement_is_listed() {
        let hosts = Hosts::of([7, 3, 7, 7, 9, 3].into_iter());
        let lists = Vec::from_iter((0..3).map(|host| Vec::from_iter(hosts.ranks(host).iter())));
        assert_eq!(lists, [&[0, 2, 3][..], &[1, 5], &[4]]);
        assert_eq!((hosts.widest, hosts.narrowest, hosts.locate(3, 7)), (3, 1, (0, 2)));
    }
}
