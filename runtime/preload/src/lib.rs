//! The library that `mpiexec` preloads into a rank that may open plugins or start other programs.
//!
//! It asks [`weft_loading`] before each `exec` and `dlopen`. It takes itself off `LD_PRELOAD` at once, and puts
//! itself back only for a program that can load it. It defines nothing of MPI, needs only glibc, has no thread-local
//! data, takes no lock of its own and never calls `malloc`, so it is safe after `vfork`.
#![no_std]

extern crate alloc;

mod dlopen;
mod exec;
#[cfg(panic = "abort")]
mod freestanding;
mod process;
mod trampolines;
