//! Sets of processors, and the cores, caches, NUMA nodes and sockets that they form.

use std::collections::{HashMap, HashSet};
use std::ops::RangeInclusive;

/// The kinds of unit, from the widest to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Level {
    Host,
    Socket,
    Numa,
    L3,
    L2,
    L1,
    Core,
    Thread,
}

impl Level {
    pub const ALL: [Level; 8] = [
        Level::Host,
        Level::Socket,
        Level::Numa,
        Level::L3,
        Level::L2,
        Level::L1,
        Level::Core,
        Level::Thread,
    ];
}

/// A hardware thread, with the unit of each [`Level`] that it belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Processor(pub(crate) [u32; 8]);

impl Processor {
    /// Returns a number for its unit of this level, which the processors of that unit share.
    pub fn unit(&self, level: Level) -> u32 {
        self.0[level as usize]
    }

    /// Returns the kernel's number for this processor.
    pub fn number(&self) -> u32 {
        self.unit(Level::Thread)
    }
}

/// A host's processors or some of them, with neighbours side by side. This is hwloc's logical order.
#[derive(Debug, Clone, Default)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct CpuSet(pub Vec<Processor>);

impl CpuSet {
    /// Splits the set into its units of one level. Levels need not nest: a cache may span NUMA nodes, and a NUMA node
    /// may span sockets.
    pub fn units(&self, level: Level) -> Vec<CpuSet> {
        let mut units = Vec::<CpuSet>::new();
        let mut positions = HashMap::new();
        for processor in &self.0 {
            let position = *positions.entry(processor.unit(level)).or_insert(units.len());
            units.resize_with(units.len().max(position + 1), CpuSet::default);
            units[position].0.push(*processor);
        }
        units
    }

    /// Returns the socket, NUMA and L3 levels, from the widest in this set to the narrowest.
    pub fn outer_levels(&self) -> [Level; 3] {
        let nodes = self.units(Level::Numa);
        let holds_whole_nodes = |level| nodes.iter().all(|node| node.units(level).len() == 1);
        match [Level::Socket, Level::L3].map(holds_whole_nodes) {
            [true, true] => [Level::Socket, Level::L3, Level::Numa],
            [true, false] => [Level::Socket, Level::Numa, Level::L3],
            [false, _] => [Level::Numa, Level::Socket, Level::L3],
        }
    }

    /// Sorts the units of each level by their lowest cores. A socket's or a node's own number says nothing of its place.
    pub(crate) fn into_logical_order(mut self) -> CpuSet {
        let levels = self.outer_levels();
        let mut lowest_cores = HashMap::new();
        for processor in &self.0 {
            for level in levels {
                let lowest = lowest_cores.entry((level, processor.unit(level))).or_insert(u32::MAX);
                *lowest = processor.unit(Level::Core).min(*lowest);
            }
        }
        self.0.sort_by_cached_key(|it| (levels.map(|level| lowest_cores[&(level, it.unit(level))]), *it));
        self
    }

    /// Returns the processors that are `wanted`, in the same order.
    pub fn only(&self, wanted: impl Fn(&Processor) -> bool) -> CpuSet {
        CpuSet(self.0.iter().copied().filter(wanted).collect())
    }

    /// Returns all of this set's processors in the units of `level` that `part` touches.
    pub fn around(&self, part: &CpuSet, level: Level) -> CpuSet {
        let touched: HashSet<_> = part.0.iter().map(|processor| processor.unit(level)).collect();
        self.only(|processor| touched.contains(&processor.unit(level)))
    }

    /// Concatenates sets, keeping their order and any repeats.
    pub fn join<'a>(parts: impl IntoIterator<Item = &'a CpuSet>) -> CpuSet {
        CpuSet(parts.into_iter().flat_map(|part| &part.0).copied().collect())
    }

    /// Returns the kernel's numbers for the processors, each once and in ascending order.
    pub fn numbers(&self) -> Vec<u32> {
        let mut numbers: Vec<_> = self.0.iter().map(Processor::number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

/// Parses a list of processors or nodes as the kernel writes it, such as `0-3,8`.
pub(crate) fn parse_list(list: &str) -> Option<Vec<RangeInclusive<u32>>> {
    let parse_range = |text: &str| {
        let (first, last) = text.split_once('-').unwrap_or((text, text));
        Some(first.parse().ok()?..=last.parse().ok()?)
    };
    list.trim().split(',').map(parse_range).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_spans_numa_nodes_is_one_unit() {
        let cpus = CpuSet((0..4).map(|it| Processor([0, 0, it / 2, 0, it, it, it, it])).collect());
        let numbers = |level| Vec::from_iter(cpus.units(level).iter().map(CpuSet::numbers));
        assert_eq!(numbers(Level::Numa), [[0, 1], [2, 3]]);
        assert_eq!(numbers(Level::L3), [[0, 1, 2, 3]]);
    }
}
