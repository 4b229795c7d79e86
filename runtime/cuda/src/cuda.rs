//! What all contexts share: the driver, the settings and the counters.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use weft_job::{Fault, Job};
use weft_settings::{CUDA_DEFAULT_STREAM, CUDA_IPC, CUDA_RDMA, CUDA_SCRATCH_LIMIT, REPORT};

use crate::mappings::Mappings;
use crate::sys::{CUDA_SUCCESS, Driver, Status};

/// The loaded driver, with this rank's settings and counters.
pub struct Cuda {
    pub driver: Arc<Driver>,
    pub job: Job,
    /// The variant's image of `kernels.cu`.
    pub kernels: *const u8,
    pub waits_for_default_stream: bool,
    pub uses_ipc: bool,
    pub uses_rdma: bool,
    pub mappings: Arc<Mappings>,
    pub scratch_limit: usize,
    pub wants_report: bool,
    pub counters: Counters,
}

#[derive(Default)]
pub struct Counters {
    pub staged_bytes: Cell<usize>,
    pub ipc_copies: Cell<usize>,
    pub ipc_opens: Cell<usize>,
    pub packing_kernels: Cell<usize>,
    pub reducing_kernels: Cell<usize>,
}

impl Cuda {
    pub fn open(job: &Job, kernels: *const u8) -> Result<Rc<Cuda>, Fault> {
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
        }))
    }

    /// Ends the job unless `status` is success.
    pub fn require(&self, action: &str, status: Status) {
        if status != CUDA_SUCCESS {
            self.job.fail(format_args!(
                "cannot {action}: {}; an earlier fault in one of the program's own kernels shows this way too",
                self.driver.explain(status)
            ));
        }
    }

    /// Closes the mappings of other processes' memory, and reports the counters if the user asked.
    pub fn close(&self) {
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
