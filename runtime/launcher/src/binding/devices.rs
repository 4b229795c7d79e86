//! Binds each rank to the processors beside a GPU or a network adapter, as Hydra's `-bind-to gpu` does.

use std::fs;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::lists::List;
use crate::Result;
use crate::hosts::count;
use crate::topology::Shape;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Devices {
    /// Such as `gpu`, `ib`, `eth1` or `pci:0000:3b:00.0`.
    name: String,
    each: u32,
}

/// How the names of each kind start, and the folder of sysfs that lists them.
const KINDS: [(&str, &str); 7] = [
    ("pci:", "bus/pci/devices"),
    ("gpu", "bus/pci/drivers/nvidia"),
    ("hfi", "class/infiniband"),
    ("ib", "class/net"),
    ("en", "class/net"),
    ("eth", "class/net"),
    ("hsn", "class/net"),
];

impl Devices {
    /// `None` if the text names no kind of device.
    pub fn parse(text: &str) -> Option<Result<Devices>> {
        KINDS.iter().find(|(start, _)| text.starts_with(start))?;
        let (name, each) = text.split_once(':').filter(|(name, _)| *name != "pci").unwrap_or((text, "1"));
        Some(count(each).map(|each| Devices { name: name.into(), each }))
    }

    pub fn assign(&self, shape: &Shape, ranks: usize) -> Result<Vec<Shape>> {
        self.assign_in("/sys".as_ref(), shape, ranks)
    }

    fn assign_in(&self, sysfs: &Path, shape: &Shape, ranks: usize) -> Result<Vec<Shape>> {
        let beside = |device: &PathBuf| {
            let read = |file| fs::read_to_string(device.join(file)).ok();
            let list = List::parse(&read("local_cpulist").or_else(|| read("device/local_cpulist"))?).ok()?;
            Some(shape.only(|processor| list.contains(processor.number()))).filter(|near| !near.0.is_empty())
        };
        let sets: Vec<_> = self.find(sysfs).iter().filter_map(beside).collect();
        if sets.is_empty() {
            return Err(format!(
                "no device {} is beside the job's processors; bind to another unit",
                self.name
            ));
        }
        let each = sets.len().min(self.each as usize);
        Ok((0..ranks)
            .map(|rank| Shape::join(sets.iter().cycle().skip(rank * each % sets.len()).take(each)))
            .collect())
    }

    fn find(&self, sysfs: &Path) -> Vec<PathBuf> {
        let Some((kind, folder)) = KINDS.iter().find(|(start, _)| self.name.starts_with(start)) else {
            return Vec::new();
        };
        let which = &self.name[kind.len()..];
        let is_wanted = |name: &str| match (*kind, which) {
            ("pci:", address) => name.ends_with(address),
            ("gpu", _) => name.contains(':'),
            ("en" | "eth", "") => name.starts_with("en") || name.starts_with("eth"),
            (_, "") => name.starts_with(kind),
            _ => name == self.name,
        };
        let entries = fs::read_dir(sysfs.join(folder)).into_iter().flatten().flatten();
        let mut found: Vec<_> = entries
            .filter(|entry| is_wanted(&entry.file_name().to_string_lossy()))
            .map(|it| it.path())
            .collect();
        found.sort();
        if *kind == "gpu" && !which.is_empty() {
            return which
                .parse()
                .ok()
                .and_then(|index: usize| found.get(index).cloned())
                .into_iter()
                .collect();
        }
        found
    }
}

#[cfg(test)]
mod tests {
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
        let shape = Shape::played([2, 1, 2, 1]);
        let assign = |text| {
            let sets = Devices::parse(text).unwrap()?.assign_in(sysfs.path(), &shape, 2)?;
            Ok::<_, String>(Vec::from_iter(sets.iter().map(Shape::numbers)))
        };
        assert_eq!(assign("gpu").unwrap(), [[2, 3], [0, 1]]);
        assert_eq!(assign("gpu1").unwrap(), [[0, 1]; 2]);
        assert_eq!(assign("gpu:2").unwrap(), [[0, 1, 2, 3]; 2]);
        assert_eq!(assign("ib").unwrap(), [[2, 3]; 2]);
        assert!(assign("ib1").unwrap_err().contains("no device ib1"));
    }
}
