//! Decides which MPI library a program loads: the variant's, or the one that it was linked to.
//!
//! `mpiexec` asks before it starts a rank, the variant's preloaded library asks before each `exec` and `dlopen`, and
//! `weft doctor` asks in order to explain. Files are only read, never run. Paths and names are bytes, since this
//! code also runs inside other people's programs, where there is no `std`.
#![no_std]

extern crate alloc;
#[cfg(test)]
extern crate std;

mod cache;
pub mod choice;
pub mod elf;
pub mod environment;
pub mod files;
pub mod names;
pub mod notice;
pub mod program;
pub mod stub;
pub mod tree;
pub mod variant;

use alloc::borrow::Cow;
use alloc::string::String;

/// The setting that leaves programs on their own MPI, as a user types it.
pub const STAY: &str = "WEFT_PROGRAM_MPI=own";

/// A path or a name, for a message.
pub fn text(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}
