//! A host's NUMA nodes, and how far they are from each other.

use std::collections::BTreeMap;
use std::fs;

use crate::affinity::MAX_PROCESSORS;
use crate::processors::parse_list;
use crate::sysfs::Sysfs;

/// One NUMA node. It may have only memory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct NumaNode {
    pub processors: Vec<u32>,
    /// The firmware's distance to each node, by that node's number. A node is 10 from itself.
    pub distances: BTreeMap<u32, u32>,
}

impl Sysfs<'_> {
    /// Lists the host's nodes. It reads two files for each, and none for a processor.
    pub fn numa_nodes(self) -> Vec<NumaNode> {
        let read = |file: &str| fs::read_to_string(self.0.join("devices/system/node").join(file)).ok();
        let read_list = |file: &str| {
            let ranges = read(file).and_then(|list| parse_list(&list)).unwrap_or_default();
            Vec::from_iter(ranges.into_iter().flat_map(|range| range.take_while(|it| *it < MAX_PROCESSORS)))
        };
        let online = read_list("online");
        let describe = |number: &u32| {
            let row = read(&format!("node{number}/distance")).unwrap_or_default();
            let row = row.split_whitespace().map_while(|distance| distance.parse().ok());
            NumaNode {
                processors: read_list(&format!("node{number}/cpulist")),
                distances: online.iter().copied().zip(row).collect(),
            }
        };
        online.iter().map(describe).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::DeviceClass;
    use crate::synthetic::write;

    #[test]
    fn nodes_keep_their_numbers_across_a_gap_and_a_device_names_its_own() {
        let tree = tempfile::tempdir().unwrap();
        assert_eq!(Sysfs(tree.path()).numa_nodes(), []);
        for (file, text) in [
            ("devices/system/node/online", "0,8"),
            ("devices/system/node/node0/cpulist", "0-1,4"),
            ("devices/system/node/node0/distance", "10 40"),
            ("devices/system/node/node8/cpulist", ""),
            ("devices/system/node/node8/distance", "40 10"),
            ("class/infiniband/mlx5_0/device/numa_node", "8"),
            ("class/infiniband/mlx5_1/device/numa_node", "-1"),
        ] {
            write(&tree.path().join(file), text);
        }
        let sysfs = Sysfs(tree.path());
        let first = NumaNode { processors: vec![0, 1, 4], distances: [(0, 10), (8, 40)].into() };
        let second = NumaNode { processors: vec![], distances: [(0, 40), (8, 10)].into() };
        assert_eq!(sysfs.numa_nodes(), [first, second]);
        let nodes = Vec::from_iter(sysfs.devices(DeviceClass::Rdma).iter().map(|it| it.numa_node()));
        assert_eq!(nodes, [Some(8), None]);
    }
}
