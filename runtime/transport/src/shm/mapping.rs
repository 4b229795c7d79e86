//! A mapping of part of a host's shared memory.

use std::ops::Range;
use std::os::fd::BorrowedFd;

use rustix::mm::{MapFlags, ProtFlags, mmap, munmap};
use weft_job::Context;

use super::lines::Lines;
use crate::Fault;

pub struct Mapping {
    pub lines: Lines,
    len: usize,
}

impl Mapping {
    pub fn of(memory: BorrowedFd, bytes: Range<usize>) -> Result<Mapping, Fault> {
        let (access, len) = (ProtFlags::READ | ProtFlags::WRITE, bytes.len());
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let start =
            unsafe { mmap(std::ptr::null_mut(), len, access, MapFlags::SHARED, memory, bytes.start as u64) };
        let start = start.cannot(&format!("map {len} bytes of shared memory (see ulimit -v)"))?;
        Ok(Mapping { lines: Lines(start.cast()), len })
    }

    /// Has these pages taken from a NUMA node, whichever rank touches them first. If the kernel refuses, or the node is
    /// full, they are only further away.
    pub fn prefer_node(&self, bytes: Range<usize>, node: u32) {
        assert!(bytes.end <= self.len);
        let mut nodes = vec![0u64; node as usize / 64 + 1];
        nodes[node as usize / 64] = 1 << (node % 64);
        let start = self.lines.after(bytes.start).0;
        // SAFETY: a policy changes no byte. The kernel reads one bit fewer than it is told.
        unsafe {
            libc::syscall(
                libc::SYS_mbind,
                start,
                bytes.len(),
                libc::MPOL_PREFERRED,
                nodes.as_ptr(),
                64 * nodes.len() + 1,
                0,
            )
        };
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that `of` made, and nothing borrows from it any more.
        let _ = unsafe { munmap(self.lines.0.cast(), self.len) };
    }
}
