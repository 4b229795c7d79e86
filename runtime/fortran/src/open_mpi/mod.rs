//! Open MPI's ABI, in which C's handles are pointers, and every buffer is passed by its address.

pub mod callbacks;
pub mod handles;
pub mod places;
