//! Which of this rank's ports reach which of a peer's, and which pair of them to use.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use weft_job::interfaces::Subnet;

use super::options::MOST_PORTS;
use super::port::{Link, Partition, is_routable};

/// A pair of ports, by their places in each rank's list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Path {
    pub ours: usize,
    pub theirs: usize,
}

#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
pub struct PathSet(u64);

impl PathSet {
    fn bit(path: Path) -> u64 {
        1 << (path.ours * MOST_PORTS + path.theirs)
    }

    pub fn insert(&mut self, path: Path) {
        self.0 |= PathSet::bit(path);
    }

    pub fn contains(self, path: Path) -> bool {
        self.0 & PathSet::bit(path) != 0
    }

    /// Counts the members that share a port with `path`.
    fn sharing_a_port(self, path: Path) -> usize {
        let beside = |port| [Path { ours: port, ..path }, Path { theirs: port, ..path }];
        (0..MOST_PORTS).flat_map(beside).filter(|it| self.contains(*it)).count()
    }
}

/// All about a port that decides whom it can reach.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Attachment {
    pub link: Link,
    /// An IP address, or on InfiniBand without RDMA CM a GID.
    pub address: IpAddr,
    pub is_by_ip: bool,
    /// The version of RoCE.
    pub gid_type: u32,
    pub partition: Partition,
    /// Which of `WEFT_VERBS_SUBNETS` the port is in.
    pub named_subnet: Option<usize>,
}

impl Attachment {
    /// Whether packets may pass between the two ports. Both ranks get the same answer.
    pub fn reaches(&self, other: &Attachment) -> bool {
        let is_on_one_network = match (self.address, other.address) {
            (IpAddr::V6(ours), IpAddr::V6(theirs)) if !self.is_by_ip => {
                ours.octets()[..8] == theirs.octets()[..8]
            }
            (ours, theirs) => ours.is_ipv4() == theirs.is_ipv4() && is_routable(ours) == is_routable(theirs),
        };
        (self.link, self.is_by_ip, self.gid_type) == (other.link, other.is_by_ip, other.gid_type)
            && is_on_one_network
            && self.partition.admits(other.partition)
            && self.named_subnet.zip(other.named_subnet).is_none_or(|(ours, theirs)| ours == theirs)
    }
}

impl std::fmt::Display for Attachment {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{:?} at {}", self.link, self.address)?;
        if self.partition.key != Partition::DEFAULT.key {
            write!(f, " in partition {:#x}", self.partition.key)?;
        }
        Ok(())
    }
}

/// One of this rank's ports.
pub struct Outlet {
    pub attachment: Attachment,
    /// The subnet of its interface, within which no router is needed.
    pub subnet: Option<Subnet>,
}

/// The paths to one peer, the best first.
pub struct Paths(Vec<(Path, bool)>);

impl Paths {
    pub fn new(ours: &[Outlet], theirs: impl Iterator<Item = Attachment>) -> Paths {
        let mut found = Vec::new();
        for (their_rail, theirs) in theirs.take(MOST_PORTS).enumerate() {
            for (rail, ours) in ours.iter().enumerate().filter(|(_, it)| it.attachment.reaches(&theirs)) {
                let needs_router = ours.subnet.is_some_and(|subnet| !subnet.contains(theirs.address));
                found.push((Path { ours: rail, theirs: their_rail }, needs_router));
            }
        }
        found.sort_by_key(|(path, needs_router)| (*needs_router, path.ours, path.theirs));
        Paths(found)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Chooses the path for messages. Nobody knows which end of a failed path is at fault, so it avoids both. Once
    /// all have `failed`, they get another chance.
    pub fn choose(&self, failed: &mut PathSet, is_up: impl Fn(usize) -> bool) -> Option<Path> {
        let has_any_up = self.0.iter().any(|(path, _)| is_up(path.ours));
        let usable = || self.0.iter().filter(|(path, _)| is_up(path.ours) || !has_any_up);
        if usable().all(|(path, _)| failed.contains(*path)) {
            *failed = PathSet::default();
        }
        let untried = usable().filter(|(path, _)| !failed.contains(*path));
        untried
            .min_by_key(|(path, needs_router)| (*needs_router, failed.sharing_a_port(*path)))
            .map(|it| it.0)
    }

    /// Chooses a path to the peer's rail `theirs` for a stripe. It takes a router only if every path does.
    pub fn choose_stripe(
        &self,
        theirs: usize,
        failed: PathSet,
        is_free: impl Fn(usize) -> bool,
    ) -> Option<Path> {
        let (_, best_needs_router) = self.0.first()?;
        let direct = self.0.iter().filter(|(_, needs_router)| needs_router == best_needs_router);
        direct
            .map(|it| it.0)
            .find(|path| path.theirs == theirs && is_free(path.ours) && !failed.contains(*path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roce(address: &str) -> Attachment {
        let (link, address, partition) = (Link::Roce, address.parse().unwrap(), Partition::DEFAULT);
        Attachment { link, address, is_by_ip: true, gid_type: 2, partition, named_subnet: None }
    }

    fn infiniband(gid: &str, key: u16) -> Attachment {
        Attachment {
            link: Link::Infiniband,
            is_by_ip: false,
            partition: Partition { index: 0, key },
            ..roce(gid)
        }
    }

    fn paths(ours: &[&str], theirs: &[&str]) -> Paths {
        let outlet = |it: &&str| Outlet { attachment: roce(it), subnet: Subnet::parse(&format!("{it}/24")) };
        Paths::new(&Vec::from_iter(ours.iter().map(outlet)), theirs.iter().map(|it| roce(it)))
    }

    #[test]
    fn both_ends_agree_on_what_cannot_be_reached() {
        let named = |subnet| Attachment { named_subnet: Some(subnet), ..roce("10.0.0.1") };
        for (one, other, expected) in [
            (roce("10.0.0.1"), roce("10.9.0.1"), true),
            (roce("10.0.0.1"), roce("fe80::1"), false),
            (roce("2001:db8::1"), roce("fe80::1"), false),
            (roce("10.0.0.1"), Attachment { gid_type: 1, ..roce("10.0.0.2") }, false),
            (roce("fe80::1"), infiniband("fe80::2", 0xffff), false),
            (named(0), named(1), false),
            (infiniband("fe80::1", 0x8005), infiniband("fe80::2", 0x0005), true),
            (infiniband("fe80::1", 0x7fff), infiniband("fe80::2", 0x7fff), false),
            (infiniband("fe80::1", 0x8005), infiniband("fe80::2", 0x8006), false),
            (infiniband("fec0::1", 0xffff), infiniband("fec0:0:0:1::2", 0xffff), false),
        ] {
            assert_eq!([one.reaches(&other), other.reaches(&one)], [expected; 2], "{one} and {other}");
        }
    }

    #[test]
    fn ports_pair_by_their_networks_and_not_by_their_order() {
        let paths = paths(&["10.0.1.1", "10.0.2.1"], &["10.0.2.2", "10.0.1.2"]);
        let none = PathSet::default();
        assert_eq!(paths.choose(&mut { none }, |_| true), Some(Path { ours: 0, theirs: 1 }));
        assert_eq!(paths.choose(&mut { none }, |rail| rail == 1), Some(Path { ours: 1, theirs: 0 }));
        assert_eq!(paths.choose_stripe(0, none, |_| true), Some(Path { ours: 1, theirs: 0 }));
        assert_eq!(paths.choose_stripe(0, none, |rail| rail == 0), None);
    }

    #[test]
    fn a_failed_paths_ports_are_avoided_until_every_path_has_had_its_turn() {
        let paths = paths(&["10.0.0.1", "10.0.0.2"], &["10.0.0.3", "10.0.0.4"]);
        let mut failed = PathSet::default();
        let tried = [(); 5].map(|()| {
            let path = paths.choose(&mut failed, |_| true).unwrap();
            failed.insert(path);
            (path.ours, path.theirs)
        });
        assert_eq!(tried, [(0, 0), (1, 1), (0, 1), (1, 0), (0, 0)]);
    }
}
