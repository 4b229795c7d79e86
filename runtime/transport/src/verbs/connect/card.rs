//! What ranks tell each other in order to connect.
//!
//! A card goes through the launcher, which shows it only to the job. Both the call and its answer are signed with
//! the secret on the callee's card, so each side knows that the other belongs to the job.

use std::fmt;

use crate::verbs::memory::Remote;
use crate::verbs::packet::take;
use crate::verbs::port::address_of;
use crate::{Fault, Job, Peer, Secret, host_name};

const KEY: &str = "verbs";

/// Where a rank takes calls.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Address {
    /// A GID, or for RDMA CM an IP address in the same form.
    pub gid: [u8; 16],
    /// A datagram queue pair, or for RDMA CM a port.
    pub number: u32,
    pub lid: u16,
    pub mtu: u8,
    /// How many reads at a time it answers on a connection.
    pub reads: u8,
}

impl Address {
    pub fn encode(&self) -> Vec<u8> {
        [&self.gid[..], &self.number.to_le_bytes(), &self.lid.to_le_bytes(), &[self.mtu, self.reads]].concat()
    }

    pub fn decode(bytes: &mut &[u8]) -> Option<Address> {
        let (gid, number, lid, [mtu, reads]) = (take(bytes)?, take(bytes)?, take(bytes)?, take(bytes)?);
        Some(Address { gid, number: u32::from_le_bytes(number), lid: u16::from_le_bytes(lid), mtu, reads })
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.lid {
            0 => address_of(self.gid).fmt(f),
            lid => write!(f, "LID {lid}"),
        }
    }
}

pub struct Card {
    pub secret: Secret,
    pub address: Address,
    /// What both ends of a connection must have in common, in words.
    pub terms: String,
    pub host: String,
}

impl Card {
    pub fn new(address: Address, terms: String) -> Result<Card, Fault> {
        Ok(Card { secret: Secret::random()?, address, terms, host: host_name() })
    }

    pub fn publish(&self, job: &Job) -> Result<(), Fault> {
        let words = format!("{}\n{}", self.terms, self.host);
        Ok(job
            .launcher()
            .put(KEY, &[&self.secret.to_bytes()[..], &self.address.encode(), words.as_bytes()].concat())?)
    }

    pub fn of(job: &Job, peer: Peer) -> Result<Card, Fault> {
        let decode = |mut bytes: &[u8]| {
            let secret = Secret::from_bytes(take(&mut bytes)?);
            let address = Address::decode(&mut bytes)?;
            let (terms, host) = str::from_utf8(bytes).ok()?.split_once('\n')?;
            Some(Card { secret, address, terms: terms.into(), host: host.into() })
        };
        decode(&job.launcher().get(peer, KEY)?).ok_or_else(|| {
            Fault::new(format!("rank {peer} has published a verbs address that cannot be read"))
        })
    }
}

#[derive(Clone, Copy)]
pub enum Role {
    Caller,
    Callee,
}

/// It fits in the 56 bytes that an RDMA CM request carries.
#[derive(Clone, Copy)]
pub struct Greeting {
    pub rank: Peer,
    pub beacon: Remote,
    signature: u128,
}

impl Greeting {
    /// The signature also covers `rest`, which is whatever else the message holds.
    pub fn new(role: Role, callee: &Card, (rank, beacon): (Peer, Remote), rest: &[u8]) -> Greeting {
        let text = [&[role as u8], &rank.to_le_bytes()[..], &beacon.encode(), rest].concat();
        Greeting { rank, beacon, signature: u128::from_le_bytes(callee.secret.sign(&text)) }
    }

    pub fn is_genuine(&self, role: Role, callee: &Card, rest: &[u8]) -> bool {
        Greeting::new(role, callee, (self.rank, self.beacon), rest).signature == self.signature
    }

    pub fn encode(&self) -> Vec<u8> {
        [&self.signature.to_le_bytes()[..], &self.rank.to_le_bytes(), &self.beacon.encode()].concat()
    }

    pub fn decode(bytes: &mut &[u8]) -> Option<Greeting> {
        let (signature, rank) = (u128::from_le_bytes(take(bytes)?), u32::from_le_bytes(take(bytes)?));
        Some(Greeting { signature, rank, beacon: Remote::decode(bytes)? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_greeting_is_believed_only_whole_and_by_its_callee() {
        let [callee, other] = [(); 2].map(|()| Card::new(Address::default(), String::new()).unwrap());
        let sent =
            Greeting::new(Role::Caller, &callee, (7, Remote { address: 4096, key: 9 }), b"rest").encode();
        let believed = |bytes: &[u8], role, card, rest: &[u8]| {
            Greeting::decode(&mut &*bytes).is_some_and(|greeting| greeting.is_genuine(role, card, rest))
        };
        assert!(sent.len() <= 56 && believed(&sent, Role::Caller, &callee, b"rest"));
        assert!(!believed(&sent, Role::Callee, &callee, b"rest"));
        assert!(!believed(&sent, Role::Caller, &other, b"rest"));
        assert!(!believed(&sent, Role::Caller, &callee, b"best"));
        // The last four bytes are padding.
        for changed in 0..sent.len() - 4 {
            let mut bytes = sent.clone();
            bytes[changed] ^= 1;
            assert!(!believed(&bytes, Role::Caller, &callee, b"rest"));
            assert!(!believed(&sent[..changed], Role::Caller, &callee, b"rest"));
        }
    }
}
