//! A rank keeps [`records`] in its own memory and need do nothing else for those who look at it, so it can be read
//! while it computes, is stopped or hangs. Debuggers and `weft inspect` both read them into a [`Snapshot`].

pub mod records;
mod snapshot;
#[cfg(feature = "survey")]
pub mod survey;
pub mod transcript;

pub use snapshot::{
    Calls, Communicator, Members, Memory, Message, Queue, Snapshot, Traffic, Unreadable, Wait,
};
