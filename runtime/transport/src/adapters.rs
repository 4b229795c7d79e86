//! Spreads a host's ranks over its adapters, by nearness.
//!
//! A rank chooses before it can hear from its neighbours, so it goes by its own processors and its place among the
//! host's ranks. A rank that is bound beside its GPU thereby gets an adapter beside that GPU.

use weft_job::Job;
use weft_topology::{Device, NumaNode, Sysfs, allowed_processors};

/// One of a host's adapters, as one rank sees it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Adapter {
    /// Its place in the list that [`order`] was given.
    pub index: usize,
    /// Whether no adapter is nearer to this rank.
    pub is_nearest: bool,
    /// How many of the host's ranks may have it as their first, if they are bound as this one is. It errs on the high
    /// side, and is at least one.
    pub sharers: usize,
}

/// A rank among those of its host.
struct Tenant {
    place: usize,
    ranks: usize,
    processors: Vec<u32>,
}

/// Orders equally good adapters for this rank: its own, the others that are as near, and then the rest by distance.
/// Every rank of a host must list `devices` in the same order. They need not exist in sysfs.
pub(crate) fn order(job: &Job, devices: &[Device]) -> Vec<Adapter> {
    let neighbours = job.launcher().ranks_on_this_host();
    let place = neighbours.iter().position(|rank| *rank == job.rank).unwrap_or(0);
    let tenant = Tenant { place, ranks: neighbours.len().max(1), processors: allowed_processors() };
    let homes = Vec::from_iter(devices.iter().map(Device::numa_node));
    let has_choice = homes.iter().any(|home| *home != homes[0]);
    let nodes = if has_choice { Sysfs::here().numa_nodes() } else { Vec::new() };
    tenant.order(&homes, &nodes)
}

/// Returns how far an adapter is from `node`. One with no known node counts as near to all.
fn distance(node: &NumaNode, home: Option<u32>, homes: &[Option<u32>]) -> u32 {
    let known = |home: Option<u32>| node.distances.get(&home?).copied();
    known(home).or_else(|| homes.iter().filter_map(|home| known(*home)).min()).unwrap_or(0)
}

/// Returns the places in `homes` of the adapters that are nearest to `node`.
fn nearest_to(node: &NumaNode, homes: &[Option<u32>]) -> Vec<usize> {
    let distance = |index: &usize| distance(node, homes[*index], homes);
    let least = (0..homes.len()).map(|index| distance(&index)).min();
    (0..homes.len()).filter(|index| Some(distance(index)) == least).collect()
}

/// Returns which of so many `adapters` the rank at `place` takes.
///
/// The ranks beside the same adapters have consecutive places, or every second or fourth place if the launcher deals
/// them out over sockets or nodes. A remainder would give all of the latter the same one of two adapters, whereas the
/// sum of the place's digits goes round evenly in both cases.
fn turn(place: usize, adapters: usize) -> usize {
    if adapters < 2 || !adapters.is_power_of_two() {
        return place % adapters.max(1);
    }
    let shifted = std::iter::successors(Some(place), |rest| Some(rest / adapters).filter(|rest| *rest > 0));
    shifted.map(|rest| rest % adapters).sum::<usize>() % adapters
}

impl Tenant {
    /// Does the work of [`order`], for adapters on the NUMA nodes `homes`.
    fn order(&self, homes: &[Option<u32>], nodes: &[NumaNode]) -> Vec<Adapter> {
        let is_own = |node: &&NumaNode| node.processors.iter().any(|it| self.processors.contains(it));
        let own_nodes = Vec::from_iter(nodes.iter().filter(is_own));
        let mut nearest = Vec::from_iter(own_nodes.iter().flat_map(|node| nearest_to(node, homes)));
        nearest.sort_unstable();
        nearest.dedup();
        if nearest.is_empty() {
            nearest.extend(0..homes.len());
        }
        let Some(&lowest) = nearest.first() else { return Vec::new() };
        let count = nearest.len();
        // With as many ranks as adapters, each rank then has the adapter of its own number, as it has that GPU.
        nearest.rotate_left((turn(self.place, count) + count - turn(lowest, count)) % count);

        let mut others = Vec::from_iter((0..homes.len()).filter(|index| !nearest.contains(index)));
        let turn = turn(self.place, others.len());
        others.rotate_left(turn);
        others.sort_by_key(|index| own_nodes.iter().map(|node| distance(node, homes[*index], homes)).min());

        let is_confined = own_nodes.len() < nodes.iter().filter(|it| !it.processors.is_empty()).count();
        let describe = |index: &usize| {
            let sharers = match is_confined {
                true => self.sharers(*index, homes, nodes),
                false => self.ranks.div_ceil(count),
            };
            Adapter {
                index: *index,
                is_nearest: nearest.contains(index),
                sharers: sharers.clamp(1, self.ranks),
            }
        };
        nearest.iter().chain(&others).map(describe).collect()
    }

    /// Counts the ranks that come to an adapter if each node that it is nearest to is as full as it can be.
    fn sharers(&self, adapter: usize, homes: &[Option<u32>], nodes: &[NumaNode]) -> usize {
        let processors: usize = nodes.iter().map(|node| node.processors.len()).sum();
        let mut total = 0;
        let mut most = 0;
        for node in nodes.iter().filter(|node| !node.processors.is_empty()) {
            let nearest = nearest_to(node, homes);
            if nearest.contains(&adapter) {
                let side_by_side = node.processors.len().div_ceil(self.processors.len().max(1));
                let evenly = (self.ranks * node.processors.len()).div_ceil(processors);
                total += side_by_side.max(evenly).div_ceil(nearest.len());
                most = most.max(self.ranks.div_ceil(nearest.len()));
            }
        }
        total.min(most)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CORES: u32 = 128;

    /// Describes two sockets with so many nodes in all.
    fn host(count: u32) -> Vec<NumaNode> {
        let socket = |node| 2 * node / count;
        let distance = |from, to| match from == to {
            true => 10,
            false if socket(from) == socket(to) => 12,
            false => 32,
        };
        let describe = |node| NumaNode {
            processors: (node * CORES / count..(node + 1) * CORES / count).collect(),
            distances: (0..count).map(|to| (to, distance(node, to))).collect(),
        };
        (0..count).map(describe).collect()
    }

    /// Returns each rank's first adapter, and checks that none has more ranks than they think.
    fn firsts(
        homes: &[Option<u32>],
        nodes: u32,
        ranks: usize,
        binding: impl Fn(u32) -> Vec<u32>,
    ) -> Vec<usize> {
        let first = |place| {
            let order = Tenant { place, ranks, processors: binding(place as u32) }.order(homes, &host(nodes));
            let mut indices = Vec::from_iter(order.iter().map(|adapter| adapter.index));
            indices.sort_unstable();
            assert_eq!(indices, Vec::from_iter(0..homes.len()));
            order[0]
        };
        let firsts = Vec::from_iter((0..ranks).map(first));
        for adapter in &firsts {
            assert!(firsts.iter().filter(|it| it.index == adapter.index).count() <= adapter.sharers);
        }
        firsts.iter().map(|adapter| adapter.index).collect()
    }

    fn loads(firsts: &[usize], adapters: usize) -> Vec<usize> {
        (0..adapters).map(|adapter| firsts.iter().filter(|first| **first == adapter).count()).collect()
    }

    #[test]
    fn bound_ranks_spread_evenly_over_their_sockets_adapters_however_they_are_dealt_out() {
        for (nodes, homes) in [(2, [0, 0, 1, 1]), (8, [0, 0, 4, 4]), (8, [1, 3, 5, 7]), (4, [0, 1, 2, 3])] {
            for units in [1, 2, nodes] {
                let core = |place| place % units * (CORES / units) + place / units;
                let firsts = firsts(&homes.map(Some), nodes, 128, |place| vec![core(place)]);
                assert_eq!(loads(&firsts, 4), [32; 4], "{homes:?} over {units}");
                assert!((0..128).all(|place| firsts[place as usize] / 2 == core(place) as usize / 64));
            }
        }
    }

    #[test]
    fn unbound_ranks_and_adapters_with_no_node_spread_evenly() {
        for (adapters, ranks) in (1..=8).flat_map(|adapters| [1, 2, 7, 24].map(|ranks| (adapters, ranks))) {
            let placed = Vec::from_iter((0..adapters).map(|index| Some(index as u32 % 2)));
            let unbound = firsts(&placed, 2, ranks, |_| (0..CORES).collect());
            let homeless = firsts(&vec![None; adapters], 2, ranks, |place| vec![place]);
            for loads in [unbound, homeless].map(|firsts| loads(&firsts, adapters)) {
                assert_eq!(loads.iter().max(), Some(&ranks.div_ceil(adapters)));
            }
        }
    }

    #[test]
    fn one_rank_for_each_adapter_takes_the_adapter_of_its_number() {
        let homes = [0, 0, 0, 0, 1, 1, 1, 1].map(Some);
        let firsts = firsts(&homes, 2, 8, |place| (16 * place..16 * (place + 1)).collect());
        assert_eq!(firsts, Vec::from_iter(0..8));
    }

    #[test]
    fn the_rest_follow_by_distance_and_a_full_host_shares_exactly() {
        let order =
            Tenant { place: 70, ranks: 128, processors: vec![70] }.order(&[0, 1, 2, 3].map(Some), &host(4));
        let found = Vec::from_iter(order.iter().map(|it| (it.index, it.is_nearest, it.sharers)));
        assert_eq!(found[..2], [(2, true, 32), (3, false, 32)]);
        assert_eq!(Tenant { place: 0, ranks: 1, processors: vec![] }.order(&[], &[]), []);
    }
}
