//! Tells a rank that is stopped, as by a debugger, from one that a fabric cannot reach.
//!
//! Both are silent on the fabric. So this rank connects to the TCP port of a peer that has been quiet for a while,
//! and sends a greeting that is invalid. If the peer runs, its connection manager hangs up at once. If it or its host
//! is gone, nothing accepts the connection. Only if it is stopped does its kernel accept the connection and leave it
//! open, and that time does not count against it. Keep-alive ends such a connection if the host goes later.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use rustix::net::{SendFlags, send};

use crate::connect::handshake::GREETING;
use crate::connect::{ADDRESS_KEY, Address, ConnectionManager, Options, socket, this_network};
use crate::{Fault, Job, Peer, Secret, interfaces};

/// How many ticks of silence make a fabric's timeout.
pub const TICKS: u32 = 10;
/// The tick from which a peer is probed. By then the fabric's own probe should have been answered, and a connection
/// takes two more ticks.
const SUSPECT_FROM: u32 = 3;

/// The port that answers these probes for a rank that does not use TCP. It lets no connection through.
pub struct Listener {
    _manager: ConnectionManager,
}

impl Listener {
    /// Starts listening and publishes the address. Call it before the launcher's barrier.
    pub fn start(job: &Job) -> Result<Listener, Fault> {
        let mut options = Options::from_settings()?;
        if job.is_on_one_host() {
            options.interfaces = vec!["127.0.0.1".into()];
        }
        let manager = ConnectionManager::start(job.rank.into(), Some(0), Secret::random()?, &options)?;
        job.put(ADDRESS_KEY, &manager.address)?;
        Ok(Listener { _manager: manager })
    }
}

enum Connection {
    Idle,
    Connecting(TcpStream),
    Greeted(TcpStream),
}

impl Connection {
    /// Takes one step. Returns whether a greeting has gone unanswered since an earlier step.
    fn advance(&mut self, address: SocketAddr, timeout: Duration) -> bool {
        let is_silent =
            |it: &TcpStream| it.peek(&mut [0]).is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let is_unanswered = matches!(self, Connection::Greeted(it) if is_silent(it));
        *self = match std::mem::replace(self, Connection::Idle) {
            connection if is_unanswered => connection,
            Connection::Connecting(it) if it.peer_addr().is_ok() => {
                send(&it, &[0; GREETING], SendFlags::NOSIGNAL)
                    .map_or(Connection::Idle, |_| Connection::Greeted(it))
            }
            Connection::Connecting(it) if matches!(it.take_error(), Ok(None)) => Connection::Connecting(it),
            _ => socket::start_connecting(address, timeout).map_or(Connection::Idle, Connection::Connecting),
        };
        is_unanswered
    }
}

#[derive(Default)]
struct Probe {
    host: String,
    connections: Vec<(SocketAddr, Connection)>,
    stopped_ticks: u32,
}

impl Probe {
    /// Prepares the probe of `peer`. Returns `None` if that could not listen.
    fn of(job: &Job, peer: Peer) -> Option<Probe> {
        let address: Address = job.get(peer, ADDRESS_KEY).ok()?;
        let (addresses, _) = address.routes(this_network(), &interfaces::find().ok()?);
        let connections = addresses.into_iter().map(|address| (address, Connection::Idle)).collect();
        Some(Probe { host: address.host, connections, stopped_ticks: 0 })
    }
}

/// The probes of all the peers that one transport is waiting for.
pub struct StopProbes {
    job: Job,
    timeout: Duration,
    probes: BTreeMap<Peer, Probe>,
}

impl StopProbes {
    pub fn new(job: &Job, timeout: Duration) -> StopProbes {
        StopProbes { job: job.clone(), timeout, probes: BTreeMap::new() }
    }

    /// Counts one more of the ticks since `peer` was heard, unless it is stopped, and returns whether it is.
    pub fn tick(&mut self, peer: Peer, quiet_ticks: &mut u32) -> bool {
        *quiet_ticks += 1;
        if *quiet_ticks < SUSPECT_FROM {
            self.probes.remove(&peer);
            return false;
        }
        let probe = self.probes.entry(peer).or_insert_with(|| Probe::of(&self.job, peer).unwrap_or_default());
        let mut is_stopped = false;
        for (address, connection) in &mut probe.connections {
            is_stopped |= connection.advance(*address, self.timeout);
        }
        if is_stopped {
            *quiet_ticks = SUSPECT_FROM;
            probe.stopped_ticks = probe.stopped_ticks.saturating_add(1);
            if probe.stopped_ticks == TICKS {
                self.job
                    .say(format!("rank {peer} on {} seems to be stopped; still waiting for it", probe.host));
            }
        }
        is_stopped
    }

    /// Hangs up on the peers that are no longer waited for.
    pub fn retain(&mut self, is_awaited: impl Fn(Peer) -> bool) {
        self.probes.retain(|peer, _| is_awaited(*peer));
    }
}
