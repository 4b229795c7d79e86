//! Where a rank's binding lies in the hardware, and MPI's names for the levels.

use std::collections::HashSet;

use crate::processors::Level;

/// How some processors lie among the units of one level.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Locality {
    /// They are all in the unit with this number.
    Within(u32),
    /// They are in several units.
    Across,
    /// They have no such unit.
    Absent,
}

impl Locality {
    pub fn unit(self) -> Option<u32> {
        match self {
            Locality::Within(unit) => Some(unit),
            Locality::Across | Locality::Absent => None,
        }
    }
}

impl Level {
    /// Returns the level's name as a hardware resource of MPI's. Programs look for hwloc's names, which the standard's
    /// examples have.
    pub fn resource_name(self) -> &'static str {
        match self {
            Level::Host => "weft://host",
            Level::Socket => "hwloc://Package",
            Level::Numa => "hwloc://NUMANode",
            Level::L3 => "hwloc://L3Cache",
            Level::L2 => "hwloc://L2Cache",
            Level::L1 => "hwloc://L1Cache",
            Level::Core => "hwloc://Core",
            Level::Thread => "hwloc://PU",
        }
    }

    /// Finds the level of a resource's name, in the spelling of the standard, hwloc, MPICH or Open MPI.
    pub fn of_resource(name: &[u8]) -> Option<Level> {
        let name = str::from_utf8(name).ok()?.to_ascii_lowercase();
        Some(match name.strip_prefix("hwloc://").unwrap_or(&name) {
            "weft://host" | "mpi_shared_memory" | "machine" | "host" | "node" | "board" => Level::Host,
            "package" | "socket" => Level::Socket,
            "numanode" | "numa" => Level::Numa,
            "l3cache" | "l3ucache" | "l3" => Level::L3,
            "l2cache" | "l2ucache" | "l2" => Level::L2,
            "l1cache" | "l1dcache" | "l1" => Level::L1,
            "core" => Level::Core,
            "pu" | "hwthread" => Level::Thread,
            _ => return None,
        })
    }
}

/// Chooses the level of an unguided split of one host's ranks, given the unit that each rank is within at each level.
/// Of the levels whose units hold some ranks but not all, it is the one that leaves out the fewest ranks, and then the
/// one with the fewest units.
pub fn dividing_level(ranks: &[[Option<u32>; Level::ALL.len()]]) -> Option<Level> {
    let judge = |level: Level| {
        let units = Vec::from_iter(ranks.iter().filter_map(|rank| rank[level as usize]));
        let left_out = ranks.len() - units.len();
        let parts = HashSet::<u32>::from_iter(units).len();
        (parts > 1 || parts == 1 && left_out > 0).then_some(((left_out, parts), level))
    };
    Level::ALL.into_iter().filter_map(judge).min_by_key(|(cost, _)| *cost).map(|(_, level)| level)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Machine, Sysfs};

    #[test]
    fn each_name_leads_back_to_its_level() {
        for level in Level::ALL {
            assert_eq!(Level::of_resource(level.resource_name().as_bytes()), Some(level));
        }
        assert_eq!(Level::of_resource(b"NUMANode"), Some(Level::Numa));
        assert_eq!([&b""[..], b"hwloc://", b"\xff", b"rack"].map(Level::of_resource), [None; 4]);
    }

    #[test]
    fn an_unguided_split_goes_down_one_level_at_a_time() {
        // Cores 0 to 7 are in socket 0, 0 to 3 in node 0, and 0 and 1 at one cache. Processor 16 is on core 0.
        let tree = Machine { sockets: 2, cores: 16, per_node: 4, per_l3: 2, ..Machine::CHIPLETS }.write();
        let root = tree.path().join("sys");
        let level = |bindings: &[&[u32]]| {
            let units = |set: &&[u32]| Level::ALL.map(|level| Sysfs(&root).locality(set, level).unit());
            dividing_level(&Vec::from_iter(bindings.iter().map(units)))
        };
        assert_eq!(level(&[&[0], &[2], &[4], &[8]]), Some(Level::Socket));
        assert_eq!(level(&[&[0], &[2], &[4]]), Some(Level::Numa));
        assert_eq!(level(&[&[0], &[1], &[2, 3]]), Some(Level::L3));
        assert_eq!(level(&[&[0, 16], &[1]]), Some(Level::L2));
        assert_eq!(level(&[&[0], &[16]]), Some(Level::Thread));
        assert_eq!(level(&[&[0, 8], &[1], &[2]]), Some(Level::Socket));
        assert_eq!(level(&[&[0, 8], &[0, 8]]), None);
        assert_eq!(level(&[&[3], &[3]]), None);
        assert_eq!(level(&[&[3]]), None);
    }
}
