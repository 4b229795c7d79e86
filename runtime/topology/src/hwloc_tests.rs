//! Compares Weft's picture of a host with that of hwloc's tools, which read a made-up tree through `HWLOC_FSROOT`.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use crate::synthetic::write;
use crate::{CpuSet, DeviceClass, InnerCaches, Level, Locality, Machine, Sysfs, allowed_processors};

fn hwloc(root: Option<&Path>, tool: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(tool);
    if let Some(root) = root {
        // The other components would ask this host's own processor and devices.
        command.env("HWLOC_FSROOT", root).env("HWLOC_COMPONENTS", "linux,stop");
    }
    let output = command.args(arguments).output().expect("hwloc's tools are installed");
    assert!(output.status.success(), "{tool} {arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Reads a mask such as `0x00000001,,0x0000000f`, in which an empty word is zero.
fn numbers_in(mask: &str) -> Vec<u32> {
    let word = |text: &str| u32::from_str_radix(text.strip_prefix("0x").unwrap_or("0"), 16).unwrap();
    let words = Vec::from_iter(mask.trim().rsplit(',').map(word));
    (0..32 * words.len() as u32).filter(|bit| words[*bit as usize / 32] >> (bit % 32) & 1 == 1).collect()
}

/// Checks the units of every level and their order, as the launcher sees them and as a rank does.
fn compare(root: Option<&Path>, sysfs: Sysfs, numbers: &[u32]) -> CpuSet {
    let cpus = sysfs.cpus(numbers, InnerCaches::Read);
    for level in Level::ALL {
        let name = level.resource_name().strip_prefix("hwloc://").unwrap_or("Machine");
        if sysfs.locality(numbers, level) == Locality::Absent {
            assert!(!hwloc(root, "lstopo-no-graphics", &["--of", "xml"]).contains(name), "{name}");
            continue;
        }
        let shown = hwloc(root, "lstopo-no-graphics", &["--only", name, "--cpuset-only", "--no-io"]);
        let mut theirs = Vec::from_iter(shown.lines().map(numbers_in));
        theirs.iter_mut().for_each(|unit| unit.retain(|number| numbers.contains(number)));
        theirs.retain(|unit| !unit.is_empty());
        // hwloc gives a node that has only memory the processors of the node beside it.
        theirs.dedup();
        assert_eq!(Vec::from_iter(cpus.units(level).iter().map(CpuSet::numbers)), theirs, "{name}");
        for (index, unit) in theirs.iter().enumerate() {
            let number = cpus.only(|it| it.number() == unit[0]).0[0].unit(level);
            assert_eq!(sysfs.locality(unit, level), Locality::Within(number), "{name} {index}");
            if index > 0 {
                assert_eq!(sysfs.locality(&[theirs[index - 1][0], unit[0]], level), Locality::Across);
            }
        }
    }
    cpus
}

#[test]
fn this_host_is_as_lstopo_shows_it() {
    compare(None, Sysfs::here(), &allowed_processors());
}

/// Adds a PCI device of this class code beside a NUMA node, and returns its path below `sys`.
fn plug_in(machine: Machine, sys: &Path, bus: &str, class: &str, node: u32) -> String {
    let path = format!("devices/pci0000:{bus}/0000:{bus}:00.0");
    machine.write_set(
        &sys.join(&path),
        ["local_cpulist", "local_cpus"],
        &machine.members(machine.per_node, node),
    );
    write(&sys.join(&path).join("class"), class);
    link(sys, &format!("bus/pci/devices/0000:{bus}:00.0"), &path);
    path
}

/// Makes a relative link, as sysfs has them.
fn link(sys: &Path, name: &str, target: &str) {
    fs::create_dir_all(sys.join(name).parent().unwrap()).unwrap();
    symlink("../".repeat(name.matches('/').count()) + target, sys.join(name)).unwrap();
}

fn compare_made_up(machine: Machine, counts: [usize; 3]) {
    let tree = machine.write();
    let sys = tree.path().join("sys");
    link(&sys, "bus/pci/drivers/nvidia/0000:3b:00.0", &plug_in(machine, &sys, "3b", "0x030200", 1));
    let adapter = plug_in(machine, &sys, "af", "0x020700", 3);
    link(&sys, &format!("{adapter}/infiniband/mlx5_0/device"), &adapter);
    link(&sys, "class/infiniband/mlx5_0", &format!("{adapter}/infiniband/mlx5_0"));

    let cpus = compare(Some(tree.path()), Sysfs(&sys), &machine.numbers());
    assert_eq!([Level::Numa, Level::L3, Level::Thread].map(|level| cpus.units(level).len()), counts);
    for (class, kind) in [(DeviceClass::Gpu, "pci"), (DeviceClass::Rdma, "os")] {
        let device = &Sysfs(&sys).devices(class)[0];
        let theirs = hwloc(Some(tree.path()), "hwloc-calc", &[&format!("{kind}={}", device.name)]);
        assert_eq!(device.local_cpus(&cpus).unwrap().numbers(), numbers_in(&theirs), "{}", device.name);
    }
}

#[test]
fn a_host_of_256_threads_with_several_caches_in_a_node_is_as_lstopo_shows_it() {
    compare_made_up(Machine::CHIPLETS, [4, 16, 256]);
}

#[test]
fn a_host_of_256_threads_whose_caches_span_nodes_is_as_lstopo_shows_it() {
    compare_made_up(Machine::CLUSTERED, [8, 2, 256]);
}
