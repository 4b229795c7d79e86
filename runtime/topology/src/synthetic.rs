//! Made-up hosts for tests, which may be larger than the real one.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use tempfile::TempDir;

use crate::processors::CpuSet;
use crate::sysfs::{InnerCaches, Sysfs};

/// The shape of a made-up host. The second threads of all cores are numbered after the first.
#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub sockets: u32,
    /// The cores of the whole host.
    pub cores: u32,
    /// The cores of one NUMA node, and of one L3 cache.
    pub per_node: u32,
    pub per_l3: u32,
    /// The threads of one core.
    pub threads: u32,
    /// Whether the processors' numbers go round the NUMA nodes, from the last node down.
    pub is_interleaved: bool,
}

impl Machine {
    /// Two sockets and 256 threads, with four L3 caches in each of four NUMA nodes.
    pub const CHIPLETS: Machine =
        Machine { sockets: 2, cores: 128, per_node: 32, per_l3: 8, threads: 2, is_interleaved: false };
    /// Two sockets and 256 threads with sub-NUMA clustering: each socket's L3 cache spans four nodes.
    pub const CLUSTERED: Machine =
        Machine { per_node: 16, per_l3: 64, is_interleaved: true, ..Machine::CHIPLETS };

    pub fn numbers(self) -> Vec<u32> {
        Vec::from_iter(0..self.cores * self.threads)
    }

    /// Returns where a processor's core lies in the host.
    fn place(self, number: u32) -> u32 {
        let core = number % self.cores;
        let nodes = self.cores / self.per_node;
        if self.is_interleaved { (nodes - 1 - core % nodes) * self.per_node + core / nodes } else { core }
    }

    /// Returns the processors of the unit at `index`, among the units of so many cores.
    pub(crate) fn members(self, cores: u32, index: u32) -> Vec<u32> {
        self.numbers().into_iter().filter(|number| self.place(*number) / cores == index).collect()
    }

    /// Writes a set in the kernel's two forms, as a list and as a mask.
    pub(crate) fn write_set(self, folder: &Path, [list, mask]: [&str; 2], set: &[u32]) {
        let runs = set.chunk_by(|one, next| one + 1 == *next).map(|run| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        });
        write(&folder.join(list), &Vec::from_iter(runs).join(","));
        let mut words = vec![0u32; (self.cores * self.threads).div_ceil(32) as usize];
        for number in set {
            words[*number as usize / 32] |= 1 << (number % 32);
        }
        write(
            &folder.join(mask),
            &Vec::from_iter(words.iter().rev().map(|it| format!("{it:08x}"))).join(","),
        );
    }

    /// Writes a folder whose `sys` has what Weft and hwloc read.
    pub fn write(self) -> TempDir {
        let tree = tempfile::tempdir().unwrap();
        let system = tree.path().join("sys/devices/system");
        write(&system.join("cpu/online"), &format!("0-{}", self.cores * self.threads - 1));
        write(&system.join("node/online"), &format!("0-{}", self.cores / self.per_node - 1));
        for node in 0..self.cores / self.per_node {
            let folder = system.join(format!("node/node{node}"));
            self.write_set(&folder, ["cpulist", "cpumap"], &self.members(self.per_node, node));
            write(&folder.join("meminfo"), &format!("Node {node} MemTotal: 1048576 kB"));
        }
        for number in self.numbers() {
            let folder = system.join(format!("cpu/cpu{number}"));
            if number < self.cores {
                self.write_core(&folder, self.place(number));
            } else {
                // A core's threads have the same files, and writing them is most of a test's time.
                symlink(format!("cpu{}", number % self.cores), folder).unwrap();
            }
        }
        tree
    }

    fn write_core(self, folder: &Path, place: u32) {
        let around = |cores: u32| self.members(cores, place / cores);
        let per_socket = self.cores / self.sockets;
        let topology = folder.join("topology");
        write(&topology.join("physical_package_id"), &(place / per_socket).to_string());
        write(&topology.join("core_id"), &(place % per_socket).to_string());
        self.write_set(&topology, ["core_siblings_list", "core_siblings"], &around(per_socket));
        self.write_set(&topology, ["thread_siblings_list", "thread_siblings"], &around(1));
        let caches =
            [("1", "Data", 1), ("1", "Instruction", 1), ("2", "Unified", 1), ("3", "Unified", self.per_l3)];
        for (index, (level, kind, cores)) in caches.into_iter().enumerate() {
            let cache = folder.join(format!("cache/index{index}"));
            write(&cache.join("level"), level);
            write(&cache.join("type"), kind);
            self.write_set(&cache, ["shared_cpu_list", "shared_cpu_map"], &around(cores));
        }
        let node = format!("node{}", place / self.per_node);
        symlink(format!("../../node/{node}"), folder.join(node)).unwrap();
    }

    /// Writes the tree and reads it back.
    pub fn cpus(self) -> CpuSet {
        Sysfs(&self.write().path().join("sys")).cpus(&self.numbers(), InnerCaches::Read)
    }
}

impl CpuSet {
    /// Describes a host in which each NUMA node has one L3 cache.
    pub fn synthetic([sockets, nodes_each, per_node, threads]: [u32; 4]) -> CpuSet {
        let cores = sockets * nodes_each * per_node;
        Machine { sockets, cores, per_node, per_l3: per_node, threads, is_interleaved: false }.cpus()
    }
}

/// Writes a file of one line, and makes its folder.
pub(crate) fn write(file: &Path, line: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("{line}\n")).unwrap();
}
