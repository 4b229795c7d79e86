//! Compares the binary interfaces of two MPI prefixes, of any vendor.
//!
//! The C compiler evaluates the headers: it compiles a probe that names everything they declare, and the
//! probe's object file gives the values, its debug information the types. Nothing of either MPI is run.
#![forbid(unsafe_code)]

mod abi;
mod c_types;
mod compare;
mod compiler;
mod debug_info;
mod error;
mod fortran;
mod header;
mod layout;
mod library;
mod probe;
mod report;

pub use abi::Abi;
pub use compare::compare;
pub use error::Error;
pub use report::{Change, Interface, Kind, Report, Severity, Step};
