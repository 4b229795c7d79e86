//! What the runtime keeps in one of the program's contexts. It all goes with the context, and is never used after.

use std::cell::{Cell, RefCell};
use std::ptr;
use std::rc::Rc;

use weft_datatype::gpu::Place;

use crate::cuda::Cuda;
use crate::kernels::Kernels;
use crate::scratch::Scratch;
use crate::stream::{Current, Stream};
use crate::sys::{CU_EVENT_DISABLE_TIMING, CU_MEMHOSTALLOC_DEVICEMAP, Handle};

/// The length of a chunk. It takes tens of microseconds on the bus, against the few that each copy takes to start.
pub const CHUNK: usize = 512 << 10;

/// A piece of the host's pinned memory. With unified addressing, kernels reach it at the host's address.
#[derive(Clone, Copy)]
pub struct Chunk {
    pub start: *mut u8,
    /// The event that follows the GPU's last use of the chunk.
    pub event: Handle,
}

/// The runtime's stream, kernels and memory in one context.
pub struct Context {
    pub cuda: Rc<Cuda>,

    pub id: u64,
    /// Whether it is a primary context that the runtime keeps alive.
    pub is_retained: Cell<bool>,
    pub stream: Stream,
    pub kernels: Kernels,
    pub idle_chunks: RefCell<Vec<Chunk>>,
    pub scratch: Scratch,
    /// Whether every `cudaMemcpy` in it has arrived when it returns.
    pub syncs_copies: Cell<bool>,
}

impl Context {
    pub fn new(cuda: Rc<Cuda>, handle: Handle, id: u64) -> Rc<Context> {
        Rc::new(Context {
            stream: Stream::new(cuda.clone(), handle),
            cuda,
            id,
            is_retained: Cell::new(false),
            kernels: Kernels::default(),
            idle_chunks: RefCell::default(),
            scratch: Scratch::default(),
            syncs_copies: Cell::new(false),
        })
    }

    /// Makes this the thread's current context, until the result is dropped.
    #[must_use]
    pub fn enter(&self) -> Current<'_> {
        self.stream.enter()
    }

    /// Starts a copy. The context is current.
    ///
    /// # Safety
    /// Both places hold `len` bytes until the copy is complete. If either has a datatype, kernels can reach both.
    pub unsafe fn start_copy(&self, from: &Place, to: &Place, len: usize) {
        // SAFETY: the caller vouches for the places.
        unsafe {
            if from.datatype.is_some() || to.datatype.is_some() {
                self.kernels.start_packing(&self.stream, from, to, len);
            } else {
                self.stream.start_copy(from.base, to.base, len);
            }
        }
    }

    /// Takes an idle chunk, or pins a new one.
    pub fn take_chunk(&self) -> Chunk {
        self.idle_chunks.borrow_mut().pop().unwrap_or_else(|| {
            let cuda = &self.cuda;
            let _current = self.enter();
            let mut start = ptr::null_mut();
            let mut event = ptr::null_mut();
            // SAFETY: both are valid places for the results.
            unsafe {
                cuda.require(
                    "pin memory",
                    cuda.driver.cuMemHostAlloc(&mut start, CHUNK, CU_MEMHOSTALLOC_DEVICEMAP),
                );
                cuda.require(
                    "create an event",
                    cuda.driver.cuEventCreate(&mut event, CU_EVENT_DISABLE_TIMING),
                );
            }
            Chunk { start: start.cast(), event }
        })
    }
}
