//! libfabric, the way to EFA, Slingshot, Omni-Path and whatever else has a provider of reliable datagrams.
//!
//! Messages go through a fixed set of buffers that all peers share, and long contiguous data is read in place.
//! The first message to a peer is an empty greeting. Until the provider has taken that, the peer counts as full,
//! so that no send returns while its message waits for a connection. The last is a goodbye.

mod contact;
mod endpoint;
mod envelope;
mod environment;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod health;
mod library;
mod losses;
mod memory;
mod offer;
mod progress_thread;
mod provider;
mod receive;
mod send;
mod slots;
mod start;
mod sys;
mod transfer;

use std::collections::VecDeque;
use std::os::unix::net::UnixDatagram;
use std::rc::Rc;
use std::time::{Duration, Instant};

use weft_job::stop_probe::StopProbes;
use weft_job::{DeferredFault, Job, Secret};
use weft_settings::float::Untrapped;

use crate::one_sided::AccessCounters;
use crate::registration::Lease;
use crate::{Detail, Fault, GpuRegion, Inbox, Limits, OneSided, Peer, Region, RemoteKey, Transport, Wake};
use contact::Contact;
use endpoint::{Descriptor, Endpoint};
use envelope::{ENVELOPE, Kind};
use memory::{Leases, Registration};
use progress_thread::ProgressThread;
use slots::{SENDS, Slots, TRANSFERS};
pub use start::open;
use transfer::Transfer;

const NAME: &str = "ofi";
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
    /// The registration of the keep-alive word, which every peer may read.
    keep_alive: Registration,
    endpoint: Rc<Endpoint>,
    slots: Rc<Slots>,
    is_iwarp: bool,
    descriptor: Descriptor,
    buffer_len: usize,
    job: Job,
    secret: Secret,
    limits: Limits,
    timeout: Duration,
    connection_limit: usize,
    watches_descriptors: bool,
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
    /// The probes of the peers that owe a message from before those that have come.
    gap_probes: StopProbes,
    last_failed_receive: Option<String>,
    /// What tells the host's other ranks that this one has spoken of an offer that failed.
    _spoken: Option<UnixDatagram>,
    is_closing: bool,
    last_goodbye: Option<Instant>,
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

    fn expose_leased(
        &mut self,
        memory: Region,
        lease: impl FnOnce(&mut Leases) -> Option<(Lease, &Registration)>,
    ) -> Option<RemoteKey> {
        let key = self.visit(|ofi| lease(&mut ofi.leases).map(|(lease, it)| it.remote_key(memory, lease)))?;
        self.progress_thread.count_exposed(1);
        Some(key)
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
            self.visit(|ofi| ofi.post(index, 0, Kind::Mark));
        }
        self.reserved = len;
        // SAFETY: the slot is free, and the caller has finished with it when it commits.
        Some(unsafe { self.slots.buffer(self.next_slot(index)?).after(ENVELOPE).first(len).bytes_mut() })
    }

    fn commit(&mut self, peer: Peer) {
        self.visit(|ofi| ofi.post(ofi.places[peer as usize] as usize, ofi.reserved, Kind::Data));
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
        self.expose_leased(memory, |leases| leases.acquire(memory, false))
    }

    fn expose_gpu(&mut self, memory: GpuRegion) -> Option<RemoteKey> {
        let is_possible = self.endpoint.reaches_gpus && !memory.region.is_empty();
        is_possible.then(|| self.expose_leased(memory.region, |leases| leases.acquire_gpu(memory)))?
    }

    fn withdraw(&mut self, [.., lease]: RemoteKey) {
        self.progress_thread.count_exposed(-1);
        self.visit(|ofi| ofi.leases.release(Lease(lease as u32)));
    }

    fn read_to_gpu(&mut self, peer: Peer, key: RemoteKey, into: GpuRegion, token: u32) -> bool {
        let is_possible = self.endpoint.reaches_gpus && !into.region.is_empty();
        is_possible && self.visit(|ofi| ofi.start_read_to_gpu(peer, key, into, token))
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
                self.visit(|ofi| ofi.post(index, 0, Kind::Goodbye));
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
        details.extend(self.leases.details());
        details
    }
}
