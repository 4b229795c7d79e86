//! What ranks tell each other in order to connect.
//!
//! An address goes through the launcher, which shows it only to the job. Both a request and its answer are signed
//! with the secret in the acceptor's address, so each side knows that the other belongs to the job.

use std::fmt;

use serde::{Deserialize, Serialize};
use weft_job::packing::pack;
use weft_job::{Job, Secret, host_name};

use crate::verbs::memory::Remote;
use crate::verbs::paths::{Attachment, Outlet, Paths};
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
    /// Its rails, in its own order.
    pub ports: Vec<(FabricAddress, Attachment)>,
    pub host: String,
}

impl Address {
    pub fn new(ports: Vec<(FabricAddress, Attachment)>) -> Result<Address, Fault> {
        Ok(Address { secret: Secret::random()?, ports, host: host_name() })
    }

    pub fn publish(&self, job: &Job) -> Result<(), Fault> {
        job.put(KEY, self)
    }

    pub fn of(job: &Job, peer: Peer) -> Result<Address, Fault> {
        job.get(peer, KEY)
    }

    pub fn paths_from(&self, outlets: &[Outlet]) -> Paths {
        Paths::new(outlets, self.ports.iter().map(|(_, attachment)| *attachment))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kind {
    Request,
    Acceptance,
    /// The acceptor lives, and the connector should ask again. If the generation is higher than the request's, it must
    /// ask for a still higher one.
    Busy,
    /// The acceptor is leaving the job.
    Gone,
}

/// A request or an answer.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Greeting {
    pub kind: Kind,
    pub rank: Peer,
    pub is_stripe: bool,
    /// Which of the pair's connections this is about.
    pub generation: u32,
    /// How many of the sender's packets of messages come before the first on this connection.
    pub acknowledged: u16,
    /// The sender's rail, and how many it has.
    pub rail: u8,
    pub rails: u8,
    pub keep_alive: Remote,
}

/// A greeting with its signature. Packed, it fits in the 56 bytes that an RDMA CM request carries.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Signed {
    pub greeting: Greeting,
    signature: [u8; 16],
}

impl Signed {
    /// Signs a greeting. The signature also covers `rest`, which is whatever else the message holds.
    pub fn new(greeting: Greeting, acceptor: &Secret, rest: &[u8]) -> Signed {
        Signed { greeting, signature: acceptor.sign(&pack(&(greeting, rest))) }
    }

    pub fn is_genuine(&self, acceptor: &Secret, rest: &[u8]) -> bool {
        let expected = Signed::new(self.greeting, acceptor, rest).signature;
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
        let [acceptor, other] = [(); 2].map(|()| Secret::random().unwrap());
        let longest = Greeting {
            kind: Kind::Request,
            rank: Peer::MAX,
            is_stripe: false,
            generation: u32::MAX,
            acknowledged: u16::MAX,
            rail: 7,
            rails: 8,
            keep_alive: Remote { address: u64::MAX, key: u32::MAX },
        };
        let sent = pack(&Signed::new(longest, &acceptor, b"rest"));
        let believed = |bytes: &[u8], secret, rest: &[u8]| {
            take::<Signed>(&mut &*bytes).is_some_and(|signed| signed.is_genuine(secret, rest))
        };
        assert!(sent.len() <= 56 && believed(&sent, &acceptor, b"rest"));
        assert!(!believed(&sent, &other, b"rest"));
        assert!(!believed(&sent, &acceptor, b"best"));
        for changed in 0..sent.len() {
            let mut bytes = sent.clone();
            bytes[changed] ^= 1;
            assert!(!believed(&bytes, &acceptor, b"rest"));
            assert!(!believed(&sent[..changed], &acceptor, b"rest"));
        }
    }
}
