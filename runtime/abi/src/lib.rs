//! The C edge. Generated entry points turn raw arguments into safe values with [`decode`], run a body from
//! [`calls`], and write its results with [`encode`]. A panic cannot unwind out of an `extern "C"` function.
#![cfg_attr(abi = "open-mpi", allow(dead_code, unused_imports, reason = "it lacks the newest procedures"))]

mod abort;
mod argument;
#[forbid(unsafe_code)]
mod calls;
mod checkpoints;
mod debuggers;
mod decode;
mod edge;
mod encode;
#[cfg(not(abi = "standard"))]
mod fortran;
mod gpu;
mod handles;
mod helper;
mod lifecycle;
mod loader;
mod message_queues;
mod process;
mod raw;
mod shortcuts;
mod system;
mod tools;
mod views;

#[allow(dead_code, reason = "the headers have constants that only programs use")]
mod constants {
    use std::ffi::c_int;

    use crate::handles::Handle;

    include!(concat!(env!("OUT_DIR"), "/constants.rs"));
}

/// Everything exported is in this one module, so that one symbol draws all of it out of the archive.
#[allow(clippy::all, clippy::undocumented_unsafe_blocks, unused, reason = "generated")]
mod entry_points {
    use std::ffi::{c_char, c_int, c_void};

    use weft_core::note_call;
    use weft_debugger::records;

    use crate::argument::{Arg, Array};
    use crate::constants::*;
    use crate::edge::{Access, OPEN, Subject, call};
    use crate::handles::release;
    use crate::raw::{Kind, RawHandle as Handle};
    use crate::views::RawStatus;
    use crate::{calls, decode, encode, shortcuts, tools};

    include!(concat!(env!("OUT_DIR"), "/entry_points.rs"));
    include!("debugger_symbols.rs");
    #[cfg(not(abi = "standard"))]
    include!("vendor_symbols.rs");
    #[cfg(abi = "mpich")]
    include!("mpich_symbols.rs");
    #[cfg(abi = "open-mpi")]
    include!("open_mpi_symbols.rs");
}
