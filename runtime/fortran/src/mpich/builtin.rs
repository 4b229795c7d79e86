//! The procedures that only the modules of MPICH's family have, Weft's own among them.

use std::ffi::{c_int, c_void};

use crate::RawStatus;
use crate::constants::MPI_SUCCESS;
use crate::integers::set_ierror;

/// The members that start every compiler's `CFI_cdesc_t`.
#[repr(C)]
struct StandardDescriptor {
    base: *mut c_void,
    element_size: usize,
}

#[unsafe(export_name = "MPI_Sizeof_f08ts")]
unsafe extern "C" fn size_of_element(variable: &StandardDescriptor, size: &mut c_int, ierror: *mut c_int) {
    *size = variable.element_size as c_int;
    // SAFETY: it is absent or the caller's variable.
    unsafe { set_ierror(ierror, MPI_SUCCESS) }
}

/// Converts a handle between the languages, which changes nothing. The handle is passed by value.
pub unsafe fn same_handle(handle: *mut c_void) -> c_int {
    handle.addr() as c_int
}

/// Converts a status by copying it, since it has one layout in all its forms.
pub unsafe fn convert_status(from: *mut RawStatus, to: *mut RawStatus, ierror: *mut c_int) {
    // SAFETY: they are the caller's variables.
    unsafe {
        assign_status(to, from);
        set_ierror(ierror, MPI_SUCCESS);
    }
}

pub unsafe fn assign_status(to: *mut RawStatus, from: *mut RawStatus) {
    // SAFETY: they are the caller's variables.
    unsafe { *to = *from }
}

pub unsafe fn sync_reg_with_ierror(_buffer: *mut c_void, ierror: *mut c_int) {
    // SAFETY: it is absent or the caller's variable.
    unsafe { set_ierror(ierror, MPI_SUCCESS) }
}

/// `mpirinitf_`, which has nothing to do. Profilers call it before they read the sentinels' addresses, which were set
/// when the library was loaded.
pub unsafe fn find_sentinels() {}
