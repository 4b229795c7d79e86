//! How a rank finds its job. [`Client`] is the rank's half and [`Server`] the launcher's.
//!
//! The wire protocol is PMI-1, which MPICH's Hydra and Slurm's `pmi2` plugin also speak. Under a PMIx
//! launcher, the client goes through the site's libpmix.

mod backend;
pub mod checkpoint;
mod client;
pub mod descriptors;
mod environment;
mod error;
pub mod mapping;
mod names;
mod place;
mod pmi1;
mod pmix;
mod presence;
mod server;
pub mod spawn;
mod wire;

pub use client::{Client, abort_status};
pub use environment::{OWN_WORLD_SIZE, is_launcher_variable};
pub use error::{Error, Result};
pub use names::{NameAnswer, NameRequest, NameTable};
pub use place::{Naming, Place};
pub use presence::{Presence, SessionRequest};
pub use server::{Job, Request, Server};
pub use wire::{Entry, LONGEST_LINE, from_hex, to_hex};
