//! Reads the kernel's description of a host.

use std::fs;
use std::path::{Path, PathBuf};

use crate::affinity::allowed_processors;
use crate::devices::{Device, DeviceClass};
use crate::processors::{CpuSet, Level, Processor};

/// The root of a sysfs tree: this host's, or one that a test has made.
#[derive(Debug, Clone, Copy)]
pub struct Sysfs<'a>(pub &'a Path);

/// How to learn which processors share a first or second cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum InnerCaches {
    Read,
    /// Each core is taken to have its own, which saves two files a processor.
    PerCore,
}

impl Sysfs<'_> {
    /// Returns this host's tree.
    pub fn here() -> Sysfs<'static> {
        Sysfs(Path::new("/sys"))
    }

    /// Describes the processors with these numbers.
    pub fn cpus(self, numbers: &[u32], inner_caches: InnerCaches) -> CpuSet {
        let describe = |&number: &u32| {
            let folder = self.cpu_folder(number);
            let socket = folder.socket().unwrap_or(0);
            let numa = folder.numa_node().unwrap_or(0);
            let core = folder.core().unwrap_or(number);
            // The usual indices save reading each cache's level. Index 1 is the first cache for instructions.
            let l3 = folder.cache(3).unwrap_or(socket);
            let [l2, l1] = match inner_caches {
                InnerCaches::Read => [2, 0].map(|index| folder.cache(index).unwrap_or(core)),
                InnerCaches::PerCore => [core; 2],
            };
            Processor([0, socket, numa, l3, l2, l1, core, number])
        };
        let mut processors: Vec<_> = numbers.iter().map(describe).collect();
        processors.sort_unstable();
        CpuSet(processors)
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
            Level::L3 => folder.cache(folder.cache_index(3)?),
            Level::L2 => folder.cache(folder.cache_index(2)?),
            Level::L1 => folder.cache(folder.cache_index(1)?),
            Level::Core => folder.core(),
            Level::Thread => Some(processor),
        }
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
            DeviceClass::Network => "class/net",
        })
    }

    fn cpu_folder(self, number: u32) -> CpuFolder {
        CpuFolder(self.0.join(format!("devices/system/cpu/cpu{number}")))
    }
}

/// Returns a number for the unit that holds this thread's first processor. A host with none of that level is one unit.
pub fn own_unit(level: Level) -> u32 {
    let processor = allowed_processors().first().copied().unwrap_or(0);
    Sysfs::here().unit(processor, level).unwrap_or(0)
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

    fn cache(&self, index: usize) -> Option<u32> {
        self.first_number(&format!("cache/index{index}/shared_cpu_list"))
    }

    fn cache_index(&self, level: u32) -> Option<usize> {
        let mut levels = (0..).map_while(|index| self.first_number(&format!("cache/index{index}/level")));
        levels.position(|found| found == level)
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
