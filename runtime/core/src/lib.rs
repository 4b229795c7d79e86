//! MPI's semantics: communicators, requests, collectives, windows, files and sessions. No number of any ABI appears here
//! or on the wire.
//!
//! The modules stand in this order, and each uses only those before it: the plain objects (`info`, `group` and the
//! like), `engine`, `request`, `comm`, `collective`, `creation`, and then `window` and `file`.
//!
//! Objects are shared through `Rc`, so one that the user has freed lives on while operations use it. Only one
//! thread is inside at a time (see [`Gate`]), and no `RefCell` is borrowed while a user's callback runs.
#![forbid(unsafe_code)]

mod activity;
mod batch;
pub mod collective;
pub mod comm;
mod creation;
mod engine;
pub mod errhandler;
pub mod file;
mod group;
mod info;
mod levels;
mod members;
mod plans;
pub mod request;
mod routing;
#[cfg(test)]
mod scale;
mod seating;
mod send_buffer;
mod session;
#[cfg(test)]
mod simulator;
mod tuning;
pub mod window;
mod words;

pub use engine::{Engine, Meeting};
pub use group::{Comparison, Group};
pub use info::Info;
pub use session::Session;
// The core's interface is made of these types of the layers below it.
pub use weft_datatype::{
    Class, Error, HandleIndex, Result, Span, attributes, datatype, ensure, error, gpu, op,
};
pub use weft_protocol::{Completion, Gate, Rank, Slab, Status, Summons, Tally, journal, note_call};

/// Each of these has an engine receive any messages, and panics if it misbehaves.
#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use weft_protocol::fuzz::*;

    pub use crate::window::fuzz::*;
}

/// Tags run from zero to this.
pub const LARGEST_TAG: i32 = i32::MAX;

/// The number of each handler of active messages.
#[derive(Clone, Copy)]
enum HandlerNumber {
    Windows,
    Files,
}
