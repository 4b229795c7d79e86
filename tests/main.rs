//! End-to-end tests: the real binaries, in scratch folders.

pub mod support;

mod abi_diff;
mod binaries;
mod checkpoint;
mod compilers;
mod cuda;
mod fortran;
mod java;
mod kit;
mod launch;
pub mod profiles;
mod rdma;
mod release;
mod runtime;
mod site;
mod toolchain;
mod transports;
mod wrappers;
