//! This process's place in its job.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use rustix::rand::{GetRandomFlags, getrandom};
use weft_pmi::Client;

use crate::names::NameService;
use crate::{Context, Fault, Peer};

/// A shared handle on the connection to the launcher.
#[derive(Clone)]
pub struct Job {
    pub rank: Peer,
    pub size: u32,
    /// The threads that serve spawned worlds use it too.
    launcher: Arc<Mutex<Client>>,
    spawned_job_status: Arc<AtomicU8>,
    is_restarted: Arc<AtomicBool>,
    pub(crate) names: Arc<Mutex<NameService>>,
}

impl Job {
    pub fn join() -> Result<Job, Fault> {
        let launcher = Client::connect()?;
        let (rank, size) = (launcher.rank(), launcher.size());
        let (spawned_job_status, is_restarted, names) = Default::default();
        Ok(Job {
            rank,
            size,
            launcher: Arc::new(Mutex::new(launcher)),
            spawned_job_status,
            is_restarted,
            names,
        })
    }

    pub fn launcher(&self) -> MutexGuard<'_, Client> {
        self.launcher.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The exit status of the first world that this rank spawned and that has failed, or else zero.
    pub fn spawned_job_status(&self) -> u8 {
        self.spawned_job_status.load(Relaxed)
    }

    pub(crate) fn note_failed_spawned_job(&self, status: u8) {
        let _ = self.spawned_job_status.compare_exchange(0, status, Relaxed, Relaxed);
    }

    /// Whether this process has ever been restored from a checkpoint.
    pub(crate) fn is_restarted(&self) -> bool {
        self.is_restarted.load(Relaxed)
    }

    pub fn note_restart(&self) {
        self.is_restarted.store(true, Relaxed);
    }

    /// Ends the whole job because of `cause`.
    #[cold]
    pub fn fail(&self, cause: impl Display) -> ! {
        self.say(cause);
        self.launcher().abort(self.spawned_job_status().max(1).into())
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
