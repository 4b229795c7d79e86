//! The procedures that only Fortran has.

use std::ffi::{c_int, c_void};

use crate::constants::{MPI_ERR_CONVERSION, MPI_SUCCESS};
#[cfg(not(feature = "open-mpi"))]
pub use crate::family::builtin::*;
use crate::integers::set_ierror;

type Unused = *mut c_void;

/// `MPI_F_sync_reg`, which does its work by being a call that the compiler cannot see into.
pub unsafe fn sync_reg(_buffer: Unused) {}

pub unsafe fn duplicate<Word: Copy>(
    _object: Unused,
    _keyval: Unused,
    _state: Unused,
    value_in: *mut Word,
    value_out: *mut Word,
    flag: *mut c_int,
    ierror: *mut c_int,
) {
    // SAFETY: they are the caller's variables.
    unsafe { (*value_out, *flag, *ierror) = (*value_in, 1, MPI_SUCCESS) }
}

pub unsafe fn copy_nothing(
    _object: Unused,
    _keyval: Unused,
    _state: Unused,
    _value_in: Unused,
    _value_out: Unused,
    flag: *mut c_int,
    ierror: *mut c_int,
) {
    // SAFETY: they are the caller's variables.
    unsafe { (*flag, *ierror) = (0, MPI_SUCCESS) }
}

pub unsafe fn delete_nothing(_: Unused, _: Unused, _: Unused, _: Unused, ierror: *mut c_int) {
    // SAFETY: it is the caller's variable.
    unsafe { *ierror = MPI_SUCCESS }
}

/// `MPI_CONVERSION_FN_NULL`, which stands for the absence of a function, so calling it is a mistake.
pub unsafe fn convert_nothing(
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    _: Unused,
    ierror: *mut c_int,
) {
    // SAFETY: it is the caller's variable.
    unsafe { *ierror = MPI_ERR_CONVERSION }
}

pub unsafe fn equal(left: *mut c_int, right: *mut c_int) -> c_int {
    // SAFETY: they are the caller's handles.
    unsafe { (*left == *right).into() }
}

pub unsafe fn unequal(left: *mut c_int, right: *mut c_int) -> c_int {
    // SAFETY: they are the caller's handles.
    unsafe { (*left != *right).into() }
}

/// `MPI_Sizeof`, for the types of one size.
pub unsafe fn size_is<const BYTES: c_int>(_variable: Unused, size: *mut c_int, ierror: *mut c_int) {
    // SAFETY: they are the caller's variables.
    unsafe {
        *size = BYTES;
        set_ierror(ierror, MPI_SUCCESS);
    }
}

pub unsafe fn copy<const BYTES: usize>(from: *mut [u8; BYTES], to: *mut [u8; BYTES]) {
    // SAFETY: they are the caller's variables, of a type that has this size.
    unsafe { *to = *from }
}
