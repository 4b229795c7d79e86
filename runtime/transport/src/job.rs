//! This process's place in its job.

use std::cell::{RefCell, RefMut};
use std::fmt::Display;
use std::rc::Rc;

use rustix::rand::{GetRandomFlags, getrandom};
use weft_pmi::Client;

use crate::{Context, Fault, Peer};

/// A shared handle on the connection to the launcher.
#[derive(Clone)]
pub struct Job {
    pub rank: Peer,
    pub size: u32,
    launcher: Rc<RefCell<Client>>,
}

impl Job {
    pub fn join() -> Result<Job, Fault> {
        let launcher = Client::connect()?;
        Ok(Job { rank: launcher.rank(), size: launcher.size(), launcher: Rc::new(RefCell::new(launcher)) })
    }

    pub fn launcher(&self) -> RefMut<'_, Client> {
        self.launcher.borrow_mut()
    }

    /// Ends the whole job because of `cause`.
    #[cold]
    pub fn fail(&self, cause: impl Display) -> ! {
        self.say(cause);
        self.launcher().abort(1)
    }

    /// Writes one line in one piece, so that ranks that share a terminal do not interleave.
    pub fn say(&self, message: impl Display) {
        let line = format!("weft: rank {}: {message}\n", self.rank);
        // Nothing can be done about a closed standard error.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
}

pub fn random_word() -> Result<u64, Fault> {
    let mut bytes = [0; 8];
    getrandom(&mut bytes, GetRandomFlags::empty()).cannot("get random bytes")?;
    Ok(u64::from_ne_bytes(bytes))
}

pub fn host_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// What a started transport needs of its job.
pub(crate) trait Directory {
    /// What `peer` published as `key`.
    fn get(&self, peer: Peer, key: &str) -> Result<Vec<u8>, Fault>;
    fn say(&self, message: &str);
}

impl Directory for Job {
    fn get(&self, peer: Peer, key: &str) -> Result<Vec<u8>, Fault> {
        Ok(self.launcher().get(peer, key)?)
    }

    fn say(&self, message: &str) {
        Job::say(self, message);
    }
}
