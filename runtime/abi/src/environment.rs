//! The contents of `MPI_INFO_ENV`.

use std::ffi::c_int;
use std::os::unix::ffi::OsStrExt;

use weft_core::Info;

use crate::constants::*;
use crate::gate::INITIALIZED;
use crate::gpu;
use crate::process::process;

/// The thread levels, each with its spelling as an info value.
pub const LEVELS: [(c_int, &str); 4] = [
    (MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"),
    (MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"),
    (MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"),
    (MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"),
];

pub fn level_name(level: c_int) -> &'static str {
    LEVELS.iter().find(|(known, _)| *known == level).map_or("", |(_, name)| name)
}

/// Sets the keys that a process knows by itself, which are the same before, during and after MPI.
pub fn describe_process(info: &Info) {
    let words: Vec<_> = std::env::args_os().collect();
    if let [command, arguments @ ..] = &words[..] {
        info.set(b"command", command.as_bytes());
        if !arguments.is_empty() {
            info.set(b"argv", arguments.join(" ".as_ref()).as_bytes());
        }
    }
    info.set(b"host", weft_job::host_name().as_bytes());
    info.set(b"arch", std::env::consts::ARCH.as_bytes());
    info.set(b"mpi_memory_alloc_kinds", gpu::memory_kinds().as_bytes());
}

/// Adds to that what is known of the job, and the thread level.
pub fn describe(info: &Info) {
    describe_process(info);
    if let Some(job) = process().job.get() {
        info.set(b"maxprocs", job.size.to_string().as_bytes());
    }
    if let Some(level) = INITIALIZED.get() {
        info.set(b"thread_level", level_name(*level).as_bytes());
    }
}
