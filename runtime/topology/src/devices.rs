//! GPUs, network adapters and other PCI devices.

use std::fs;
use std::path::PathBuf;

use crate::processors::{CpuSet, parse_list};

/// The kinds of device that sysfs lists in a folder of their own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DeviceClass {
    /// Any PCI device, named by its address.
    Pci,
    /// A GPU that NVIDIA's driver has, named by its PCI address.
    Gpu,
    /// An RDMA adapter, such as `mlx5_0`.
    Rdma,
    /// A Slingshot adapter, such as `cxi0`.
    Slingshot,
    /// A network interface, such as `eth0` or `ib0`.
    Network,
}

/// One device's folder in sysfs. If there is no such device, it has no attributes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Device {
    pub name: String,
    pub(crate) folder: PathBuf,
}

impl Device {
    /// Reads one of the device's files, such as an RDMA adapter's `node_type`.
    pub fn attribute(&self, file: &str) -> Option<String> {
        fs::read_to_string(self.folder.join(file)).ok()
    }

    /// Returns a network interface's speed, if it has a link and its driver knows.
    pub fn megabits_per_second(&self) -> Option<u32> {
        self.attribute("speed")?.trim().parse().ok()
    }

    /// Returns the number of the NUMA node that the device hangs on, if the firmware has said.
    pub fn numa_node(&self) -> Option<u32> {
        self.attribute("numa_node").or_else(|| self.attribute("device/numa_node"))?.trim().parse().ok()
    }

    /// Returns those of `cpus` that are nearest to the device, or `None` if none is or sysfs does not say.
    pub fn local_cpus(&self, cpus: &CpuSet) -> Option<CpuSet> {
        let list = self.attribute("local_cpulist").or_else(|| self.attribute("device/local_cpulist"))?;
        let ranges = parse_list(&list)?;
        let local = cpus.only(|processor| ranges.iter().any(|range| range.contains(&processor.number())));
        (!local.0.is_empty()).then_some(local)
    }
}
