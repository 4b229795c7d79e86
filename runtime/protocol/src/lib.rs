//! Messages between processes: matching, the eager and rendezvous protocols, flow control, active messages, and the
//! progress engine with its wakers. It knows contexts and peers, and nothing of communicators, windows or files.
//!
//! Only one thread is inside at a time (see [`Gate`]).
#![forbid(unsafe_code)]

mod credit;
mod engine;
mod gate;
mod gpu;
pub mod journal;
mod lane;
mod matching;
mod messaging;
mod peers;
mod pending;
#[cfg(feature = "simulation")]
mod played;
mod signal;
mod slab;
mod status;
mod tasks;
mod transfer;
mod tuner;
mod wire;

pub use engine::{Pending, ProgressEngine, Summons, TaskResult, note_call, poll};
pub use gate::Gate;
pub use lane::Lane;
pub use matching::Pattern;
#[cfg(feature = "fuzz")]
pub use messaging::fuzz;
pub use messaging::{Handler, Message, Messaging, Outbox, Tally};
#[cfg(feature = "simulation")]
pub use played::{PlayedRanks, Protocols};
pub use signal::{Signal, is_noop};
pub use slab::Slab;
pub use status::{Completion, Rank, Status, revoked};
pub use transfer::{Outcome, Unattended};
pub use wire::{ActiveHeader, Envelope};
