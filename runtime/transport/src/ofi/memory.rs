//! Registration, in whichever of libfabric's modes the provider asks for.

use std::collections::btree_map::{BTreeMap, Entry};
use std::io;
use std::ops::Range;
use std::ptr::{null_mut, with_exposed_provenance};
use std::rc::Rc;

use weft_job::{Job, Secret};

use super::endpoint::{Code, Descriptor, Endpoint, Object};
use super::sys::*;
use crate::registration::{Cache, Lease, Registrar, Rights};
use crate::{Detail, Fault, GpuAllocation, GpuRegion, Region, RemoteKey};

pub struct Registration {
    pub region: Object<fid_mr>,
    /// The address that a peer's offsets count from.
    origin: usize,
}

impl Registration {
    pub fn descriptor(&self) -> Descriptor {
        // SAFETY: it is open.
        unsafe { (*self.region.0).mem_desc }
    }

    /// Returns what a peer calls `address`, and its key to it.
    pub fn name_of(&self, address: usize) -> [u64; 2] {
        // SAFETY: it is open, and enabled.
        [(address - self.origin) as u64, unsafe { (*self.region.0).key }]
    }

    pub fn remote_key(&self, memory: Region, Lease(lease): Lease) -> RemoteKey {
        let [place, key] = self.name_of(memory.start().addr());
        [place, key, lease.into()]
    }
}

/// A registration's attributes, with zeros for the members that later releases have added.
#[repr(C)]
struct ExtendedAttributes {
    attributes: fi_mr_attr,
    _later_members: [u64; 8],
}

pub struct Domain {
    endpoint: Rc<Endpoint>,
    seed: Secret,
    keys_drawn: u64,
}

impl Domain {
    pub fn new(endpoint: Rc<Endpoint>, seed: Secret) -> Domain {
        Domain { endpoint, seed, keys_drawn: 0 }
    }

    pub fn register_for(&mut self, access: u64, memory: Range<usize>) -> io::Result<Registration> {
        self.register_on(None, access, memory)
    }

    /// Registers the host's memory, or else that of the GPU with this number.
    fn register_on(
        &mut self,
        gpu: Option<i32>,
        access: u64,
        memory: Range<usize>,
    ) -> io::Result<Registration> {
        // A key is refused if it is in use.
        let mut attempts = (0..8).map(|_| self.attempt(gpu, access, &memory));
        let outcome = attempts.find(|outcome| !matches!(outcome, Err(code) if *code == -FI_ENOKEY));
        outcome.unwrap_or(Err(-FI_ENOKEY)).map_err(|code| match code {
            -255.. => io::Error::from_raw_os_error(-code as i32),
            _ => io::Error::other(self.endpoint.explain(code)),
        })
    }

    fn attempt(
        &mut self,
        gpu: Option<i32>,
        access: u64,
        memory: &Range<usize>,
    ) -> Result<Registration, Code> {
        let mode = self.endpoint.offer().mr_mode;
        let key = self.draw_key();
        let domain = &self.endpoint.domain;
        let start = with_exposed_provenance::<u8>(memory.start);
        // SAFETY: the domain is open, and registering touches no byte.
        let region = Object::open(|out| unsafe {
            let operations = &*(*domain.0).mr;
            let Some(gpu) = gpu else {
                return (operations.reg)(
                    domain.fid(),
                    start,
                    memory.len(),
                    access,
                    0,
                    key,
                    0,
                    out,
                    null_mut(),
                );
            };
            let attributes = fi_mr_attr {
                mr_iov: &libc::iovec { iov_base: start.cast_mut().cast(), iov_len: memory.len() },
                iov_count: 1,
                access,
                requested_key: key,
                iface: FI_HMEM_CUDA,
                device: GpuNumber(gpu),
                ..Zeroed::zeroed()
            };
            let extended = ExtendedAttributes { attributes, _later_members: [0; _] };
            (operations.regattr)(domain.fid(), (&raw const extended).cast(), 0, out)
        })?;
        if mode & FI_MR_ENDPOINT != 0 {
            region.bind(&self.endpoint.endpoint, 0)?;
            region.enable()?;
        }
        Ok(Registration { region, origin: if mode & FI_MR_VIRT_ADDR != 0 { 0 } else { memory.start } })
    }

    /// Draws the key of a new registration. Where the provider leaves keys to us, an unauthenticated peer must not be
    /// able to guess them.
    fn draw_key(&mut self) -> u64 {
        let offer = self.endpoint.offer();
        if offer.mr_mode & FI_MR_PROV_KEY != 0 {
            return 0;
        }
        self.keys_drawn += 1;
        self.seed.digest(&self.keys_drawn.to_le_bytes()) >> (65 - 8 * offer.key_bytes.clamp(1, 8))
    }
}

impl Registrar for Domain {
    type Handle = Registration;

    fn register(&mut self, memory: Range<usize>, rights: Rights) -> io::Result<Registration> {
        // Some providers take only writable memory as the source of a write.
        let access = match rights {
            Rights::Read => FI_REMOTE_READ,
            Rights::Fill => FI_REMOTE_READ | FI_READ | FI_WRITE,
            Rights::All => FI_REMOTE_READ | FI_READ | FI_WRITE | FI_REMOTE_WRITE,
        };
        self.register_for(access, memory)
    }

    fn register_gpu(&mut self, pages: Range<usize>, of: &dyn GpuAllocation) -> Option<Registration> {
        self.register_on(Some(of.device()), FI_REMOTE_READ | FI_READ | FI_WRITE, pages).ok()
    }
}

/// The program's buffers, while they are in a transfer.
pub enum Leases {
    Cached(Box<Cache<Domain>>),
    /// A socket provider pins nothing, and Slingshot's has a cache of its own, so there is nothing to keep.
    Plain(Uncached),
}

pub struct Uncached {
    open: BTreeMap<u32, Registration>,
    last: u32,
    gpu_registrations: u64,
    domain: Domain,
}

impl Uncached {
    fn add(&mut self, memory: Region, rights: Rights) -> Option<(Lease, &Registration)> {
        let registration =
            (!memory.is_empty()).then(|| self.domain.register(memory.addresses(), rights))?.ok()?;
        self.lend(registration)
    }

    fn add_gpu(&mut self, memory: GpuRegion) -> Option<(Lease, &Registration)> {
        let registration = self.domain.register_gpu(memory.region.addresses(), memory.allocation)?;
        self.gpu_registrations += 1;
        self.lend(registration)
    }

    fn lend(&mut self, registration: Registration) -> Option<(Lease, &Registration)> {
        self.last = self.last.wrapping_add(1);
        let Entry::Vacant(entry) = self.open.entry(self.last) else { return None };
        Some((Lease(self.last), entry.insert(registration)))
    }
}

impl Leases {
    pub fn new(job: &Job, domain: Domain) -> Result<Leases, Fault> {
        let offer = domain.endpoint.offer();
        if offer.is_over_sockets() || offer.caches_registrations() {
            return Ok(Leases::Plain(Uncached {
                open: BTreeMap::new(),
                last: 0,
                gpu_registrations: 0,
                domain,
            }));
        }
        Ok(Leases::Cached(Box::new(Cache::new(job, domain)?)))
    }

    pub fn cache(&self) -> Option<&Cache<Domain>> {
        if let Leases::Cached(cache) = self { Some(cache) } else { None }
    }

    /// Registers `memory` until the lease is released. With `None` the caller has the data copied.
    pub fn acquire(&mut self, memory: Region, writable: bool) -> Option<(Lease, &Registration)> {
        match self {
            Leases::Cached(cache) => cache.acquire(memory, writable),
            Leases::Plain(plain) => plain.add(memory, if writable { Rights::Fill } else { Rights::Read }),
        }
    }

    /// Does for a GPU's memory what [`Leases::acquire`] does for the host's.
    pub fn acquire_gpu(&mut self, memory: GpuRegion) -> Option<(Lease, &Registration)> {
        match self {
            Leases::Cached(cache) => cache.acquire_gpu(memory),
            Leases::Plain(plain) => plain.add_gpu(memory),
        }
    }

    pub fn details(&self) -> Vec<(&'static str, Detail)> {
        match self {
            Leases::Cached(cache) => cache.details().into(),
            Leases::Plain(plain) => vec![("gpu_registrations", Detail::Count(plain.gpu_registrations))],
        }
    }

    pub fn share(&mut self, memory: Region) -> Option<(Lease, &Registration)> {
        match self {
            Leases::Cached(cache) => cache.share(memory),
            Leases::Plain(plain) => plain.add(memory, Rights::All),
        }
    }

    pub fn release(&mut self, lease: Lease) {
        match self {
            Leases::Cached(cache) => cache.release(lease),
            Leases::Plain(plain) => drop(plain.open.remove(&lease.0)),
        }
    }

    pub fn tidy(&mut self) {
        if let Leases::Cached(cache) = self {
            cache.tidy();
        }
    }
}
