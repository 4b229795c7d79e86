//! This process's place in its job.

use std::fmt::Display;
use std::sync::atomic::{AtomicBool, AtomicU8, Ordering::Relaxed};
use std::sync::{Arc, MutexGuard};

use serde::Serialize;
use serde::de::DeserializeOwned;
use weft_pmi::Client;

use crate::launcher::Launcher;
use crate::names::NameService;
use crate::{Fault, Peer};

/// A handle on this process's job. Its clones share one connection to the launcher, and any thread may use them.
#[derive(Clone)]
pub struct Job {
    pub rank: Peer,
    pub size: u32,
    shared: Arc<Shared>,
}

struct Shared {
    launcher: Arc<Launcher>,
    names: NameService,
    spawned_job_status: AtomicU8,
    is_restarted: AtomicBool,
}

impl Job {
    /// Connects to the launcher. A process that has none is a job of one rank.
    pub fn join() -> Result<Job, Fault> {
        Ok(Job::over(Client::connect()?))
    }

    /// Makes one rank of a job that exists only in a simulation. It has no launcher, and [`Job::fail`] panics.
    #[cfg(feature = "simulation")]
    pub fn simulated(rank: Peer, size: u32) -> Job {
        let mut client = Client::alone();
        client.before_abort = || panic!("a simulated rank has ended its job");
        Job { rank, size, ..Job::over(client) }
    }

    fn over(client: Client) -> Job {
        let rank = client.rank();
        let size = client.size();
        let launcher = Arc::new(Launcher::new(client));
        let shared = Shared {
            names: NameService::new(launcher.clone()),
            launcher,
            spawned_job_status: AtomicU8::new(0),
            is_restarted: AtomicBool::new(false),
        };
        Job { rank, size, shared: Arc::new(shared) }
    }

    /// Locks the connection to the launcher. Most other methods lock it too, so hold it only for one request.
    pub fn launcher(&self) -> MutexGuard<'_, Client> {
        self.shared.launcher.lock()
    }

    /// Publishes `value`, such as a transport's address. Peers can read it after the launcher's next barrier or commit.
    pub fn put(&self, key: &str, value: &impl Serialize) -> Result<(), Fault> {
        self.shared.launcher.put(key, value)
    }

    /// Fetches what `peer` has published under `key`, and waits for that if need be.
    pub fn get<T: DeserializeOwned>(&self, peer: Peer, key: &str) -> Result<T, Fault> {
        self.shared.launcher.get(peer, key)
    }

    /// Whether every rank of the job runs on this host.
    pub fn is_on_one_host(&self) -> bool {
        self.launcher().ranks_on_this_host().len() == self.size as usize
    }

    /// Returns the service behind `MPI_Publish_name` and `MPI_Lookup_name`.
    pub fn names(&self) -> &NameService {
        &self.shared.names
    }

    /// Returns the exit status of the first job that this rank spawned and that has failed, or else zero.
    pub fn spawned_job_status(&self) -> u8 {
        self.shared.spawned_job_status.load(Relaxed)
    }

    pub(crate) fn note_failed_spawned_job(&self, status: u8) {
        let _ = self.shared.spawned_job_status.compare_exchange(0, status, Relaxed, Relaxed);
    }

    /// Whether this process has ever been restored from a checkpoint.
    pub fn is_restarted(&self) -> bool {
        self.shared.is_restarted.load(Relaxed)
    }

    /// Records that this process has been restored from a checkpoint.
    pub fn note_restart(&self) {
        self.shared.is_restarted.store(true, Relaxed);
    }

    /// Ends the whole job because of `cause`.
    #[cold]
    pub fn fail(&self, cause: impl Display) -> ! {
        self.say(cause);
        self.launcher().abort(self.spawned_job_status().max(1).into())
    }

    /// Writes one line to standard error in one piece, so that ranks that share a terminal do not interleave.
    pub fn say(&self, message: impl Display) {
        let line = format!("weft: rank {}: {message}\n", self.rank);
        // Nothing can be done about a closed standard error.
        let _ = std::io::Write::write_all(&mut std::io::stderr(), line.as_bytes());
    }
}
