//! Finds out which of the program's buffers are in a GPU's memory.
//!
//! A buffer is looked at only if it is at least [`LOOK_FROM`] long, so the others cost one comparison. A CUDA variant
//! looks at all on a host with NVIDIA's driver, and at none elsewhere. A plain variant looks at long ones, to refuse
//! them; a short one is found by the fault that it causes.

mod fault;
mod probe;

use std::ffi::{CStr, c_char};
use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use weft_core::datatype::Datatype;
use weft_core::gpu::{Device, Driver, HOST_MEMORY_KINDS};
use weft_core::{Result, error};
// Only the variant's C file refers to it.
use weft_cuda as _;
use weft_transport::Variant;

use crate::constants::MPI_BYTE;
use crate::handles::Object;
use crate::process::process;
use crate::system;
use probe::{Kind, Probe};

/// The shortest buffer that a plain variant checks. Shorter messages are always copied by the processor. Longer ones
/// may go to the kernel or an adapter instead.
const PLAIN_LOOKS_FROM: usize = 64 << 10;

/// The shortest buffer that is checked.
static LOOK_FROM: AtomicUsize = AtomicUsize::new(usize::MAX);

unsafe extern "C" {
    static weft_variant_gpu: *const std::ffi::c_void;
    static weft_variant_kernels: u8;
    static weft_variant_gpu_advice: c_char;
}

fn driver() -> Option<&'static Driver> {
    // SAFETY: the variant's C file defines it as a driver's address, or null.
    unsafe { weft_variant_gpu.cast::<Driver>().as_ref() }
}

pub fn is_supported() -> bool {
    driver().is_some()
}

/// Returns the value of `mpi_memory_alloc_kinds`.
pub fn memory_kinds() -> &'static str {
    driver().map_or(HOST_MEMORY_KINDS, |driver| driver.memory_kinds)
}

/// Returns the message that tells the user of a plain variant what to do about a GPU buffer.
fn refusal() -> String {
    // SAFETY: the variant's C file defines it as a string.
    let advice = unsafe { CStr::from_ptr(&raw const weft_variant_gpu_advice) }.to_string_lossy();
    let stay = "WEFT_PROGRAM_MPI=own leaves another MPI's program on that MPI";
    format!("{} has no CUDA support; {advice}. {stay}", system::variant_name())
}

/// Returns what the transports need to know of this variant.
pub fn variant() -> Variant<'static> {
    let has_gpu = is_supported() && Probe::load().is_some();
    Variant { name: system::variant_name(), drivers: system::variant_transports(), has_gpu }
}

/// Decides which buffers are checked from now on.
pub fn start() {
    if !is_supported() {
        fault::explain_faults();
        LOOK_FROM.store(PLAIN_LOOKS_FROM, Relaxed);
    } else if Probe::load().is_some() {
        LOOK_FROM.store(1, Relaxed);
    }
}

/// Returns whether the program has started CUDA, whatever the variant.
pub fn is_in_use() -> bool {
    Probe::finds_cuda_started()
}

pub fn stop() {
    if let Some(gpus) = process().gpus.get() {
        gpus.close();
    }
}

/// Returns whether a buffer of this length must be checked with [`find`].
#[inline(always)]
pub fn is_worth_a_look(len: usize) -> bool {
    len >= LOOK_FROM.load(Relaxed)
}

/// As [`find`], for the buffer called `name`, which holds `count` of `datatype`.
#[cold]
#[inline(never)]
pub fn find_array(name: &str, base: usize, count: usize, datatype: &Datatype) -> Result<Option<Device>> {
    let (lowest, reach) = datatype.true_bounds();
    let spread = datatype.extent().wrapping_mul(count as isize - 1);
    let first = base.wrapping_add_signed(lowest).wrapping_add_signed(spread.min(0));
    find(name, first..first.saturating_add(reach as usize).saturating_add(spread.unsigned_abs()))
}

/// Returns the GPU that holds the addresses, if any. In a plain variant such a buffer is an error.
#[inline]
pub fn find(name: &str, addresses: Range<usize>) -> Result<Option<Device>> {
    match (Probe::kind_of(addresses.start), driver()) {
        (Kind::Host, _) | (Kind::Managed, None) => Ok(None),
        (Kind::Device, None) => Err(error!(Buffer, "{name} is in a GPU's memory, and {}", refusal())),
        (_, Some(driver)) => adopt(driver, name, addresses).map(Some),
    }
}

#[inline(never)]
fn adopt(driver: &Driver, name: &str, addresses: Range<usize>) -> Result<Device> {
    let job = process().job.get().expect("no buffer is looked at before the start");
    let open = || (driver.open)(job, &raw const weft_variant_kernels).unwrap_or_else(|fault| job.fail(fault));
    let memory = process().gpus.get_or_init(open).clone().find(name, addresses)?;
    Ok(Device::new(memory, Datatype::find(MPI_BYTE).expect("it is predefined")))
}
