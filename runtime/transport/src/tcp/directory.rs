//! How the transport finds and names its peers, which differs between a job's own ranks and remote worlds.

use weft_job::Job;
use weft_job::connect::{ADDRESS_KEY, Address, ProcessId};

use crate::{Fault, Peer};

/// The peers of one TCP transport. The provided methods suit the ranks of one job.
pub trait Directory {
    fn address(&self, peer: Peer) -> Result<Address, Fault>;

    /// Writes a warning for the user.
    fn say(&self, message: &str);

    /// Names `peer` for a message.
    fn describe(&self, peer: Peer) -> String {
        match self.address(peer) {
            Ok(address) => format!("rank {peer} on {}", address.host),
            Err(_) => format!("rank {peer}"),
        }
    }

    /// Returns the number by which `peer` identifies itself when it connects.
    fn id(&self, peer: Peer) -> ProcessId {
        peer.into()
    }

    /// Returns the peer that identifies itself by `id`.
    fn peer(&self, id: ProcessId) -> Peer {
        id as Peer
    }
}

impl Directory for Job {
    fn address(&self, peer: Peer) -> Result<Address, Fault> {
        self.get(peer, ADDRESS_KEY)
    }

    fn say(&self, message: &str) {
        Job::say(self, message);
    }
}
