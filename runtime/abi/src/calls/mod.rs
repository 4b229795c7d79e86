//! The procedures' bodies: one module for each chapter of the API table, one function for each procedure or family.
//! A body takes the decoded inputs and returns the outputs, both in the order of the C parameters.
#![allow(clippy::too_many_arguments, reason = "MPI fixes the parameters")]

pub mod attributes;
pub mod buffers;
pub mod checkpoints;
pub mod collectives;
pub mod communicators;
pub mod control_variables;
pub mod datatype_queries;
pub mod datatypes;
pub mod dynamic;
pub mod environment;
pub mod errors;
pub mod events;
#[cfg(not(abi = "standard"))]
pub mod failures;
pub mod file_access;
pub mod files;
pub mod gpus;
pub mod groups;
pub mod info;
pub mod languages;
pub mod neighbourhood;
pub mod one_sided;
pub mod packing;
pub mod partitioned;
pub mod performance_variables;
pub mod point_to_point;
pub mod reductions;
pub mod requests;
mod resources;
pub mod sessions;
pub mod status;
pub mod tools;
pub mod topologies;
pub mod windows;

/// An info argument, which may be `MPI_INFO_NULL`.
type Hints = Option<std::rc::Rc<weft_core::Info>>;

/// Cuts a string to fit `room` with its terminator, and returns it with its length.
fn with_length(text: impl Into<Vec<u8>>, room: std::ffi::c_int) -> (Vec<u8>, usize) {
    let mut text = text.into();
    text.truncate(room as usize - 1);
    let len = text.len();
    (text, len)
}
