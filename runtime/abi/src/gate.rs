//! Whether MPI is running, and whether a call may skip the lock and the checks that come before its work.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed};

use weft_core::Gate;

use crate::process::{engine, process};

/// Whether MPI is running and needs no lock, so that a call has nothing to do before its work.
pub static OPEN: AtomicBool = AtomicBool::new(false);
/// The thread level, from `MPI_Init` on. Any thread may ask for it at any time.
pub static INITIALIZED: OnceLock<c_int> = OnceLock::new();
/// Whether `MPI_Finalize` has returned. Any thread may ask at any time.
pub static FINALIZED: AtomicBool = AtomicBool::new(false);

/// When a procedure may be called.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Only while MPI is running.
    Running,
    /// Also before and after.
    Anytime,
    /// At any time and without the lock, since it uses no MPI object.
    Stateless,
}

pub fn has_session() -> bool {
    process().open_sessions.get() > 0
}

pub fn is_running() -> bool {
    (INITIALIZED.get().is_some() && !FINALIZED.load(Acquire)) || has_session()
}

/// Recomputes [`OPEN`]. Whoever changes one of its conditions calls this.
pub fn refresh() {
    OPEN.store(is_running() && !engine().is_shared() && !process().has_event_listeners.get(), Relaxed);
}

/// Runs a function of the program's. It may start a thread, by making a window or a session, and then the rest of
/// the call that ran it needs the lock.
pub fn call_back<T>(function: impl FnOnce() -> T) -> T {
    let result = function();
    if !OPEN.load(Relaxed) {
        Gate::keep();
    }
    result
}
