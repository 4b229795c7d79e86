//! The connection manager's thread, which makes and accepts connections.
//!
//! With it a first message need not wait until its receiver next calls MPI, and neither an unauthenticated peer nor
//! the listening socket is ever on the rank's path. It sleeps whenever no connection is being made and no write is
//! pending.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::attempt::Attempt;
use super::channel::{Receiver, Sender};
use super::handshake::{Awaits, Handshake, ProcessId};

use super::socket;
use crate::Secret;

/// The most descriptors that unauthenticated peers can hold.
pub const MOST_UNAUTHENTICATED: usize = 128;
/// The time that the oldest of so many peers gets before it makes way for a new one.
const LEAST_HANDSHAKE_TIME: Duration = Duration::from_millis(100);
const HANDSHAKE_TICK: Duration = Duration::from_millis(25);
const BACKLOG_TICK: Duration = Duration::from_millis(2);

/// Bytes that a connection's socket has not taken yet.
pub trait PendingWrites: Send + Sync {
    /// Writes what the socket takes without blocking. Returns whether more is waiting.
    fn write_pending(&self) -> bool;
}

/// What the owner asks of the thread.
pub enum Command {
    Connect(ProcessId, Box<Attempt>),
    FinishWrites(Arc<dyn PendingWrites>),
    Stop,
}

/// What the thread tells its owner.
pub enum Event {
    /// A peer has been authenticated, whichever side connected.
    Connected(ProcessId, TcpStream),
    /// Every address of a peer has failed, for these reasons.
    Unreachable(ProcessId, String),
    /// Something accepted the connection but has long said nothing. A rank that a debugger has stopped looks like
    /// this.
    Silent(ProcessId),
    /// The thread cannot go on.
    Broken(io::Error),
}

/// Who this process is, and whom it accepts.
pub struct Identity {
    pub rank: ProcessId,
    /// The bound that peers' numbers must be below.
    pub size: ProcessId,
    pub secret: Secret,
    pub ip_addresses: Vec<IpAddr>,
}

pub struct Worker {
    identity: Identity,
    listener: TcpListener,
    timeout: Duration,
    events: Sender<Event>,
    attempts: BTreeMap<ProcessId, Box<Attempt>>,
    /// The connections that are being authenticated, oldest first.
    handshakes: Vec<Handshake>,
    connected: BTreeSet<ProcessId>,
    backlogs: Vec<Arc<dyn PendingWrites>>,
}

impl Worker {
    pub fn new(identity: Identity, listener: TcpListener, timeout: Duration, events: Sender<Event>) -> Self {
        Worker {
            identity,
            listener,
            timeout,
            events,
            attempts: BTreeMap::new(),
            handshakes: Vec::new(),
            connected: BTreeSet::new(),
            backlogs: Vec::new(),
        }
    }

    pub fn run(mut self, commands: &Receiver<Command>) {
        if let Err(error) = self.serve(commands) {
            self.events.send(Event::Broken(error));
        }
    }

    fn serve(&mut self, commands: &Receiver<Command>) -> io::Result<()> {
        loop {
            // A debugger may stop this process after the wait, when `ready` can no longer learn of an answer.
            let looked_at = Instant::now();
            let ready = self.wait(commands)?;
            self.backlogs.retain(|backlog| backlog.write_pending());
            self.advance_handshakes(&ready[2..], looked_at);
            if ready[1] {
                self.accept()?;
            }
            if ready[0] {
                commands.silence();
            }
            while let Some(command) = commands.next() {
                match command {
                    Command::Connect(peer, _) if self.connected.contains(&peer) => {}
                    Command::Connect(peer, attempt) => drop(self.attempts.insert(peer, attempt)),
                    Command::FinishWrites(backlog) => self.backlogs.push(backlog),
                    Command::Stop => return Ok(()),
                }
            }
            self.advance_attempts();
        }
    }

    /// Sleeps, and returns which are ready of the commands, the listener and each handshake.
    fn wait(&self, commands: &Receiver<Command>) -> io::Result<Vec<bool>> {
        let accepts = if self.can_accept() { PollFlags::IN } else { PollFlags::empty() };
        let mut watched = vec![PollFd::new(commands, PollFlags::IN), PollFd::new(&self.listener, accepts)];
        watched.extend(self.handshakes.iter().map(|it| PollFd::new(&it.socket, it.interest())));
        let limit = match (self.backlogs.len(), self.attempts.len() + self.handshakes.len()) {
            (0, 0) => None,
            (0, _) => HANDSHAKE_TICK.try_into().ok(),
            _ => BACKLOG_TICK.try_into().ok(),
        };
        rustix::io::retry_on_intr(|| poll(&mut watched, limit.as_ref()))?;
        Ok(watched.iter().map(|it| !it.revents().is_empty()).collect())
    }

    fn unauthenticated(&self) -> impl Iterator<Item = (usize, &Handshake)> {
        self.handshakes.iter().enumerate().filter(|(_, it)| it.peer().is_none())
    }

    fn can_accept(&self) -> bool {
        self.unauthenticated().count() < MOST_UNAUTHENTICATED
            || self
                .unauthenticated()
                .next()
                .is_some_and(|(_, oldest)| oldest.since.elapsed() >= LEAST_HANDSHAKE_TIME)
    }

    fn drop_oldest_unauthenticated(&mut self) -> bool {
        let oldest = self.unauthenticated().next().map(|(index, _)| index);
        if let Some(index) = oldest {
            self.handshakes.remove(index);
        }
        oldest.is_some()
    }

    fn accept(&mut self) -> io::Result<()> {
        for _ in 0..MOST_UNAUTHENTICATED {
            if !self.can_accept() {
                break;
            }
            match self.listener.accept() {
                Ok((socket, _)) => self.start_handshake(socket),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                    return if self.drop_oldest_unauthenticated() { Ok(()) } else { Err(error) };
                }
                // Any other error is that connection's own.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn start_handshake(&mut self, socket: TcpStream) {
        let Ok(address) = socket.local_addr().map(|address| address.ip().to_canonical()) else { return };
        if self.identity.ip_addresses.contains(&address) && socket::prepare(&socket, self.timeout).is_ok() {
            if self.unauthenticated().count() >= MOST_UNAUTHENTICATED {
                self.drop_oldest_unauthenticated();
            }
            self.handshakes.push(Handshake::accept(
                socket,
                address,
                self.identity.rank,
                self.identity.secret,
            ));
        }
    }

    fn advance_handshakes(&mut self, ready: &[bool], looked_at: Instant) {
        let now = Instant::now();
        for (mut handshake, &is_ready) in std::mem::take(&mut self.handshakes).into_iter().zip(ready) {
            let outcome = if is_ready { handshake.step() } else { self.check_timeout(&handshake, looked_at) };
            match outcome {
                Ok(None) => self.handshakes.push(handshake),
                Ok(Some(peer)) if self.connected.contains(&peer) || peer >= self.identity.size => {}
                Ok(Some(peer)) => match handshake.finish() {
                    Ok(()) => {
                        self.connected.insert(peer);
                        self.attempts.remove(&peer);
                        self.events.send(Event::Connected(peer, handshake.socket));
                    }
                    Err(error) => self.failed(&handshake, &error, now),
                },
                Err(error) => self.failed(&handshake, &error, now),
            }
        }
        self.handshakes.retain(|it| it.peer().is_none_or(|peer| !self.connected.contains(&peer)));
    }

    fn check_timeout(&mut self, handshake: &Handshake, now: Instant) -> io::Result<Option<ProcessId>> {
        if now < handshake.since + self.timeout {
            return Ok(None);
        }
        let Some(peer) = handshake.peer().filter(|_| handshake.awaits != Awaits::Connection) else {
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {:?}", self.timeout)));
        };
        if let Some(attempt) = self.attempts.get_mut(&peer).filter(|attempt| !attempt.has_warned) {
            attempt.has_warned = true;
            self.events.send(Event::Silent(peer));
        }
        Ok(None)
    }

    fn failed(&mut self, handshake: &Handshake, error: &io::Error, now: Instant) {
        let attempt = handshake.peer().and_then(|peer| self.attempts.get_mut(&peer));
        if let Some((attempt, address)) = attempt.zip(handshake.target) {
            attempt.failed(address, error, now);
        }
    }

    fn advance_attempts(&mut self) {
        let now = Instant::now();
        self.attempts.retain(|&peer, attempt| {
            while let Some(address) = attempt.due(now) {
                match socket::start_connecting(address, self.timeout) {
                    Ok(it) => self.handshakes.push(Handshake::connect(
                        it,
                        address,
                        self.identity.rank,
                        peer,
                        attempt.secret,
                    )),
                    Err(error) => attempt.failed(address, &error, now),
                }
            }
            let Some(tried) = attempt.failures_if_exhausted() else { return true };
            self.events.send(Event::Unreachable(peer, tried));
            false
        });
    }
}
