//! Finding a job's ranks, watching them for a moment, and explaining what they do.

pub mod channel;
mod conclusion;
mod processes;
mod report;
mod waits;
mod watch;
mod words;

use serde::{Deserialize, Serialize};

pub use conclusion::Verdict;
pub use processes::{Process, Rank, ranks_here};
pub use report::{Detail, Report};
pub use watch::observe;
pub use words::name_ranks;

use crate::Snapshot;

/// What one rank did while it was watched.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    /// It was in one MPI call throughout, and nothing came.
    Waiting,
    /// It kept testing for something, and may have been computing in between.
    Polling,
    /// Its messages or collectives advanced.
    Communicating,
    Computing,
    Stopped,
}

/// What was seen of one rank.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Observation {
    pub host: String,
    pub pid: u32,
    pub state: State,
    /// Whether it has threads that are not waiting, and that are allowed to call MPI.
    pub has_free_threads: bool,
    /// How many of its messages the snapshot leaves out.
    pub omitted: usize,
    pub snapshot: Snapshot,
}

/// What one host, or several, saw.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Survey {
    pub ranks: Vec<Observation>,
    /// Why something could not be seen.
    pub problems: Vec<String>,
}

impl Survey {
    pub fn add(&mut self, other: Survey) {
        self.ranks.extend(other.ranks);
        self.problems.extend(other.problems);
    }

    /// Returns one report for each world, since a job may spawn others.
    pub fn reports(mut self) -> Vec<Report> {
        let key = |it: &Observation| (it.snapshot.job.clone(), it.snapshot.rank);
        self.ranks.sort_by_cached_key(key);
        // Hosts that are containers on one machine see each other's processes.
        self.ranks.dedup_by_key(|it| key(it));
        let worlds = self.ranks.chunk_by(|one, next| one.snapshot.job == next.snapshot.job);
        worlds.map(|ranks| Report::of(ranks.into(), self.problems.clone())).collect()
    }
}
