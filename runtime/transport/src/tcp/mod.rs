//! TCP, with one connection for each pair of ranks that talk.
//!
//! The connection manager's thread makes the connections and hands them over authenticated. The rank itself then
//! reads and writes them, without blocking. A read of exposed memory is a request that the exposing rank answers
//! straight from that memory, and the answer is received straight into the reader's.

mod connection;
mod directory;
mod frame;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod incoming;
mod outgoing;
pub(crate) mod remote;
mod socket;
mod splice;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;
use std::time::{Duration, Instant};

use rustix::event::Timespec;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use weft_job::connect::{ADDRESS_KEY, ConnectionManager, Event, Options};
use weft_job::{ConnectionTable, Context, DeferredFault, Job, PeerState, Secret};
use weft_settings::TCP_EAGER_LIMIT;

use crate::{Detail, Fault, HEADER_ROOM, Inbox, Limits, Peer, Region, RemoteKey, Transport, Wake};
use connection::{Connection, Exposed, Loss};
use directory::Directory;
use frame::{HEADER, Kind, REQUEST_BODY, Request};
use incoming::Spares;

const NAME: &str = "tcp";
const FRAGMENT: usize = 64 << 10;
/// Up to this many connections are read in turn, which is quicker than asking the kernel which are ready.
const FEW: usize = 2;
/// The mark of the connection manager's events in the poller.
const MANAGER: usize = usize::MAX;
const UNCONNECTED: u32 = u32::MAX;
const CONNECTING: u32 = u32::MAX - 1;
/// The place of a remote peer that has ended. What is sent to it is dropped.
const GONE: u32 = u32::MAX - 2;
const POLLS_PER_CLOCK: u32 = 64;
const CHECK_EVERY: Duration = Duration::from_millis(500);

/// Starts the transport and publishes its address.
pub fn open(job: &Job) -> Result<Box<dyn Transport>, Fault> {
    let options = Options::from_settings()?;
    let manager = ConnectionManager::start(job.rank.into(), Some(job.size), Secret::random()?, &options)?;
    job.put(ADDRESS_KEY, &manager.address)?;
    Ok(Box::new(Tcp::new(manager, Box::new(job.clone()), options.timeout, eager_limit()?)?))
}

fn eager_limit() -> Result<usize, Fault> {
    Ok(TCP_EAGER_LIMIT.number()?.unwrap_or_default())
}

struct Tcp {
    directory: Box<dyn Directory>,
    /// The connection table, if this is the transport between worlds.
    table: Option<Rc<ConnectionTable>>,
    has_new_states: bool,
    manager: ConnectionManager,
    limits: Limits,
    timeout: Duration,
    /// Each peer's place in `connections`. This is all that an unconnected peer costs.
    places: Vec<u32>,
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
    direct_reads: u64,
    is_armed: bool,
    polls_until_clock: u32,
    last_check: Instant,
    deferred_fault: DeferredFault,
    is_closing: bool,
}

impl Tcp {
    fn new(
        manager: ConnectionManager,
        directory: Box<dyn Directory>,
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
            places: Vec::new(),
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
            direct_reads: 0,
            is_armed: false,
            polls_until_clock: 0,
            last_check: Instant::now(),
            deferred_fault: DeferredFault::default(),
            is_closing: false,
        })
    }

    fn place(&self, peer: Peer) -> u32 {
        self.places.get(peer as usize).copied().unwrap_or(UNCONNECTED)
    }

    fn set_place(&mut self, peer: Peer, place: u32) {
        self.places.resize(self.places.len().max(peer as usize + 1), UNCONNECTED);
        self.places[peer as usize] = place;
    }

    /// Handles the loss of `peer`. Within a job that ends the job, and between worlds the connection table decides.
    fn give_up_on(&mut self, peer: Peer, reason: String) {
        if self.table.is_some() {
            self.set_place(peer, GONE);
            self.note_state(peer, PeerState::Lost(reason));
        } else if !self.is_closing {
            self.deferred_fault.defer(Fault::new(reason));
        }
    }

    #[cold]
    fn connect(&mut self, peer: Peer) {
        self.set_place(peer, CONNECTING);

        match self.directory.address(peer) {
            Ok(address) => self.manager.connect(self.directory.id(peer), &address),
            Err(fault) => self.deferred_fault.defer(fault),
        }
    }

    fn send_staged(&mut self, peer: Peer, kind: Kind) {
        let index = self.place(peer) as usize;
        let Some(connection) = self.connections.get_mut(index) else { return };
        connection.send(kind, &mut self.stage[..self.staged]);
        if connection.has_backlog && connection.wire.hand_to_manager() {
            self.manager.finish_writes(connection.wire.clone());
        }
        if !std::mem::replace(&mut connection.was_written, true) {
            self.written.push(index);
        }
    }

    #[cold]
    fn take_event(&mut self, event: Event) -> Result<(), Fault> {
        match event {
            Event::Connected(id, socket) => self.add_connection(self.directory.peer(id), socket)?,
            Event::Unreachable(..) if self.is_closing => {}
            Event::Unreachable(id, tried) => {
                let peer = self.directory.peer(id);
                let reason = format!(
                    "cannot reach {} from {} ({tried}); check that it runs and that no firewall is between them, \
                     or name a network that both have in WEFT_TCP_INTERFACES",
                    self.directory.describe(peer),
                    self.manager.address.host,
                );
                self.give_up_on(peer, reason);
            }
            Event::Silent(id) => self.directory.say(&format!(
                "{} has not answered for {:?}; still waiting, in case it is only stopped",
                self.directory.describe(self.directory.peer(id)),
                self.timeout
            )),
            Event::Broken(error) => return Err(error).cannot("accept connections"),
        }
        Ok(())
    }

    fn add_connection(&mut self, peer: Peer, socket: TcpStream) -> Result<(), Fault> {
        let device = socket.local_addr().ok().and_then(|own| self.manager.interface_of(own.ip()));
        self.devices.extend(device.map(String::from));
        let index = self.connections.len();
        self.set_place(peer, index as u32);
        self.note_state(peer, PeerState::Connected);
        self.connections.push(Connection::new(peer, socket));
        let first = if index == FEW { 0 } else { index };
        (first..=index).try_for_each(|index| self.watch(index))
    }

    /// Brings the poller up to date for one connection. While there are few, they are watched only for a sleep, since
    /// being watched slows every arrival.
    fn watch(&mut self, index: usize) -> Result<(), Fault> {
        let is_wanted = self.is_armed || self.connections.len() > FEW;
        self.connections[index].watch(&self.poller, index, is_wanted).cannot("watch a connection")
    }

    fn serve(&mut self, index: usize, is_readable: bool, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        let connection = &mut self.connections[index];
        let before = (connection.heard_goodbye, connection.has_ended);
        let mut outcome = Ok(());
        if is_readable && !connection.has_ended {
            outcome = connection.receive(&mut self.spares, &self.exposed, inbox);
        }
        if outcome.is_ok() && connection.has_backlog && !connection.has_ended {
            outcome = connection.flush();
        }
        let peer = connection.peer;
        let after = (connection.heard_goodbye, connection.has_ended);
        match outcome {
            Err(loss) => self.lose(index, &loss),
            Ok(()) if after != before => {
                if connection.has_ended {
                    self.ended.insert(index);
                }
                self.note_state(peer, PeerState::Finalized);
            }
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
        self.connections[index].has_ended = true;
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
            for index in 0..self.connections.len() {
                // A peer may rightly fall silent while this rank reads nothing, so most of that time does not count.
                let connection = &mut self.connections[index];
                if !connection.has_ended && connection.silence(elapsed.min(2 * CHECK_EVERY)) >= self.timeout {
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
        let place = self.place(peer);
        if place == UNCONNECTED {
            self.connect(peer);
        }
        let is_full = |connection: &Connection| connection.has_backlog && connection.wire.is_full();
        if self.connections.get(place as usize).map_or(place != GONE, is_full) {
            return None;
        }
        self.staged = HEADER + len;
        Some(&mut self.stage[HEADER..self.staged])
    }

    fn commit(&mut self, peer: Peer) {
        self.send_staged(peer, Kind::Message);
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
        let place = self.place(peer);
        let Some(connection) = self.connections.get_mut(place as usize) else { return false };
        connection.incoming.expect(into, token);
        self.staged = HEADER + REQUEST_BODY;
        self.stage[HEADER..self.staged].copy_from_slice(&Request { key, len: into.len() }.encode());
        self.send_staged(peer, Kind::Request);
        self.direct_reads += 1;
        true
    }

    fn arm(&mut self) -> Wake<'_> {
        self.is_armed = true;
        let watched = (0..self.connections.len().min(FEW)).try_for_each(|index| self.watch(index));
        // Nothing signals the acknowledgement that closing waits for.
        if watched.is_err() || self.is_closing { Wake::Soon } else { Wake::OnReadable(self.poller.as_fd()) }
    }

    fn disarm(&mut self) {
        self.is_armed = false;
        self.polls_until_clock = 0;
        self.manager.events.silence();
    }

    fn close(&mut self) -> bool {
        self.is_closing = true;
        self.deferred_fault = DeferredFault::default();
        self.written = (0..self.connections.len()).collect();
        let mut are_closed = true;
        for connection in &mut self.connections {
            are_closed &= connection.close();
        }
        are_closed
    }

    fn has_left(&mut self, peer: Peer) -> bool {
        self.connections.get(self.place(peer) as usize).is_some_and(|connection| connection.heard_goodbye)
    }

    fn details(&self) -> Vec<(&'static str, Detail)> {
        let devices = Vec::from_iter(self.devices.iter().map(String::as_str));
        vec![
            ("device", Detail::Text(devices.join(","))),
            ("connections", Detail::Count(self.connections.len() as u64)),
            ("writes", Detail::Count(self.connections.iter().map(|it| it.wire.writes()).sum())),
            ("direct_reads", Detail::Count(self.direct_reads)),
        ]
    }
}
