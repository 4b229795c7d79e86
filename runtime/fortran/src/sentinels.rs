//! `MPI_BOTTOM`, `MPI_STATUS_IGNORE` and the like are variables in common blocks, known by their addresses.
//! A program's own copy of a block takes the place of the library's, so they must never be bound locally.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use crate::constants::*;

pub type RawStatus = [c_int; MPI_F_STATUS_SIZE as usize];

#[repr(C)]
struct Scalars {
    bottom: c_int,
    in_place: c_int,
    status_ignore: RawStatus,
}

std::arch::global_asm!(
    ".comm mpipriv1_, 28, 32",
    ".comm mpipriv2_, 24, 32",
    ".comm mpiprivc_, 2, 32",
    ".comm mpifcmb5_, 4, 32",
    ".comm mpifcmb9_, 4, 32",
    ".comm mpifcmba_, 4, 32",
);

unsafe extern "C" {
    #[link_name = "mpipriv1_"]
    static mut SCALARS: Scalars;
    #[link_name = "mpipriv2_"]
    static mut STATUSES_IGNORE: RawStatus;
    #[link_name = "mpiprivc_"]
    static mut NO_ARGUMENTS: [c_char; 2];
    #[link_name = "mpifcmb5_"]
    static mut UNWEIGHTED: c_int;
    #[link_name = "mpifcmb9_"]
    static mut WEIGHTS_EMPTY: c_int;
    #[link_name = "mpifcmba_"]
    static mut BUFFER_AUTOMATIC: c_int;

    safe static MPI_UNWEIGHTED: *mut c_int;
    safe static MPI_WEIGHTS_EMPTY: *mut c_int;
    static mut MPI_F_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F_STATUSES_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUS_IGNORE: *mut RawStatus;
    static mut MPI_F08_STATUSES_IGNORE: *mut RawStatus;
}

/// C code compares Fortran's statuses with these, whichever language starts MPI.
#[used]
#[unsafe(link_section = ".init_array")]
static TELL_C: extern "C" fn() = {
    extern "C" fn tell_c() {
        // SAFETY: the loader runs this before anything that reads them.
        unsafe {
            MPI_F_STATUS_IGNORE = &raw mut SCALARS.status_ignore;
            MPI_F08_STATUS_IGNORE = &raw mut SCALARS.status_ignore;
            MPI_F_STATUSES_IGNORE = &raw mut STATUSES_IGNORE;
            MPI_F08_STATUSES_IGNORE = &raw mut STATUSES_IGNORE;
        }
    }
    tell_c
};

#[inline(always)]
pub fn buffer(address: *mut c_void) -> *mut c_void {
    // SAFETY: only addresses are taken.
    let (bottom, in_place) = unsafe { (&raw mut SCALARS.bottom, &raw mut SCALARS.in_place) };
    match address.cast() {
        it if it == bottom => MPI_BOTTOM as *mut c_void,
        it if it == in_place => MPI_IN_PLACE as *mut c_void,
        it if it == &raw mut BUFFER_AUTOMATIC => MPI_BUFFER_AUTOMATIC as *mut c_void,
        _ => address,
    }
}

/// Turns C's `MPI_BUFFER_AUTOMATIC`, which a detach returns, back into Fortran's.
pub unsafe fn restore_automatic(detached: *mut *mut c_void) {
    // SAFETY: it is the caller's `C_PTR`.
    unsafe {
        if *detached == MPI_BUFFER_AUTOMATIC as *mut c_void {
            *detached = (&raw mut BUFFER_AUTOMATIC).cast();
        }
    }
}

/// Either sentinel serves for one status or for many, as in C.
#[inline(always)]
pub fn status(status: *mut RawStatus) -> *mut RawStatus {
    // SAFETY: only an address is taken.
    let single = unsafe { &raw mut SCALARS.status_ignore };
    let is_ignored = status == single || ptr::eq(status, &raw const STATUSES_IGNORE);
    if is_ignored { MPI_STATUS_IGNORE as *mut RawStatus } else { status }
}

/// The way back, for a callback.
pub fn status_for_fortran(status: *mut RawStatus) -> *mut RawStatus {
    // SAFETY: only an address is taken.
    if status as isize == MPI_STATUS_IGNORE { unsafe { &raw mut SCALARS.status_ignore } } else { status }
}

pub fn weights(weights: *mut c_int) -> *mut c_int {
    match weights {
        it if it == &raw mut UNWEIGHTED => MPI_UNWEIGHTED,
        it if it == &raw mut WEIGHTS_EMPTY => MPI_WEIGHTS_EMPTY,
        _ => weights,
    }
}

/// Either `MPI_ARGV_NULL` or `MPI_ARGVS_NULL`.
pub fn is_no_arguments(array: *const c_char) -> bool {
    let first = (&raw const NO_ARGUMENTS).cast::<c_char>();
    array == first || array == first.wrapping_add(1)
}

/// `MPI_ERRCODES_IGNORE` follows `MPI_STATUSES_IGNORE` in their block.
pub fn error_codes(codes: *mut c_int) -> *mut c_int {
    if codes == (&raw mut STATUSES_IGNORE).wrapping_add(1).cast() { ptr::null_mut() } else { codes }
}
