//! What a `fork` does to registered memory.

use std::sync::Once;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// The first kernel that gives the child of a fork its own copy of every pinned page.
const COPIES_FROM: (u32, u32) = (5, 12);

static FORKS: AtomicU64 = AtomicU64::new(0);

/// What becomes of a registered page when the process forks.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnFork {
    /// The kernel copies it for the child.
    Copied,
    /// The child lacks it, as after `ibv_fork_init`.
    Hidden,
    /// The child shares it, and gets to keep it if the parent writes to it. The device then misses the parent's data.
    Shared,
}

impl OnFork {
    /// Returns what this host's kernel does, by its version. A vendor's kernel may do better.
    pub fn of_kernel() -> OnFork {
        let name = rustix::system::uname();
        let release = name.release().to_string_lossy();
        let mut numbers = release.split(|it: char| !it.is_ascii_digit()).map(|it| it.parse().unwrap_or(0));
        let version = (numbers.next().unwrap_or(0), numbers.next().unwrap_or(0));
        if version >= COPIES_FROM { OnFork::Copied } else { OnFork::Shared }
    }
}

/// Has [`count`] count from now on.
pub fn start_counting() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    static HANDLER: Once = Once::new();
    HANDLER.call_once(|| {
        // SAFETY: the handler only adds to a counter.
        unsafe { libc::pthread_atfork(None, Some(count_fork), None) };
    });
}

/// Returns how often this process has forked. `system`, `popen` and `posix_spawn` copy no pages, and do not count.
#[inline]
pub fn count() -> u64 {
    FORKS.load(Relaxed)
}
