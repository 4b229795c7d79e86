//! InfiniBand, RoCE and iWARP, over a bounded number of reliable connections.
//!
//! Messages travel in packets: sent into a shared receive queue under credits or, from a busy peer, written into a
//! ring. Long data is exposed by its sender and read in place by its receiver, over several ports if both have them.
//!
//! A *rail* is a port that this rank has opened, and a *path* a rail of each of two ranks. A *channel* is all that this
//! rank has to do with one peer. Its messages take one *main* connection at a time, which may be closed to make room
//! or replaced after a failure. Its reads also take *stripes*, which are further connections on other paths.

mod access;
mod buffer;
mod channel;
mod closing;
mod connect;
mod connection;
mod credits;
mod device;
mod draft;
mod errands;
mod footprint;
mod fork;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod health;
mod keep_alive;
mod keys;
mod memory;
mod network;
mod options;
mod outbox;
mod packet;
mod paths;
mod port;
mod post_thread;
mod progress;
mod queues;
mod rails;
mod read;
mod receive;
mod report;
mod ring;
mod send;
mod shared;
mod stock;
mod sys;
mod table;
mod turnover;
mod windows;

use std::os::fd::AsFd;
use std::sync::{Arc, MutexGuard};
use std::time::{Duration, Instant};

use weft_job::{DeferredFault, Job};

use crate::registration::{Cache, Lease};
use crate::{Detail, Fault, GpuRegion, Inbox, Limits, OneSided, Peer, Region, RemoteKey, Transport, Wake};
use connect::{Address, ConnectionManager};
use draft::Draft;
pub use footprint::verbs_pinned_bytes;
use keys::{Exposed, Keys};
use memory::{Devices, Pinned};
use network::{Errand, Network};
use outbox::Finished;
use queues::Arming;
use read::Read;
use shared::Watched;

/// How long this rank only sleeps lightly after it has announced a sleep. A peer may have decided to write into its
/// ring just before it heard of that.
const LIGHT_SLEEP: Duration = Duration::from_millis(2);

/// A message between its reservation and its commit.
struct Reserved {
    /// The lock, which keeps the connection open meanwhile.
    network: MutexGuard<'static, Network>,
    /// The packet with its connection, or `None` if the message waits for a connection.
    packet: Option<(usize, Draft)>,
}

struct Verbs {
    /// It borrows from the manager, so it comes first.
    reserved: Option<Reserved>,
    manager: ConnectionManager,
    job: Job,
    cache: Cache<Devices>,
    keys: Keys,
    longest_message: usize,
    last_address: Option<(Peer, Arc<Address>)>,
    /// What is readable on a completion, or when the progress thread has done something for the rank.
    events: Watched,
    light_sleep_until: Instant,
    /// A failure of this rank, which is reported at once, and the loss of a peer.
    fault: Option<Fault>,
    deferred_fault: Option<DeferredFault>,
}

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let manager = ConnectionManager::start(job)?;
    let shared = manager.shared.clone();
    let events = Watched::of_completions(&shared.rails)?;
    events.add(&shared.summons.rank_bell)?;
    let longest_message = shared.lock().outbox.longest_packet - packet::OVERHEAD;
    Ok(Box::new(Verbs {
        reserved: None,
        manager,
        job: job.clone(),
        cache: Cache::new(job, shared.rails.devices.clone())?,
        keys: Keys::default(),
        longest_message,
        last_address: None,
        events,
        light_sleep_until: Instant::now(),
        fault: None,
        deferred_fault: None,
    }))
}

type Held<'a> = Option<(Lease, &'a Arc<Pinned>)>;

impl Verbs {
    /// Changes the network, and then does what that asks of the rank.
    #[inline]
    fn change(&mut self, change: impl FnOnce(&mut Network)) {
        let mut network = self.manager.shared.lock();
        change(&mut network);
        let has_errands = !network.errands.is_empty();
        drop(network);
        if has_errands {
            self.run_errands();
        }
    }

    fn is_striped(&self, memory: Region) -> bool {
        let rails = &self.manager.shared.rails;
        rails.stripes > 1 && memory.len() >= rails.options.stripe_from
    }

    /// Returns the rails on which a peer needs keys to read `memory`, the most needed first.
    fn rails_for(&self, peer: Option<Peer>, memory: Region) -> Vec<usize> {
        let shared = &self.manager.shared;
        let network = shared.lock();
        let main = peer.and_then(|peer| network.main(peer)).map(|place| network.connections[place].path.ours);
        let others = match main {
            None => shared.rails.len(),
            Some(_) if self.is_striped(memory) => shared.rails.stripes,
            Some(_) => 0,
        };
        let others = (0..others).filter(|rail| Some(*rail) != main && shared.rails.devices[*rail].is_up());
        main.into_iter().chain(others).collect()
    }

    fn expose_with(
        &mut self,
        peer: Option<Peer>,
        memory: Region,
        acquire: impl FnOnce(&mut Cache<Devices>) -> Held,
    ) -> Option<RemoteKey> {
        let rails = self.rails_for(peer, memory);
        let (lease, pinned) = acquire(&mut self.cache)?;
        let key = self.keys.expose(memory, (lease, pinned), &rails);
        if key.is_none() {
            self.cache.release(lease);
        }
        key
    }

    fn read_with(
        &mut self,
        (peer, key): (Peer, RemoteKey),
        into: Region,
        token: u32,
        acquire: impl FnOnce(&mut Cache<Devices>) -> Held,
    ) -> bool {
        let is_striped = self.is_striped(into);
        let Some((lease, pinned)) = (!into.is_empty()).then(|| acquire(&mut self.cache)).flatten() else {
            return false;
        };
        let read = Read::new(Exposed(key), into, (lease, pinned.clone()), is_striped);
        self.change(|network| network.start_read(peer, token, read));
        true
    }
}

impl Transport for Verbs {
    fn name(&self) -> &'static str {
        "verbs"
    }

    fn limits(&self) -> Limits {
        Limits {
            eager: self.longest_message,
            fragment: self.longest_message,
            read_from: self.cache.read_from(),
        }
    }

    fn check_path(&mut self, peer: Peer) -> Result<(), Fault> {
        // Where the address is missing, the first message finds that out.
        let Ok(address) = self.address_of(peer) else { return Ok(()) };
        if address.paths_from(&self.manager.outlets).len() > 0 {
            return Ok(());
        }
        let reason = connect::no_path(&self.manager.outlets, &address);
        Err(Fault::new(format!("no RDMA port reaches rank {peer} on {}: {reason}", address.host)))
    }

    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        // SAFETY: only the lifetime changes. The guard is kept in a field that is dropped before what it borrows.
        let mut network: MutexGuard<'static, Network> =
            unsafe { std::mem::transmute(self.manager.shared.lock()) };
        // Whether the link is busy must not be judged by completions that merely have not been looked at.
        let is_busy = |place: usize| network.connections[place].packets_under_way >= send::BUSY;
        if network.route(peer).is_some_and(is_busy) || network.outbox.free.is_empty() {
            network.reap();
        }
        let packet = match network.route(peer) {
            Some(place) => {
                let Network { connections, outbox, .. } = &mut *network;
                Some((place, connections[place].draft(outbox, len)?))
            }
            None if network.may_wait(peer, len) => None,
            None => return None,
        };
        match self.reserved.insert(Reserved { network, packet }) {
            Reserved { packet: Some((_, draft)), .. } => {
                Some(packet::frame(draft.extend(packet::framed_len(len)), len))
            }
            Reserved { network, packet: None } => network.add_waiting(peer, len),
        }
    }

    fn commit(&mut self, peer: Peer) {
        let Some(Reserved { mut network, packet }) = self.reserved.take() else { return };
        if let Some((place, draft)) = packet {
            let Network { connections, outbox, budget, .. } = &mut *network;
            connections[place].last_use = budget.note_use();
            connections[place].commit(outbox, draft);
            return network.review(place);
        }
        // Once the rank has begun to say goodbye, only its flow control still sends, which no peer needs.
        if network.is_leaving {
            network.channel(peer).packets.retain(|packet| packet.is_repeat);
        } else if network.channel(peer).address.is_none() && !network.has_left(peer) {
            network.ask(Errand::LookUp(peer));
        }
        network.serve(peer);
        drop(network);
        self.run_errands();
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        let mut network = self.manager.shared.lock();
        network.progress(inbox);
        for finished in network.outbox.finished.drain(..) {
            match finished {
                Finished::Read { token, success, lease } => {
                    self.cache.release(lease);
                    inbox.read_finished(token, success);
                }
                Finished::Access { token, fetched, lease } => {
                    lease.into_iter().for_each(|lease| self.cache.release(lease));
                    inbox.access_finished(token, fetched);
                }
            }
        }
        let has_errands = !network.errands.is_empty();
        drop(network);
        if has_errands {
            self.run_errands();
        }
        self.cache.tidy();
        match self.fault.take() {
            Some(fault) => Err(fault),
            None => self.deferred_fault.as_mut().map_or(Ok(()), DeferredFault::due),
        }
    }

    fn has_room(&mut self, peer: Peer) -> bool {
        let network = self.manager.shared.lock();
        match network.route(peer) {
            Some(place) => network.connections[place].may_start_packet(&network.outbox),
            None => network.may_wait(peer, crate::HEADER_ROOM),
        }
    }

    fn expose(&mut self, peer: Peer, memory: Region) -> Option<RemoteKey> {
        self.expose_with(Some(peer), memory, |cache| {
            (!memory.is_empty()).then(|| cache.acquire(memory, false))?
        })
    }

    fn expose_gpu(&mut self, memory: GpuRegion) -> Option<RemoteKey> {
        self.expose_with(None, memory.region, |cache| cache.acquire_gpu(memory))
    }

    fn withdraw(&mut self, key: RemoteKey) {
        if let Some(lease) = self.keys.withdraw(key) {
            self.cache.release(lease);
        }
    }

    fn read(&mut self, peer: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        crate::valgrind::mark_defined(into);
        self.read_with((peer, key), into, token, |cache| cache.acquire(into, true))
    }

    fn read_to_gpu(&mut self, peer: Peer, key: RemoteKey, into: GpuRegion, token: u32) -> bool {
        self.read_with((peer, key), into.region, token, |cache| cache.acquire_gpu(into))
    }

    fn one_sided(&mut self) -> Option<&mut dyn OneSided> {
        Some(self)
    }

    fn arm(&mut self) -> Wake<'_> {
        let shared = &self.manager.shared;
        let network = &mut *shared.lock();
        for &place in &network.rings {
            if network.connections[place].stop_watching(&mut network.outbox) {
                self.light_sleep_until = Instant::now() + LIGHT_SLEEP;
            }
        }
        network.is_asleep = true;
        shared.let_thread_watch(false);
        shared.rails.queues.iter().for_each(|queues| queues.arm(Arming::Any));
        let has_news =
            !network.backlog.is_empty() || !network.outbox.finished.is_empty() || !network.errands.is_empty();
        if has_news || network.has_more || self.fault.is_some() {
            Wake::Now
        } else if network.is_closing || Instant::now() < self.light_sleep_until {
            Wake::Soon
        } else {
            Wake::OnReadable(self.events.0.as_fd())
        }
    }

    fn disarm(&mut self) {
        let shared = &self.manager.shared;
        let mut network = shared.lock();
        network.is_asleep = false;
        shared.summons.rank_bell.silence();
        network.arm_for_thread();
        shared.let_thread_watch(true);
        // A peer's last packet may have come unnoticed by either thread, and the rank may now leave MPI.
        network.catch_up();
    }

    fn close(&mut self) -> bool {
        self.manager.shared.lock().leave()
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        let network = self.manager.shared.lock();
        network.backlog.is_empty() && network.has_left(peer)
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        self.report()
    }
}

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
