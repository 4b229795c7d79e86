//! Buffers in the memory of NVIDIA's GPUs. Only a CUDA variant names [`weft_gpu_cuda`], so the linker drops all of
//! this from the others.
//!
//! Nothing here starts CUDA: it works in the contexts of the buffers that the program gives it.

mod adapters;
mod context;
mod kernels;
mod mappings;
mod memory;
mod pipeline;
mod program_copies;
mod scratch;
mod sharing;
mod sys;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr;
use std::rc::Rc;
use std::sync::Arc;

use weft_core::gpu::{self, DeviceMemory, Gpus};
use weft_core::{Result, ensure};
use weft_settings::{CUDA_DEFAULT_STREAM, CUDA_IPC, CUDA_RDMA, CUDA_SCRATCH_LIMIT, REPORT};
use weft_transport::{Fault, Job};

use context::Context;
use mappings::Mappings;
use memory::Memory;
use sys::{CUDA_SUCCESS, Driver, Handle, Status};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals, reason = "a variant's C file names it")]
pub static weft_gpu_cuda: gpu::Driver =
    gpu::Driver { memory_kinds: "mpi,system,cuda,cuda:device,cuda:managed,cuda:host", open: Cuda::open };

struct Cuda {
    driver: Arc<Driver>,
    job: Job,
    kernels: *const u8,
    waits_for_default_stream: bool,
    uses_ipc: bool,
    uses_rdma: bool,
    mappings: Arc<Mappings>,
    scratch_limit: usize,
    wants_report: bool,
    counters: Counters,
    /// By their numbers. A context that follows `cudaDeviceReset` has the old one's address, but not its number.
    contexts: RefCell<BTreeMap<u64, Rc<Context>>>,
}

#[derive(Default)]
struct Counters {
    staged_bytes: Cell<usize>,
    ipc_copies: Cell<usize>,
    ipc_opens: Cell<usize>,
    packing_kernels: Cell<usize>,
    reducing_kernels: Cell<usize>,
}

impl Cuda {
    fn open(job: &Job, kernels: *const u8) -> Result<Rc<dyn Gpus>, Fault> {
        let driver = Arc::new(Driver::load()?);
        Ok(Rc::new(Cuda {
            driver: driver.clone(),
            job: job.clone(),
            kernels,
            waits_for_default_stream: CUDA_DEFAULT_STREAM.text()? == "wait",
            uses_ipc: CUDA_IPC.text()? == "on",
            uses_rdma: CUDA_RDMA.text()? == "on",
            mappings: Mappings::new(driver)?,
            scratch_limit: CUDA_SCRATCH_LIMIT.number()?.unwrap_or_default(),
            wants_report: REPORT.list()?.iter().any(|report| report == "transports"),
            counters: Counters::default(),
            contexts: RefCell::default(),
        }))
    }

    /// Ends the job unless `status` is success.
    fn require(&self, action: &str, status: Status) {
        if status != CUDA_SUCCESS {
            self.job.fail(format_args!(
                "cannot {action}: {}; an earlier fault in one of the program's own kernels shows this way too",
                self.driver.explain(status)
            ));
        }
    }

    /// It keeps one reference to the context, however often it is asked.
    fn primary_context(self: &Rc<Cuda>, ordinal: c_int) -> Rc<Context> {
        let (mut device, mut handle) = (0, ptr::null_mut());
        // SAFETY: both are valid places for the results.
        unsafe {
            self.require("find a buffer's GPU", self.driver.cuDeviceGet(&mut device, ordinal));
            self.require("use a buffer's GPU", self.driver.cuDevicePrimaryCtxRetain(&mut handle, device));
        }
        let context = self.context(handle);
        if context.is_retained.replace(true) {
            // SAFETY: it undoes the retain above.
            self.require("use a buffer's GPU", unsafe { self.driver.cuDevicePrimaryCtxRelease_v2(device) });
        }
        context
    }

    fn context(self: &Rc<Cuda>, handle: Handle) -> Rc<Context> {
        let mut id = 0;
        // SAFETY: the context holds a buffer that is in use.
        self.require("identify a buffer's context", unsafe { self.driver.cuCtxGetId(handle, &mut id) });
        self.contexts.borrow_mut().entry(id).or_insert_with(|| Context::new(self.clone(), handle, id)).clone()
    }
}

impl Gpus for Cuda {
    fn find(self: Rc<Self>, name: &str, addresses: Range<usize>) -> Result<Box<dyn DeviceMemory>> {
        let allocation = self.driver.allocation_at(addresses.start);
        // A datatype may join several allocations.
        let is_in_one = addresses.end <= allocation.base + allocation.len;
        ensure!(
            is_in_one || self.driver.allocation_at(addresses.end - 1).len > 0,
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
        self.mappings.close(|_| true);
        if self.wants_report {
            let Counters { staged_bytes, ipc_copies, ipc_opens, packing_kernels, reducing_kernels } =
                &self.counters;
            self.job.say(format_args!(
                "cuda: staged_bytes={} ipc_copies={} ipc_opens={} packing_kernels={} reducing_kernels={}",
                staged_bytes.get(),
                ipc_copies.get(),
                ipc_opens.get(),
                packing_kernels.get(),
                reducing_kernels.get()
            ));
        }
    }
}
