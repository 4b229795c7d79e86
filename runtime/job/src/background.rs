//! Threads that the runtime starts inside the user's process.

use std::io;
use std::mem::MaybeUninit;
use std::thread::{Builder, JoinHandle};

use weft_settings::float::Untrapped;
use weft_settings::limits;

/// Starts a thread that takes no signals, since those are meant for the program's own threads. Nor does it
/// inherit the program's floating-point traps. An error names the limit that was reached.
pub fn spawn<T: Send + 'static>(
    name: &str,
    work: impl FnOnce() -> T + Send + 'static,
) -> io::Result<JoinHandle<T>> {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is filled before it is read.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let _untrapped = Untrapped::new();
    let thread = Builder::new().name(name.into()).spawn(work);
    // SAFETY: the call above filled `before`.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut()) };
    thread.map_err(|error| io::Error::new(error.kind(), limits::explain_spawn(&error)))
}
