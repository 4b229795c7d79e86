//! The connection manager's thread, which makes and accepts connections.
//!
//! With it a first message need not wait until its receiver next calls MPI, and neither an unauthenticated peer nor
//! the listening socket is ever on the rank's path. It sleeps whenever no connection is being made and no write is
//! pending.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};

use super::attempt::{Attempt, Failure};
use super::channel::{Receiver, Sender};
use super::handshake::{Awaits, Handshake, ProcessId, Terms};
use super::room::Room;
use super::socket;
use super::writes::{PendingWrites, Socket, Writes};
use crate::Secret;

/// The time that the oldest of too many unauthenticated peers gets before it makes way for a new one.
const LEAST_HANDSHAKE_TIME: Duration = Duration::from_millis(100);
const HANDSHAKE_TICK: Duration = Duration::from_millis(25);
const BACKLOG_TICK: Duration = Duration::from_millis(2);

/// What the owner asks of the thread.
pub enum Command {
    Connect(ProcessId, Box<Attempt>),
    FinishWrites(Arc<dyn PendingWrites>),
    Release(ProcessId),
    /// Makes and takes no more connections. The bytes go to those that a peer may yet take. The sender is dropped once
    /// that is done.
    Close(Vec<u8>, mpsc::Sender<()>),
    Stop,
}

/// What the thread tells its owner.
pub enum Event<S> {
    /// A peer has been authenticated, whichever side connected.
    Connected(ProcessId, S),
    /// Every call that waits for room will have it once the owner has released so many connections since the start.
    Crowded(u64),
    /// Every address of a peer has failed.
    Unreachable(ProcessId, Failure),
    /// Something accepted the connection but has long not taken it. A rank that a debugger has stopped looks like
    /// this, and so does one that computes while it has no room.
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

pub struct Worker<S> {
    identity: Identity,
    listener: TcpListener,
    room: Room,
    timeout: Duration,
    events: Sender<Event<S>>,
    attempts: BTreeMap<ProcessId, Box<Attempt>>,
    /// The connections that are being authenticated, oldest first.
    handshakes: Vec<Handshake>,
    connected: BTreeSet<ProcessId>,
    /// How many connections with each peer have been released, and with all.
    generations: BTreeMap<ProcessId, u32>,
    released: u64,
    /// The last [`Event::Crowded`].
    releases_wanted: u64,
    /// The addresses at which peers have answered.
    proven: BTreeSet<IpAddr>,
    writes: Writes,
    is_closed: bool,
}

impl<S: Socket> Worker<S> {
    pub fn new(
        identity: Identity,
        listener: TcpListener,
        room: Room,
        timeout: Duration,
        events: Sender<Event<S>>,
    ) -> Self {
        Worker {
            identity,
            listener,
            room,
            timeout,
            events,
            attempts: BTreeMap::new(),
            handshakes: Vec::new(),
            connected: BTreeSet::new(),
            generations: BTreeMap::new(),
            released: 0,
            releases_wanted: 0,
            proven: BTreeSet::new(),
            writes: Writes::default(),
            is_closed: false,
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
            let ready = self.wait(commands, looked_at)?;
            let (of_handshakes, of_writes) = ready[2..].split_at(self.handshakes.len());
            self.writes.advance(looked_at, of_writes);
            self.advance_handshakes(of_handshakes, looked_at);
            if ready[1] && !self.is_closed {
                self.accept()?;
            }
            if ready[0] {
                commands.silence();
            }
            while let Some(command) = commands.next() {
                match command {
                    Command::Connect(peer, _) if self.is_closed || self.connected.contains(&peer) => {}
                    Command::Connect(peer, mut attempt) => {
                        attempt.prefer(&self.proven);
                        self.attempts.insert(peer, attempt);
                    }
                    Command::FinishWrites(backlog) => self.writes.finish(backlog),
                    Command::Release(peer) => self.release(peer),
                    Command::Close(farewell, _done) => self.close(&farewell),
                    Command::Stop => return Ok(()),
                }
            }
            self.admit();
            self.advance_attempts();
        }
    }

    /// Sleeps, and returns which are ready of the commands, the listener, each handshake and each watched connection.
    fn wait(&self, commands: &Receiver<Command>, now: Instant) -> io::Result<Vec<bool>> {
        let accepts = if self.can_accept() { PollFlags::IN } else { PollFlags::empty() };
        // A listener that is shut down is always ready, so the commands take its place.
        let listener = if self.is_closed { commands.as_fd() } else { self.listener.as_fd() };
        let mut watched =
            vec![PollFd::new(commands, PollFlags::IN), PollFd::from_borrowed_fd(listener, accepts)];
        watched.extend(self.handshakes.iter().map(|it| PollFd::new(&it.socket, it.interest())));
        watched.extend(self.writes.interests(now));
        let deadlines = [
            self.writes.has_backlogs().then_some(now + BACKLOG_TICK),
            self.handshakes.first().map(|_| now + HANDSHAKE_TICK),
            self.writes.next_at(now),
            self.attempts.values().filter_map(|attempt| attempt.next_at()).min(),
        ];
        let limit = deadlines.into_iter().flatten().min().and_then(|at| (at - now).try_into().ok());
        rustix::io::retry_on_intr(|| poll(&mut watched, limit.as_ref()))?;
        Ok(watched.iter().map(|it| !it.revents().is_empty()).collect())
    }

    fn unauthenticated(&self) -> impl Iterator<Item = (usize, &Handshake)> {
        self.handshakes.iter().enumerate().filter(|(_, it)| it.peer().is_none())
    }

    fn can_accept(&self) -> bool {
        self.unauthenticated().count() < self.room.unauthenticated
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
        for _ in 0..self.room.unauthenticated {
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
            if self.unauthenticated().count() >= self.room.unauthenticated {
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
        let mut callers = 0;
        for (mut handshake, &is_ready) in std::mem::take(&mut self.handshakes).into_iter().zip(ready) {
            let outcome = if is_ready { handshake.step() } else { self.check_timeout(&handshake, looked_at) };
            let is_caller = handshake.target.is_none() && handshake.is_authenticated();
            match outcome {
                Err(error) => self.failed(&handshake, &error),
                Ok(()) if handshake.peer().is_some_and(|peer| peer >= self.identity.size) => {}
                // It will call again.
                Ok(()) if is_caller && callers >= self.room.calls && !handshake.has_spoken() => {}
                Ok(()) => {
                    callers += usize::from(is_caller);
                    self.handshakes.push(handshake);
                }
            }
        }
    }

    /// Agrees to as many authenticated connections as there is room for, oldest first, and hands over those that both
    /// sides have agreed to.
    fn admit(&mut self) {
        let spoken = self.handshakes.iter().filter(|it| it.has_spoken());
        let mut promised = BTreeSet::from_iter(spoken.filter_map(Handshake::peer));
        let (mut waiting, mut served) = (BTreeSet::new(), BTreeSet::new());
        for mut handshake in std::mem::take(&mut self.handshakes) {
            // A peer's next connection waits until its last has been released.
            let Some(peer) = handshake.peer().filter(|peer| !self.connected.contains(peer)) else {
                self.handshakes.push(handshake);
                continue;
            };
            if handshake.awaits == Awaits::Room {
                if !promised.contains(&peer) && self.connected.len() + promised.len() >= self.room.connections
                {
                    waiting.insert(peer);
                } else if let Err(error) = handshake.agree(self.terms(peer)) {
                    self.failed(&handshake, &error);
                    continue;
                } else {
                    promised.insert(peer);
                }
            }
            if handshake.awaits == Awaits::Nothing {
                promised.remove(&peer);
                served.insert(peer);
                self.hand_over(peer, handshake);
            } else {
                self.handshakes.push(handshake);
            }
        }
        self.handshakes.retain(|it| it.peer().is_none_or(|peer| !served.contains(&peer)));

        let wanted = self.released + waiting.len() as u64;
        if wanted != self.releases_wanted.max(self.released) {
            self.releases_wanted = wanted;
            self.events.send(Event::Crowded(wanted));
        }
    }

    fn terms(&self, peer: ProcessId) -> Terms {
        let is_bounded = self.room.connections < u32::MAX as usize;
        Terms {
            generation: self.generations.get(&peer).copied().unwrap_or(0),
            may_part: is_bounded && self.identity.size > self.room.connections as ProcessId + 1,
        }
    }

    fn hand_over(&mut self, peer: ProcessId, Handshake { socket, theirs, .. }: Handshake) {
        self.connected.insert(peer);
        self.attempts.remove(&peer);
        self.proven.extend(socket.peer_addr().map(|address| address.ip().to_canonical()));
        let socket = S::wrap(socket);
        if let Some(writes) = socket.writes().filter(|_| theirs.is_some_and(|terms| terms.may_part)) {
            self.writes.watch(peer, writes);
        }
        self.events.send(Event::Connected(peer, socket));
    }

    fn release(&mut self, peer: ProcessId) {
        self.connected.remove(&peer);
        self.writes.forget(peer);
        self.released += 1;
        let generation = self.generations.entry(peer).or_default();
        *generation = generation.wrapping_add(1);
    }

    fn close(&mut self, farewell: &[u8]) {
        self.is_closed = true;
        self.attempts.clear();
        // Unlike a close, this also stops a listener that a fork of the rank holds.
        let _ = shutdown(&self.listener, Shutdown::Both);
        for handshake in self.handshakes.drain(..).filter(Handshake::has_spoken) {
            let _ = handshake.say(farewell);
        }
    }

    fn check_timeout(&self, handshake: &Handshake, now: Instant) -> io::Result<()> {
        let has_answered = handshake.peer().is_some() && handshake.awaits != Awaits::Connection;
        if has_answered || now < handshake.since + self.timeout {
            return Ok(());
        }
        Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {:?}", self.timeout)))
    }

    fn failed(&mut self, handshake: &Handshake, error: &io::Error) {
        let attempt = handshake.peer().and_then(|peer| self.attempts.get_mut(&peer));
        match attempt.zip(handshake.target) {
            // The peer lives, but has too many callers.
            Some((attempt, address)) if handshake.is_authenticated() => {
                attempt.postpone(address, Instant::now())
            }
            Some((attempt, address)) => attempt.failed(address, error, Instant::now()),
            None => {}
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
                    // The ports of closed connections come free within a minute.
                    Err(error)
                        if error.kind() == ErrorKind::AddrNotAvailable
                            && self.proven.contains(&address.ip()) =>
                    {
                        attempt.postpone(address, now);
                    }
                    Err(error) => attempt.failed(address, &error, now),
                }
            }
            if let Some(failure) = attempt.failure_if_exhausted() {
                self.events.send(Event::Unreachable(peer, failure));
                return false;
            }
            let has_answered = |it: &Handshake| it.peer() == Some(peer) && it.awaits != Awaits::Connection;
            if !attempt.has_warned
                && now >= attempt.since + self.timeout
                && self.handshakes.iter().any(has_answered)
            {
                attempt.has_warned = true;
                self.events.send(Event::Silent(peer));
            }
            true
        });
    }
}
