//! What can go wrong between a rank and its launcher, in words for the user.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    #[error(
        "{variable}={value} says that this process is one of several started by {launcher}, \
         but {mismatch}; {fix}, or unset {variable} to run it alone"
    )]
    ForeignLauncher {
        variable: &'static str,
        value: String,
        launcher: &'static str,
        mismatch: String,
        fix: &'static str,
    },
    #[error(
        "the launcher set {variable} to {value:?}, which is not {expected}; start the program with Weft's mpiexec"
    )]
    Variable { variable: &'static str, value: String, expected: &'static str },
    #[error("the connection to the launcher is lost: {0}")]
    Lost(#[from] io::Error),
    #[error("the launcher answered {request} with {answer:?}")]
    Refused { request: String, answer: String },
    #[error("{call} failed: {reason}")]
    Pmix { call: &'static str, reason: String },
    #[error(
        "the launcher speaks PMIx, but {0}; set WEFT_PMIX_LIBRARY to the libpmix that goes with it, \
         or use srun --mpi=pmi2 or Weft's mpiexec"
    )]
    NoPmix(String),
    #[error("{0:?} is not a PMI-1 message")]
    Malformed(String),
    #[error("rank {rank} published nothing under {key:?} before the last barrier")]
    Missing { rank: u32, key: String },
    #[error("rank {rank} has exited, and this rank needs it")]
    Gone { rank: u32 },
    #[error("rank {rank} has exited or has not started MPI in time, and this rank needs it: {cause}")]
    Unfound { rank: u32, cause: Box<Error> },
    #[error("the port name is longer than this launcher takes; use Weft's mpiexec")]
    LongPort,
    #[error("this process is a fork of a rank and cannot use that rank's connection to the launcher")]
    Forked,
    #[error("the connection to the launcher has been finalized")]
    Finalized,
}
