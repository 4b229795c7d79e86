//! Converts Fortran's special values to C's. `MPI_BOTTOM`, `MPI_STATUS_IGNORE` and the like are variables in common
//! blocks, known by their addresses.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crate::RawStatus;
use crate::block_copies::{self, in_primary};
use crate::constants::*;
use crate::family::{handles, places};

unsafe extern "C" {
    static mut MPI_F_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F_STATUSES_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUSES_IGNORE: *mut RawStatus;
}

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        block_copies::note_stack_and_heap();
        // C code compares Fortran's statuses with these, whichever language starts MPI.
        // SAFETY: the loader runs this before anything that reads them.
        unsafe {
            MPI_F_STATUS_IGNORE = places::STATUS_IGNORE.in_classic();
            MPI_F08_STATUS_IGNORE = places::STATUS_IGNORE.in_f08();
            MPI_F_STATUSES_IGNORE = places::STATUSES_IGNORE.in_classic();
            MPI_F08_STATUSES_IGNORE = places::STATUSES_IGNORE.in_f08();
            #[cfg(not(feature = "open-mpi"))]
            places::publish();
        }
    }
    on_load
};

#[inline(always)]
pub fn buffer(address: *mut c_void) -> *mut c_void {
    primary_buffer(in_primary(address))
}

/// Converts the buffer of a transfer between two ranks. With a predefined type no special value is valid there, so the
/// path of short messages does not search for one.
#[inline(always)]
pub fn data(address: *mut c_void, datatype: c_int) -> *mut c_void {
    if handles::is_predefined(datatype) { primary_buffer(address) } else { buffer(address) }
}

#[inline(always)]
fn primary_buffer(address: *mut c_void) -> *mut c_void {
    match address {
        it if places::BOTTOM.is(it) => MPI_BOTTOM as *mut c_void,
        it if places::IN_PLACE.is(it) => MPI_IN_PLACE as *mut c_void,
        #[cfg(not(feature = "open-mpi"))]
        it if places::BUFFER_AUTOMATIC.is(it) => MPI_BUFFER_AUTOMATIC as *mut c_void,
        _ => address,
    }
}

/// Turns C's `MPI_BUFFER_AUTOMATIC`, which a detach returns, back into Fortran's.
#[cfg(not(feature = "open-mpi"))]
pub unsafe fn restore_automatic(detached: *mut *mut c_void) {
    // SAFETY: it is the caller's `C_PTR`.
    unsafe {
        if *detached == MPI_BUFFER_AUTOMATIC as *mut c_void {
            *detached = places::BUFFER_AUTOMATIC.in_f08();
        }
    }
}

/// Converts a status argument. Either sentinel serves for one status or for many, as in C.
#[inline(always)]
pub fn status(status: *mut RawStatus) -> *mut RawStatus {
    let is_ignored = |it| places::STATUS_IGNORE.is(it) || places::STATUSES_IGNORE.is(it);
    if is_ignored(status) || is_ignored(in_primary(status)) {
        MPI_STATUS_IGNORE as *mut RawStatus
    } else {
        status
    }
}

/// Converts C's status argument to Fortran's, for a callback.
pub fn status_for_fortran(status: *mut RawStatus) -> *mut RawStatus {
    if status as isize == MPI_STATUS_IGNORE { places::STATUS_IGNORE.in_f08() } else { status }
}

pub fn weights(weights: *mut c_int) -> *mut c_int {
    let [unweighted, empty] = places::c_weights();
    match in_primary(weights) {
        it if places::UNWEIGHTED.is(it) => unweighted,
        it if places::WEIGHTS_EMPTY.is(it) => empty,
        _ => weights,
    }
}

/// Returns whether an array is `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(array: *const c_char) -> bool {
    let array = in_primary(array.cast_mut());
    places::ARGV_NULL.is(array) || places::ARGVS_NULL.is(array)
}

pub fn error_codes(codes: *mut c_int) -> *mut c_int {
    if places::ERRCODES_IGNORE.is(in_primary(codes)) { ptr::null_mut() } else { codes }
}
