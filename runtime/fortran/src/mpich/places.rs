//! The addresses of the special values. `sentinels.h` puts them in common blocks, as MPICH's `mpif.h` does, and MPICH's
//! `mpi_f08` has a variable for each.

use std::ffi::{c_int, c_void};
use std::hint::black_box;

use crate::blocks::{Block, blocks};

blocks! {
    SCALARS = "mpipriv1", "MPIPRIV1", 28;
    ARRAYS = "mpipriv2", "MPIPRIV2", 24;
    ARGUMENTS = "mpiprivc", "MPIPRIVC", 2;
    NO_WEIGHTS = "mpifcmb5", "MPIFCMB5", 4;
    EMPTY_WEIGHTS = "mpifcmb9", "MPIFCMB9", 4;
    AUTOMATIC = "mpifcmba", "MPIFCMBA", 4;
}

/// One special value, which is a member of a common block and also a variable of `mpi_f08`.
pub struct Sentinel {
    block: Block,
    offset: usize,
    /// The address of MPICH's variable, and what that is unless the program has moved it by a copy relocation.
    variable: fn() -> [*mut u8; 2],
}

impl Sentinel {
    #[inline(always)]
    pub fn is<T>(&self, address: *mut T) -> bool {
        address == self.block.at(self.offset) || address == (self.variable)()[0].cast()
    }

    /// Returns its address in `mpi_f08`. A program that has moved MPICH's variable uses that module, and not Weft's.
    pub fn in_f08<T>(&self) -> *mut T {
        // The compiler takes any two symbols for different addresses.
        let [variable, unmoved] = black_box((self.variable)());
        if variable == unmoved { self.in_classic() } else { variable.cast() }
    }

    pub fn in_classic<T>(&self) -> *mut T {
        self.block.at(self.offset)
    }
}

/// Defines the special values. Each variable begins as another name for its member of a block, so a library that uses
/// it agrees with C.
macro_rules! sentinels {
    ($($sentinel:ident = $block:ident $name:literal + $offset:literal, $size:literal, $variable:literal;)*) => {$(
        std::arch::global_asm!(
            concat!(".globl ", $variable, ", ", $variable, ".unmoved"),
            concat!(".hidden ", $variable, ".unmoved"),
            concat!(".set ", $variable, ", ", $name, "_ + ", $offset),
            concat!(".set ", $variable, ".unmoved, ", $name, "_ + ", $offset),
            concat!(".size ", $variable, ", ", $size),
        );
        pub const $sentinel: Sentinel = {
            unsafe extern "C" {
                #[link_name = $variable]
                static mut VARIABLE: u8;
                #[link_name = concat!($variable, ".unmoved")]
                static mut UNMOVED: u8;
            }
            Sentinel { block: $block, offset: $offset, variable: || [&raw mut VARIABLE, &raw mut UNMOVED] }
        };
    )*};
}

sentinels! {
    BOTTOM = SCALARS "mpipriv1" + 0, 4, "MPIR_F08_MPI_BOTTOM";
    IN_PLACE = SCALARS "mpipriv1" + 4, 4, "MPIR_F08_MPI_IN_PLACE";
    STATUS_IGNORE = SCALARS "mpipriv1" + 8, 20, "MPIR_F08_MPI_STATUS_IGNORE_OBJ";
    STATUSES_IGNORE = ARRAYS "mpipriv2" + 0, 20, "MPIR_F08_MPI_STATUSES_IGNORE_OBJ";
    ERRCODES_IGNORE = ARRAYS "mpipriv2" + 20, 4, "__mpi_f08_link_constants_MOD_mpi_errcodes_ignore";
    ARGVS_NULL = ARGUMENTS "mpiprivc" + 0, 1, "__mpi_f08_link_constants_MOD_mpi_argvs_null";
    ARGV_NULL = ARGUMENTS "mpiprivc" + 1, 1, "__mpi_f08_link_constants_MOD_mpi_argv_null";
    UNWEIGHTED = NO_WEIGHTS "mpifcmb5" + 0, 4, "__mpi_f08_link_constants_MOD_mpi_unweighted";
    WEIGHTS_EMPTY = EMPTY_WEIGHTS "mpifcmb9" + 0, 4, "__mpi_f08_link_constants_MOD_mpi_weights_empty";
    BUFFER_AUTOMATIC = AUTOMATIC "mpifcmba" + 0, 4, "__mpi_f08_link_constants_MOD_mpi_buffer_automatic";
}

/// Returns C's `MPI_UNWEIGHTED` and `MPI_WEIGHTS_EMPTY`.
pub fn c_weights() -> [*mut c_int; 2] {
    unsafe extern "C" {
        safe static MPI_UNWEIGHTED: *mut c_int;
        safe static MPI_WEIGHTS_EMPTY: *mut c_int;
    }
    [MPI_UNWEIGHTED, MPI_WEIGHTS_EMPTY]
}

/// Defines the variables from which profilers for MPICH learn the sentinels' addresses.
macro_rules! published {
    ($($variable:ident = $sentinel:ident;)*) => {
        $(
            #[unsafe(no_mangle)]
            static mut $variable: *mut c_void = std::ptr::null_mut();
        )*

        /// Sets the variables. It runs when the library is loaded.
        pub unsafe fn publish() {
            // SAFETY: nothing reads them yet.
            unsafe { $($variable = $sentinel.in_classic();)* }
        }
    };
}

published! {
    MPIR_F_MPI_BOTTOM = BOTTOM;
    MPIR_F_MPI_IN_PLACE = IN_PLACE;
    MPIR_F_MPI_BUFFER_AUTOMATIC = BUFFER_AUTOMATIC;
    MPIR_F_MPI_UNWEIGHTED = UNWEIGHTED;
    MPIR_F_MPI_WEIGHTS_EMPTY = WEIGHTS_EMPTY;
    MPI_F_ERRCODES_IGNORE = ERRCODES_IGNORE;
    MPI_F_ARGV_NULL = ARGV_NULL;
    MPI_F_ARGVS_NULL = ARGVS_NULL;
}

/// The flag that tells profilers to call `mpirinitf_`. They clear it after that call.
#[unsafe(export_name = "MPIR_F_NeedInit")]
static mut NEEDS_INITIALISING: c_int = 0;
