//! TCP, with one connection for each pair of ranks that talk, up to a rank's budget.
//!
//! The connection manager's thread makes the connections and hands them over authenticated. The rank itself then
//! reads and writes them, without blocking. A read of exposed memory is a request that the exposing rank answers
//! straight from that memory, and the answer is received straight into the reader's.

mod calls;
mod connection;
mod directory;
mod frame;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod incoming;
mod outgoing;
mod parting;
mod places;
pub(crate) mod remote;
mod socket;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use weft_job::connect::{ADDRESS_KEY, ConnectionManager, Options, share_of_descriptors};
use weft_job::{ConnectionTable, Context, DeferredFault, Job, PeerState, Secret};
use weft_settings::TCP_EAGER_LIMIT;

use crate::{
    ConnectionBudget, Detail, Fault, HEADER_ROOM, Inbox, Limits, Peer, Region, RemoteKey, Transport, Wake,
};
use calls::Refusal;
use connection::{Connection, End, Exposed, Loss};
use directory::Directory;
use frame::{HEADER, Header, Kind, REQUEST_BODY, Request};
use incoming::Spares;
use outgoing::Wire;
use places::{Place, Places};

const NAME: &str = "tcp";
const FRAGMENT: usize = 64 << 10;
/// Up to this many connections are read in turn, which is quicker than asking the kernel which are ready.
const FEW: usize = 2;
/// The mark of the connection manager's events in the poller.
const MANAGER: usize = usize::MAX;
const POLLS_PER_CLOCK: u32 = 64;
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let budget = ConnectionBudget::new(share_of_descriptors())?;
    let options = Options { most_connections: budget.limit() as u32, ..Options::from_settings()? };
    let manager = ConnectionManager::start(job.rank.into(), Some(job.size), Secret::random()?, &options)?;
    job.put(ADDRESS_KEY, &manager.address)?;
    Ok(Box::new(Tcp::new(manager, Box::new(job.clone()), budget, options.timeout, eager_limit()?)?))
}

fn eager_limit() -> Result<usize, Fault> {
    Ok(TCP_EAGER_LIMIT.number()?.unwrap_or_default())
}

#[derive(Default)]
struct Counts {
    most_connections: u64,
    /// The connections that have made way for others.
    closed: u64,
    /// The writes of the connections that have been dropped.
    writes: u64,
    direct_reads: u64,
}

struct Tcp {
    directory: Box<dyn Directory>,
    /// The connection table, if this is the transport between worlds.
    table: Option<Rc<ConnectionTable>>,
    has_new_states: bool,
    manager: ConnectionManager<Arc<Wire>>,
    limits: Limits,
    timeout: Duration,
    places: Places,
    refusals: BTreeMap<Peer, Refusal>,
    budget: ConnectionBudget,
    /// How many connections have been dropped, and how many the connection manager wants to have been.
    released: u64,
    releases_wanted: u64,
    connections: Vec<Connection>,
    /// The connections that were written to since the last poll.
    written: Vec<usize>,
    /// The connections that have ended, and are still in `connections`.
    ended: BTreeSet<usize>,
    /// The network interfaces that connections have used.
    devices: BTreeSet<String>,
    poller: OwnedFd,
    spares: Spares,
    /// The frame that is being written, in its first `staged` bytes.
    stage: Vec<u8>,
    staged: usize,
    exposed: Exposed,
    last_key: u64,
    counts: Counts,
    is_armed: bool,
    polls_until_clock: u32,
    last_check: Instant,
    deferred_fault: DeferredFault,
    is_closing: bool,
}

impl Tcp {
    fn new(
        manager: ConnectionManager<Arc<Wire>>,
        directory: Box<dyn Directory>,
        budget: ConnectionBudget,
        timeout: Duration,
        eager_limit: usize,
    ) -> Result<Tcp, Fault> {
        let poller = epoll::create(CreateFlags::CLOEXEC).cannot("create an epoll descriptor")?;
        epoll::add(&poller, &manager.events, EventData::new_u64(MANAGER as u64), EventFlags::IN)
            .cannot("watch for connections")?;
        let eager = eager_limit + HEADER_ROOM;
        Ok(Tcp {
            directory,
            table: None,
            has_new_states: false,
            manager,
            limits: Limits { eager, fragment: FRAGMENT, read_from: eager_limit.max(FRAGMENT) },
            timeout,
            places: Places::default(),
            refusals: BTreeMap::new(),
            budget,
            released: 0,
            releases_wanted: 0,
            connections: Vec::new(),
            written: Vec::new(),
            ended: BTreeSet::new(),
            devices: BTreeSet::new(),
            poller,
            spares: Spares::default(),
            stage: vec![0; HEADER + eager.max(FRAGMENT)],
            staged: 0,
            exposed: Exposed::new(),
            last_key: 0,
            counts: Counts::default(),
            is_armed: false,
            polls_until_clock: 0,
            last_check: Instant::now(),
            deferred_fault: DeferredFault::default(),
            is_closing: false,
        })
    }

    fn index_of(&self, peer: Peer) -> Option<usize> {
        let Place::At(index) = self.places.get(peer) else { return None };
        Some(index as usize)
    }

    /// Handles the loss of `peer`. Within a job that ends the job, and between worlds the connection table decides.
    fn give_up_on(&mut self, peer: Peer, reason: String) {
        if self.table.is_some() {
            self.note_state(peer, PeerState::Lost(reason));
        } else if !self.is_closing {
            self.deferred_fault.defer(Fault::new(reason));
        }
    }

    fn send_staged(&mut self, index: usize, kind: Kind) {
        let connection = &mut self.connections[index];
        connection.send(kind, &mut self.stage[..self.staged]);
        connection.last_use = Some(self.budget.note_use());
        if !std::mem::replace(&mut connection.was_written, true) {
            self.written.push(index);
        }
        self.share_backlog(index);
    }

    fn share_backlog(&self, index: usize) {
        let connection = &self.connections[index];
        if connection.has_backlog && connection.wire.hand_to_manager() {
            self.manager.finish_writes(connection.wire.clone());
        }
    }

    /// Brings the poller up to date for one connection. While there are few, they are watched only for a sleep, since
    /// being watched slows every arrival.
    fn watch(&mut self, index: usize) -> Result<(), Fault> {
        let is_wanted = self.is_armed || self.connections.len() > FEW;
        self.connections[index].watch(&self.poller, index, is_wanted).cannot("watch a connection")
    }

    fn serve(&mut self, index: usize, is_readable: bool, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        let connection = &mut self.connections[index];
        if connection.has_ended() {
            return Ok(());
        }
        let had_heard_goodbye = connection.heard_goodbye;
        let mut outcome = Ok(());
        if is_readable {
            let received = connection.receive(&mut self.spares, &self.exposed, inbox);
            if received == Ok(true) {
                connection.last_use = Some(self.budget.note_use());
            }
            outcome = received.map(drop);
        }
        if outcome.is_ok() && connection.has_backlog && !connection.has_ended() {
            outcome = connection.flush();
        }
        if connection.has_ended() {
            self.ended.insert(index);
        }
        let (peer, heard_goodbye) = (connection.peer, connection.heard_goodbye);
        match outcome {
            Err(loss) => self.lose(index, &loss),
            Ok(()) if heard_goodbye && !had_heard_goodbye => self.note_state(peer, PeerState::Finalized),
            Ok(()) => {}
        }
        self.watch(index)
    }

    fn serve_ready(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        let mut events = [MaybeUninit::uninit(); 64];
        // An interruption is the only possible error, and the next poll makes up for it.
        let Ok((events, _)) = epoll::wait(&self.poller, &mut events, Some(&Timespec::default())) else {
            return Ok(());
        };
        events.iter().try_for_each(|&epoll::Event { flags, data, .. }| match data.u64() as usize {
            MANAGER => {
                self.manager.events.silence();
                Ok(())
            }
            index => self.serve(index, flags != EventFlags::OUT, inbox),
        })
    }

    #[cold]
    fn lose(&mut self, index: usize, loss: &Loss) {
        self.connections[index].end = Some(End::Lost);
        self.ended.insert(index);
        if !self.is_closing {
            let peer = self.connections[index].peer;
            let reason = format!("lost the TCP connection to {}: {loss}", self.directory.describe(peer));
            self.give_up_on(peer, reason);
        }
    }

    fn check_links(&mut self) -> Result<(), Fault> {
        self.polls_until_clock = POLLS_PER_CLOCK;
        let elapsed = self.last_check.elapsed();
        if elapsed >= CHECK_EVERY {
            self.last_check += elapsed;
            self.check_refusals();
            for index in 0..self.connections.len() {
                // A peer may rightly fall silent while this rank reads nothing, so most of that time does not count.
                let connection = &mut self.connections[index];
                if !connection.is_spent() && connection.silence(elapsed.min(2 * CHECK_EVERY)) >= self.timeout
                {
                    let timeout = self.timeout;
                    let loss = format!("nothing came from its host for {timeout:?} (WEFT_NETWORK_TIMEOUT)");
                    self.lose(index, &loss);
                    self.watch(index)?;
                }
            }
        }
        self.table.as_ref().filter(|_| !self.is_closing).map_or(Ok(()), |table| table.check_ties())
    }

    fn poll_connections(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        while let Some(index) = self.written.pop() {
            self.connections[index].was_written = false;
            self.connections[index].end_streak();
            self.watch(index)?;
        }
        match self.connections.len() {
            count @ ..=FEW => (0..count).try_for_each(|index| self.serve(index, true, inbox))?,
            _ => self.serve_ready(inbox)?,
        }
        if self.is_parting() {
            self.make_room()?;
        }
        while let Some(event) = self.manager.events.next() {
            self.take_event(event)?;
        }
        match self.polls_until_clock {
            0 => self.check_links()?,
            _ => self.polls_until_clock -= 1,
        }
        self.deferred_fault.due()
    }
}

impl Transport for Tcp {
    fn name(&self) -> &'static str {
        if self.table.is_some() { remote::NAME } else { NAME }
    }

    fn limits(&self) -> Limits {
        self.limits
    }

    fn reserve(&mut self, peer: Peer, len: usize) -> Option<&mut [u8]> {
        match self.places.get(peer) {
            Place::At(index) => {
                let Connection { has_backlog, wire, .. } = &self.connections[index as usize];
                if *has_backlog && wire.is_full() || !wire.claim() {
                    return None;
                }
            }
            Place::Left | Place::Lost => {}
            Place::Refused => {
                self.refusals.get_mut(&peer)?.is_wanted = true;
                return None;
            }
            Place::Unmet | Place::Parted | Place::Called { .. } => {
                self.call(peer);
                return None;
            }
        }
        self.staged = HEADER + len;
        Some(&mut self.stage[HEADER..self.staged])
    }

    fn commit(&mut self, peer: Peer) {
        if let Some(index) = self.index_of(peer) {
            self.send_staged(index, Kind::Message);
        }
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        if self.table.is_some() { self.poll_remote(inbox) } else { self.poll_connections(inbox) }
    }

    fn expose(&mut self, peer: Peer, memory: Region) -> Option<RemoteKey> {
        self.last_key += 1;
        self.exposed.insert((peer, self.last_key), memory);
        Some([self.last_key, peer.into(), 0])
    }

    fn withdraw(&mut self, [key, peer, _]: RemoteKey) {
        self.exposed.remove(&(peer as Peer, key));
    }

    fn read(&mut self, peer: Peer, [key, ..]: RemoteKey, into: Region, token: u32) -> bool {
        let Some(index) = self.index_of(peer).filter(|index| self.connections[*index].wire.claim()) else {
            return false;
        };
        self.connections[index].incoming.expect(into, token);
        self.staged = HEADER + REQUEST_BODY;
        self.stage[HEADER..self.staged].copy_from_slice(&Request { key, len: into.len() }.encode());
        self.send_staged(index, Kind::Request);
        self.counts.direct_reads += 1;
        true
    }

    fn arm(&mut self) -> Wake<'_> {
        self.is_armed = true;
        let watched = (0..self.connections.len().min(FEW)).try_for_each(|index| self.watch(index));
        // Nothing signals the acknowledgement that closing or parting waits for.
        if watched.is_err() || self.is_closing || self.is_parting() {
            Wake::Soon
        } else {
            Wake::OnReadable(self.poller.as_fd())
        }
    }

    fn disarm(&mut self) {
        self.is_armed = false;
        self.polls_until_clock = 0;
        self.manager.events.silence();
    }

    fn close(&mut self) -> bool {
        if !std::mem::replace(&mut self.is_closing, true) {
            // A peer that has parted learns only from a refused call that this rank has left.
            self.manager.close(&Header::new(Kind::Goodbye, 0).encode());
            while let Some(event) = self.manager.events.next() {
                // Only a connection matters now, and it is added even if it cannot be watched.
                let _ = self.take_event(event);
            }
        }
        self.deferred_fault = DeferredFault::default();
        self.written = (0..self.connections.len()).collect();
        let mut are_closed = true;
        for connection in &mut self.connections {
            are_closed &= connection.close();
        }
        are_closed
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        match self.places.get(peer) {
            Place::At(index) => self.connections[index as usize].heard_goodbye,
            Place::Left | Place::Refused => true,
            // Only a call can tell.
            Place::Parted => {
                self.call(peer);
                false
            }
            Place::Unmet | Place::Called { .. } | Place::Lost => false,
        }
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        let devices = Vec::from_iter(self.devices.iter().map(String::as_str));
        let writes: u64 = self.connections.iter().map(|it| it.wire.writes()).sum();
        vec![
            ("device", Detail::Text(devices.join(","))),
            ("connections", Detail::Count(self.counts.most_connections)),
            ("closed", Detail::Count(self.counts.closed)),
            ("writes", Detail::Count(self.counts.writes + writes)),
            ("direct_reads", Detail::Count(self.counts.direct_reads)),
        ]
    }
}
