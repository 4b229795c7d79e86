//! The addresses of the special values. Each has a common block of its own, which is also its variable in `mpi_f08`.

use std::ffi::c_int;

use crate::blocks::{Block, blocks};
use crate::constants::{MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY};

blocks! {
    BOTTOM = "mpi_fortran_bottom", "MPI_FORTRAN_BOTTOM", 4;
    IN_PLACE = "mpi_fortran_in_place", "MPI_FORTRAN_IN_PLACE", 4;
    STATUS_IGNORE = "mpi_fortran_status_ignore", "MPI_FORTRAN_STATUS_IGNORE", 24;
    STATUSES_IGNORE = "mpi_fortran_statuses_ignore", "MPI_FORTRAN_STATUSES_IGNORE", 24;
    ERRCODES_IGNORE = "mpi_fortran_errcodes_ignore", "MPI_FORTRAN_ERRCODES_IGNORE", 4;
    ARGVS_NULL = "mpi_fortran_argvs_null", "MPI_FORTRAN_ARGVS_NULL", 1;
    ARGV_NULL = "mpi_fortran_argv_null", "MPI_FORTRAN_ARGV_NULL", 1;
    UNWEIGHTED = "mpi_fortran_unweighted", "MPI_FORTRAN_UNWEIGHTED", 4;
    WEIGHTS_EMPTY = "mpi_fortran_weights_empty", "MPI_FORTRAN_WEIGHTS_EMPTY", 4;
}

impl Block {
    #[inline(always)]
    pub fn is<T>(&self, address: *mut T) -> bool {
        address == self.at(0)
    }

    pub fn in_f08<T>(&self) -> *mut T {
        self.at(0)
    }

    pub fn in_classic<T>(&self) -> *mut T {
        self.at(0)
    }
}

/// Returns C's `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY`.
pub fn c_weights() -> [*mut c_int; 2] {
    [MPI_UNWEIGHTED as *mut c_int, MPI_WEIGHTS_EMPTY as *mut c_int]
}
