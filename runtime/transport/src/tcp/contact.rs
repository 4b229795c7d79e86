//! How a process is known, and reached, outside its own world.

use super::card::Card;
use super::handshake::Number;
use crate::Secret;

const LONGEST_HOST: usize = 24;
/// A word in hexadecimal.
const LONGEST_NETWORK: usize = 16;

/// It holds the secret that callers must prove, so it is given only to those who may call.
#[derive(Clone)]
pub struct Contact {
    pub(super) world: u64,
    pub(super) rank: u32,
    /// As its own world numbers them.
    pub(super) host: u32,
    pub(super) card: Card,
}

/// What a process calls itself between worlds, where ranks repeat.
pub fn number_of(secret: Secret) -> Number {
    secret.digest(b"number")
}

impl Contact {
    /// The most characters in its text. That leaves room in a port name for the port's own number.
    pub const LONGEST: usize = 232;

    /// One word. The worst addresses are left out if they do not fit.
    pub fn text(&self) -> String {
        let Contact { world, rank, host, card: Card { network, port, .. } } = self;
        let secret = u128::from_le_bytes(self.card.secret.to_bytes());
        let is_plain = |letter: &char| letter.is_ascii_alphanumeric() || "-.".contains(*letter);
        let name: String = self.card.host.chars().filter(is_plain).take(LONGEST_HOST).collect();
        let mut text = format!("{world:x}/{rank}/{host}/{secret:x}/{network}/{name}/{port}");
        for address in self.card.addresses.iter().map(|address| format!("/{address}")) {
            if text.len() + address.len() <= Contact::LONGEST {
                text += &address;
            }
        }
        text
    }

    pub fn parse(text: &str) -> Option<Contact> {
        let mut fields = text.split('/');
        Some(Contact {
            world: u64::from_str_radix(fields.next()?, 16).ok()?,
            rank: fields.next()?.parse().ok()?,
            host: fields.next()?.parse().ok()?,
            card: Card {
                secret: Secret::from_bytes(u128::from_str_radix(fields.next()?, 16).ok()?.to_le_bytes()),
                network: fields.next().filter(|network| network.len() <= LONGEST_NETWORK)?.into(),
                host: fields.next()?.into(),
                port: fields.next()?.parse().ok()?,
                addresses: fields.map(|address| address.parse().ok()).collect::<Option<_>>()?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::super::card::this_network;
    use super::*;

    #[test]
    fn the_longest_contact_fits_and_keeps_its_best_addresses() {
        let addresses: Vec<IpAddr> = (0..20).map(|last| [0xfff0 + last / 2; 8].into()).collect();
        let (host, secret) = ("n/œ ud".repeat(20), Secret::from_bytes([0xfe; 16]));
        let card =
            Card { host, network: this_network(), secret, port: u16::MAX, addresses: addresses.clone() };
        let text = Contact { world: u64::MAX, rank: u32::MAX, host: u32::MAX, card }.text();
        assert!(text.len() <= Contact::LONGEST, "{text}");
        let read = Contact::parse(&text).unwrap();
        assert_eq!((read.world, read.rank, read.card.secret.to_bytes()), (u64::MAX, u32::MAX, [0xfe; 16]));
        assert_eq!(read.card.addresses, addresses[..2]);
    }

    #[test]
    fn a_contact_that_could_not_be_passed_on_is_refused() {
        let with_network = |len| Contact::parse(&format!("1/2/3/4/{}/host/5", "a".repeat(len)));
        assert!(with_network(LONGEST_NETWORK).is_some() && with_network(Contact::LONGEST).is_none());
    }
}
