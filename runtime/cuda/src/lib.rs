//! Buffers in the memory of NVIDIA's GPUs. Only a CUDA variant names [`weft_gpu_cuda`], so the linker drops all of
//! this from the others.
//!
//! Nothing here starts CUDA: it works in the contexts of the buffers that the program gives it.

mod adapters;
mod context;
mod cuda;
mod kernels;
mod mappings;
mod memory;
mod pipeline;
mod program_copies;
mod scratch;
mod sharing;
mod stream;
mod sys;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;

use weft_datatype::gpu::{self, DeviceMemory, Gpus};
use weft_datatype::{Result, ensure};
use weft_job::{Fault, Job};

use context::Context;
use cuda::Cuda;
use memory::Memory;
use sys::Handle;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals, reason = "a variant's C file names it")]
pub static weft_gpu_cuda: gpu::Driver =
    gpu::Driver { memory_kinds: "mpi,system,cuda,cuda:device,cuda:managed,cuda:host", open: Contexts::open };

/// The program's contexts that the runtime has worked in.
struct Contexts {
    cuda: Rc<Cuda>,
    /// The contexts by their numbers. One that follows `cudaDeviceReset` has the old one's address, but not its number.
    known: RefCell<BTreeMap<u64, Rc<Context>>>,
}

impl Contexts {
    fn open(job: &Job, kernels: *const u8) -> Result<Rc<dyn Gpus>, Fault> {
        Ok(Rc::new(Contexts { cuda: Cuda::open(job, kernels)?, known: RefCell::default() }))
    }

    /// Returns the primary context of a GPU. It keeps one reference to that context, however often it is asked.
    fn primary_context(&self, ordinal: c_int) -> Rc<Context> {
        let mut device = 0;
        let mut handle = ptr::null_mut();
        // SAFETY: both are valid places for the results.
        unsafe {
            self.cuda.require("find a buffer's GPU", self.cuda.driver.cuDeviceGet(&mut device, ordinal));
            self.cuda.require(
                "use a buffer's GPU",
                self.cuda.driver.cuDevicePrimaryCtxRetain(&mut handle, device),
            );
        }
        let context = self.context(handle);
        if context.is_retained.replace(true) {
            // SAFETY: it undoes the retain above.
            self.cuda.require("use a buffer's GPU", unsafe {
                self.cuda.driver.cuDevicePrimaryCtxRelease_v2(device)
            });
        }
        context
    }

    fn context(&self, handle: Handle) -> Rc<Context> {
        let mut id = 0;
        // SAFETY: the context holds a buffer that is in use.
        self.cuda
            .require("identify a buffer's context", unsafe { self.cuda.driver.cuCtxGetId(handle, &mut id) });
        self.known
            .borrow_mut()
            .entry(id)
            .or_insert_with(|| Context::new(self.cuda.clone(), handle, id))
            .clone()
    }
}

impl Gpus for Contexts {
    fn find(self: Rc<Self>, name: &str, addresses: Range<usize>) -> Result<Box<dyn DeviceMemory>> {
        let allocation = self.cuda.driver.allocation_at(addresses.start);
        // A datatype may join several allocations.
        let is_in_one = addresses.end <= allocation.base + allocation.len;
        ensure!(
            is_in_one || self.cuda.driver.allocation_at(addresses.end - 1).len > 0,
            Buffer,
            "{name} begins in a GPU's memory and ends outside it; check its count and datatype"
        );
        let context = match allocation.context.is_null() {
            true => self.primary_context(allocation.ordinal),
            false => self.context(allocation.context),
        };
        match is_in_one {
            true => context.sync_copies_to(&allocation),
            false => context.sync_all_copies(),
        }
        Ok(Box::new(Memory::new(context, allocation)))
    }

    fn close(&self) {
        self.cuda.close();
    }
}
