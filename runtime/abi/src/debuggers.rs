//! How a debugger or `weft inspect` finds this rank's records.

use std::ptr;

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::mm::{Advice, MapFlags, ProtFlags, madvise, mmap};
use rustix::process::{PTracer, set_ptracer};
use weft_core::Engine;
use weft_debugger::records::{MARKER, Root};

use crate::entry_points::{MPIR_dll_name, weft_debug_root};
use crate::loader;

/// None of it is needed to run, so a failure only leaves the rank unseen.
pub fn announce(engine: &Engine, job: &str) {
    let alone = format!("process-{}", std::process::id());
    let root = (&raw mut weft_debug_root).cast::<Root>();
    // SAFETY: the symbol is room for a root, which this process never reads, and one thread starts MPI.
    unsafe { root.write(engine.root(if job.is_empty() { &alone } else { job })) };

    // The library is its own message-queue library, so the two always agree.
    if let Some(path) = loader::own_library() {
        let (path, name) = (path.as_os_str().as_encoded_bytes(), &raw mut MPIR_dll_name);
        // SAFETY: as above; the path leaves room for the zero that is there already.
        unsafe { ptr::copy_nonoverlapping(path.as_ptr(), name.cast(), path.len().min(LONGEST_PATH - 1)) };
    }

    let _ = memfd_create(format!("{MARKER}{:x}", root.expose_provenance()), MemfdFlags::CLOEXEC).and_then(
        |file| {
            // SAFETY: the mapping is new and is never touched. A forked child is no rank, so it does not get it.
            unsafe {
                let page = mmap(ptr::null_mut(), 1, ProtFlags::empty(), MapFlags::PRIVATE, file, 0)?;
                madvise(page, 1, Advice::LinuxDontFork)
            }
        },
    );
    if !job.starts_with("weft-") {
        // Yama lets only ancestors read a process. This opens it to its owner's other processes, and to nobody else's.
        let _ = set_ptracer(PTracer::Any);
    }
}

pub const LONGEST_PATH: usize = 4096;
