//! Other MPIs' binaries, on Weft.

mod applications;
mod mpich;
mod open_mpi;
