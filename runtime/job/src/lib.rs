//! A process's place in its job, on top of the launcher's protocol: who it is, how it exchanges addresses with its
//! peers, how it spawns and reaches other worlds, and the names that it publishes.
//!
//! The transports stand on this crate. It makes authenticated TCP connections, but carries no MPI message.

pub mod background;
pub mod connect;
mod fault;
#[cfg(feature = "fuzz")]
pub mod fuzz;
pub mod interfaces;
mod job;
mod join;
mod launcher;
mod names;
mod oversubscription;
pub mod packing;
mod profile;
mod remote;
mod secret;
mod sleep;
mod spawn;
pub mod stop_probe;

pub use fault::{Context, DeferredFault, Fault};
pub use job::Job;
pub use join::JoinExchange;
pub use launcher::host_name;
pub use oversubscription::ProcessorCensus;
pub use profile::Profile;
pub use remote::{ConnectionTable, Contact, PeerState, Tie};
pub use secret::{Secret, random_word};
pub use sleep::{Alarm, Sleep, Wake};
pub use spawn::{SpawnStatus, SpawnedJobs};
pub use weft_pmi::spawn::Program;
pub use weft_pmi::{Place, Presence, checkpoint};

/// A process, by its rank in the job. Higher numbers stand for the processes in the [`ConnectionTable`].
pub type Peer = u32;
