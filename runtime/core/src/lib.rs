//! MPI's semantics. No number of any ABI appears here or on the wire.
//!
//! Objects are shared through `Rc`, so one that the user has freed lives on while operations use it. Only one
//! thread is inside at a time (see [`Gate`]), and no `RefCell` is borrowed while a user's callback runs.
#![deny(unsafe_code)]

pub mod attributes;
pub mod collective;
pub mod comm;
pub mod datatype;
mod engine;
pub mod errhandler;
mod error;
pub mod file;
pub mod gpu;
mod group;
mod info;
mod listed;
#[allow(unsafe_code)]
mod memory;
mod messaging;
pub mod observe;
pub mod op;
pub mod request;
mod session;
#[cfg(test)]
mod simulator;
mod slab;
mod status;
pub mod window;

pub use engine::{Engine, Gate, note_call};
pub use error::{Class, Error, Result};
pub use group::{Comparison, Group};
pub use info::Info;
pub use memory::Span;
pub use messaging::Tally;
pub use session::Session;
pub use slab::Slab;
pub use status::{Completion, Rank, Status};

/// Each has an engine receive any messages, and panics if it misbehaves.
#[cfg(feature = "fuzz")]
pub mod fuzz {
    pub use crate::messaging::fuzz::*;
    pub use crate::window::fuzz::*;
}

/// The place of an object in the table of handles, while the user holds a handle to it.
pub type HandleIndex = std::cell::Cell<Option<u32>>;

/// Tags run from zero to this.
pub const LARGEST_TAG: i32 = i32::MAX;
