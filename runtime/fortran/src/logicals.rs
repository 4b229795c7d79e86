//! Logicals, whose representation is the compiler's.
//!
//! gfortran and flang write `.TRUE.` as 1. Intel's and NVIDIA's compilers write -1, test the lowest bit and negate
//! every bit, so that `.NOT.` makes -2 of 1. The lowest bit therefore decides what comes in. What goes out is C's
//! 1, which all of them take for true: an entry point cannot tell who called, and gfortran's negation of -1 is true.

use std::ffi::c_int;

use crate::Handle;
use crate::family::handles;

unsafe extern "C" {
    fn PMPI_Cartdim_get(comm: Handle, dimensions: *mut c_int) -> c_int;
    fn PMPI_Topo_test(comm: Handle, topology: *mut c_int) -> c_int;
}

#[inline(always)]
pub fn to_c(logical: c_int) -> c_int {
    logical & 1
}

/// Converts an array of logicals. A negative count is left for C to report.
pub unsafe fn array_to_c(logicals: *const c_int, count: c_int) -> Vec<c_int> {
    // SAFETY: the caller's array has `count` elements.
    (0..usize::try_from(count).unwrap_or(0)).map(|at| to_c(unsafe { *logicals.add(at) })).collect()
}

/// Returns the number of a grid's dimensions. It is zero for a communicator without a grid, which C then refuses under
/// the procedure's own name.
pub fn grid_dimensions(comm: c_int) -> c_int {
    use crate::constants::{MPI_CART, MPI_COMM_NULL, MPI_UNDEFINED};
    let mut topology = MPI_UNDEFINED;
    let mut dimensions = 0;
    // SAFETY: both are valid places for the results.
    unsafe {
        if comm != MPI_COMM_NULL {
            PMPI_Topo_test(handles::to_c(comm), &mut topology);
        }
        if topology == MPI_CART {
            PMPI_Cartdim_get(handles::to_c(comm), &mut dimensions);
        }
    }
    dimensions
}
