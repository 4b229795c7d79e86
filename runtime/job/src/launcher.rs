//! The connection to the launcher, which the threads of a process share.

use std::sync::{Mutex, MutexGuard, PoisonError};

use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_pmi::Client;

use crate::{Fault, Peer, packing};

/// The launcher's client, behind a lock that is held for one request at a time.
pub struct Launcher(Mutex<Client>);

impl Launcher {
    pub fn new(client: Client) -> Launcher {
        Launcher(Mutex::new(client))
    }

    pub fn lock(&self) -> MutexGuard<'_, Client> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Fault> {
        Ok(self.lock().put(key, &packing::pack(value))?)
    }

    pub fn get<T: DeserializeOwned>(&self, peer: Peer, key: &str) -> Result<T, Fault> {
        let bytes = self.lock().get(peer, key)?;
        packing::unpack_from(peer, &bytes)
    }
}

/// Returns the name that the kernel has for this host.
pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}
