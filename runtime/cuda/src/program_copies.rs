//! Makes the program's finished `cudaMemcpy` what MPI reads.
//!
//! From pageable memory or from a GPU, that call may return before its data has arrived. The copy can be on any
//! thread's own default stream, which the runtime's stream does not follow.

use std::ffi::c_uint;
use std::ptr;

use crate::context::Context;
use crate::sys::{
    Allocation, CU_CTX_SYNC_MEMOPS, CU_EVENT_DISABLE_TIMING, CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
    CU_STREAM_LEGACY, CUDA_SUCCESS,
};

impl Context {
    /// Waits for such copies to `allocation`, and has later ones wait for their own data. Those matter to persistent
    /// requests and windows, whose buffers are looked at only once.
    pub fn sync_copies_to(&self, allocation: &Allocation) {
        if allocation.syncs_copies() || self.syncs_copies.get() {
            return;
        }
        let driver = &self.cuda.driver;
        let _current = self.enter();
        let yes: c_uint = 1;
        // SAFETY: the attribute is that wide.
        let status = unsafe {
            driver.cuPointerSetAttribute(
                (&raw const yes).cast(),
                CU_POINTER_ATTRIBUTE_SYNC_MEMOPS,
                allocation.base,
            )
        };
        // Memory that was mapped by hand cannot have the attribute.
        if status != CUDA_SUCCESS {
            self.sync_all_copies();
        }
    }

    /// Does what [`Context::sync_copies_to`] does, for all the context's memory.
    pub fn sync_all_copies(&self) {
        if self.syncs_copies.get() {
            return;
        }
        let cuda = &self.cuda;
        let _current = self.enter();
        let driver = &cuda.driver;
        let mut flags = 0;
        let mut event = ptr::null_mut();
        let require = |status| cuda.require("wait for the program's copies", status);
        // SAFETY: the places for the results are valid, and the event is this context's.
        unsafe {
            require(driver.cuCtxGetFlags(&mut flags));
            let status = driver.cuCtxSetFlags.map(|set| set(flags | CU_CTX_SYNC_MEMOPS));
            self.syncs_copies.set(status == Some(CUDA_SUCCESS));
            // Whatever is put on the legacy stream follows the work of every thread's default stream.
            require(driver.cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING));
            require(driver.cuEventRecord(event, CU_STREAM_LEGACY));
            require(driver.cuEventSynchronize(event));
            require(driver.cuEventDestroy_v2(event));
        }
    }
}
