//! A range of this process's addresses that is unmapped when it is dropped.

use std::ffi::c_void;
use std::os::fd::OwnedFd;
use std::ptr::null_mut;

use rustix::mm::{self, Advice, MapFlags, MremapFlags, ProtFlags};

use crate::Region;

const ACCESS: ProtFlags = ProtFlags::READ.union(ProtFlags::WRITE);

pub struct Mapping {
    pub address: usize,
    pub len: usize,
}

impl Mapping {
    /// Maps part of a file, and shares what is written.
    pub fn shared(file: &OwnedFd, offset: u64, len: usize) -> Option<Mapping> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        Mapping::of(unsafe { mm::mmap(null_mut(), len, ACCESS, MapFlags::SHARED, file, offset) }, len)
    }

    /// Maps part of a file for reading. A core dump leaves it out, since dumping would fill its holes.
    pub fn view(file: &OwnedFd, offset: u64, len: usize) -> Option<Mapping> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        let mapped = unsafe { mm::mmap(null_mut(), len, ProtFlags::READ, MapFlags::SHARED, file, offset) };
        let view = Mapping::of(mapped, len)?;
        // SAFETY: this advice changes no contents.
        let _ = unsafe { mm::madvise(view.start(), len, Advice::LinuxDontDump) };
        Some(view)
    }

    /// Maps zeros that are this process's alone.
    pub fn private(len: usize) -> Option<Mapping> {
        // SAFETY: a new mapping at an address of the kernel's choice disturbs nothing.
        Mapping::of(unsafe { mm::mmap_anonymous(null_mut(), len, ACCESS, MapFlags::PRIVATE) }, len)
    }

    fn of(mapped: rustix::io::Result<*mut c_void>, len: usize) -> Option<Mapping> {
        Some(Mapping { address: mapped.ok()?.expose_provenance(), len })
    }

    fn start(&self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.address)
    }

    /// Returns the memory, for use while the mapping lasts.
    pub fn region(&self) -> Region {
        // SAFETY: the memory is valid until it is dropped, and is reached only through regions.
        unsafe { Region::new(self.start().cast(), self.len) }
    }

    /// Moves the pages of `other`, which is as long, to this mapping's address.
    pub fn replace_with(&mut self, other: Mapping) -> Option<()> {
        // SAFETY: both ranges are these mappings' own, and no reference points into them.
        unsafe { mm::mremap_fixed(other.start(), other.len, self.len, MremapFlags::MAYMOVE, self.start()) }
            .ok()?;
        std::mem::forget(other);
        Some(())
    }

    /// Maps part of a file at this mapping's address, so that what is written no longer reaches the file.
    pub fn copy_on_write(&mut self, file: &OwnedFd, offset: u64) -> Option<()> {
        let flags = MapFlags::PRIVATE | MapFlags::FIXED | MapFlags::NORESERVE;
        // SAFETY: the range is this mapping's own, and no reference points into it.
        unsafe { mm::mmap(self.start(), self.len, ACCESS, flags, file, offset) }.ok().map(drop)
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: this is the mapping that was made, and nothing uses it any more.
        let _ = unsafe { mm::munmap(self.start(), self.len) };
    }
}
