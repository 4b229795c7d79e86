//! Chooses a provider and a device.

use std::ffi::{CString, c_int};
use std::{iter, ptr};

use weft_job::Context as _;
use weft_topology::{DeviceClass, Sysfs};

use super::library::{Library, text};
use super::sys::*;
use crate::Fault;

const OLDEST_INTERFACE: u32 = 1 << 16 | 5;
/// The newest interface that is asked for. From 1.18, EFA reads memory with its device unless told otherwise.
const NEWEST_INTERFACE: u32 = 1 << 16 | 18;
const WITHIN_A_HOST: [&str; 2] = ["shm", "sm2"];
const OVER_SOCKETS: [&str; 4] = ["tcp", "net", "udp", "sockets"];
const LOOPBACK: &str = "lo";

/// A list that libfabric allocated.
struct List(*mut fi_info, Library);

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: it is the head of a list, or null.
        unsafe { (self.1.freeinfo)(self.0) };
    }
}

impl List {
    /// Returns the list's entries, which are valid while the list is.
    fn offers(&self) -> Vec<(Offer, *mut fi_info)> {
        // SAFETY: the list came from `fi_getinfo`.
        unsafe {
            let entries = iter::successors(self.0.as_mut(), |info| info.next.as_mut());
            entries.map(|info| (Offer::of(info), ptr::from_mut(info))).collect()
        }
    }
}

/// One provider and device through which libfabric can reach the fabric.
#[derive(Clone)]
pub struct Offer {
    /// The provider's name with its layers, as in `verbs;ofi_rxm`.
    pub provider: String,
    pub device: String,
    pub address_format: u32,
    pub mr_mode: c_int,
    pub key_bytes: usize,
    pub longest_inject: usize,
    pub longest_transfer: usize,
    pub most_receives: usize,
    pub av_type: c_int,
}

impl Offer {
    /// # Safety
    /// `info` came from `fi_getinfo`.
    unsafe fn of(info: &fi_info) -> Offer {
        // SAFETY: all its attributes are there.
        unsafe {
            let domain = &*info.domain_attr;
            Offer {
                provider: text((*info.fabric_attr).prov_name),
                device: text(domain.name),
                address_format: info.addr_format,
                mr_mode: domain.mr_mode,
                key_bytes: domain.mr_key_size,
                longest_inject: (*info.tx_attr).inject_size,
                longest_transfer: (*info.ep_attr).max_msg_size,
                most_receives: (*info.rx_attr).size,
                av_type: domain.av_type,
            }
        }
    }

    fn is_one_of(&self, providers: &[&str]) -> bool {
        self.provider.split(';').next().is_some_and(|core| providers.contains(&core))
    }

    pub fn is_over_sockets(&self) -> bool {
        self.is_one_of(&OVER_SOCKETS)
    }

    /// What the kernel says of the device, if it is an RDMA device.
    fn attribute(&self, name: &str) -> String {
        let device = self.device.trim_end_matches("-dgram").trim_end_matches("-xrc");
        Sysfs::here().device(DeviceClass::Rdma, device).attribute(name).unwrap_or_default()
    }

    /// Whether the device is Soft-RoCE or soft-iWARP.
    pub fn is_emulated(&self) -> bool {
        let description = self.attribute("node_desc");
        description.starts_with("rxe") || description.starts_with("Software iWARP")
    }

    pub fn is_iwarp(&self) -> bool {
        self.attribute("node_type").contains("RNIC")
    }
}

pub struct Provider {
    pub library: Library,
    pub info: *mut fi_info,
    pub offer: Offer,
    _list: List,
}

impl Provider {
    /// Takes libfabric's own favourite of what `provider` and `device` allow; either may be empty.
    pub fn choose(
        library: Library,
        provider: &str,
        device: &str,
        is_one_host: bool,
    ) -> Result<Provider, Fault> {
        let list = discover(library, provider, 0)?;
        let mut offers = list.offers();
        offers.retain(|(offer, _)| !offer.is_one_of(&WITHIN_A_HOST));
        // A job on one host has no reason to listen on the network.
        offers.sort_by_key(|(offer, _)| {
            offer.is_over_sockets().then(|| is_one_host && offer.device != LOOPBACK)
        });
        if let Some((offer, info)) =
            offers.iter().find(|(offer, _)| device.is_empty() || offer.device == device)
        {
            let plain = Provider { library, info: *info, offer: offer.clone(), _list: list };
            return Ok(plain.with_atomics().unwrap_or(plain));
        }
        let mut devices: Vec<_> = offers.iter().map(|(offer, _)| &offer.device[..]).collect();
        devices.sort_unstable();
        devices.dedup();
        Err(Fault::new(match (devices.join(", "), provider) {
            (found, _) if !found.is_empty() => {
                format!("WEFT_OFI_DEVICE is {device:?}, but libfabric has only {found}; name one of these")
            }
            (_, "") => {
                "libfabric has no provider that works here; see `fi_info -t FI_EP_RDM` and FI_PROVIDER".into()
            }
            _ => format!(
                "WEFT_OFI_PROVIDER is {provider:?}, which does not work here; see `fi_info -t FI_EP_RDM`"
            ),
        }))
    }

    /// Finds the same provider and device with atomics. They are asked for apart, so that they have no say in the
    /// choice.
    fn with_atomics(&self) -> Option<Provider> {
        let list = discover(self.library, &self.offer.provider, FI_ATOMIC).ok()?;
        let identity = |it: &Offer| (it.provider.clone(), it.device.clone(), it.address_format);
        let (offer, info) =
            list.offers().into_iter().find(|(it, _)| identity(it) == identity(&self.offer))?;
        Some(Provider { library: self.library, info, offer, _list: list })
    }
}

/// Asks for little and offers to do much, so that every provider of reliable datagrams qualifies.
fn discover(library: Library, provider: &str, extras: u64) -> Result<List, Fault> {
    let interface = (library.version)().min(NEWEST_INTERFACE);
    if interface < OLDEST_INTERFACE {
        return Err(Fault::new("libfabric is older than 1.5; install a later one"));
    }
    let provider = CString::new(provider).cannot("use WEFT_OFI_PROVIDER")?;
    let mut found = List(ptr::null_mut(), library);
    // SAFETY: the copy of nothing is a zeroed entry with all its attributes. Freeing it frees the name.
    unsafe {
        let allocated = List((library.dupinfo)(ptr::null()), library);
        let hints = allocated.0.as_mut().ok_or("out of memory").cannot("query libfabric")?;
        hints.caps = FI_MSG
            | FI_SEND
            | FI_RECV
            | FI_RMA
            | FI_READ
            | FI_REMOTE_READ
            | FI_WRITE
            | FI_REMOTE_WRITE
            | extras;
        hints.mode = FI_CONTEXT | FI_CONTEXT2;
        (*hints.ep_attr).r#type = FI_EP_RDM;
        let domain = &mut *hints.domain_attr;
        domain.threading = FI_THREAD_DOMAIN;
        domain.resource_mgmt = FI_RM_ENABLED;
        domain.mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
        if !provider.is_empty() {
            (*hints.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
        }
        // After a failure the list is empty, which the caller explains.
        (library.getinfo)(interface, ptr::null(), ptr::null(), 0, hints, &mut found.0);
    }
    Ok(found)
}
