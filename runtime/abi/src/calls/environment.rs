//! The start and end of MPI, its versions, its clock and its memory.

use std::ffi::c_int;
use std::rc::Rc;
use std::sync::atomic::Ordering::Acquire;

use weft_core::{Info, Result, error};

use super::with_length;
use crate::abort::end_job;
use crate::checkpoints;
use crate::constants::*;
use crate::decode::Location;
use crate::gate::{FINALIZED, INITIALIZED};
use crate::lifecycle;
use crate::system;

pub fn init() -> Result<()> {
    lifecycle::start_world(MPI_THREAD_SINGLE)
}

pub fn init_thread(required: c_int) -> Result<c_int> {
    lifecycle::start_world(required).map(|()| required)
}

pub fn finalize() -> Result<()> {
    lifecycle::end_world()
}

pub fn abort(code: c_int) -> Result<()> {
    end_job(code, format_args!("MPI_Abort was called with code {code}"))
}

pub fn initialized() -> Result<bool> {
    Ok(INITIALIZED.get().is_some())
}

pub fn finalized() -> Result<bool> {
    Ok(FINALIZED.load(Acquire))
}

pub fn query_thread() -> Result<c_int> {
    Ok(*INITIALIZED.get().unwrap_or(&MPI_THREAD_SINGLE))
}

pub fn is_thread_main() -> Result<bool> {
    Ok(lifecycle::IS_MAIN_THREAD.get())
}

pub fn get_version() -> Result<(c_int, c_int)> {
    Ok((MPI_VERSION, MPI_SUBVERSION))
}

/// Describes the library. Software picks an ABI by how the text begins. MPI.jl allows nothing after MPICH's number but
/// letters and a newline.
pub fn get_library_version() -> Result<(Vec<u8>, usize)> {
    let (start, abi) = cfg_select! {
        abi = "mpich" => { (concat!("MPICH Version:      ", env!("MPICH_RELEASE"), "Weft\n"), "MPICH") }
        abi = "open-mpi" => { (concat!("Open MPI v", env!("OPEN_MPI_RELEASE"), ", package: "), "Open MPI") }
        _ => { ("", "standard") }
    };
    let text = format!("{start}Weft {} ({}, {abi} ABI)", env!("CARGO_PKG_VERSION"), system::variant_name());
    Ok(with_length(text, MPI_MAX_LIBRARY_VERSION_STRING))
}

pub fn get_processor_name() -> Result<(Vec<u8>, usize)> {
    Ok(with_length(weft_job::host_name(), MPI_MAX_PROCESSOR_NAME))
}

pub fn get_hw_resource_info() -> Result<Rc<Info>> {
    Ok(super::resources::describe())
}

pub fn wtime() -> f64 {
    system::seconds()
}

pub fn wtick() -> f64 {
    1e-9
}

/// Does nothing. It is there for profilers to intercept.
pub fn pcontrol(_level: c_int) -> Result<()> {
    Ok(())
}

pub fn alloc_mem(size: isize, hints: Option<Rc<Info>>) -> Result<usize> {
    let size = usize::try_from(size).map_err(|_| error!(Arg, "size is {size}; it must be zero or more"))?;
    let asked = hints.and_then(|hints| hints.get(b"mpi_minimum_memory_alignment"));
    let alignment = asked.and_then(|text| str::from_utf8(&text).ok()?.parse::<usize>().ok());
    let alignment = alignment.filter(|it| it.is_power_of_two()).unwrap_or(1);
    // A checkpoint closes the host's shared memory, and a memory checker follows only the C library's allocations.
    let may_be_mapped = !checkpoints::are_taken() && !system::has_memory_checker();
    let mapped = may_be_mapped.then(|| weft_transport::allocate_mapped(size, alignment)).flatten();
    mapped
        .or_else(|| system::allocate(size, alignment))
        .ok_or_else(|| error!(NoMemory, "{size} bytes cannot be allocated"))
}

pub fn free_mem(base: Location) -> Result<()> {
    if !weft_transport::free_mapped(base.address() as usize) {
        base.free();
    }
    Ok(())
}
