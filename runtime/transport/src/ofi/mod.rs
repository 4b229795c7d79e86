//! libfabric, the way to EFA, Slingshot, Omni-Path and whatever else has a provider of reliable datagrams.
//!
//! Messages go through a fixed set of buffers that all peers share, and long contiguous data is read in place.
//! The first message to a peer is an empty greeting. Until the provider has taken that, the peer counts as full,
//! so that no send returns while its message waits for a connection. The last is a goodbye.

mod contact;
mod endpoint;
mod envelope;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod health;
mod library;
mod memory;
mod progress_thread;
mod provider;
mod receive;
mod send;
mod slots;
mod sys;
mod transfer;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_job::stop_probe::StopProbes;
use weft_job::{Context, DeferredFault, Job, Secret};
use weft_settings::float::Untrapped;
use weft_settings::{NETWORK_TIMEOUT, OFI_DEVICE, OFI_EAGER_LIMIT, OFI_PROVIDER, TRANSPORTS};

use crate::networks::named_for;
use crate::one_sided::AccessCounters;
use crate::registration::{Cache, Lease, explain_refusal};
use crate::{Detail, Fault, HEADER_ROOM, Inbox, Limits, OneSided, Peer, Region, RemoteKey, Transport, Wake};
use contact::Contact;
use endpoint::{Descriptor, Endpoint};
use envelope::ENVELOPE;
use library::Library;
use memory::{Domain, Leases, Registration};
use progress_thread::{Poller, ProgressThread};
use provider::Provider;
use slots::{RECEIVES, SENDS, Slots, TRANSFERS};
use sys::{FI_MR_LOCAL, FI_READ, FI_RECV, FI_REMOTE_READ, FI_SEND, FI_WRITE};
use transfer::Transfer;

const NAME: &str = "ofi";
/// The least length of a buffer. Past it, several providers start a rendezvous of their own.
const BUFFER: usize = 16 << 10;
/// How long a goodbye may take to leave for a peer that needs nothing else.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counters {
    injected: u64,
    reads: u64,
    rejected: u64,
    accesses: AccessCounters,
}

struct Ofi {
    /// The progress thread, which stops first. Then the registrations are closed, then the endpoint, and then its
    /// memory is freed.
    progress_thread: ProgressThread,
    leases: Leases,
    /// The keep-alive target, a word that every peer may read.
    _keep_alive: (Registration, Box<u64>),
    endpoint: Rc<Endpoint>,
    slots: Rc<Slots>,
    is_iwarp: bool,
    descriptor: Descriptor,
    buffer_len: usize,
    job: Job,
    secret: Secret,
    limits: Limits,
    timeout: Duration,
    /// Each rank's place in `contacts`. This is all that an unused peer costs here.
    places: Vec<u32>,
    contacts: Vec<Contact>,
    /// The contacts with a message that the provider has refused.
    refusing: Vec<usize>,
    free_sends: Vec<usize>,
    /// The contact that each send slot is in use for.
    holders: [usize; SENDS.end],
    reserved: usize,
    idle_receives: Vec<usize>,
    transfers: [Option<Transfer>; TRANSFERS.end - TRANSFERS.start],
    waiting: VecDeque<Transfer>,
    polls_until_clock: u32,
    last_tick: Instant,
    counters: Counters,
    deferred_fault: DeferredFault,
    stop_probes: StopProbes,
    is_closing: bool,
    last_goodbye: Option<Instant>,
}

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let wanted = OFI_PROVIDER.text()?;
    let is_one_host = job.is_on_one_host();
    let provider = Provider::choose(Library::load(job.size)?, &wanted, &OFI_DEVICE.text()?, is_one_host)?;
    let offer = provider.offer.clone();
    if offer.is_over_sockets() && named_for(NAME)?.is_none() && TRANSPORTS.list()?.is_empty() {
        return Err(Fault::new("libfabric has only socket providers here; see `fi_info -t FI_EP_RDM`"));
    }
    let eager = OFI_EAGER_LIMIT.number()?.map_or(BUFFER - ENVELOPE, |limit| limit + HEADER_ROOM);
    let buffer_len = (ENVELOPE + eager).max(BUFFER).min(offer.longest_transfer);
    let longest = buffer_len - ENVELOPE;

    let slots = Rc::new(Slots::new(buffer_len));
    let endpoint = Rc::new(Endpoint::open(provider, job.size, TRANSFERS.end)?);
    let mut domain = Domain::new(endpoint.clone(), Secret::random()?);
    let mut register = |access, memory| {
        domain
            .register_for(access, memory)
            .map_err(|error| explain_refusal(&error))
            .cannot("register buffers")
    };
    let mut descriptor = std::ptr::null_mut();
    if offer.mr_mode & FI_MR_LOCAL != 0 {
        let registration = register(FI_SEND | FI_RECV | FI_READ | FI_WRITE, slots.memory())?;
        descriptor = registration.descriptor();
        endpoint.buffers.set(Some(registration.region));
    }
    let word = Box::new(0u64);
    let address = (&raw const *word).expose_provenance();
    let keep_alive = register(FI_REMOTE_READ, address..address + size_of::<u64>())?;
    let secret = Secret::random()?;
    contact::publish(job, &endpoint, secret, keep_alive.name_of(address), buffer_len)?;
    let leases = Leases::new(job, domain)?;
    let read_from = leases.cache().map_or(longest, Cache::read_from);
    let timeout = Duration::from_secs(NETWORK_TIMEOUT.number()?.unwrap_or_default() as u64);
    let mut ofi = Box::new(Ofi {
        limits: Limits { eager: eager.min(longest), fragment: longest, read_from },
        progress_thread: ProgressThread::start(Poller {
            endpoint: endpoint.clone(),
            slots: slots.clone(),
            descriptor,
            buffer_len,
        })?,
        leases,
        _keep_alive: (keep_alive, word),
        is_iwarp: offer.is_iwarp(),
        endpoint,
        slots,
        descriptor,
        buffer_len,
        job: job.clone(),
        secret,
        timeout,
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
        is_closing: false,
        last_goodbye: None,
    });
    ofi.post_receives()?;
    ofi.progress_thread.leave();
    Ok(ofi)
}

impl Ofi {
    /// Runs `work` with the endpoint to itself. Everything that calls the provider must go through this.
    #[inline]
    fn visit<T>(&mut self, work: impl FnOnce(&mut Ofi) -> T) -> T {
        let _untrapped = Untrapped::new();
        self.progress_thread.enter();
        let result = work(self);
        self.progress_thread.leave();
        result
    }
}

impl Transport for Ofi {
    fn name(&self) -> &'static str {
        NAME
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        let index = self.contact(peer);
        if !self.contacts[index].was_greeted {
            self.next_slot(index)?;
            self.contacts[index].was_greeted = true;
            self.visit(|ofi| ofi.post(index, 0, false));
        }
        self.reserved = len;
        // SAFETY: the slot is free, and the caller has finished with it when it commits.
        Some(unsafe { self.slots.buffer(self.next_slot(index)?).after(ENVELOPE).first(len).bytes_mut() })
    }

    fn commit(&mut self, peer: Peer) {
        self.visit(|ofi| ofi.post(ofi.places[peer as usize] as usize, ofi.reserved, false));
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.visit(|ofi| {
            ofi.take_completions(inbox);
            ofi.post_receives()?;
            ofi.retry_refused();
            match ofi.polls_until_clock {
                0 => ofi.check_health(),
                _ => ofi.polls_until_clock -= 1,
            }
            ofi.post_transfers();
            ofi.leases.tidy();
            ofi.deferred_fault.due()
        })
    }

    fn has_room(&mut self, peer: Peer) -> bool {
        let index = self.contact(peer);
        self.next_slot(index).is_some()
    }

    fn expose(&mut self, _peer: Peer, memory: Region) -> Option<RemoteKey> {
        self.visit(|ofi| ofi.leases.acquire(memory, false).map(|(lease, it)| it.remote_key(memory, lease)))
    }

    fn withdraw(&mut self, [.., lease]: RemoteKey) {
        self.visit(|ofi| ofi.leases.release(Lease(lease as u32)));
    }

    fn read(&mut self, peer: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        crate::valgrind::mark_defined(into);
        !into.is_empty() && self.visit(|ofi| ofi.start_read(peer, key, into, token))
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        Some(self)
    }

    fn arm(&mut self) -> Wake<'_> {
        let _untrapped = Untrapped::new();
        // A sleep is one visit, or the progress thread would take what should end it.
        self.progress_thread.enter();
        // Nothing signals that a provider would now take what it refused.
        let has_refused = !self.refusing.is_empty() || !self.waiting.is_empty();
        if has_refused || self.is_closing { Wake::Soon } else { self.endpoint.arm() }
    }

    fn disarm(&mut self) {
        self.progress_thread.leave();
        self.polls_until_clock = 0;
    }

    /// Says goodbye, and waits for each peer's goodbye or its loss, since a send's completion need not mean that it
    /// has arrived.
    fn close(&mut self) -> bool {
        if !std::mem::replace(&mut self.is_closing, true) {
            for contact in &mut self.contacts {
                contact.quiet_ticks = 0;
            }
        }
        self.deferred_fault = DeferredFault::default();
        for index in 0..self.contacts.len() {
            let contact = &self.contacts[index];
            if contact.exchanges_messages() && !contact.said_goodbye && self.next_slot(index).is_some() {
                self.visit(|ofi| ofi.post(index, 0, true));
            }
        }
        let mut talkers = self.contacts.iter().filter(|contact| contact.exchanges_messages());
        if talkers.clone().any(|contact| !contact.heard_goodbye) {
            self.last_goodbye = None;
            return false;
        }
        talkers.all(|contact| contact.said_goodbye && contact.slots_held == 0)
            || self.last_goodbye.get_or_insert_with(Instant::now).elapsed() >= LINGER
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        self.contacts.get(self.places[peer as usize] as usize).is_some_and(|contact| contact.heard_goodbye)
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        let offer = self.endpoint.offer();
        let Counters { injected, reads, rejected, accesses } = &self.counters;
        let mut details = vec![
            ("provider", Detail::text(&offer.provider)),
            ("device", Detail::text(&offer.device)),
            ("emulated", Detail::yes_or_no(offer.is_emulated())),
            ("injected", Detail::Count(*injected)),
            ("reads", Detail::Count(*reads)),
            ("rejected", Detail::Count(*rejected)),
        ];
        details.extend(accesses.details());
        details.extend(self.leases.cache().into_iter().flat_map(Cache::details));
        details
    }
}
