//! MPICH's ABI, in which a handle is the same integer in both languages, and `mpi_f08` passes descriptors.

pub mod builtin;
mod compilers;
pub mod places;
pub mod sections;

pub mod handles {
    use std::ffi::c_int;

    use crate::Handle;
    use crate::constants::MPI_INTEGER;

    #[inline(always)]
    pub fn to_c(handle: c_int) -> Handle {
        handle
    }

    /// Converts a handle to Fortran's. This is unsafe only in the other ABI.
    #[inline(always)]
    pub unsafe fn from_c(handle: Handle) -> c_int {
        handle
    }

    #[inline(always)]
    pub fn is_predefined(datatype: c_int) -> bool {
        const KIND_SHIFT: u32 = 30;
        datatype >> KIND_SHIFT == MPI_INTEGER >> KIND_SHIFT
    }
}
