//! The processors that the kernel lets a thread run on.

use rustix::thread::{CpuSet, sched_getaffinity};

/// Every processor's number is below this.
pub const MAX_PROCESSORS: u32 = CpuSet::MAX_CPU as u32;

/// Returns the numbers of the processors that this thread may use, in ascending order.
pub fn allowed_processors() -> Vec<u32> {
    let allowed = sched_getaffinity(None).unwrap_or_default();
    (0..MAX_PROCESSORS).filter(|&number| allowed.is_set(number as usize)).collect()
}

/// Builds the mask that `sched_setaffinity` takes for these processors.
pub fn affinity_mask(processors: &[u32]) -> CpuSet {
    let mut mask = CpuSet::new();
    for &processor in processors {
        mask.set(processor as usize);
    }
    mask
}
