//! What a rank publishes through the launcher, and the order in which a caller tries its addresses.

use std::fs;
use std::net::{IpAddr, SocketAddr};

use crate::Secret;
use crate::interfaces::Interface;

#[derive(Clone)]
pub struct Card {
    pub host: String,
    /// Equal for ranks that share a loopback interface.
    pub network: String,
    pub secret: Secret,
    pub port: u16,
    pub addresses: Vec<IpAddr>,
}

/// Names this kernel and network namespace. Host names do not: containers share and repeat them.
pub fn this_network() -> String {
    let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| crate::host_name());
    let namespace = fs::read_link("/proc/thread-self/ns/net").unwrap_or_default();
    format!("{:x}", Secret::PUBLIC.digest(format!("{boot}{}", namespace.display()).as_bytes()))
}

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        let addresses: String = self.addresses.iter().map(|address| format!("{address} ")).collect();
        let text = format!("{}\n{addresses}\n{}\n{}", self.port, self.network, self.host);
        [&self.secret.to_bytes(), text.as_bytes()].concat()
    }

    pub fn decode(bytes: &[u8]) -> Option<Card> {
        let (secret, text) = bytes.split_first_chunk()?;
        let mut lines = str::from_utf8(text).ok()?.splitn(4, '\n');
        Some(Card {
            secret: Secret::from_bytes(*secret),
            port: lines.next()?.parse().ok()?,
            addresses: lines
                .next()?
                .split_whitespace()
                .map(|word| word.parse().ok())
                .collect::<Option<_>>()?,
            network: lines.next()?.into(),
            host: lines.next()?.into(),
        })
    }

    /// The addresses worth calling from `network`, best first, and those that would only lead back to it.
    pub fn routes(&self, network: &str, interfaces: &[Interface]) -> (Vec<SocketAddr>, Vec<SocketAddr>) {
        let is_here = self.network == network;
        let addresses = self.addresses.iter().filter(|address| is_here || !address.is_loopback());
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

    fn routes_from(network: &str) -> String {
        let addresses = ["172.17.0.1", "192.168.9.2", "127.0.0.1", "fd00::2", "10.0.0.2"];
        let card = Card {
            host: "nœud 2".into(),
            network: "there".into(),
            secret: Secret::from_bytes([b'\n'; 16]),
            port: 7,
            addresses: addresses.map(|address| address.parse().unwrap()).into(),
        };
        let card = Card::decode(&card.encode()).unwrap();
        assert_eq!((&card.host[..], card.secret.to_bytes()), ("nœud 2", [b'\n'; 16]));
        let own = parse_list("lo=127.0.0.1/8 docker0=172.17.0.1/16 eth0=10.0.0.1/24 eth0=fd00::1/64");
        format!("{:?}", card.routes(network, &own))
    }

    #[test]
    fn another_host_is_called_on_a_shared_subnet_first_and_never_at_an_address_of_ours() {
        assert_eq!(routes_from("here"), "([[fd00::2]:7, 10.0.0.2:7, 192.168.9.2:7], [172.17.0.1:7])");
    }

    #[test]
    fn the_same_host_is_called_on_loopback_first() {
        assert!(routes_from("there").starts_with("([127.0.0.1:7, "));
    }
}
