//! MPI programs on the bundled runtime.

mod corners;
