//! Chooses the ports, and each one's GID and partition.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use weft_job::interfaces::Subnet;

use super::sys::*;
use crate::Fault;

/// The vendor numbers that Soft-RoCE and soft-iWARP give.
const EMULATORS: [u32; 2] = [0xff_ffff, 0x62_6d74];

/// The kinds of link, the least preferred first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Link {
    Iwarp,
    Roce,
    Infiniband,
}

/// What the settings ask of a port.
#[derive(Default)]
pub struct Wanted {
    /// Each is `name` or `name:port`.
    pub devices: Vec<String>,
    pub subnets: Vec<Subnet>,
    pub gid_index: Option<usize>,
    pub partition: Option<u16>,
}

impl Wanted {
    /// Returns which of the named subnets holds `address`.
    pub fn subnet_of(&self, address: IpAddr) -> Option<usize> {
        self.subnets.iter().position(|subnet| subnet.contains(address))
    }

    pub fn allows(&self, address: IpAddr) -> bool {
        self.subnets.is_empty() || self.subnet_of(address).is_some()
    }
}

/// An entry of a port's table of partitions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub index: u16,
    pub key: u16,
}

impl Partition {
    pub const DEFAULT: Partition = Partition { index: 0, key: 0xffff };
    pub const FULL_MEMBER: u16 = 0x8000;

    pub fn number(self) -> u16 {
        self.key & !Partition::FULL_MEMBER
    }

    /// Whether members with these two keys can talk, which two limited members cannot.
    pub fn admits(self, other: Partition) -> bool {
        self.number() == other.number() && (self.key | other.key) & Partition::FULL_MEMBER != 0
    }
}

#[derive(Clone)]
pub struct Port {
    pub device: String,
    pub number: u8,
    pub link: Link,
    pub limits: ibv_device_attr,
    pub state: ibv_port_attr,
    /// The entries in use, the best first once the port has been chosen.
    pub gids: Vec<ibv_gid_entry>,
    pub partitions: Vec<Partition>,
}

impl Port {
    pub fn is_emulated(&self) -> bool {
        EMULATORS.contains(&self.limits.vendor_id)
    }

    pub fn is_soft_roce(&self) -> bool {
        self.is_emulated() && self.link == Link::Roce
    }

    pub fn gid(&self) -> ibv_gid_entry {
        self.gids.first().copied().unwrap_or_default()
    }

    pub fn partition(&self) -> Partition {
        self.partitions.first().copied().unwrap_or(Partition::DEFAULT)
    }

    /// Ranks the port. Many Ethernet adapters show an active RoCE port with no address, whatever their network is for.
    fn merit(&self) -> impl Ord + use<> {
        let has_address = self.link != Link::Roce || is_routable(address_of(self.gid().gid));
        (has_address, !self.is_emulated(), self.link, self.rate())
    }

    /// Returns the port with only the GIDs and partitions that are `wanted`, the best first.
    fn narrowed(&self, wanted: &Wanted) -> Result<Port, Fault> {
        let mut port = self.clone();
        if self.link == Link::Iwarp {
            return Ok(port);
        }
        let refusal = |setting: String, found: Vec<String>| {
            let (name, found) = (self.name(), found.join(", "));
            Fault::new(format!("{setting}, but {name} has only {found}; unset it to let each host choose"))
        };
        // Tables differ between hosts and link-local entries come first, so no fixed index is right.
        port.gids.sort_by_key(|entry| {
            let address = address_of(entry.gid);
            let merit = (is_routable(address), entry.gid_type == IBV_GID_TYPE_ROCE_V2, address.is_ipv4());
            ((self.link == Link::Roce).then_some(Reverse(merit)), entry.gid_index)
        });
        let describe = |entry: &ibv_gid_entry| format!("{} ({})", entry.gid_index, address_of(entry.gid));
        let gids = || self.gids.iter().map(describe).collect();
        if let Some(index) = wanted.gid_index {
            port.gids.retain(|entry| entry.gid_index as usize == index);
            if port.gids.is_empty() {
                return Err(refusal(format!("WEFT_VERBS_GID_INDEX is {index}"), gids()));
            }
        }
        port.gids.retain(|entry| wanted.allows(address_of(entry.gid)));
        if port.gids.is_empty() {
            return Err(refusal("WEFT_VERBS_SUBNETS names other subnets".into(), gids()));
        }
        port.partitions.sort_by_key(|it| it.key & Partition::FULL_MEMBER == 0);
        if let Some(number) = wanted.partition {
            port.partitions.retain(|it| it.number() == number);
            if port.partitions.is_empty() {
                let keys = self.partitions.iter().map(|it| format!("{:#x}", it.key)).collect();
                return Err(refusal(format!("WEFT_VERBS_PARTITION is {number:#x}"), keys));
            }
        }
        Ok(port)
    }

    fn is_usable(&self) -> bool {
        self.state.state == IBV_PORT_ACTIVE && (self.link == Link::Iwarp || !self.gids.is_empty())
    }

    /// Returns the port's rough rate in gigabits a second. Both codes are single bits, and speeds beyond them read as
    /// zero.
    fn rate(&self) -> u32 {
        let look_up = |table: &[u32], code: u8| table.get(code.trailing_zeros() as usize).copied();
        look_up(&[1, 4, 8, 12, 2], self.state.active_width).unwrap_or(1)
            * look_up(&[2, 5, 10, 10, 14, 25, 50, 100], self.state.active_speed).unwrap_or(200)
    }

    pub fn name(&self) -> String {
        format!("{}:{}", self.device, self.number)
    }
}

pub fn address_of(gid: [u8; 16]) -> IpAddr {
    Ipv6Addr::from(gid).to_canonical()
}

pub fn is_routable(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => !address.is_link_local() && !address.is_loopback(),
        IpAddr::V6(address) => !address.is_unicast_link_local() && !address.is_loopback(),
    }
}

/// Chooses the best ports that are `wanted`, which are all equally good, in the order of their names. It orders each
/// one's GIDs and partitions.
pub fn choose(ports: &[Port], wanted: &Wanted) -> Result<Vec<Port>, Fault> {
    let is_named = |port: &&Port| {
        wanted.devices.is_empty() || wanted.devices.iter().any(|it| *it == port.device || *it == port.name())
    };
    let narrowed =
        ports.iter().filter(is_named).filter(|port| port.is_usable()).map(|port| port.narrowed(wanted));
    let (fit, unfit): (Vec<_>, Vec<_>) = narrowed.partition(Result::is_ok);
    let mut fit = Vec::from_iter(fit.into_iter().flatten());
    if let Some(best) = fit.iter().map(Port::merit).max() {
        fit.retain(|port| port.merit() == best);
        fit.sort_by_key(Port::name);
        return Ok(fit);
    }
    if let Some(Err(fault)) = unfit.into_iter().next() {
        return Err(fault);
    }
    let describe =
        |port: &Port| format!("{} ({})", port.name(), if port.is_usable() { "up" } else { "down" });
    let found = ports.iter().map(describe).collect::<Vec<_>>().join(", ");
    Err(Fault::new(match &*wanted.devices.join(",") {
        _ if ports.is_empty() => "this host has no RDMA device; `ibv_devinfo` should list one".into(),
        "" => format!("no RDMA port is up: {found}; check the cable and the subnet manager"),
        named => {
            format!("WEFT_VERBS_DEVICE is {named:?}, but the ports here are {found}; name one that is up")
        }
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    const V1: u32 = 1;
    const V2: u32 = IBV_GID_TYPE_ROCE_V2;

    fn port(device: &str, link: Link, gids: &[(u32, u32, &str)]) -> Port {
        let entry = |&(gid_index, gid_type, address): &(u32, u32, &str)| {
            let gid = address.parse::<Ipv6Addr>().unwrap().octets();
            ibv_gid_entry { gid, gid_index, gid_type, ..Default::default() }
        };
        let state =
            ibv_port_attr { state: IBV_PORT_ACTIVE, active_width: 2, active_speed: 32, ..Default::default() };
        let gids = gids.iter().map(entry).collect();
        Port {
            device: device.into(),
            number: 1,
            link,
            limits: Default::default(),
            state,
            gids,
            partitions: Vec::new(),
        }
    }

    fn chosen_index(gids: &[(u32, u32, &str)]) -> u32 {
        choose(&[port("mlx5_0", Link::Roce, gids)], &Wanted::default()).unwrap()[0].gid().gid_index
    }

    fn names(ports: &[Port], wanted: &Wanted) -> Result<String, String> {
        let chosen = choose(ports, wanted).map_err(|fault| fault.to_string())?;
        Ok(Vec::from_iter(chosen.iter().map(|port| &*port.device)).join(","))
    }

    #[test]
    fn each_host_picks_a_routable_v2_gid_wherever_it_is() {
        let (local, four, six) = ("fe80::1", "::ffff:10.0.0.1", "2001:db8::1");
        assert_eq!(chosen_index(&[(0, V1, local), (1, V2, local), (2, V1, four), (3, V2, four)]), 3);
        assert_eq!(chosen_index(&[(1, V2, local), (4, V2, six), (6, V1, four), (9, V2, four)]), 9);
        assert_eq!(chosen_index(&[(0, V1, local), (1, V2, local), (4, V1, six), (5, V2, six)]), 5);
        assert_eq!(chosen_index(&[(1, V2, "::ffff:169.254.0.9"), (3, V2, six)]), 3);
        assert_eq!(chosen_index(&[(0, V1, local), (1, V2, local)]), 1);
    }

    #[test]
    fn the_fastest_real_port_that_is_up_is_chosen() {
        let with = |device, link, change: fn(&mut Port)| {
            let mut port = port(device, link, &[(0, V2, "::ffff:10.0.0.1")]);
            change(&mut port);
            port
        };
        let mut ports = vec![
            with("a_down", Link::Infiniband, |port| port.state.state = 1),
            port("no_address", Link::Roce, &[(0, V2, "fe80::1")]),
            with("rxe0", Link::Roce, |port| port.limits.vendor_id = EMULATORS[0]),
            with("cxgb4_0", Link::Iwarp, |_| {}),
            with("mlx5_0", Link::Roce, |port| port.state.active_width = 1),
            with("mlx5_1", Link::Roce, |_| {}),
            with("mlx5_2", Link::Infiniband, |_| {}),
        ];
        while ports.len() > 1 {
            assert_eq!(names(&ports, &Wanted::default()).unwrap(), ports.pop().unwrap().device);
        }
        assert!(names(&ports, &Wanted::default()).unwrap_err().contains("a_down:1 (down)"));
    }

    #[test]
    fn equal_ports_are_all_chosen_unless_a_subnet_is_named() {
        let ports = [("c", "10.1.0.1"), ("a", "10.2.0.1"), ("b", "10.1.7.1")]
            .map(|(name, address)| port(name, Link::Roce, &[(0, V2, &format!("::ffff:{address}"))]));
        let within = |subnet| Wanted { subnets: vec![Subnet::parse(subnet).unwrap()], ..Wanted::default() };
        assert_eq!(names(&ports, &Wanted::default()).unwrap(), "a,b,c");
        assert_eq!(names(&ports, &within("10.1.0.0/16")).unwrap(), "b,c");
        assert!(names(&ports, &within("10.3.0.0/16")).unwrap_err().contains("WEFT_VERBS_SUBNETS"));
    }

    #[test]
    fn the_first_partition_with_full_membership_is_chosen_unless_one_is_named() {
        let mut ports = [port("mlx5_0", Link::Infiniband, &[(0, 0, "fe80::1")])];
        ports[0].partitions =
            (0..).zip([0x7fff, 0x8005, 0x8006]).map(|(index, key)| Partition { index, key }).collect();
        let index = |partition| {
            choose(&ports, &Wanted { partition, ..Wanted::default() }).map(|it| it[0].partition().index)
        };
        assert_eq!([None, Some(6), Some(0x7fff)].map(|named| index(named).unwrap()), [1, 2, 0]);
        assert!(index(Some(7)).unwrap_err().to_string().contains("0x7fff, 0x8005, 0x8006"));
    }

    #[test]
    fn a_wrong_setting_is_answered_with_what_there_is() {
        let ports = || vec![port("mlx5_0", Link::Roce, &[(0, V2, "fe80::1"), (3, V2, "::ffff:10.0.0.1")])];
        let wanted =
            |device: &str, gid_index| Wanted { devices: vec![device.into()], gid_index, ..Wanted::default() };
        let refusal = |device, index| names(&ports(), &wanted(device, index)).unwrap_err();
        assert_eq!(choose(&ports(), &wanted("mlx5_0:1", Some(0))).unwrap()[0].gid().gid_index, 0);
        assert!(refusal("mlx5_0:2", None).contains("mlx5_0:1 (up)"));
        assert!(refusal("mlx5_0", Some(2)).contains("0 (fe80::1), 3 (10.0.0.1)"));
    }
}
