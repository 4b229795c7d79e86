//! Memory that is registered with a device.

use std::io;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::ptr;
use std::sync::{Arc, OnceLock};

use rustix::mm::{self, Advice, MapFlags, ProtFlags};
use serde::{Deserialize, Serialize};
use weft_settings::float::Untrapped;

use super::device::Device;
use super::fork;
use super::sys::*;
use crate::GpuAllocation;
use crate::registration::{OnFork, Registrar, Rights};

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
        let domain = device.domain.pointer();
        // SAFETY: the kernel checks the range, and registering alone changes nothing in it.
        unsafe {
            // Only the second call leaves out an optional flag where the kernel does not know it.
            let region = match access & IBV_ACCESS_RELAXED_ORDERING {
                0 => (api.ibv_reg_mr)(domain, start, pages.len(), access),
                _ => (api.ibv_reg_mr_iova2)(domain, start, pages.len(), pages.start as u64, access),
            };
            Registration::adopt(device, region)
        }
    }

    /// Registers the pages as a dma-buf, or else by their address, which a peer-memory module of the kernel may know.
    fn of_gpu(
        device: &Arc<Device>,
        pages: Range<usize>,
        of: &dyn GpuAllocation,
        access: u32,
    ) -> Option<Registration> {
        let as_dma_buf = || {
            let _untrapped = Untrapped::new();
            let register = DmaBuf::load().ok()?.ibv_reg_dmabuf_mr;
            let file = of.export(pages.clone())?;
            let domain = device.domain.pointer();
            // SAFETY: the kernel checks the range, and keeps the dma-buf once it is closed here.
            unsafe {
                let region = register(domain, 0, pages.len(), pages.start as u64, file.as_raw_fd(), access);
                Registration::adopt(device, region).ok()
            }
        };
        as_dma_buf().or_else(|| Registration::new(device, pages, access).ok())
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

/// The open ports' devices, in this rank's order. A place in this list is a rail.
pub type Devices = Arc<[Arc<Device>]>;

/// Some of the program's memory. It is registered with each device when that first needs it.
pub struct Pinned {
    registrations: Box<[OnceLock<Option<Registration>>]>,
    memory: Range<usize>,
    access: u32,
    devices: Devices,
}

impl Pinned {
    pub fn on(&self, rail: usize) -> Option<&Registration> {
        let register = || Registration::new(&self.devices[rail], self.memory.clone(), self.access).ok();
        self.registrations[rail].get_or_init(register).as_ref()
    }
}

impl Registrar for Devices {
    type Handle = Arc<Pinned>;

    fn register(&mut self, memory: Range<usize>, rights: Rights) -> io::Result<Arc<Pinned>> {
        let rail = self.iter().position(|device| device.is_up()).unwrap_or(0);
        let device = &self[rail];
        // A completion announces a message's data. A window's may be announced by a later write, so it keeps its order.
        let relaxed = if device.options.relaxes_ordering { IBV_ACCESS_RELAXED_ORDERING } else { 0 };
        let access = match rights {
            Rights::Read => IBV_ACCESS_REMOTE_READ | relaxed,
            Rights::Fill => IBV_ACCESS_REMOTE_READ | device.filling_access() | relaxed,
            Rights::All => device.full_access(),
        };
        let mut registrations: Box<[_]> = self.iter().map(|_| OnceLock::new()).collect();
        registrations[rail] = Some(Registration::new(device, memory.clone(), access)?).into();
        Ok(Arc::new(Pinned { registrations, memory, access, devices: self.clone() }))
    }

    fn on_fork(&self) -> OnFork {
        fork::prepare(self[0].api)
    }

    /// Registers the pages with every device at once, since only the caller can export them.
    fn register_gpu(&mut self, pages: Range<usize>, of: &dyn GpuAllocation) -> Option<Arc<Pinned>> {
        let access = IBV_ACCESS_REMOTE_READ | self[0].filling_access();
        let register = |device| Registration::of_gpu(device, pages.clone(), of, access).into();
        let registrations = self.iter().map(register).collect();
        let pinned = Pinned { registrations, memory: pages, access, devices: self.clone() };
        (0..self.len()).any(|rail| pinned.on(rail).is_some()).then(|| Arc::new(pinned))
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
    registrations: Vec<Registration>,
    pages: Pages,
}

impl Memory {
    pub fn new(devices: &[Arc<Device>], len: usize, access: u32) -> io::Result<Memory> {
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mm::mmap_anonymous(ptr::null_mut(), len, rights, MapFlags::PRIVATE) }?;
        let pages = Pages(start.expose_provenance()..start.addr() + len);
        // SAFETY: a child of the program does not use the transport. Left out, it cannot take these pages away.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork) }?;
        let register = |device| Registration::new(device, pages.0.clone(), access);
        Ok(Memory { registrations: devices.iter().map(register).collect::<Result<_, _>>()?, pages })
    }

    pub fn at(&self, offset: usize) -> *mut u8 {
        debug_assert!(offset < self.pages.0.len());
        ptr::with_exposed_provenance_mut(self.pages.0.start + offset)
    }

    pub fn segment(&self, rail: usize, offset: usize, len: usize) -> ibv_sge {
        ibv_sge {
            addr: self.at(offset).addr() as u64,
            length: len as u32,
            lkey: self.registrations[rail].local_key,
        }
    }

    pub fn remote(&self, rail: usize) -> Remote {
        Remote { address: self.pages.0.start as u64, key: self.registrations[rail].remote_key }
    }
}
