//! The address of a connection manager, and the order in which a peer tries its IP addresses.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use serde::{Deserialize, Serialize};

use crate::interfaces::Interface;
use crate::{Secret, host_name};

/// What a process publishes so that others can connect to it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Address {
    pub secret: Secret,
    pub host: String,
    /// A number that is equal for processes that share a loopback interface.
    pub network: u64,
    pub port: u16,
    pub ip_addresses: Vec<IpAddr>,
}

/// Identifies this kernel and network namespace. Host names do not: containers share and repeat them.
pub fn this_network() -> u64 {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| host_name());
    let namespace = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    Secret::PUBLIC.digest(format!("{boot}{}", namespace.display()).as_bytes())
}

impl Address {
    /// Returns the socket addresses worth trying from `network`, best first, and those that would only lead back to
    /// it.
    pub fn routes(&self, network: u64, interfaces: &[Interface]) -> (Vec<SocketAddr>, Vec<SocketAddr>) {
        let is_here = self.network == network;
        let addresses = self.ip_addresses.iter().filter(|address| is_here || !address.is_loopback());
        let (mut useful, mirrored): (Vec<_>, _) = addresses
            .map(|address| SocketAddr::new(*address, self.port))
            .partition(|to| is_here || interfaces.iter().all(|own| own.subnet.address != to.ip()));
        useful.sort_by_key(|to| {
            (!to.ip().is_loopback(), !interfaces.iter().any(|own| own.subnet.contains(to.ip())))
        });
        (useful, mirrored)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::interfaces::parse_list;
    use crate::packing::{pack, unpack};

    const HERE: u64 = 1;
    const THERE: u64 = 2;

    fn routes_from(network: u64) -> String {
        let addresses = ["172.17.0.1", "192.168.9.2", "127.0.0.1", "fd00::2", "10.0.0.2"];
        let address = Address {
            host: "nœud 2".into(),
            network: THERE,
            secret: Secret::from_bytes([b'\n'; 16]),
            port: 7,
            ip_addresses: addresses.map(|address| address.parse().unwrap()).into(),
        };
        let address: Address = unpack(&pack(&address)).unwrap();
        assert_eq!((&address.host[..], address.secret.to_bytes()), ("nœud 2", [b'\n'; 16]));
        let own = parse_list("lo=127.0.0.1/8 docker0=172.17.0.1/16 eth0=10.0.0.1/24 eth0=fd00::1/64");
        format!("{:?}", address.routes(network, &own))
    }

    #[test]
    fn another_host_is_tried_on_a_shared_subnet_first_and_never_at_an_address_of_ours() {
        assert_eq!(routes_from(HERE), "([[fd00::2]:7, 10.0.0.2:7, 192.168.9.2:7], [172.17.0.1:7])");
    }

    #[test]
    fn the_same_host_is_tried_on_loopback_first() {
        assert!(routes_from(THERE).starts_with("([127.0.0.1:7, "));
    }
}
