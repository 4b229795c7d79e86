//! Where a rank runs, as far as its neighbours care.

use crate::locality::Locality;
use crate::processors::Level;
use crate::sysfs::Sysfs;

/// The socket, the NUMA node and the last cache that a rank is confined to. Each may be [`Seat::ANY`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Seat(pub [u16; 3]);

impl Seat {
    pub const ANY: u16 = u16::MAX;

    /// Finds the seat of a rank that may use these `processors`.
    pub fn of(sysfs: Sysfs, processors: &[u32]) -> Seat {
        Seat([Level::Socket, Level::Numa, Level::L3].map(|level| match sysfs.locality(processors, level) {
            Locality::Within(unit) => unit.try_into().unwrap_or(Seat::ANY),
            Locality::Across | Locality::Absent => Seat::ANY,
        }))
    }

    pub fn numa(self) -> Option<u32> {
        Some(self.0[1]).filter(|node| *node != Seat::ANY).map(u32::from)
    }
}

impl Sysfs<'_> {
    /// Returns the size of a processor's third cache, in bytes.
    pub fn last_cache_bytes(self, processor: u32) -> Option<usize> {
        let file = self.0.join(format!("devices/system/cpu/cpu{processor}/cache/index3/size"));
        std::fs::read_to_string(file).ok()?.trim().strip_suffix('K')?.parse::<usize>().ok()?.checked_mul(1024)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic::write;

    #[test]
    fn a_seat_names_only_the_units_that_hold_all_of_a_ranks_processors() {
        let tree = tempfile::tempdir().unwrap();
        for number in 0..16 {
            let (folder, core) = (tree.path().join(format!("devices/system/cpu/cpu{number}")), number % 8);
            write(&folder.join("topology/physical_package_id"), &(core / 4).to_string());
            write(&folder.join(format!("node{}/cpulist", core / 4)), "");
            write(&folder.join("cache/index3/shared_cpu_list"), &(core / 2 * 2).to_string());
            write(&folder.join("cache/index3/level"), "3");
            write(&folder.join("cache/index3/size"), "32768K");
        }
        let sysfs = Sysfs(tree.path());
        assert_eq!(Seat::of(sysfs, &[7, 15]), Seat([1, 1, 6]));
        assert_eq!(Seat::of(sysfs, &[4, 5, 6, 7, 12, 13, 14, 15]), Seat([1, 1, Seat::ANY]));
        assert_eq!(Seat::of(sysfs, &Vec::from_iter(0..16)).numa(), None);
        assert_eq!(Seat::of(sysfs, &[]).numa(), None);
        assert_eq!([3, 16].map(|number| sysfs.last_cache_bytes(number)), [Some(32 << 20), None]);
    }
}
