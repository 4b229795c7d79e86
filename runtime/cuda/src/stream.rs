//! The runtime's own stream in one of the program's contexts, and the driver's plain operations there.

use std::ptr;
use std::rc::Rc;

use crate::cuda::Cuda;
use crate::sys::{CU_STREAM_DEFAULT, CU_STREAM_LEGACY, CU_STREAM_NON_BLOCKING, CUDA_SUCCESS, Handle};

/// The stream that all the runtime's work in a context is on, so that each step follows the one before.
pub struct Stream {
    pub cuda: Rc<Cuda>,
    pub context: Handle,
    pub handle: Handle,
}

/// A guard that keeps a context current on this thread. Any thread may make progress, and its own context, if it has
/// one, must stay as it was.
pub struct Current<'a>(&'a Cuda);

impl<'a> Current<'a> {
    fn push(cuda: &'a Cuda, context: Handle) -> Current<'a> {
        // SAFETY: the context holds memory that is in use.
        cuda.require("enter a buffer's context", unsafe { cuda.driver.cuCtxPushCurrent_v2(context) });
        Current(cuda)
    }
}

impl Drop for Current<'_> {
    fn drop(&mut self) {
        // SAFETY: it undoes the push, and the place for the result is valid.
        self.0.require("leave a context", unsafe { self.0.driver.cuCtxPopCurrent_v2(&mut ptr::null_mut()) });
    }
}

impl Stream {
    pub fn new(cuda: Rc<Cuda>, context: Handle) -> Stream {
        let flags = if cuda.waits_for_default_stream { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let current = Current::push(&cuda, context);
        let mut handle = ptr::null_mut();
        // SAFETY: `handle` is a valid place for the result.
        cuda.require("create a stream", unsafe { cuda.driver.cuStreamCreate(&mut handle, flags) });
        drop(current);
        Stream { cuda, context, handle }
    }

    /// Makes the stream's context this thread's current one, which the other methods need.
    #[must_use]
    pub fn enter(&self) -> Current<'_> {
        Current::push(&self.cuda, self.context)
    }

    /// Starts a copy of contiguous memory.
    ///
    /// # Safety
    /// Both addresses hold `len` bytes until the copy is complete.
    pub unsafe fn start_copy(&self, from: usize, to: usize, len: usize) {
        // SAFETY: the caller vouches for the memory.
        let status = unsafe { self.cuda.driver.cuMemcpyAsync(to, from, len, self.handle) };
        self.cuda.require("copy a GPU buffer", status);
    }

    /// Waits for the program's default stream, before another process or an adapter uses its memory: their work is on
    /// no stream of this context. The context is current.
    pub fn wait_for_program(&self) {
        if self.cuda.waits_for_default_stream {
            // SAFETY: every context has that stream.
            let status = unsafe { self.cuda.driver.cuStreamSynchronize(CU_STREAM_LEGACY) };
            self.cuda.require("wait for the default stream", status);
        }
    }

    /// Waits for all that was started. The context is current.
    pub fn finish(&self) {
        // SAFETY: the stream is this context's.
        self.cuda
            .require("finish work on a GPU", unsafe { self.cuda.driver.cuStreamSynchronize(self.handle) });
    }

    /// Allocates `len` bytes on the GPU. The context is current.
    pub fn allocate(&self, len: usize) -> Option<usize> {
        let mut address = 0;
        // SAFETY: `address` is a valid place for the result.
        (unsafe { self.cuda.driver.cuMemAlloc_v2(&mut address, len) } == CUDA_SUCCESS).then_some(address)
    }

    /// Frees what [`Stream::allocate`] has given, once the stream is idle. The context is current.
    pub fn free(&self, address: usize) {
        self.finish();
        // SAFETY: the stream, which alone used it, is idle.
        self.cuda.require("free GPU memory", unsafe { self.cuda.driver.cuMemFree_v2(address) });
    }
}
