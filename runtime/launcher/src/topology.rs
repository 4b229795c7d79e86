//! The processors that a job may use on one host, and the cores, caches and sockets that they form.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use rustix::thread::{CpuSet, sched_getaffinity};
use serde::{Deserialize, Serialize};

/// The kinds of unit, from the widest to the narrowest.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd, Serialize, Deserialize)]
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
    pub const NAMES: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket and machine";

    pub fn named(name: &str) -> Option<Level> {
        Some(match name {
            "machine" | "board" => Level::Host,
            "socket" | "package" | "skt" => Level::Socket,
            "numa" | "numanode" => Level::Numa,
            "l3cache" | "l3dcache" | "l3ucache" => Level::L3,
            "l2cache" | "l2dcache" | "l2ucache" => Level::L2,
            "l1cache" | "l1dcache" | "l1ucache" | "l1icache" => Level::L1,
            "core" => Level::Core,
            "hwthread" | "thread" => Level::Thread,
            _ => return None,
        })
    }
}

/// A hardware thread, with the unit of each [`Level`] that it belongs to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Processor([u32; 8]);

impl Processor {
    pub fn unit(&self, level: Level) -> u32 {
        self.0[level as usize]
    }

    /// The kernel's number for it.
    pub fn number(&self) -> u32 {
        self.unit(Level::Thread)
    }
}

/// A host's processors or some of them, with neighbours side by side. This is hwloc's logical order.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Shape(pub Vec<Processor>);

impl Shape {
    pub fn here() -> Shape {
        Shape::read(CPUS.as_ref(), &allowed_processors(), true)
    }

    /// It takes a core for its own first and second caches, which saves the default binding two files a processor.
    pub fn roughly_here() -> Shape {
        Shape::read(CPUS.as_ref(), &allowed_processors(), false)
    }

    pub fn read(cpus: &Path, numbers: &[u32], reads_inner_caches: bool) -> Shape {
        let describe = |&number: &u32| {
            let folder = cpus.join(format!("cpu{number}"));
            let first_number = |file: &str| {
                let text = fs::read_to_string(folder.join(file)).ok()?;
                text.split([',', '-', '\n']).next()?.parse().ok()
            };
            let cache = |index| first_number(&format!("cache/index{index}/shared_cpu_list"));
            let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
            let numa = entries.find_map(|it| it.file_name().to_str()?.strip_prefix("node")?.parse().ok());
            let socket = first_number("topology/physical_package_id").unwrap_or(0);
            let core = first_number("topology/thread_siblings_list").unwrap_or(number);
            let [l2, l1] =
                [2, 0].map(|index| reads_inner_caches.then(|| cache(index)).flatten().unwrap_or(core));
            Processor([0, socket, numa.unwrap_or(0), cache(3).unwrap_or(socket), l2, l1, core, number])
        };
        let mut processors: Vec<_> = numbers.iter().map(describe).collect();
        processors.sort_unstable();
        Shape(processors)
    }

    /// Levels need not nest: a cache may span NUMA nodes, and a NUMA node may span sockets.
    pub fn units(&self, level: Level) -> Vec<Shape> {
        let (mut units, mut positions) = (Vec::<Shape>::new(), HashMap::new());
        for processor in &self.0 {
            let position = *positions.entry(processor.unit(level)).or_insert(units.len());
            units.resize_with(units.len().max(position + 1), Shape::default);
            units[position].0.push(*processor);
        }
        units
    }

    pub fn only(&self, wanted: impl Fn(&Processor) -> bool) -> Shape {
        Shape(self.0.iter().copied().filter(wanted).collect())
    }

    /// The units of this level that `part` touches.
    pub fn around(&self, part: &Shape, level: Level) -> Shape {
        self.only(|processor| part.0.iter().any(|inner| inner.unit(level) == processor.unit(level)))
    }

    pub fn join<'a>(parts: impl IntoIterator<Item = &'a Shape>) -> Shape {
        Shape(parts.into_iter().flat_map(|part| &part.0).copied().collect())
    }

    /// The kernel's numbers, in ascending order.
    pub fn numbers(&self) -> Vec<u32> {
        let mut numbers: Vec<_> = self.0.iter().map(Processor::number).collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}

const CPUS: &str = "/sys/devices/system/cpu";

pub fn allowed_processors() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..CpuSet::MAX_CPU as u32).filter(|&number| allowed.is_set(number as usize)).collect()
}

#[cfg(test)]
impl Shape {
    /// Reads a sysfs tree made for the purpose. Each NUMA node has one L3 cache, and siblings are numbered last.
    pub fn played([sockets, nodes_each, cores_each, threads]: [u32; 4]) -> Shape {
        let (tree, cores) = (tempfile::tempdir().unwrap(), sockets * nodes_each * cores_each);
        for number in 0..cores * threads {
            let (core, folder) = (number % cores, tree.path().join(format!("cpu{number}")));
            let node = core / cores_each;
            for (file, value) in [
                ("topology/physical_package_id", node / nodes_each),
                ("topology/thread_siblings_list", core),
                ("cache/index0/shared_cpu_list", core),
                ("cache/index2/shared_cpu_list", core),
                ("cache/index3/shared_cpu_list", node * cores_each),
                (&format!("node{node}/cpulist"), node * cores_each),
            ] {
                fs::create_dir_all(folder.join(file).parent().unwrap()).unwrap();
                fs::write(folder.join(file), format!("{value}\n")).unwrap();
            }
        }
        Shape::read(tree.path(), &Vec::from_iter(0..cores * threads), true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cache_that_spans_numa_nodes_is_one_unit() {
        let shape = Shape((0..4).map(|it| Processor([0, 0, it / 2, 0, it, it, it, it])).collect());
        let numbers = |level| Vec::from_iter(shape.units(level).iter().map(Shape::numbers));
        assert_eq!(numbers(Level::Numa), [[0, 1], [2, 3]]);
        assert_eq!(numbers(Level::L3), [[0, 1, 2, 3]]);
    }
}
