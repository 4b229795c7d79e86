//! One algorithm a file, each headed by its cost for `p` ranks: steps, in each of which a rank can send one message
//! and receive one, and the most bytes that a rank sends or receives. `n` is the length of a rank's data or block.
//! The tests in `costs.rs` read these headings.

mod allgather_doubling;
mod allgather_ring;
mod allreduce_doubling;
mod allreduce_star;
mod alltoall_direct;
mod alltoall_doubling;
mod alltoall_in_place;
mod barrier_dissemination;
mod bcast_binomial;
mod gather_binomial;
mod gather_linear;
mod neighbours_direct;
mod pass;
mod reduce_binomial;
mod reduce_scatter_ring;
mod scan_doubling;
mod scatter_binomial;
mod scatter_linear;
mod tree;

pub use allgather_doubling::allgather_doubling;
pub use allgather_ring::allgather_ring;
pub use allreduce_doubling::allreduce_doubling;
pub use allreduce_star::allreduce_star;
pub use alltoall_direct::alltoall_direct;
pub use alltoall_doubling::alltoall_doubling;
pub use alltoall_in_place::alltoall_in_place;
pub use barrier_dissemination::barrier_dissemination;
pub use bcast_binomial::bcast_binomial;
pub use gather_binomial::gather_binomial;
pub use gather_linear::gather_linear;
pub use neighbours_direct::neighbours_direct;
pub use pass::pass;
pub use reduce_binomial::reduce_binomial;
pub use reduce_scatter_ring::reduce_scatter_ring;
pub use scan_doubling::scan_doubling;
pub use scatter_binomial::scatter_binomial;
pub use scatter_linear::scatter_linear;
