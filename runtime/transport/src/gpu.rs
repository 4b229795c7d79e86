//! A GPU's memory, for an adapter that can reach it without the processor.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use weft_settings::{CUDA_CACHE_SECONDS, CUDA_RDMA};

use crate::{Fault, Region};

/// Whether the running variant takes buffers on this host's GPUs.
static IS_EXPECTED: AtomicBool = AtomicBool::new(false);

/// Records whether there may be buffers on a GPU. Call it before the transports start.
pub(crate) fn expect_buffers(is_expected: bool) {
    IS_EXPECTED.store(is_expected, Relaxed);
}

/// Whether an adapter should be made ready for a GPU's memory, which costs some of them time on every message.
pub(crate) fn may_reach_adapters() -> Result<bool, Fault> {
    Ok(IS_EXPECTED.load(Relaxed) && CUDA_RDMA.text()? == "on")
}

/// Returns how long an unused mapping or registration is kept. Either keeps freed memory on its GPU.
pub fn gpu_idle_limit() -> Result<Duration, Fault> {
    Ok(Duration::from_secs(CUDA_CACHE_SECONDS.number()?.unwrap_or_default() as u64))
}

/// One allocation on a GPU, as an adapter needs to know it.
pub trait GpuAllocation {
    /// Returns a number that no other allocation of this process ever has, even one at the same address.
    fn id(&self) -> u64;

    /// Returns CUDA's number for its GPU.
    fn device(&self) -> i32;

    /// Exports these whole pages as a dma-buf, if the GPU's driver can make one.
    fn export(&self, pages: Range<usize>) -> Option<OwnedFd>;
}

/// A region of a GPU's memory, which the processor cannot touch.
#[derive(Clone, Copy)]
pub struct GpuRegion<'a> {
    pub region: Region,
    pub allocation: &'a dyn GpuAllocation,
}
