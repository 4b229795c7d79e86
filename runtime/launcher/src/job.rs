//! A planned job. A proxy gets an [excerpt](crate::excerpt) of it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::binding::{Binding, LocalRanks};
use crate::checkpoints::{Checkpoints, Restart};
use crate::hosts::Host;
use crate::options::Inherit;
use crate::output::Streams;
use crate::scheduler::Choices;

const THREADS: &str = "OMP_NUM_THREADS";

pub type Variables = Vec<(OsString, OsString)>;

/// What the proxies are told.
#[derive(Debug, Default, Clone, Serialize, Deserialize)]
pub struct Job {
    /// A name that no other job has, since ranks tell worlds apart by it.
    pub name: String,
    pub programs: Vec<Program>,
    pub hosts: Vec<String>,
    pub host_of_rank: Vec<u32>,
    pub universe_size: u32,
    /// Where the parents of a spawned world wait for it.
    pub parent_port: Option<Vec<u8>>,
    /// The head's variables that do not reach a proxy by inheritance.
    pub forwarded: Variables,
    /// This variant's `lib` folder.
    pub libraries: Option<PathBuf>,
    pub binding: Binding,
    pub streams: Streams,
    /// The first rank that reads standard input.
    pub input_rank: Option<u32>,
    /// The input rank's proxy already has the head's standard input, so it need not be relayed.
    pub input_is_inherited: bool,
    /// How long ranks have between the signal to end and KILL.
    pub grace: Duration,
    /// How long either end of a link to another host bears silence.
    pub host_timeout: Option<Duration>,
    pub checkpoints: Option<Checkpoints>,
}

/// One of the job's programs, which runs on consecutive ranks.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Program {
    pub command: Vec<OsString>,
    /// One more than its highest rank.
    pub end: u32,
    pub app_number: u32,
    pub directory: PathBuf,
    pub search_path: Option<OsString>,
    pub inherit: Inherit,
    pub variables: Variables,
}

impl Job {
    /// Returns the index of the program that a rank runs.
    pub fn program_of(&self, rank: u32) -> usize {
        self.programs.partition_point(|program| program.end <= rank)
    }

    /// Returns a host's ranks in ascending order. It takes a pass over the whole job.
    pub fn ranks_on(&self, host: usize) -> impl Iterator<Item = u32> {
        (0..).zip(&self.host_of_rank).filter(move |(_, on)| **on as usize == host).map(|(rank, _)| rank)
    }

    pub fn reads_input(&self, rank: u32) -> bool {
        self.input_rank == Some(rank) || self.streams.readers.as_ref().is_some_and(|it| it.contains(rank))
    }

    /// Returns a variable as a program has it on this host, whether or not it is passed on.
    pub fn variable(&self, program: usize, name: &str) -> Option<OsString> {
        let mut given = self.forwarded.iter().chain(&self.programs[program].variables);
        given
            .rfind(|(given, _)| given == name)
            .map(|(_, value)| value.clone())
            .or_else(|| std::env::var_os(name))
    }

    /// Gathers what a binding needs to know of one host's ranks.
    pub fn local_ranks(&self, ranks: Vec<u32>) -> LocalRanks {
        let programs = || ranks.chunk_by(|&one, &next| self.program_of(one) == self.program_of(next));
        let threads = |ranks: &[u32]| -> Option<usize> {
            let number = self.program_of(ranks[0]);
            let program = &self.programs[number];
            let setting = self.variable(number, THREADS).filter(|_| program.passes_on(THREADS.as_ref()))?;
            setting.to_str()?.split(',').next()?.parse().ok()
        };
        let threads_per_rank = programs().filter_map(threads).filter(|count| *count > 0).max();
        LocalRanks { per_program: programs().map(<[u32]>::len).collect(), threads_per_rank, ranks }
    }

    pub fn restart(&self) -> Option<&Restart> {
        self.checkpoints.as_ref()?.restart.as_ref()
    }

    pub fn host_of(&self, rank: u32) -> &str {
        self.host_of_rank.get(rank as usize).map_or("", |&host| &self.hosts[host as usize])
    }
}

impl Program {
    /// Whether the program's ranks get this variable, despite options such as `-envnone`.
    pub fn passes_on(&self, name: &OsStr) -> bool {
        let Inherit::Only(listed) = &self.inherit else { return true };
        listed.iter().any(|listed| **listed == *name) || self.variables.iter().any(|(given, _)| given == name)
    }
}

/// What a spawned world inherits from the job of its parents.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Universe {
    pub hosts: Vec<Host>,
    /// How many ranks each host has already.
    pub taken: Vec<(String, u32)>,
    pub launch: Choices,
}
