//! What a network adapter needs to reach a GPU's memory: GPUDirect RDMA.

use std::ffi::c_int;
use std::ops::Range;
use std::os::fd::{FromRawFd, OwnedFd};

use weft_transport::GpuAllocation;

use crate::memory::Memory;
use crate::sys::{CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, CUDA_SUCCESS};

impl GpuAllocation for Memory {
    fn id(&self) -> u64 {
        self.allocation.id
    }

    fn device(&self) -> i32 {
        self.allocation.ordinal
    }

    fn export(&self, pages: Range<usize>) -> Option<OwnedFd> {
        let driver = &self.context.cuda.driver;
        let _current = self.context.enter();
        let mut file: c_int = -1;
        // SAFETY: that type of handle is a descriptor, which becomes ours.
        unsafe {
            let status = driver.cuMemGetHandleForAddressRange(
                (&raw mut file).cast(),
                pages.start,
                pages.len(),
                CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD,
                0,
            );
            (status == CUDA_SUCCESS).then(|| OwnedFd::from_raw_fd(file))
        }
    }
}
