//! The procedures that only Fortran has.

use std::ffi::{c_int, c_void};

use crate::constants::{MPI_ERR_CONVERSION, MPI_SUCCESS};
use crate::integers::set_ierror;

type Unused = *mut c_void;

/// It does its work by being a call that the compiler cannot see into.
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

/// It stands for the absence of a function, so calling it is a mistake.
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

/// The members that start every compiler's `CFI_cdesc_t`.
#[repr(C)]
struct StandardDescriptor {
    base: Unused,
    element_size: usize,
}

#[unsafe(export_name = "MPI_Sizeof_f08ts")]
unsafe extern "C" fn size_of_element(variable: &StandardDescriptor, size: &mut c_int, ierror: *mut c_int) {
    *size = variable.element_size as c_int;
    // SAFETY: it is absent or the caller's variable.
    unsafe { set_ierror(ierror, MPI_SUCCESS) }
}

/// What `MPI_Sizeof` resolves to in programs built against MPICH's `use mpi`, for scalars and for vectors.
macro_rules! mpich_sizeof {
    ($($kind:literal: $bytes:literal),*) => { $(mpich_sizeof!($kind, "", $bytes); mpich_sizeof!($kind, "v", $bytes);)* };
    ($kind:literal, $rank:literal, $bytes:literal) => {
        const _: () = {
            #[unsafe(export_name = concat!("__mpi_sizeofs_MOD_mpi_sizeof_", $kind, $rank))]
            extern "C" fn size_of_kind(_variable: Unused, size: &mut c_int, ierror: &mut c_int) {
                (*size, *ierror) = ($bytes, MPI_SUCCESS);
            }
        };
    };
}

mpich_sizeof!("i1": 1, "i2": 2, "i4": 4, "i8": 8, "r4": 4, "r8": 8, "cx8": 8, "cx16": 16, "l4": 4, "ch1": 1);
// As MPICH 4.0 and earlier name them.
mpich_sizeof!("i": 4, "r": 4, "d": 8, "cx": 8, "l": 4, "ch": 1);
