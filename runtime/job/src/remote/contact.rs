//! How a process is known, and reached, outside its own world.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};

use crate::connect::{Address, ConnectionManager, Options, ProcessId, Socket};
use crate::packing::{pack, unpack};
use crate::{Fault, Job, Secret, random_word};

/// The most bytes of its host's name that a contact passes on.
const LONGEST_HOST: usize = 24;

/// A process's identity and address, as remote worlds see them. It holds the secret that lets a process connect, so
/// it is given only to those that may.
#[derive(Clone, Serialize, Deserialize)]
pub struct Contact {
    pub(super) address: Address,
    pub(super) world: u64,
    pub(super) rank: u32,
    /// The number of its host, within its own world.
    pub(super) host: u32,
}

/// Derives the number that identifies a process between worlds, where ranks repeat.
fn id_of(secret: Secret) -> ProcessId {
    secret.digest(b"number")
}

impl Contact {
    /// The most characters in [`Contact::text`]. That leaves room in a port name for the port's own number.
    pub const LONGEST: usize = 232;

    /// Starts to accept connections from remote worlds. Returns the contact that they need, and the manager.
    pub fn listen<S: Socket>(job: &Job, options: &Options) -> Result<(Contact, ConnectionManager<S>), Fault> {
        let secret = Secret::random()?;
        let manager = ConnectionManager::start(id_of(secret), None, secret, options)?;
        let launcher = job.launcher();
        let world = match launcher.job_name() {
            "" => random_word()?,
            name => Secret::PUBLIC.digest(name.as_bytes()),
        };
        let host = launcher.host_of(job.rank);
        Ok((Contact { world, rank: job.rank, host, address: manager.address.clone() }, manager))
    }

    pub(super) fn id(&self) -> ProcessId {
        id_of(self.address.secret)
    }

    /// Spells the contact as one word. The worst IP addresses are left out if they do not fit.
    pub fn text(&self) -> String {
        let mut shortened = self.clone();
        shortened.address.host.truncate(self.address.host.floor_char_boundary(LONGEST_HOST));
        loop {
            let text = URL_SAFE_NO_PAD.encode(pack(&shortened));
            if text.len() <= Contact::LONGEST || shortened.address.ip_addresses.pop().is_none() {
                return text;
            }
        }
    }

    /// Reads what [`Contact::text`] has written.
    pub fn parse(text: &str) -> Option<Contact> {
        unpack(&URL_SAFE_NO_PAD.decode(text).ok()?)
    }
}

#[cfg(test)]
mod tests {
    use std::net::IpAddr;

    use super::*;

    fn longest() -> Contact {
        let address = Address {
            host: "n/œ ud".repeat(20),
            network: u64::MAX,
            secret: Secret::from_bytes([0xfe; 16]),
            port: u16::MAX,
            ip_addresses: (0..20).map(|last| IpAddr::from([0xfff0 + last / 2; 8])).collect(),
        };
        Contact { world: u64::MAX, rank: u32::MAX, host: u32::MAX, address }
    }

    #[test]
    fn the_longest_contact_fits_and_keeps_its_best_addresses() {
        let text = longest().text();
        assert!(text.len() <= Contact::LONGEST && !text.contains(['/', ' ']), "{text}");
        let read = Contact::parse(&text).unwrap();
        assert_eq!((read.world, read.rank, read.address.secret.to_bytes()), (u64::MAX, u32::MAX, [0xfe; 16]));
        assert_eq!(read.address.ip_addresses, longest().address.ip_addresses[..5]);
    }

    #[test]
    fn a_contact_that_is_cut_short_or_lengthened_is_refused() {
        let text = longest().text();
        assert!((0..text.len()).all(|len| Contact::parse(&text[..len]).is_none()));
        assert!(Contact::parse(&format!("{text}AAAA")).is_none());
    }
}
