//! The one description of MPI: its procedures (`procedures/*.api`, see [`table`] for the notation) and each
//! ABI's constants (`abi/constants.txt`). Headers, entry points and the coverage page are generated from them.
#![forbid(unsafe_code)]

mod c;
pub mod constants;
pub mod fortran;
pub mod java;
pub mod kinds;
pub mod kit;
mod page;
pub mod procedure;
pub mod rust;
pub mod table;

pub use page::procedures_page;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Abi {
    /// `libmpi.so.12`, shared by MPICH, Intel MPI and MVAPICH.
    Mpich,
    /// `libmpi_abi.so.1`, defined by MPI 5.0.
    Standard,
}
