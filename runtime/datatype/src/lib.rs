//! Buffers, datatypes and reduction kernels. All `unsafe` on the user's memory is here, in `memory`, behind [`Span`].
//!
//! This is the lowest layer that speaks of MPI, so MPI's errors and attributes are defined here too.
#![deny(unsafe_code)]

pub mod attributes;
mod builtin;
pub mod datatype;
mod error;
pub mod gpu;
mod listing;
#[allow(unsafe_code)]
mod memory;
pub mod op;
#[cfg(test)]
#[allow(unsafe_code)]
mod test_support;

pub use error::{Class, Error, Result};
pub use memory::{Atomic, ScratchPool, Span};

/// An object's index in the table of handles. It is set while the user holds a handle to the object.
pub type HandleIndex = std::cell::Cell<Option<u32>>;
