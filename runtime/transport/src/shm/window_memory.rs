//! The memory of a window, shared among its ranks on one host and handed over as the transport's own is.

use std::os::fd::OwnedFd;

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous};
use weft_job::{Context, Place};

use super::handover::{self, Handover, Invitation};
use crate::{Fault, Region};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// A mapping that begins as zeros, and in which only the pages that are touched take up room.
pub struct SharedMemory(Region);

impl SharedMemory {
    /// Maps memory for a rank that has nobody to share it with.
    pub fn alone(len: usize) -> Result<SharedMemory, Fault> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        SharedMemory::of(unsafe { mmap_anonymous(std::ptr::null_mut(), len, ACCESS, MapFlags::PRIVATE) }, len)
    }

    /// Creates memory for a rank at the place `own`, and the handover through which the `others` join it.
    pub fn create(len: usize, own: &Place, others: &[Place]) -> Result<(SharedMemory, Handover), Fault> {
        // The kernel would grant more, and kill the process later.
        let host = rustix::system::sysinfo();
        let limit = (host.totalram + host.totalswap) * u64::from(host.mem_unit);
        if len as u64 > limit {
            return Err(Fault::new(format!("it needs {len} bytes on this host, and the host has {limit}")));
        }
        let mut handover = Handover::new(len)?;
        handover.expect(own, others)?;
        Ok((SharedMemory::map(&handover.memory, len)?, handover))
    }

    /// Maps the memory that another rank has created, and waits until that rank serves it.
    pub fn join(
        invitation: &Invitation,
        len: usize,
        own: &Place,
        maker: &Place,
    ) -> Result<SharedMemory, Fault> {
        let maker = handover::connect(invitation, handover::naming(own, maker)?);
        let handed = maker.and_then(|maker| handover::fetch(maker, invitation));
        SharedMemory::map(&handed.cannot("get shared memory from another rank")?.memory, len)
    }

    pub(crate) fn map(memory: &OwnedFd, len: usize) -> Result<SharedMemory, Fault> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        SharedMemory::of(unsafe { mmap(std::ptr::null_mut(), len, ACCESS, MapFlags::SHARED, memory, 0) }, len)
    }

    fn of(mapped: rustix::io::Result<*mut std::ffi::c_void>, len: usize) -> Result<SharedMemory, Fault> {
        let start = mapped.cannot(&format!("map {len} bytes (see ulimit -v)"))?;
        // SAFETY: the mapping lasts until this is dropped, and is reached only through pointers.
        Ok(SharedMemory(unsafe { Region::new(start.cast(), len) }))
    }

    pub fn region(&self) -> Region {
        self.0
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // libfabric's registration cache learns of an unmapping by hooking the C library.
        // SAFETY: this is the mapping that was made, and nothing uses it any more.
        unsafe { libc::munmap(self.0.start().cast(), self.0.len()) };
    }
}
