//! InfiniBand, RoCE and iWARP, over one reliable connection for each pair of ranks that talk.
//!
//! Messages travel in packets: sent into a shared receive queue under credits or, from a busy peer, written into a
//! ring. Long data is exposed by its sender and read in place by its receiver.

mod access;
mod buffer;
mod connect;
mod connection;
mod credits;
mod device;
mod draft;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod health;
mod keep_alive;
mod memory;
mod options;
mod outbox;
mod packet;
mod port;
mod post_thread;
mod progress;
mod queues;
mod read;
mod receive;
mod ring;
mod send;
mod shared;
mod sys;

use std::collections::{BTreeMap, VecDeque};
use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rustix::event::epoll;
use weft_job::stop_probe::StopProbes;
use weft_job::{Context, DeferredFault, Job};

use crate::registration::{Cache, Lease};
use crate::{Detail, Fault, GpuRegion, Inbox, Limits, OneSided, Peer, Region, RemoteKey, Transport, Wake};
use connect::ConnectionManager;
use connection::Connection;
use device::Device;
use draft::Draft;
use memory::{Registration, Remote};
use outbox::Outbox;
use port::Link;
use read::Read;

/// How long this rank only sleeps lightly after it has announced a sleep. A peer may have decided to write into its
/// ring just before it heard of that.
const LIGHT_SLEEP: Duration = Duration::from_millis(2);

/// The state of the connection to one peer. It is all that an unconnected peer costs here, apart from a byte in the
/// keep-alive target.
#[derive(Clone, Copy)]
enum Route {
    Unused,
    Connecting,
    Connected(u32),
}

struct Verbs {
    job: Job,
    routes: Vec<Route>,
    /// The connections, which are named elsewhere by their places in this list. The manager ends them, so its field
    /// comes later.
    connections: Vec<Connection>,
    by_pair: BTreeMap<u32, usize>,
    /// The connections that have a ring here, and those that have something left to do.
    rings: Vec<usize>,
    listed: Vec<usize>,
    /// The accesses to peers that are not connected yet.
    early_accesses: BTreeMap<Peer, VecDeque<access::Task>>,
    /// The packet between a reservation and its commit, with its connection.
    reserved: Option<(usize, Draft)>,
    outbox: Outbox,
    manager: ConnectionManager,
    cache: Cache<Arc<Device>>,
    /// A descriptor that is readable on a completion, or on an event from the connection manager.
    events: OwnedFd,
    light_sleep_until: Instant,
    has_backlog: bool,
    has_ticked: bool,
    stop_probes: StopProbes,
    is_closing: bool,
    /// A failure of this rank, which is reported at once, and the loss of a peer.
    fault: Option<Fault>,
    deferred_fault: Option<DeferredFault>,
}

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    Ok(Box::new(Verbs::open(job)?))
}

impl Verbs {
    fn open(job: &Job) -> Result<Verbs, Fault> {
        let manager = ConnectionManager::start(job)?;
        let shared = &manager.shared;
        let events = epoll::create(epoll::CreateFlags::CLOEXEC).cannot("create an epoll set")?;
        for source in [shared.queues.descriptor(), shared.events.bell.as_fd()] {
            epoll::add(&events, source, epoll::EventData::new_u64(0), epoll::EventFlags::IN)
                .cannot("watch the device")?;
        }
        Ok(Verbs {
            job: job.clone(),
            routes: vec![Route::Unused; job.size as usize],
            connections: Vec::new(),
            by_pair: BTreeMap::new(),
            rings: Vec::new(),
            listed: Vec::new(),
            early_accesses: BTreeMap::new(),
            reserved: None,
            outbox: Outbox::new(shared)?,
            cache: Cache::new(job, shared.device().clone())?,
            stop_probes: StopProbes::new(job, shared.device().options.timeout),
            manager,
            events,
            light_sleep_until: Instant::now(),
            has_backlog: false,
            has_ticked: false,
            is_closing: false,
            fault: None,
            deferred_fault: None,
        })
    }

    /// Returns the place of the connection to `peer`, or `None` until it is made. The first call starts it.
    #[inline]
    fn connection_to(&mut self, peer: Peer) -> Option<usize> {
        match self.routes[peer as usize] {
            Route::Connected(place) => return Some(place as usize),
            Route::Connecting => {}
            Route::Unused => {
                self.routes[peer as usize] = Route::Connecting;
                if let Err(fault) = self.manager.connect(&self.job, peer) {
                    self.fault = Some(fault);
                }
            }
        }
        None
    }

    fn start_read(
        &mut self,
        peer: Peer,
        [address, key, _]: RemoteKey,
        into: Region,
        token: u32,
        acquire: impl FnOnce(&mut Cache<Arc<Device>>) -> Option<(Lease, &Registration)>,
    ) -> bool {
        let Some(place) = self.connection_to(peer).filter(|_| !into.is_empty()) else { return false };
        let Some((lease, registration)) = acquire(&mut self.cache) else { return false };
        let from = Remote { address, key: key as u32 };
        let connection = &mut self.connections[place];
        connection.reads.push(Read::new(token, from, into, (lease, registration.local_key)));
        connection.post_reads(&mut self.outbox);
        self.review(place);
        true
    }
}

fn key_to(memory: Region, (Lease(lease), registration): (Lease, &Registration)) -> RemoteKey {
    [memory.start().addr() as u64, registration.remote_key.into(), lease.into()]
}

impl Transport for Verbs {
    fn name(&self) -> &'static str {
        "verbs"
    }

    fn limits(&self) -> Limits {
        let longest = self.outbox.longest_packet - packet::OVERHEAD;
        Limits { eager: longest, fragment: longest, read_from: self.cache.read_from() }
    }

    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        let place = self.connection_to(peer)?;
        // Whether the link is busy must not be judged by completions that merely have not been looked at.
        if self.connections[place].packets_under_way >= send::BUSY || self.outbox.free.is_empty() {
            self.reap();
        }
        let draft = self.connections[place].draft(&mut self.outbox, len)?;
        let (_, draft) = self.reserved.insert((place, draft));
        Some(packet::frame(draft.extend(packet::framed_len(len)), len))
    }

    fn commit(&mut self, _peer: Peer) {
        if let Some((place, draft)) = self.reserved.take() {
            self.connections[place].commit(&mut self.outbox, draft);
            self.review(place);
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.progress(inbox)
    }

    fn has_room(&mut self, peer: Peer) -> bool {
        self.connection_to(peer).is_some_and(|place| self.connections[place].may_start_packet(&self.outbox))
    }

    fn expose(&mut self, _peer: Peer, memory: Region) -> Option<RemoteKey> {
        (!memory.is_empty()).then(|| self.cache.acquire(memory, false))?.map(|held| key_to(memory, held))
    }

    fn expose_gpu(&mut self, memory: GpuRegion) -> Option<RemoteKey> {
        self.cache.acquire_gpu(memory).map(|held| key_to(memory.region, held))
    }

    fn withdraw(&mut self, [_, _, lease]: RemoteKey) {
        self.cache.release(Lease(lease as u32));
    }

    fn read(&mut self, peer: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        crate::valgrind::mark_defined(into);
        self.start_read(peer, key, into, token, |cache| cache.acquire(into, true))
    }

    fn read_to_gpu(&mut self, peer: Peer, key: RemoteKey, into: GpuRegion, token: u32) -> bool {
        self.start_read(peer, key, into.region, token, |cache| cache.acquire_gpu(into))
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        Some(self)
    }

    fn arm(&mut self) -> Wake<'_> {
        for &place in &self.rings {
            if self.connections[place].stop_watching(&mut self.outbox) {
                self.light_sleep_until = Instant::now() + LIGHT_SLEEP;
            }
        }
        self.outbox.shared.queues.arm();
        let is_lost = |&place: &usize| self.connections[place].health.loss().is_some();
        if self.has_backlog || self.fault.is_some() {
            Wake::Now
        } else if self.is_closing
            || Instant::now() < self.light_sleep_until
            || (self.deferred_fault.is_none() && self.listed.iter().any(is_lost))
        {
            Wake::Soon
        } else {
            Wake::OnReadable(self.events.as_fd())
        }
    }

    fn disarm(&mut self) {
        self.outbox.shared.queues.silence();
    }

    fn close(&mut self) -> bool {
        self.is_closing = true;
        self.take_events();
        let mut has_left_all = true;
        for connection in &mut self.connections {
            has_left_all &= connection.leave(&mut self.outbox);
        }
        has_left_all
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        let Route::Connected(place) = self.routes[peer as usize] else { return false };
        self.connections[place as usize].health.has_left()
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        let port = &self.outbox.shared.device().port;
        let counters = &self.outbox.counters;
        let mut details = vec![
            ("device", Detail::text(&port.device)),
            ("port", Detail::text(port.number)),
            ("link", Detail::Text(format!("{:?}", port.link).to_lowercase())),
            ("emulated", Detail::yes_or_no(port.is_emulated())),
            ("rdma_cm", Detail::yes_or_no(self.manager.uses_rdma_cm)),
            ("srq", Detail::yes_or_no(self.outbox.shared.queues.has_shared_receives())),
        ];
        if port.link != Link::Iwarp {
            details.push(("gid_index", Detail::text(port.gid().gid_index)));
            details.push(("gid", Detail::text(port::address_of(port.gid().gid))));
        }
        let counts = [
            ("connections", self.connections.len() as u64),
            ("receive_buffers", self.outbox.shared.posted.load(Relaxed).into()),
            ("work_requests", counters.packets + counters.reads),
            ("inline", counters.inline),
            ("ring_writes", counters.ring_writes),
            ("coalesced", counters.coalesced),
            ("reads", counters.reads),
            ("bytes_read", counters.bytes_read),
            ("control_requests", counters.control),
        ];
        details.extend(counts.map(|(name, count)| (name, Detail::Count(count))));
        details.extend(counters.accesses.details());
        details.extend(self.cache.details());
        details
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
