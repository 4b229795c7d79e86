//! Chooses a provider and a device.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::rc::Rc;
use std::{iter, ptr};

use weft_job::{Context as _, Job, interfaces};

use super::library::{Library, release};
use super::offer::Offer;
use super::sys::*;
use crate::{Fault, adapters};

const OLDEST_INTERFACE: u32 = release(1, 5);
/// The newest interface that is asked for. From 1.18, EFA reads memory with its device unless told otherwise.
const NEWEST_INTERFACE: u32 = release(1, 18);
const LOOPBACK: &str = "lo";

/// A list that libfabric allocated.
struct List(*mut fi_info, Library);

impl Drop for List {
    fn drop(&mut self) {
        // SAFETY: it is the head of a list, or null.
        unsafe { (self.1.freeinfo)(self.0) };
    }
}

/// An offer, with the entry from which it can be opened.
#[derive(Clone)]
pub struct Provider {
    pub library: Library,
    pub info: *mut fi_info,
    pub offer: Offer,
    _list: Rc<List>,
}

impl Provider {
    fn all_of(list: List) -> Vec<Provider> {
        let List(head, library) = list;
        let list = Rc::new(list);
        let has_adapters = (library.version)() >= release(1, 7);
        let present = |info: *mut fi_info| (!info.is_null()).then_some(info);
        // SAFETY: the list came from `fi_getinfo`.
        unsafe {
            let entries = iter::successors(present(head), |info| present((**info).next));
            entries
                .map(|info| Provider {
                    library,
                    info,
                    offer: Offer::of(info, has_adapters),
                    _list: list.clone(),
                })
                .collect()
        }
    }

    /// Lists the best of what `provider` and `device` allow, in the order in which to try it; either may be empty.
    /// The list is never empty. It has a socket provider only if there is nothing else, and then only one.
    pub fn candidates(
        job: &Job,
        library: Library,
        provider: &str,
        device: &str,
    ) -> Result<Vec<Provider>, Fault> {
        let mut offers = discover(library, provider, 0)?;
        offers.retain(|it| !it.offer.is_within_a_host());
        // A job on one host has no reason to listen on the network.
        let is_one_host = job.is_on_one_host();
        offers.sort_by_key(|Provider { offer, .. }| {
            (offer.is_over_sockets().then(|| is_one_host && offer.device != LOOPBACK), offer.is_down)
        });
        let mut seen = BTreeSet::new();
        let mut allowed = offers.clone();
        allowed.retain(|Provider { offer, .. }| {
            (device.is_empty() || offer.device == device)
                && seen.insert((offer.provider.clone(), offer.device.clone()))
        });
        if !allowed.is_empty() {
            let adapters = allowed.iter().take_while(|it| !it.offer.is_over_sockets()).count();
            allowed.truncate(adapters.max(1));
            return Ok(spread(job, allowed));
        }
        let mut devices: Vec<_> = offers.iter().map(|it| &it.offer.device[..]).collect();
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

    /// Finds the same provider and device with atomics, and with GPUs if `wants_gpus`. They are asked for apart, so
    /// that they have no say in the choice. Of EFA's two fabrics this takes the full one, as only that has atomics.
    pub fn with_extras(self, wants_gpus: bool) -> Provider {
        let wants_gpus = wants_gpus && !self.offer.is_over_sockets();
        let wishes = [FI_ATOMIC | FI_HMEM, FI_ATOMIC, FI_HMEM].into_iter();
        let find = |extras| {
            let found = discover(self.library, &self.offer.provider, extras).ok()?.into_iter();
            let identity = |it: &Offer| (it.provider.clone(), it.device.clone(), it.address_format);
            let same = found.filter(|it| identity(&it.offer) == identity(&self.offer));
            same.min_by_key(|it| it.offer.fabric != self.offer.fabric)
        };
        wishes.filter(|extras| wants_gpus || extras & FI_HMEM == 0).find_map(find).unwrap_or(self)
    }
}

/// Keeps the first offer and those like it, with this rank's own device first. A rank that fell back to any other could
/// not reach its peers, whereas TCP can.
fn spread(job: &Job, mut offers: Vec<Provider>) -> Vec<Provider> {
    if offers.len() == 1 {
        return offers;
    }
    let (best, interfaces) = (offers[0].offer.clone(), interfaces::find().unwrap_or_default());
    offers.retain(|it| it.offer.is_down == best.is_down && best.is_like(&it.offer, &interfaces));
    offers.sort_by(|one, other| one.offer.device.cmp(&other.offer.device));
    let devices = Vec::from_iter(offers.iter().map(|it| it.offer.adapter()));
    adapters::order(job, &devices).iter().map(|adapter| offers[adapter.index].clone()).collect()
}

/// Asks for little and offers to do much, so that every provider of reliable datagrams qualifies.
fn discover(library: Library, provider: &str, extras: u64) -> Result<Vec<Provider>, Fault> {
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
        if extras & FI_HMEM != 0 {
            domain.mr_mode |= FI_MR_HMEM;
        }
        if !provider.is_empty() {
            (*hints.fabric_attr).prov_name = libc::strdup(provider.as_ptr());
        }
        // After a failure the list is empty, which the caller explains.
        (library.getinfo)(interface, ptr::null(), ptr::null(), 0, hints, &mut found.0);
    }
    Ok(Provider::all_of(found))
}
