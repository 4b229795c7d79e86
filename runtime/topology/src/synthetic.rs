//! Made-up hosts for tests, which may be larger than the real one.

use std::fs;
use std::path::Path;

use crate::processors::CpuSet;
use crate::sysfs::{InnerCaches, Sysfs};

impl CpuSet {
    /// Writes a sysfs tree and reads it back. Each NUMA node has one L3 cache, and siblings are numbered last.
    pub fn synthetic([sockets, nodes_each, cores_each, threads]: [u32; 4]) -> CpuSet {
        let tree = tempfile::tempdir().unwrap();
        let cores = sockets * nodes_each * cores_each;
        let numbers = Vec::from_iter(0..cores * threads);
        for number in &numbers {
            let folder = tree.path().join(format!("devices/system/cpu/cpu{number}"));
            let core = number % cores;
            let node = core / cores_each;
            for (file, value) in [
                ("topology/physical_package_id", node / nodes_each),
                ("topology/thread_siblings_list", core),
                ("cache/index0/shared_cpu_list", core),
                ("cache/index2/shared_cpu_list", core),
                ("cache/index3/shared_cpu_list", node * cores_each),
                (&format!("node{node}/cpulist"), node * cores_each),
            ] {
                write(&folder.join(file), &value.to_string());
            }
        }
        Sysfs(tree.path()).cpus(&numbers, InnerCaches::Read)
    }
}

/// Writes a file of one line, and makes its folder.
pub(crate) fn write(file: &Path, line: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("{line}\n")).unwrap();
}
