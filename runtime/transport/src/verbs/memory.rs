//! Memory that is registered with a device.

use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::Arc;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use serde::{Deserialize, Serialize};
use weft_settings::float::Untrapped;

use super::device::Device;
use super::sys::*;
use crate::GpuAllocation;
use crate::registration::{Registrar, Rights};

pub struct Registration {
    pub local_key: u32,
    pub remote_key: u32,
    _region: Owned<ibv_mr>,
    _device: Arc<Device>,
}

impl Registration {
    fn new(device: &Arc<Device>, pages: Range<usize>, access: u32) -> io::Result<Registration> {
        let _untrapped = Untrapped::new();
        let api = device.api;
        let start = ptr::with_exposed_provenance_mut(pages.start);
        // SAFETY: the kernel checks the range, and registering alone changes nothing in it.
        unsafe {
            Registration::adopt(device, (api.ibv_reg_mr)(device.domain.pointer(), start, pages.len(), access))
        }
    }

    /// # Safety
    /// `region` has just been returned by the library.
    unsafe fn adopt(device: &Arc<Device>, region: *mut ibv_mr) -> io::Result<Registration> {
        // SAFETY: the same condition.
        let region = unsafe { Owned::new(region, device.api.ibv_dereg_mr) }?;
        let ibv_mr { lkey, rkey, .. } = region.fields();
        Ok(Registration { local_key: lkey, remote_key: rkey, _region: region, _device: device.clone() })
    }
}

impl Registrar for Arc<Device> {
    type Handle = Registration;

    fn register(&mut self, memory: Range<usize>, rights: Rights) -> io::Result<Registration> {
        let access = match rights {
            Rights::Read => IBV_ACCESS_REMOTE_READ,
            Rights::Fill => IBV_ACCESS_REMOTE_READ | self.filling_access(),
            Rights::All => self.full_access(),
        };
        Registration::new(self, memory, access)
    }

    /// Registers the pages as a dma-buf, or else by their address, which a peer-memory module of the kernel may know.
    fn register_gpu(&mut self, pages: Range<usize>, of: &dyn GpuAllocation) -> Option<Registration> {
        let access = IBV_ACCESS_REMOTE_READ | self.filling_access();
        let as_dma_buf = || {
            let _untrapped = Untrapped::new();
            let register = DmaBuf::load().ok()?.ibv_reg_dmabuf_mr;
            let file = of.export(pages.clone())?;
            // SAFETY: the kernel checks the range, and keeps the dma-buf once it is closed here.
            unsafe {
                let region = register(
                    self.domain.pointer(),
                    0,
                    pages.len(),
                    pages.start as u64,
                    file.as_raw_fd(),
                    access,
                );
                Registration::adopt(self, region).ok()
            }
        };
        as_dma_buf().or_else(|| Registration::new(self, pages, access).ok())
    }
}

/// Registered memory, as the peer that may reach it names it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Remote {
    pub address: u64,
    pub key: u32,
}

impl Remote {
    pub fn plus(self, offset: usize) -> Remote {
        Remote { address: self.address.wrapping_add(offset as u64), ..self }
    }
}

struct Pages(Range<usize>);

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: `Memory::new` mapped them, and their owner is gone.
        let _ = unsafe { mm::munmap(ptr::with_exposed_provenance_mut(self.0.start), self.0.len()) };
    }
}

/// The transport's own registered memory, at first zero.
pub struct Memory {
    registration: Registration,
    pages: Pages,
}

impl Memory {
    pub fn new(device: &Arc<Device>, len: usize, access: u32) -> io::Result<Memory> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, rights, MapFlags::PRIVATE) }?;
        let pages = Pages(start.expose_provenance()..start.addr() + len);
        // SAFETY: a child of the program does not use the transport. Left out, it cannot take these pages away.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork) }?;
        Ok(Memory { registration: Registration::new(device, pages.0.clone(), access)?, pages })
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        debug_assert!(offset < self.pages.0.len());
        ptr::with_exposed_provenance_mut(self.pages.0.start + offset)
    }

    pub fn segment(&self, offset: usize, len: usize) -> ibv_sge {
        ibv_sge { addr: self.at(offset).addr() as u64, length: len as u32, lkey: self.registration.local_key }
    }

    pub fn remote(&self) -> Remote {
        Remote { address: self.pages.0.start as u64, key: self.registration.remote_key }
    }
}
