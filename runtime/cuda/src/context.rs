//! What the runtime keeps in one of the program's contexts. It all goes with the context, and is never used after.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use weft_core::gpu::Place;

use crate::Cuda;
use crate::kernels::Kernels;
use crate::pipeline::Chunk;
use crate::scratch::Block;
use crate::sys::{CU_STREAM_DEFAULT, CU_STREAM_LEGACY, CU_STREAM_NON_BLOCKING, Handle};

pub struct Context {
    pub cuda: Rc<Cuda>,
    pub handle: Handle,
    pub id: u64,
    /// Whether it is a primary context that the runtime keeps alive.
    pub is_retained: Cell<bool>,
    /// All the runtime's work is on it, so each step follows the one before.
    pub stream: Handle,
    pub kernels: Kernels,
    pub idle_chunks: RefCell<Vec<Chunk>>,
    pub blocks: RefCell<Vec<Rc<Block>>>,
    /// Whether every `cudaMemcpy` in it has arrived when it returns.
    pub syncs_copies: Cell<bool>,
}

/// The context is this thread's current one until this is dropped. Any thread may make progress, and its own
/// context, if it has one, must stay as it was.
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

impl Context {
    pub fn new(cuda: Rc<Cuda>, handle: Handle, id: u64) -> Rc<Context> {
        let flags = if cuda.waits_for_default_stream { CU_STREAM_DEFAULT } else { CU_STREAM_NON_BLOCKING };
        let (current, mut stream) = (Current::push(&cuda, handle), ptr::null_mut());
        // SAFETY: `stream` is a valid place for the result.
        cuda.require("create a stream", unsafe { cuda.driver.cuStreamCreate(&mut stream, flags) });
        drop(current);
        Rc::new(Context {
            cuda,
            handle,
            id,
            is_retained: Cell::new(false),
            stream,
            kernels: Kernels::default(),
            idle_chunks: RefCell::default(),
            blocks: RefCell::default(),
            syncs_copies: Cell::new(false),
        })
    }

    #[must_use]
    pub fn enter(&self) -> Current<'_> {
        Current::push(&self.cuda, self.handle)
    }

    /// Starts a copy. The context is current.
    ///
    /// # Safety
    /// Both places hold `len` bytes until the copy is complete. If either has a datatype, kernels can reach both.
    pub unsafe fn start_copy(&self, from: &Place, to: &Place, len: usize) {
        // SAFETY: the caller vouches for the places.
        unsafe {
            if from.datatype.is_some() || to.datatype.is_some() {
                return self.start_packing(from, to, len);
            }
            let status = self.cuda.driver.cuMemcpyAsync(to.base, from.base, len, self.stream);
            self.cuda.require("copy a GPU buffer", status);
        }
    }

    /// For memory that another process or an adapter is about to use, since their work is on no stream of this
    /// context. The context is current.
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
            .require("finish work on a GPU", unsafe { self.cuda.driver.cuStreamSynchronize(self.stream) });
    }
}
