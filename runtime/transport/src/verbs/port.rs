//! Chooses the device, the port and the GID.

use std::cmp::Reverse;
use std::net::{IpAddr, Ipv6Addr};

use super::sys::*;
use crate::Fault;

/// The vendor numbers that Soft-RoCE and soft-iWARP give.
const EMULATORS: [u32; 2] = [0xff_ffff, 0x62_6d74];

/// The kinds of link, the least preferred first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Link {
    Iwarp,
    Roce,
    Infiniband,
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

    fn name(&self) -> String {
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

/// Chooses the best port that `wanted` allows, which is empty, `name` or `name:port`, and orders its GIDs.
pub fn choose(ports: Vec<Port>, wanted: &str, gid_index: Option<usize>) -> Result<Port, Fault> {
    let matches = |port: &&Port| wanted.is_empty() || wanted == port.device || wanted == port.name();
    let usable = ports.iter().filter(matches).filter(|port| port.is_usable());
    let Some(best) =
        usable.min_by_key(|port| (port.is_emulated(), Reverse((port.link, port.rate())), port.name()))
    else {
        let describe =
            |port: &Port| format!("{} ({})", port.name(), if port.is_usable() { "up" } else { "down" });
        let found = ports.iter().map(describe).collect::<Vec<_>>().join(", ");
        return Err(Fault::new(match wanted {
            _ if ports.is_empty() => "this host has no RDMA device; `ibv_devinfo` should list one".into(),
            "" => format!("no RDMA port is up: {found}; check the cable and the subnet manager"),
            _ => format!(
                "WEFT_VERBS_DEVICE is {wanted:?}, but the ports here are {found}; name one that is up"
            ),
        }));
    };

    let mut port = best.clone();
    // Tables differ between hosts and link-local entries come first, so no fixed index is right.
    port.gids.sort_by_key(|entry| {
        let address = address_of(entry.gid);
        let merit = (is_routable(address), entry.gid_type == IBV_GID_TYPE_ROCE_V2, address.is_ipv4());
        ((best.link == Link::Roce).then_some(Reverse(merit)), entry.gid_index)
    });
    if let Some(index) = gid_index {
        port.gids.retain(|entry| entry.gid_index as usize == index);
        if port.gids.is_empty() {
            let describe = |entry: &ibv_gid_entry| format!("{} ({})", entry.gid_index, address_of(entry.gid));
            return Err(Fault::new(format!(
                "WEFT_VERBS_GID_INDEX is {index}, but {} has only {}; unset it to let each host choose",
                port.name(),
                best.gids.iter().map(describe).collect::<Vec<_>>().join(", ")
            )));
        }
    }
    Ok(port)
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
        Port { device: device.into(), number: 1, link, limits: Default::default(), state, gids }
    }

    fn chosen_index(gids: &[(u32, u32, &str)]) -> u32 {
        choose(vec![port("mlx5_0", Link::Roce, gids)], "", None).unwrap().gid().gid_index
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
            with("rxe0", Link::Roce, |port| port.limits.vendor_id = EMULATORS[0]),
            with("cxgb4_0", Link::Iwarp, |_| {}),
            with("mlx5_0", Link::Roce, |port| port.state.active_width = 1),
            with("mlx5_1", Link::Roce, |_| {}),
            with("mlx5_2", Link::Infiniband, |_| {}),
        ];
        while ports.len() > 1 {
            assert_eq!(choose(ports.clone(), "", None).unwrap().device, ports.pop().unwrap().device);
        }
        assert!(choose(ports, "", None).err().unwrap().to_string().contains("a_down:1 (down)"));
    }

    #[test]
    fn a_wrong_setting_is_answered_with_what_there_is() {
        let ports = || vec![port("mlx5_0", Link::Roce, &[(0, V2, "fe80::1"), (3, V2, "::ffff:10.0.0.1")])];
        let refusal = |device, index| choose(ports(), device, index).err().unwrap().to_string();
        assert_eq!(choose(ports(), "mlx5_0:1", Some(0)).unwrap().gid().gid_index, 0);
        assert!(refusal("mlx5_0:2", None).contains("mlx5_0:1 (up)"));
        assert!(refusal("mlx5_0", Some(2)).contains("0 (fe80::1), 3 (10.0.0.1)"));
    }
}
