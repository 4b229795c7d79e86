//! Binds each rank to the processors beside a GPU or a network adapter, as Hydra's `-bind-to gpu` does.

use serde::{Deserialize, Serialize};
use weft_topology::{CpuSet, Device, DeviceClass, Sysfs};

use crate::Result;
use crate::hosts::count;

/// The devices that a binding names, and how many of them each rank gets.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    /// The kind of device or one device, such as `gpu`, `ib`, `eth1` or `pci:0000:3b:00.0`.
    name: String,
    each: u32,
}

/// How the names of each kind start, and where sysfs lists that kind.
const KINDS: [(&str, DeviceClass); 7] = [
    ("pci:", DeviceClass::Pci),
    ("gpu", DeviceClass::Gpu),
    ("hfi", DeviceClass::Rdma),
    ("ib", DeviceClass::Network),
    ("en", DeviceClass::Network),
    ("eth", DeviceClass::Network),
    ("hsn", DeviceClass::Network),
];

impl Devices {
    /// Reads a value of `-bind-to`. It returns `None` if the text names no kind of device.
    pub fn parse(text: &str) -> Option<Result<Devices>> {
        KINDS.iter().find(|(start, _)| text.starts_with(start))?;
        let (name, each) = text.split_once(':').filter(|(name, _)| *name != "pci").unwrap_or((text, "1"));
        Some(count(each).map(|each| Devices { name: name.into(), each }))
    }

    /// Returns each rank's processors, which are those beside the devices that it takes in turn.
    pub fn assign(&self, topology: &CpuSet, ranks: usize) -> Result<Vec<CpuSet>> {
        self.assign_in(Sysfs::here(), topology, ranks)
    }

    fn assign_in(&self, sysfs: Sysfs, topology: &CpuSet, ranks: usize) -> Result<Vec<CpuSet>> {
        let sets: Vec<_> = self.find(sysfs).iter().filter_map(|device| device.local_cpus(topology)).collect();
        if sets.is_empty() {
            return Err(format!(
                "no device {} is beside the job's processors; bind to another unit",
                self.name
            ));
        }
        let each = sets.len().min(self.each as usize);
        Ok((0..ranks)
            .map(|rank| CpuSet::join(sets.iter().cycle().skip(rank * each % sets.len()).take(each)))
            .collect())
    }

    fn find(&self, sysfs: Sysfs) -> Vec<Device> {
        let Some((kind, class)) = KINDS.iter().find(|(start, _)| self.name.starts_with(start)) else {
            return Vec::new();
        };
        let which = &self.name[kind.len()..];
        let is_wanted = |name: &str| match (*kind, which) {
            ("pci:", address) => name.ends_with(address),
            ("gpu", _) => true,
            ("en" | "eth", "") => name.starts_with("en") || name.starts_with("eth"),
            (_, "") => name.starts_with(kind),
            _ => name == self.name,
        };
        let mut found = sysfs.devices(*class);
        found.retain(|device| is_wanted(&device.name));
        if *kind == "gpu" && !which.is_empty() {
            let chosen = which.parse().ok().and_then(|index: usize| found.get(index).cloned());
            return Vec::from_iter(chosen);
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn ranks_take_the_devices_in_turn() {
        let sysfs = tempfile::tempdir().unwrap();
        for (device, near) in [
            ("bus/pci/drivers/nvidia/0000:3b:00.0", "2-3\n"),
            ("bus/pci/drivers/nvidia/0000:af:00.0", "0-1\n"),
            ("class/net/ib0/device", "2-3\n"),
        ] {
            fs::create_dir_all(sysfs.path().join(device)).unwrap();
            fs::write(sysfs.path().join(device).join("local_cpulist"), near).unwrap();
        }
        let topology = CpuSet::synthetic([2, 1, 2, 1]);
        let assign = |text| {
            let sets = Devices::parse(text).unwrap()?.assign_in(Sysfs(sysfs.path()), &topology, 2)?;
            Ok::<_, String>(Vec::from_iter(sets.iter().map(CpuSet::numbers)))
        };
        assert_eq!(assign("gpu").unwrap(), [[2, 3], [0, 1]]);
        assert_eq!(assign("gpu1").unwrap(), [[0, 1]; 2]);
        assert_eq!(assign("gpu:2").unwrap(), [[0, 1, 2, 3]; 2]);
        assert_eq!(assign("ib").unwrap(), [[2, 3]; 2]);
        assert!(assign("ib1").unwrap_err().contains("no device ib1"));
    }
}
