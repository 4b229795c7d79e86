//! A GPU's memory, for an adapter that can reach it without the processor.

use std::ops::Range;
use std::os::fd::OwnedFd;
use std::time::Duration;

use weft_settings::CUDA_CACHE_SECONDS;

use crate::{Fault, Region};

/// A mapping or registration keeps freed memory on its GPU, so one that is unused for this long is given up.
pub fn gpu_idle_limit() -> Result<Duration, Fault> {
    Ok(Duration::from_secs(CUDA_CACHE_SECONDS.number()?.unwrap_or_default() as u64))
}

pub trait GpuAllocation {
    /// No other allocation of this process ever has it, even one at the same address.
    fn id(&self) -> u64;

    /// These whole pages as a dma-buf, if the GPU's driver can make one.
    fn export(&self, pages: Range<usize>) -> Option<OwnedFd>;
}

/// The processor cannot touch it.
#[derive(Clone, Copy)]
pub struct GpuRegion<'a> {
    pub region: Region,
    pub allocation: &'a dyn GpuAllocation,
}
