//! What ranks tell each other in order to connect.
//!
//! An address goes through the launcher, which shows it only to the job. Both a request and its answer are signed
//! with the secret in the acceptor's address, so each side knows that the other belongs to the job.

use std::fmt;

use serde::{Deserialize, Serialize};
use weft_job::packing::pack;
use weft_job::{Job, Secret, host_name};

use crate::verbs::memory::Remote;
use crate::verbs::port::address_of;
use crate::{Fault, Peer};

const KEY: &str = "verbs";

/// Where on the fabric a rank accepts connections.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct FabricAddress {
    /// A GID, or for RDMA CM an IP address in the same form.
    pub gid: [u8; 16],
    /// A datagram queue pair, or for RDMA CM a port.
    pub number: u32,
    pub lid: u16,
    pub mtu: u8,
    /// How many reads at a time the rank answers on a connection.
    pub reads: u8,
}

impl fmt::Display for FabricAddress {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.lid {
            0 => address_of(self.gid).fmt(f),
            lid => write!(f, "LID {lid}"),
        }
    }
}

/// What a rank publishes through the launcher.
#[derive(Serialize, Deserialize)]
pub struct Address {
    pub secret: Secret,
    pub fabric: FabricAddress,
    /// What both ends of a connection must have in common, in words.
    pub terms: String,
    pub host: String,
}

impl Address {
    pub fn new(fabric: FabricAddress, terms: String) -> Result<Address, Fault> {
        Ok(Address { secret: Secret::random()?, fabric, terms, host: host_name() })
    }

    pub fn publish(&self, job: &Job) -> Result<(), Fault> {
        job.put(KEY, self)
    }

    pub fn of(job: &Job, peer: Peer) -> Result<Address, Fault> {
        job.get(peer, KEY)
    }
}

#[derive(Clone, Copy)]
pub enum Role {
    Connector,
    Acceptor,
}

/// The signed part of a request or an answer. Packed, it fits in the 56 bytes that an RDMA CM request carries.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Greeting {
    pub rank: Peer,
    pub keep_alive: Remote,
    signature: [u8; 16],
}

impl Greeting {
    /// Signs a greeting. The signature also covers `rest`, which is whatever else the message holds.
    pub fn new(role: Role, acceptor: &Address, (rank, keep_alive): (Peer, Remote), rest: &[u8]) -> Greeting {
        let text = pack(&(role as u8, rank, keep_alive, rest));
        Greeting { rank, keep_alive, signature: acceptor.secret.sign(&text) }
    }

    pub fn is_genuine(&self, role: Role, acceptor: &Address, rest: &[u8]) -> bool {
        let expected = Greeting::new(role, acceptor, (self.rank, self.keep_alive), rest).signature;
        // As numbers they are compared in one step, whose time tells nothing.
        u128::from_le_bytes(expected) == u128::from_le_bytes(self.signature)
    }
}

#[cfg(test)]
mod tests {
    use weft_job::packing::take;

    use super::*;

    #[test]
    fn a_greeting_is_believed_only_whole_and_by_its_acceptor() {
        let [acceptor, other] =
            [(); 2].map(|()| Address::new(FabricAddress::default(), String::new()).unwrap());
        let longest = Remote { address: u64::MAX, key: u32::MAX };
        let sent = pack(&Greeting::new(Role::Connector, &acceptor, (Peer::MAX, longest), b"rest"));
        let believed = |bytes: &[u8], role, address, rest: &[u8]| {
            take::<Greeting>(&mut &*bytes).is_some_and(|greeting| greeting.is_genuine(role, address, rest))
        };
        assert!(sent.len() <= 56 && believed(&sent, Role::Connector, &acceptor, b"rest"));
        assert!(!believed(&sent, Role::Acceptor, &acceptor, b"rest"));
        assert!(!believed(&sent, Role::Connector, &other, b"rest"));
        assert!(!believed(&sent, Role::Connector, &acceptor, b"best"));
        for changed in 0..sent.len() {
            let mut bytes = sent.clone();
            bytes[changed] ^= 1;
            assert!(!believed(&bytes, Role::Connector, &acceptor, b"rest"));
            assert!(!believed(&sent[..changed], Role::Connector, &acceptor, b"rest"));
        }
    }
}
