//! The connection manager, which makes authenticated TCP connections on a thread of its own.
//!
//! The TCP transport, the name service and the probes for stopped ranks all get their sockets from one.

mod address;
mod attempt;
pub mod channel;
pub mod handshake;
mod room;
pub(crate) mod socket;
mod worker;
mod writes;

use std::net::{IpAddr, TcpStream};
use std::ops::RangeInclusive;
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::Duration;

use weft_settings::{NETWORK_TIMEOUT, TCP_FIRST_PORT, TCP_INTERFACES, TCP_LAST_PORT};

use crate::interfaces::{self, Interface};
use crate::{Context, Fault, Secret, background, host_name};
pub use address::Address;
pub(crate) use address::this_network;
use attempt::Attempt;
pub use attempt::Failure;
use channel::{Receiver, Sender};
pub use handshake::ProcessId;
pub use room::{MOST_UNAUTHENTICATED, Room, share_of_descriptors};
pub use worker::Event;
use worker::{Command, Identity, Worker};
pub use writes::{FIRST_USE_TIME, PendingWrites, Socket};

/// The key under which a rank publishes the [`Address`] at which its job's other ranks reach it.
pub const ADDRESS_KEY: &str = "tcp";

/// The settings that say where a connection manager listens, how long it waits, and how much it may hold.
pub struct Options {
    pub interfaces: Vec<String>,
    pub ports: RangeInclusive<u16>,
    pub timeout: Duration,
    /// Beyond so many connections, new ones wait until the owner releases others.
    pub most_connections: u32,
}

impl Options {
    pub fn from_settings() -> Result<Options, Fault> {
        let ports = match (TCP_FIRST_PORT.number()?, TCP_LAST_PORT.number()?) {
            (None, None) => 0..=0,
            (first, last) => first.unwrap_or(1024) as u16..=last.map_or(u16::MAX, |last| last as u16),
        };
        if ports.is_empty() {
            return Err(Fault::new("WEFT_TCP_LAST_PORT is below WEFT_TCP_FIRST_PORT; raise it"));
        }
        Ok(Options {
            interfaces: TCP_INTERFACES.list()?,
            ports,
            timeout: Duration::from_secs(NETWORK_TIMEOUT.number()?.unwrap_or_default() as u64),
            most_connections: u32::MAX,
        })
    }
}

/// The handle on a thread that accepts and makes connections. The thread stops when this is dropped.
pub struct ConnectionManager<S = TcpStream> {
    /// The address at which others reach this manager.
    pub address: Address,
    pub room: Room,
    commands: Sender<Command>,
    /// The new connections and the failures, which the owner must take.
    pub events: Receiver<Event<S>>,
    interfaces: Vec<Interface>,
    thread: Option<JoinHandle<()>>,
    process: u32,
}

impl<S: Socket> ConnectionManager<S> {
    /// Starts listening as the process `rank`. Peers' numbers must be below `size`, if there is one.
    pub fn start(
        rank: ProcessId,
        size: Option<u32>,
        secret: Secret,
        options: &Options,
    ) -> Result<Self, Fault> {
        let interfaces = interfaces::find().cannot("list this host's network interfaces")?;
        let host = host_name();
        let ip_addresses = interfaces::choose(&interfaces, &options.interfaces);
        if ip_addresses.is_empty() {
            let found: Vec<_> =
                interfaces.iter().map(|it| format!("{} {}", it.name, it.subnet.address)).collect();
            return Err(Fault::new(match found.join(", ") {
                found if found.is_empty() => format!("{host} has no network interface that is up"),
                found => format!(
                    "WEFT_TCP_INTERFACES is {:?}, but {host} has only {found}; name one of these",
                    options.interfaces.join(",")
                ),
            }));
        }
        let room = Room::for_connections(options.most_connections as usize);
        room.claim(size.unwrap_or(0) as usize);
        let listener = socket::listen(&ip_addresses, options.ports.clone()).cannot(&format!(
            "listen on {host} (each rank needs a port from WEFT_TCP_FIRST_PORT to WEFT_TCP_LAST_PORT)"
        ))?;
        let port = listener.local_addr().cannot("find the listening port")?.port();
        let address =
            Address { host, network: this_network(), secret, port, ip_addresses: ip_addresses.clone() };

        let (commands, their_commands) = channel::channel().cannot("create an event descriptor")?;
        let (their_events, events) = channel::channel().cannot("create an event descriptor")?;
        let identity =
            Identity { rank, size: size.map_or(ProcessId::MAX, ProcessId::from), secret, ip_addresses };
        let worker = Worker::new(identity, listener, room, options.timeout, their_events);
        let thread = background::spawn("weft-tcp", move || worker.run(&their_commands));
        let thread = Some(thread.cannot("start a thread")?);
        Ok(ConnectionManager {
            address,
            room,
            commands,
            events,
            interfaces,
            thread,
            process: std::process::id(),
        })
    }

    /// Starts to connect to `peer`. The outcome comes as an [`Event`].
    pub fn connect(&self, peer: ProcessId, address: &Address) {
        let attempt = Attempt::new(address.secret, address.routes(self.address.network, &self.interfaces));
        self.commands.send(Command::Connect(peer, Box::new(attempt)));
    }

    /// Has the manager's thread go on with a connection's writes, in case its owner stays out of MPI.
    pub fn finish_writes(&self, writes: Arc<dyn PendingWrites>) {
        self.commands.send(Command::FinishWrites(writes));
    }

    /// Gives back the room of a connection that has ended. The two may then connect again.
    pub fn release(&self, peer: ProcessId) {
        self.commands.send(Command::Release(peer));
    }

    /// Stops listening and calling. No connection comes but those already among the events, and a peer that takes one
    /// which was proposed reads only `farewell`.
    pub fn close(&self, farewell: &[u8]) {
        let (done, is_done) = mpsc::channel();
        self.commands.send(Command::Close(farewell.into(), done));
        if self.process == std::process::id() {
            let _ = is_done.recv();
        }
    }

    /// Returns the name of this host's interface that has `address`.
    pub fn interface_of(&self, address: IpAddr) -> Option<&str> {
        self.interfaces.iter().find(|it| it.subnet.address == address.to_canonical()).map(|it| &it.name[..])
    }
}

impl<S> Drop for ConnectionManager<S> {
    fn drop(&mut self) {
        // A fork of the rank has no such thread.
        if let Some(thread) = self.thread.take().filter(|_| self.process == std::process::id()) {
            self.commands.send(Command::Stop);
            let _ = thread.join();
        }
    }
}
