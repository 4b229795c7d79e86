//! The memory of a window, shared among its ranks on one host and handed over as the transport's own is.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixListener;

use rustix::mm::{MapFlags, ProtFlags, mmap, mmap_anonymous, munmap};
use rustix::process::{Resource, getrlimit};

use super::meeting::{self, Invitation};
use crate::{Context, Fault, Region};

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

/// It begins as zeros, and only the pages that are touched take up room.
pub struct SharedMemory(Region);

/// Gives the memory to the processes that bring its invitation.
pub struct Handover {
    pub invitation: Invitation,
    listener: UnixListener,
    memory: OwnedFd,
}

impl SharedMemory {
    /// For a rank that has nobody to share it with.
    pub fn alone(len: usize) -> Result<SharedMemory, Fault> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        SharedMemory::of(unsafe { mmap_anonymous(std::ptr::null_mut(), len, ACCESS, MapFlags::PRIVATE) }, len)
    }

    pub fn create(len: usize) -> Result<(SharedMemory, Handover), Fault> {
        // The kernel would grant the first and kill the process later, and for the second it would send a signal.
        let host = rustix::system::sysinfo();
        let of_host = (host.totalram + host.totalswap) * u64::from(host.mem_unit);
        let of_files = getrlimit(Resource::Fsize).current.unwrap_or(u64::MAX);
        for (limit, whose) in [(of_host, "the host has"), (of_files, "ulimit -f allows")] {
            if len as u64 > limit {
                return Err(Fault::new(format!("it needs {len} bytes on this host, and {whose} {limit}")));
            }
        }
        let (memory, (listener, invitation)) = (meeting::create(len)?, meeting::listen()?);
        listener.set_nonblocking(true).cannot("listen for this host's ranks")?;
        Ok((SharedMemory::map(&memory, len)?, Handover { invitation, listener, memory }))
    }

    /// It waits until the memory's maker serves it.
    pub fn join(invitation: &Invitation, len: usize) -> Result<SharedMemory, Fault> {
        SharedMemory::map(&meeting::fetch(invitation).cannot("get shared memory from another rank")?, len)
    }

    fn map(memory: &OwnedFd, len: usize) -> Result<SharedMemory, Fault> {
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
        // SAFETY: this is the mapping that was made, and nothing uses it any more.
        let _ = unsafe { munmap(self.0.start().cast(), self.0.len()) };
    }
}

impl Handover {
    /// Answers those who have called so far.
    pub fn serve(&self) {
        while let Ok((caller, _)) = self.listener.accept() {
            // A rank that gets nothing says so itself.
            let _ = meeting::hand_over(caller, &self.invitation, &self.memory);
        }
    }
}
