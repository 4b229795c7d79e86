//! libfabric, the way to EFA, Slingshot, Omni-Path and whatever else has a provider of reliable datagrams.
//!
//! Messages go through a fixed set of buffers that all peers share, and long contiguous data is read in place.
//! The first message to a peer is an empty greeting. Until the provider has taken that, the peer counts as full,
//! so that no send returns while its message waits for a connection. The last is a goodbye.

mod contact;
mod endpoint;
mod envelope;
mod memory;
mod provider;
mod read;
mod receive;
mod send;
mod slots;
mod sys;

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_settings::{NETWORK_TIMEOUT, OFI_DEVICE, OFI_EAGER_LIMIT, OFI_PROVIDER, TRANSPORTS};

use crate::registration::{Cache, Lease, explain_refusal};
use crate::{
    Context, Driver, Fault, Inbox, Job, Limits, Peer, Region, RemoteKey, Secret, Transport, Verdict, Wake,
};
use contact::Contact;
use endpoint::{Descriptor, Endpoint};
use envelope::ENVELOPE;
use memory::{Domain, Leases};
use provider::{Library, Provider};
use read::Read;
use slots::{READS, RECEIVES, SENDS, Slots};
use sys::{FI_MR_LOCAL, FI_RECV, FI_SEND};

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static weft_transport_ofi: Driver = Driver { name: NAME, open };

const NAME: &str = "ofi";
const HEADER_ROOM: usize = 64;
/// Past this, several providers start a rendezvous of their own.
const BUFFER: usize = 16 << 10;
/// How long a goodbye may take to leave for a peer that needs nothing else.
const LINGER: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Counters {
    injected: u64,
    reads: u64,
    rejected: u64,
}

struct Ofi {
    /// The registrations are closed first, then the endpoint, and only then is its memory freed.
    leases: Leases,
    endpoint: Rc<Endpoint>,
    slots: Slots,
    descriptor: Descriptor,
    buffer_len: usize,
    job: Job,
    secret: Secret,
    limits: Limits,
    timeout: Duration,
    /// For each rank, its place in `contacts`. This is all that an unused peer costs here.
    places: Vec<u32>,
    contacts: Vec<Contact>,
    /// The contacts with a message that the provider has refused.
    refusing: Vec<usize>,
    free_sends: Vec<usize>,
    /// The contact that each send slot is in use for.
    holders: [usize; SENDS.end],
    reserved: usize,
    idle_receives: Vec<usize>,
    reads: [Option<Read>; READS.end - READS.start],
    waiting_reads: VecDeque<Read>,
    counters: Counters,
    verdict: Verdict,
    closing_since: Option<Instant>,
    last_goodbye: Option<Instant>,
}

fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let wanted = OFI_PROVIDER.text()?;
    let provider = Provider::choose(Library::load(job.size)?, &wanted, &OFI_DEVICE.text()?)?;
    let offer = provider.offer.clone();
    if offer.is_over_sockets() && wanted.is_empty() && TRANSPORTS.list()?.is_empty() {
        return Err(Fault::new(
            "libfabric has only socket providers here, and Weft's own TCP is used for those",
        ));
    }
    let eager = OFI_EAGER_LIMIT.number()?.map_or(BUFFER - ENVELOPE, |limit| limit + HEADER_ROOM);
    let buffer_len = (ENVELOPE + eager).max(BUFFER).min(offer.longest_transfer);
    let longest = buffer_len - ENVELOPE;

    let slots = Slots::new(buffer_len);
    let endpoint = Rc::new(Endpoint::open(provider, job.size, READS.end)?);
    let mut domain = Domain::new(endpoint.clone(), Secret::random()?);
    let mut descriptor = std::ptr::null_mut();
    if offer.mr_mode & FI_MR_LOCAL != 0 {
        let registration = domain.register_for(FI_SEND | FI_RECV, slots.memory());
        let registration =
            registration.map_err(|error| explain_refusal(&error)).cannot("register buffers")?;
        descriptor = registration.descriptor();
        endpoint.buffers.set(Some(registration.region));
    }
    let leases = Leases::new(job, domain)?;
    let read_from = leases.cache().map_or(longest, Cache::read_from);
    let mut ofi = Box::new(Ofi {
        limits: Limits { eager: eager.min(longest), fragment: longest, read_from },
        leases,
        endpoint,
        slots,
        descriptor,
        buffer_len,
        job: job.clone(),
        secret: Secret::random()?,
        timeout: Duration::from_secs(NETWORK_TIMEOUT.number()?.unwrap_or_default() as u64),
        places: vec![u32::MAX; job.size as usize],
        contacts: Vec::new(),
        refusing: Vec::new(),
        free_sends: SENDS.collect(),
        holders: [0; _],
        reserved: 0,
        idle_receives: RECEIVES.take(offer.most_receives.max(1)).collect(),
        reads: Default::default(),
        waiting_reads: VecDeque::new(),
        counters: Counters::default(),
        verdict: Verdict::default(),
        closing_since: None,
        last_goodbye: None,
    });
    ofi.post_receives()?;
    contact::publish(job, &ofi.endpoint, ofi.secret, buffer_len)?;
    Ok(ofi)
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
            self.post(index, 0, false);
        }
        self.reserved = len;
        // SAFETY: the slot is free, and the caller has finished with it when it commits.
        Some(unsafe { self.slots.buffer(self.next_slot(index)?).after(ENVELOPE).first(len).bytes_mut() })
    }

    fn commit(&mut self, peer: Peer) {
        self.post(self.places[peer as usize] as usize, self.reserved, false);
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.take_completions(inbox);
        self.post_receives()?;
        self.offer_again();
        self.post_reads();
        self.leases.tidy();
        self.verdict.due()
    }

    fn has_room(&mut self, peer: Peer) -> bool {
        let index = self.contact(peer);
        self.next_slot(index).is_some()
    }

    fn expose(&mut self, _peer: Peer, memory: Region) -> Option<RemoteKey> {
        let (Lease(lease), registration) = self.leases.acquire(memory, false)?;
        Some([registration.place(memory.start().addr()), registration.key(), lease.into()])
    }

    fn withdraw(&mut self, [.., lease]: RemoteKey) {
        self.leases.release(Lease(lease as u32));
    }

    fn read(&mut self, peer: Peer, [place, key, _]: RemoteKey, into: Region, token: u32) -> bool {
        !into.is_empty() && self.start_read(peer, place, key, into, token)
    }

    fn arm(&mut self) -> Wake<'_> {
        // Nothing signals that a provider would now take what it refused.
        let has_refused = !self.refusing.is_empty() || !self.waiting_reads.is_empty();
        if has_refused || self.closing_since.is_some() { Wake::Soon } else { self.endpoint.arm() }
    }

    /// A send's completion need not mean that it has arrived, so this waits for each peer's goodbye.
    fn close(&mut self) -> bool {
        let since = *self.closing_since.get_or_insert_with(Instant::now);
        self.verdict = Verdict::default();
        for index in 0..self.contacts.len() {
            if !self.contacts[index].said_goodbye && self.next_slot(index).is_some() {
                self.post(index, 0, true);
            }
        }
        if self.contacts.iter().any(|contact| !contact.heard_goodbye) {
            self.last_goodbye = None;
            return since.elapsed() >= self.timeout;
        }
        self.contacts.iter().all(|contact| contact.said_goodbye && contact.slots_held == 0)
            || self.last_goodbye.get_or_insert_with(Instant::now).elapsed() >= LINGER
    }

    fn details(&self) -> Vec<(&'static str, String)> {
        let offer = self.endpoint.offer();
        let Counters { injected, reads, rejected } = self.counters;
        let mut details = vec![
            ("provider", offer.provider.clone()),
            ("device", offer.device.clone()),
            ("emulated", if offer.is_emulated() { "yes" } else { "no" }.into()),
            ("injected", injected.to_string()),
            ("reads", reads.to_string()),
            ("rejected", rejected.to_string()),
        ];
        details.extend(self.leases.cache().into_iter().flat_map(Cache::details));
        details
    }
}
