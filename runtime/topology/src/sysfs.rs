//! Reads the kernel's description of a host.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::affinity::allowed_processors;
use crate::devices::{Device, DeviceClass};
use crate::locality::Locality;
use crate::processors::{CpuSet, Level, Processor};

/// The root of a sysfs tree: this host's, or one that a test has made.
#[derive(Debug, Clone, Copy)]
pub struct Sysfs<'a>(pub &'a Path);

/// How to learn which processors share a first or second cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InnerCaches {
    Read,
    /// Each core is taken to have its own, which saves four files a core.
    PerCore,
}

impl Sysfs<'_> {
    /// Returns this host's tree.
    pub fn here() -> Sysfs<'static> {
        Sysfs(Path::new("/sys"))
    }

    /// Describes the processors with these numbers.
    pub fn cpus(self, numbers: &[u32], inner_caches: InnerCaches) -> CpuSet {
        let mut cores = HashMap::new();
        let describe = |&number: &u32| {
            let folder = self.cpu_folder(number);
            let core = folder.core().unwrap_or(number);
            let mut processor = *cores.entry(core).or_insert_with(|| folder.describe(core, inner_caches));
            processor.0[Level::Thread as usize] = number;
            processor
        };
        CpuSet(numbers.iter().map(describe).collect()).into_logical_order()
    }

    /// Describes the processors that this thread may use.
    pub fn allowed_cpus(self, inner_caches: InnerCaches) -> CpuSet {
        self.cpus(&allowed_processors(), inner_caches)
    }

    /// Returns a number for the unit of `level` that holds a processor, or `None` if the host shows no such unit.
    pub fn unit(self, processor: u32, level: Level) -> Option<u32> {
        let folder = self.cpu_folder(processor);
        match level {
            Level::Host => Some(0),
            Level::Socket => folder.socket(),
            Level::Numa => folder.numa_node(),
            Level::L3 => folder.cache(3),
            Level::L2 => folder.cache(2),
            Level::L1 => folder.cache(1),
            Level::Core => folder.core(),
            Level::Thread => Some(processor),
        }
    }

    /// Tells how these processors lie among the units of `level`.
    pub fn locality(self, processors: &[u32], level: Level) -> Locality {
        // As in `cpus`, a host that hides its sockets or nodes has one, and a core that it hides has one thread.
        let mut units = processors.iter().map(|&processor| match level {
            Level::Socket | Level::Numa => self.unit(processor, level).or(Some(0)),
            Level::Core => self.unit(processor, level).or(Some(processor)),
            _ => self.unit(processor, level),
        });
        let first = units.next().flatten();
        if units.any(|unit| unit != first) {
            return Locality::Across;
        }
        first.map_or(Locality::Absent, Locality::Within)
    }

    /// Lists the devices of a class, in the order of their names.
    pub fn devices(self, class: DeviceClass) -> Vec<Device> {
        let entries = fs::read_dir(self.class_folder(class)).into_iter().flatten().flatten();
        let mut devices: Vec<_> = entries
            .map(|entry| Device { name: entry.file_name().to_string_lossy().into(), folder: entry.path() })
            // A driver's folder has its own files beside the PCI addresses.
            .filter(|device| class != DeviceClass::Gpu || device.name.contains(':'))
            .collect();
        devices.sort();
        devices
    }

    /// Returns the device of this name, which need not exist.
    pub fn device(self, class: DeviceClass, name: &str) -> Device {
        Device { name: name.into(), folder: self.class_folder(class).join(name) }
    }

    fn class_folder(self, class: DeviceClass) -> PathBuf {
        self.0.join(match class {
            DeviceClass::Pci => "bus/pci/devices",
            DeviceClass::Gpu => "bus/pci/drivers/nvidia",
            DeviceClass::Rdma => "class/infiniband",
            DeviceClass::Slingshot => "class/cxi",
            DeviceClass::Network => "class/net",
        })
    }

    fn cpu_folder(self, number: u32) -> CpuFolder {
        CpuFolder(self.0.join(format!("devices/system/cpu/cpu{number}")))
    }
}

/// One processor's folder. A core or a cache goes by the lowest number among its processors.
struct CpuFolder(PathBuf);

impl CpuFolder {
    fn first_number(&self, file: &str) -> Option<u32> {
        let text = fs::read_to_string(self.0.join(file)).ok()?;
        text.split([',', '-', '\n']).next()?.parse().ok()
    }

    fn socket(&self) -> Option<u32> {
        self.first_number("topology/physical_package_id")
    }

    fn numa_node(&self) -> Option<u32> {
        let mut entries = fs::read_dir(&self.0).ok()?.flatten();
        entries.find_map(|entry| entry.file_name().to_str()?.strip_prefix("node")?.parse().ok())
    }

    fn core(&self) -> Option<u32> {
        self.first_number("topology/thread_siblings_list")
    }

    /// Returns the cache for data of this level.
    fn cache(&self, level: u32) -> Option<u32> {
        let level_at = |index: u32| self.first_number(&format!("cache/index{index}/level"));
        // Trying the usual index saves a search. Index 1 is usually the first cache for instructions.
        let usual = if level == 1 { 0 } else { level };
        let index = if level_at(usual) == Some(level) {
            usual
        } else {
            (0..).map_while(level_at).position(|found| found == level)? as u32
        };
        self.first_number(&format!("cache/index{index}/shared_cpu_list"))
    }

    /// Describes the first processor of `core`, which is this processor's core.
    fn describe(&self, core: u32, inner_caches: InnerCaches) -> Processor {
        let socket = self.socket().unwrap_or(0);
        let numa = self.numa_node().unwrap_or(0);
        // A socket's cores that have no third cache count as one unit, whose number is no real cache's.
        let l3 = self.cache(3).unwrap_or(u32::MAX - socket);
        let [l2, l1] = match inner_caches {
            InnerCaches::Read => [2, 1].map(|level| self.cache(level).unwrap_or(core)),
            InnerCaches::PerCore => [core; 2],
        };
        Processor([0, socket, numa, l3, l2, l1, core, core])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::synthetic::write;

    #[test]
    fn a_unit_is_found_by_its_level_or_not_at_all() {
        let tree = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("topology/physical_package_id", "1"),
            ("topology/thread_siblings_list", "5,13"),
            ("cache/index0/level", "1"),
            ("cache/index0/shared_cpu_list", "5,13"),
            ("cache/index1/level", "2"),
            ("cache/index1/shared_cpu_list", "4-7,12-15"),
            ("node3/cpulist", "4-7,12-15"),
        ] {
            write(&tree.path().join("devices/system/cpu/cpu13").join(file), text);
        }
        use Level::*;
        let units = [Socket, Numa, L3, L2, L1, Core, Thread].map(|level| Sysfs(tree.path()).unit(13, level));
        assert_eq!(units, [Some(1), Some(3), None, Some(4), Some(5), Some(5), Some(13)]);
        let described = Sysfs(tree.path()).cpus(&[13], InnerCaches::Read).0[0];
        assert_eq!([L2, L1].map(|level| described.unit(level)), [4, 5]);
        assert_eq!(Sysfs(tree.path()).locality(&[13], L3), Locality::Absent);
    }

    #[test]
    fn a_host_that_shows_nothing_has_one_socket_and_node() {
        let tree = tempfile::tempdir().unwrap();
        use Level::*;
        let found = [Socket, Numa, L2, Core].map(|level| Sysfs(tree.path()).locality(&[2, 3], level));
        assert_eq!(found, [Locality::Within(0), Locality::Within(0), Locality::Absent, Locality::Across]);
    }

    #[test]
    fn a_device_has_the_processors_beside_it() {
        let tree = tempfile::tempdir().unwrap();
        for (file, text) in [
            ("bus/pci/drivers/nvidia/0000:af:00.0/local_cpulist", "0,2-3,9"),
            ("bus/pci/drivers/nvidia/0000:3b:00.0/local_cpulist", "8-9"),
            ("bus/pci/drivers/nvidia/module/local_cpulist", "0"),
        ] {
            write(&tree.path().join(file), text);
        }
        let cpus = CpuSet::synthetic([2, 1, 2, 1]);
        let gpus = Sysfs(tree.path()).devices(DeviceClass::Gpu);
        let local = Vec::from_iter(gpus.iter().map(|gpu| Some(gpu.local_cpus(&cpus)?.numbers())));
        assert_eq!(local, [None, Some(vec![0, 2, 3])]);
    }
}
