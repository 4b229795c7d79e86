//! `MPI_BOTTOM`, `MPI_STATUS_IGNORE` and the like are variables in common blocks, known by their addresses.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crate::Handle;
use crate::blocks::{self, ARGUMENTS, ARRAYS, AUTOMATIC, SCALARS, UNWEIGHTED, WEIGHTS_EMPTY, in_primary};
use crate::constants::*;

pub type RawStatus = [c_int; MPI_F_STATUS_SIZE as usize];

// The members' offsets in their blocks, as `sentinels.h` lists them.
const BOTTOM: usize = 0;
const IN_PLACE: usize = size_of::<c_int>();
const STATUS_IGNORE: usize = 2 * size_of::<c_int>();
const STATUSES_IGNORE: usize = 0;
const ERRCODES_IGNORE: usize = size_of::<RawStatus>();

unsafe extern "C" {
    safe static MPI_UNWEIGHTED: *mut c_int;
    safe static MPI_WEIGHTS_EMPTY: *mut c_int;
    static mut MPI_F_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F_STATUSES_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUSES_IGNORE: *mut RawStatus;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        blocks::note_stack_and_heap();
        // C code compares Fortran's statuses with these, whichever language starts MPI.
        // SAFETY: the loader runs this before anything that reads them.
        unsafe {
            MPI_F_STATUS_IGNORE = SCALARS.at(STATUS_IGNORE);
            MPI_F08_STATUS_IGNORE = SCALARS.at(STATUS_IGNORE);
            MPI_F_STATUSES_IGNORE = ARRAYS.at(STATUSES_IGNORE);
            MPI_F08_STATUSES_IGNORE = ARRAYS.at(STATUSES_IGNORE);
        }
    }
    on_load
};

#[inline(always)]
pub fn buffer(address: *mut c_void) -> *mut c_void {
    primary_buffer(in_primary(address))
}

/// The buffer of a transfer between two ranks. With a predefined type no special value is valid there, so the
/// path of short messages does not search for one.
#[inline(always)]
pub fn data(address: *mut c_void, datatype: Handle) -> *mut c_void {
    const KIND_SHIFT: u32 = 30;
    let is_predefined = datatype >> KIND_SHIFT == MPI_INTEGER >> KIND_SHIFT;
    if is_predefined { primary_buffer(address) } else { buffer(address) }
}

#[inline(always)]
fn primary_buffer(address: *mut c_void) -> *mut c_void {
    match address {
        it if it == SCALARS.at(BOTTOM) => MPI_BOTTOM as *mut c_void,
        it if it == SCALARS.at(IN_PLACE) => MPI_IN_PLACE as *mut c_void,
        it if it == AUTOMATIC.at(0) => MPI_BUFFER_AUTOMATIC as *mut c_void,
        _ => address,
    }
}

/// Turns C's `MPI_BUFFER_AUTOMATIC`, which a detach returns, back into Fortran's.
pub unsafe fn restore_automatic(detached: *mut *mut c_void) {
    // SAFETY: it is the caller's `C_PTR`.
    unsafe {
        if *detached == MPI_BUFFER_AUTOMATIC as *mut c_void {
            *detached = AUTOMATIC.at(0);
        }
    }
}

/// Either sentinel serves for one status or for many, as in C.
#[inline(always)]
pub fn status(status: *mut RawStatus) -> *mut RawStatus {
    let is_ignored = |it| it == SCALARS.at(STATUS_IGNORE) || it == ARRAYS.at(STATUSES_IGNORE);
    if is_ignored(status) || is_ignored(in_primary(status)) {
        MPI_STATUS_IGNORE as *mut RawStatus
    } else {
        status
    }
}

/// The way back, for a callback.
pub fn status_for_fortran(status: *mut RawStatus) -> *mut RawStatus {
    if status as isize == MPI_STATUS_IGNORE { SCALARS.at(STATUS_IGNORE) } else { status }
}

pub fn weights(weights: *mut c_int) -> *mut c_int {
    match in_primary(weights) {
        it if it == UNWEIGHTED.at(0) => MPI_UNWEIGHTED,
        it if it == WEIGHTS_EMPTY.at(0) => MPI_WEIGHTS_EMPTY,
        _ => weights,
    }
}

/// Either `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(array: *const c_char) -> bool {
    [ARGUMENTS.at(0), ARGUMENTS.at(1)].contains(&in_primary(array.cast_mut()))
}

pub fn error_codes(codes: *mut c_int) -> *mut c_int {
    if in_primary(codes) == ARRAYS.at(ERRCODES_IGNORE) { ptr::null_mut() } else { codes }
}
