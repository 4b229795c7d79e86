//! The processes of remote worlds: those of spawned jobs, and of jobs that have connected to this one.

mod contact;
mod table;

pub use contact::Contact;
pub use table::{ConnectionTable, PeerState, Tie};
