//! Keeps a `fork` from parting this process from the pages that a device has pinned.

use super::sys::{ForkStatus, IBV_FORK_ENABLED, IBV_FORK_UNNEEDED, Ibverbs};
use crate::registration::OnFork;

/// Has libibverbs keep registered pages from a child, unless the kernel copies them, and returns what a fork will do.
/// The first call must come before any memory is registered.
pub fn prepare(api: &Ibverbs) -> OnFork {
    // SAFETY: it takes nothing, and only reads the library's state.
    match ForkStatus::load().map(|status| unsafe { (status.ibv_is_fork_initialized)() }) {
        Ok(IBV_FORK_UNNEEDED) => OnFork::Copied,
        Ok(IBV_FORK_ENABLED) => OnFork::Hidden,
        Err(_) if OnFork::of_kernel() == OnFork::Copied => OnFork::Copied,
        // SAFETY: it refuses if it comes too late.
        _ if unsafe { (api.ibv_fork_init)() } == 0 => OnFork::Hidden,
        _ => OnFork::Shared,
    }
}
