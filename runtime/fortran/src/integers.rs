//! Integers that Fortran and C see differently.

use std::ffi::c_int;

use crate::constants::MPI_SUCCESS;

/// Stores a call's code. `mpi_f08` passes a null pointer when the caller leaves `ierror` out.
pub unsafe fn set_ierror(ierror: *mut c_int, code: c_int) {
    // SAFETY: it is null or the caller's variable.
    if let Some(ierror) = unsafe { ierror.as_mut() } {
        *ierror = code;
    }
}

/// Runs a callback and returns its `ierror`, which starts as success since some callbacks never set it.
pub fn with_ierror(callback: impl FnOnce(&mut c_int)) -> c_int {
    let mut ierror = MPI_SUCCESS;
    callback(&mut ierror);
    ierror
}

/// Turns C's indices into Fortran's. `MPI_UNDEFINED`, as an index or as their number, stays as it is.
pub unsafe fn count_from_one(indices: *mut c_int, count: c_int) {
    for at in 0..usize::try_from(count).unwrap_or(0) {
        // SAFETY: C has just written that many.
        let index = unsafe { &mut *indices.add(at) };
        *index += c_int::from(*index >= 0);
    }
}

/// Widens default integers to addresses. A negative count is left for C to report.
pub unsafe fn widen(values: *const c_int, count: c_int) -> Vec<i64> {
    // SAFETY: the caller's array has `count` elements.
    (0..usize::try_from(count).unwrap_or(0)).map(|at| unsafe { *values.add(at) }.into()).collect()
}
