//! The C edge. Generated entry points turn raw arguments into safe values with [`decode`], run a body from
//! [`calls`], and write its results with [`encode`]. A panic cannot unwind out of an `extern "C"` function.
//!
//! Each module imports only those on earlier lines, or earlier on its own:
//!
//! - arguments and the system: `constants`, `argument`, `raw`, `system`, `loader`, `debuggers`
//! - state: `global`, `table`, `user_errors`, `process`, `handles`, `gate`, `abort`, `gpu`
//! - conversions: `encode`, `views`, `decode`
//! - services: `tools`, `window_thread`, `checkpoints`, `environment`, `lifecycle`, `edge`
//! - procedures: `calls`, `shortcuts`, `fortran`, `message_queues`, `entry_points`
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
mod environment;
#[cfg(not(abi = "standard"))]
mod fortran;
mod gate;
mod global;
mod gpu;
mod handles;
mod lifecycle;
mod loader;
mod message_queues;
mod process;
mod progress_thread;
mod raw;
mod shortcuts;
mod system;
mod table;
mod tools;
mod user_errors;
mod views;
mod window_thread;

#[allow(dead_code, reason = "the headers have constants that only programs use")]
mod constants {
    use std::ffi::c_int;

    /// A handle inside the edge. It is an `int` in every ABI; `raw` converts it to and from C's form.
    pub type Handle = c_int;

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
    use crate::edge::{Subject, call};
    use crate::gate::{Access, OPEN};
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
