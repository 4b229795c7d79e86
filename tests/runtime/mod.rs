//! The MPI library, through real programs.

pub mod abi;
pub mod abort;
mod corners;
mod files;
mod files_parallel;
mod host;
mod hosts;
mod interface;
mod machine;
mod progress;
mod resources;
mod sanitizers;
mod semantics;
mod stress;
mod windows;

use std::path::PathBuf;

use crate::support::{Scratch, checkout, install};

fn source(name: &str) -> PathBuf {
    checkout("tests/runtime").join(name)
}

/// The arguments that make every floating-point exception in a program fatal.
pub const TRAPS: [&str; 2] = [concat!(env!("CARGO_MANIFEST_DIR"), "/tests/runtime/traps.c"), "-lm"];

fn build(scratch: &Scratch, name: &str) -> PathBuf {
    install().compile(scratch, &source(name), &["-O2", "-Wall", "-Wextra", "-Werror", "-pthread"])
}
