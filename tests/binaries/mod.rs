//! Other MPIs' binaries, on Weft.

mod applications;
pub mod fortran;
mod mpich;
mod open_mpi;
