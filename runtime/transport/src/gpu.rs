//! A GPU's memory, for an adapter that can reach it without the processor.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::Duration;

use weft_settings::CUDA_CACHE_SECONDS;

use crate::{Fault, Region};

/// Returns how long an unused mapping or registration is kept. Either keeps freed memory on its GPU.
pub fn gpu_idle_limit() -> Result<Duration, Fault> {
    Ok(Duration::from_secs(CUDA_CACHE_SECONDS.number()?.unwrap_or_default() as u64))
}

/// One allocation on a GPU, as an adapter needs to know it.
pub trait GpuAllocation {
    /// Returns a number that no other allocation of this process ever has, even one at the same address.
    fn id(&self) -> u64;

    /// Exports these whole pages as a dma-buf, if the GPU's driver can make one.
    fn export(&self, pages: Range<usize>) -> Option<OwnedFd>;
}

/// A region of a GPU's memory, which the processor cannot touch.
#[derive(Clone, Copy)]
pub struct GpuRegion<'a> {
    pub region: Region,
    pub allocation: &'a dyn GpuAllocation,
}
