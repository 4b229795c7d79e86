//! Starts the transport on the first of libfabric's offers that works.

use std::collections::VecDeque;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_job::stop_probe::StopProbes;
use weft_job::{Context, DeferredFault, Job, Secret, host_name};
use weft_settings::{
    CONNECTION_LIMIT, NETWORK_TIMEOUT, OFI_DEVICE, OFI_EAGER_LIMIT, OFI_PROVIDER, TRANSPORTS,
};

use super::endpoint::Endpoint;
use super::envelope::ENVELOPE;
use super::library::Library;
use super::memory::{Domain, Leases};
use super::progress_thread::{Poller, ProgressThread};
use super::provider::Provider;
use super::slots::{KeepAlive, RECEIVES, SENDS, Slots};
use super::sys::{FI_MR_LOCAL, FI_READ, FI_RECV, FI_REMOTE_READ, FI_SEND, FI_WRITE};
use super::{Counters, NAME, Ofi, contact};
use crate::networks::named_for;
use crate::registration::{Cache, explain_refusal};
use crate::{Fault, HEADER_ROOM, Limits, Transport, gpu};

/// The least length of a buffer. Past it, several providers start a rendezvous of their own.
const BUFFER: usize = 16 << 10;

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let candidates =
        Provider::candidates(job, Library::load(job)?, &OFI_PROVIDER.text()?, &OFI_DEVICE.text()?)?;
    let has_only_sockets = candidates.iter().all(|it| it.offer.is_over_sockets());
    if has_only_sockets && named_for(NAME)?.is_none() && TRANSPORTS.list()?.is_empty() {
        return Err(Fault::new("libfabric has only socket providers here; see `fi_info -t FI_EP_RDM`"));
    }
    let wants_gpus = gpu::may_reach_adapters()?;
    let mut failures = Vec::new();
    for provider in candidates {
        let mut ofi = match Ofi::start(job, provider.with_extras(wants_gpus)) {
            Ok(ofi) => ofi,
            Err(fault) => {
                failures.push(fault.to_string());
                continue;
            }
        };
        if let Some(first) = failures.first() {
            let offer = ofi.endpoint.offer();
            let instead = format!("{} on {}", offer.provider, offer.device);
            ofi._spoken = say_once_a_host(job, first, &instead);
        }
        let keep_alive = ofi.keep_alive.name_of(ofi.slots.memory().end);
        contact::publish(job, &ofi.endpoint, ofi.secret, keep_alive, ofi.buffer_len)?;
        ofi.progress_thread.leave();
        return Ok(ofi);
    }
    failures.dedup();
    Err(Fault::new(match failures.len() {
        0 | 1 => failures.concat(),
        count => format!("{} (and {} other offers failed too)", failures[0], count - 1),
    }))
}

/// Tells of an offer that failed, unless another rank of this host has. The socket's name marks that while it is open.
fn say_once_a_host(job: &Job, failure: &str, instead: &str) -> Option<UnixDatagram> {
    let subject = format!("{} {failure}", job.launcher().local_name());
    let name = format!("weft-ofi-{:x}", Secret::PUBLIC.digest(subject.as_bytes()));
    let claim = SocketAddr::from_abstract_name(name).and_then(|name| UnixDatagram::bind_addr(&name));
    if !claim.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::AddrInUse) {
        job.say(format!("on {}, {failure}. This rank uses {instead} instead", host_name()));
    }
    claim.ok()
}

impl Ofi {
    /// Opens one offer, and returns with the rank on a visit.
    fn start(job: &Job, provider: Provider) -> Result<Box<Ofi>, Fault> {
        let offer = provider.offer.clone();
        let endpoint = Rc::new(Endpoint::open(provider, job.size)?);
        let eager = OFI_EAGER_LIMIT.number()?.map_or(BUFFER - ENVELOPE, |limit| limit + HEADER_ROOM);
        let buffer_len = (ENVELOPE + eager).max(BUFFER).min(endpoint.longest_send);
        let longest = buffer_len.saturating_sub(ENVELOPE);
        if longest <= HEADER_ROOM {
            let provider = &offer.provider;
            return Err(Fault::new(format!(
                "libfabric's {provider} provider sends only {buffer_len} bytes at once"
            )));
        }

        let slots = Rc::new(Slots::new(buffer_len).cannot("map buffers")?);
        let mut domain = Domain::new(endpoint.clone(), Secret::random()?);
        let action = format!("register buffers with {}", offer.device);
        let mut register = |access, memory| {
            domain.register_for(access, memory).map_err(|error| explain_refusal(&error)).cannot(&action)
        };
        let buffers = slots.memory();
        let keep_alive = register(FI_REMOTE_READ, buffers.end..buffers.end + size_of::<KeepAlive>())?;
        let mut descriptor = std::ptr::null_mut();
        if offer.mr_mode & FI_MR_LOCAL != 0 {
            let registration = register(FI_SEND | FI_RECV | FI_READ | FI_WRITE, buffers)?;
            descriptor = registration.descriptor();
            endpoint.buffers.set(Some(registration.region));
        }
        let leases = Leases::new(job, domain)?;
        let read_from = leases.cache().map_or(longest, Cache::read_from);
        let timeout = Duration::from_secs(NETWORK_TIMEOUT.number()?.unwrap_or_default() as u64);
        let connection_limit = CONNECTION_LIMIT.number()?.unwrap_or_default();
        let secret = Secret::random()?;
        let poller = Poller { endpoint: endpoint.clone(), slots: slots.clone(), descriptor, buffer_len };
        let mut ofi = Box::new(Ofi {
            limits: Limits { eager: eager.min(longest), fragment: longest, read_from },
            progress_thread: ProgressThread::start(poller)?,
            leases,
            keep_alive,
            is_iwarp: offer.is_iwarp(),
            endpoint,
            slots,
            descriptor,
            buffer_len,
            job: job.clone(),
            secret,
            timeout,
            connection_limit,
            watches_descriptors: offer.is_over_sockets() && offer.connects(),
            places: vec![u32::MAX; job.size as usize],
            contacts: Vec::new(),
            refusing: Vec::new(),
            free_sends: SENDS.collect(),
            holders: [0; _],
            reserved: 0,
            idle_receives: RECEIVES.take(offer.most_receives.max(1)).collect(),
            transfers: Default::default(),
            waiting: VecDeque::new(),
            polls_until_clock: 0,
            last_tick: Instant::now(),
            counters: Counters::default(),
            deferred_fault: DeferredFault::default(),
            stop_probes: StopProbes::new(job, timeout),
            gap_probes: StopProbes::new(job, timeout),
            last_failed_receive: None,
            _spoken: None,
            is_closing: false,
            last_goodbye: None,
        });
        ofi.post_receives()?;
        Ok(ofi)
    }
}
