//! The tree of a gather or a scatter. Each host's ranks hang from its leader, and the leaders form a k-nomial tree from
//! the root, in which a subtree is a run of consecutive hosts.

use std::ops::Range;

use super::cluster::Cluster;

/// The radix of the leaders' tree. The root of 1,024 hosts reaches 62 of them, and a block is passed on at most twice.
pub const RELAY_RADIX: u32 = 32;
/// The length from which a block gains nothing from company, and loses by being copied.
const LONG_BLOCK: usize = 16 << 10;
/// The length from which its copies take longer than to open a connection for it.
const WORTH_A_CONNECTION: usize = 1 << 20;

/// A child, with its subtree.
pub struct Branch {
    pub rank: u32,
    /// The subtree's hosts, counted from the root's. A child on this host has none.
    hosts: Range<u32>,
}

/// One rank's place in the tree.
pub struct Relay<'a> {
    cluster: Cluster<'a>,
    /// The root's host.
    home: u32,
    pub parent: Option<u32>,
    pub children: Vec<Branch>,
}

impl<'a> Relay<'a> {
    pub fn new(cluster: Cluster<'a>, root: u32) -> Relay<'a> {
        let Cluster { team, hosts, .. } = cluster;
        let home = cluster.locate(root).0;
        let leader = |node| if node == 0 { root } else { hosts.ranks(cluster.after(home, node)).get(0) };
        let node = cluster.distance_from(home);
        if team.rank != leader(node) {
            return Relay { cluster, home, parent: Some(leader(node)), children: Vec::new() };
        }
        let others = cluster.own_ranks().iter().filter(|rank| *rank != team.rank);
        let mut children = Vec::from_iter(others.map(|rank| Branch { rank, hosts: 0..0 }));
        let mut width = 1;
        while width < hosts.count() && node.is_multiple_of(width * RELAY_RADIX) {
            let firsts =
                (1..RELAY_RADIX).map(|nth| node + nth * width).filter(|first| *first < hosts.count());
            children.extend(
                firsts.map(|first| Branch {
                    rank: leader(first),
                    hosts: first..hosts.count().min(first + width),
                }),
            );
            width *= RELAY_RADIX;
        }
        let parent = (node > 0).then(|| leader(node - node % (width * RELAY_RADIX)));
        Relay { cluster, home, parent, children }
    }

    /// Returns the ranks of a subtree, in the order in which their blocks travel.
    pub fn ranks(&self, branch: &Branch) -> impl Iterator<Item = u32> + use<'a> {
        let (cluster, home) = (self.cluster, self.home);
        let hosts =
            branch.hosts.clone().flat_map(move |node| cluster.hosts.ranks(cluster.after(home, node)).iter());
        branch.hosts.is_empty().then_some(branch.rank).into_iter().chain(hosts)
    }

    /// Whether a rank's block of this length goes straight between it and the root. The tree then carries only the length.
    pub fn is_direct(&self, rank: u32, len: usize) -> bool {
        len >= WORTH_A_CONNECTION || len >= LONG_BLOCK && !self.is_far(rank)
    }

    /// Whether a rank is one of more on other hosts than the root can keep connections to.
    pub fn is_far(&self, rank: u32) -> bool {
        !self.cluster.is_small() && self.cluster.locate(rank).0 != self.home
    }
}
