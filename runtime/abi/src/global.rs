//! The wrapper for state that the whole process shares. The core has no globals, so they are all in this crate.

use std::ops::Deref;

/// A static whose contents need not be thread-safe, since one thread at a time is inside MPI.
pub struct Global<T>(T);

// SAFETY: `edge::call` lets one thread in at a time: by its lock or, below MPI_THREAD_MULTIPLE, by the program's
// promise. Whoever made the value has promised that it is used nowhere else.
unsafe impl<T> Sync for Global<T> {}

impl<T> Global<T> {
    /// # Safety
    /// The value is used only by a thread that holds the lock, or inside an MPI call that is not stateless.
    pub const unsafe fn new(value: T) -> Global<T> {
        Global(value)
    }
}

impl<T> Deref for Global<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        &self.0
    }
}
