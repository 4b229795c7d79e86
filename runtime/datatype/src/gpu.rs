//! What the runtime asks of a variant's GPU support.

use std::ops::Range;
use std::rc::Rc;

use weft_job::{Fault, Job};

use crate::Result;
pub use crate::memory::{Device, DeviceMemory, Place, Reader, Writer};

/// The value of `mpi_memory_alloc_kinds` in a variant without GPU support.
pub const HOST_MEMORY_KINDS: &str = "mpi,system";

/// A kind of GPU. A variant names the exported `weft_gpu_<name>` static that it holds, if any.
pub struct Driver {
    /// The value of `mpi_memory_alloc_kinds`.
    pub memory_kinds: &'static str,
    pub open: Open,
}

/// The function that opens a driver. It is called when the first GPU buffer is met, with the variant's compiled kernels.
pub type Open = fn(&Job, *const u8) -> Result<Rc<dyn Gpus>, Fault>;

/// The GPUs that this process uses.
pub trait Gpus {
    /// Finds the memory that holds these addresses, of which the first is a GPU's. `name` is the buffer's.
    fn find(self: Rc<Self>, name: &str, addresses: Range<usize>) -> Result<Box<dyn DeviceMemory>>;

    /// Lets go of other processes' memory, and says what was done if the user asked.
    fn close(&self);
}
