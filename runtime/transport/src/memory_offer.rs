//! Shared memory that others open through its maker's `/proc`. Unlike a [`Handover`](crate::Handover) it needs no socket
//! and no answer from the maker, but it reaches only processes of the same user and PID namespace.

use std::fs::{self, File, Metadata};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use rustix::fs::{MemfdFlags, memfd_create};
use weft_settings::limits;

use crate::SharedMemory;

/// Memory that others can open until this is dropped.
pub struct MemoryOffer {
    /// The maker's process and descriptor, and the memory's device and inode.
    pub address: [u64; 4],
    _memory: OwnedFd,
}

impl MemoryOffer {
    /// Makes and maps `len` zero bytes. Returns `None` if one of the process's limits forbids that.
    pub fn new(len: usize) -> Option<(SharedMemory, MemoryOffer)> {
        limits::allows_file_of(len as u64).ok()?;
        let file = File::from(memfd_create("weft", MemfdFlags::CLOEXEC).ok()?);
        file.set_len(len as u64).ok()?;
        let metadata = file.metadata().ok()?;
        let address = [std::process::id().into(), file.as_raw_fd() as u64, metadata.dev(), metadata.ino()];
        let memory = OwnedFd::from(file);
        Some((SharedMemory::map(&memory, len).ok()?, MemoryOffer { address, _memory: memory }))
    }

    /// Maps the memory that has this address, if this process can reach it.
    pub fn accept([process, descriptor, device, inode]: [u64; 4], len: usize) -> Option<SharedMemory> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        let is_offered = |it: &Metadata| (it.dev(), it.ino(), it.len()) == (device, inode, len as u64);
        // In another PID namespace the path names some other file, which must not even be opened.
        fs::metadata(&path).ok().filter(is_offered)?;
        let file = File::options().read(true).write(true).open(&path).ok()?;
        file.metadata().ok().filter(is_offered)?;
        SharedMemory::map(&file.into(), len).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_offered_memory_is_accepted() {
        let [(_, offer), (_, other)] = [(); 2].map(|()| MemoryOffer::new(4096).unwrap());
        let [process, _, device, inode] = offer.address;
        assert!(MemoryOffer::accept(offer.address, 4096).is_some());
        assert!(MemoryOffer::accept(offer.address, 8192).is_none());
        assert!(MemoryOffer::accept([process, other.address[1], device, inode], 4096).is_none());
    }
}
