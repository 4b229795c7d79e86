//! The thread that makes and answers calls.
//!
//! With it a first message need not wait until its receiver next calls MPI, and neither a stranger nor the
//! listening socket is ever on the rank's path. It sleeps whenever no connection is being made and no backlog waits.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::dial::Dial;
use super::handshake::{Awaits, Handshake, Number};
use super::mail::{Receiver, Sender};
use super::outgoing::Wire;
use super::socket;
use crate::Secret;

/// Callers that have proved nothing hold at most this many descriptors.
pub const MOST_UNPROVED: usize = 128;
/// When that many wait, the oldest makes way once it has had this long.
const LEAST_PATIENCE: Duration = Duration::from_millis(100);
const HANDSHAKE_TICK: Duration = Duration::from_millis(25);
const BACKLOG_TICK: Duration = Duration::from_millis(2);

pub enum Order {
    Dial(Number, Box<Dial>),
    Mind(Arc<Wire>),
    Stop,
}

pub enum News {
    Connected(Number, TcpStream),
    Unreachable(Number, String),
    /// Something took the call but has long said nothing. A rank that a debugger has stopped looks like this.
    Silent(Number),
    Broken(io::Error),
}

pub struct Identity {
    pub rank: Number,
    /// Callers' numbers are below it.
    pub size: Number,
    pub secret: Secret,
    pub addresses: Vec<IpAddr>,
}

pub struct Switchboard {
    identity: Identity,
    listener: TcpListener,
    timeout: Duration,
    news: Sender<News>,
    dials: BTreeMap<Number, Box<Dial>>,
    /// Oldest first.
    handshakes: Vec<Handshake>,
    connected: BTreeSet<Number>,
    backlogs: Vec<Arc<Wire>>,
}

impl Switchboard {
    pub fn new(identity: Identity, listener: TcpListener, timeout: Duration, news: Sender<News>) -> Self {
        let (dials, handshakes, connected, backlogs) = Default::default();
        Switchboard { identity, listener, timeout, news, dials, handshakes, connected, backlogs }
    }

    pub fn run(mut self, orders: &Receiver<Order>) {
        if let Err(error) = self.serve(orders) {
            self.news.send(News::Broken(error));
        }
    }

    fn serve(&mut self, orders: &Receiver<Order>) -> io::Result<()> {
        loop {
            // A debugger may stop this process after the wait, when `ready` can no longer learn of an answer.
            let looked_at = Instant::now();
            let ready = self.wait(orders)?;
            self.backlogs.retain(|wire| wire.mind());
            self.advance_handshakes(&ready[2..], looked_at);
            if ready[1] {
                self.accept()?;
            }
            if ready[0] {
                orders.silence();
            }
            while let Some(order) = orders.next() {
                match order {
                    Order::Dial(peer, _) if self.connected.contains(&peer) => {}
                    Order::Dial(peer, dial) => drop(self.dials.insert(peer, dial)),
                    Order::Mind(wire) => self.backlogs.push(wire),
                    Order::Stop => return Ok(()),
                }
            }
            self.advance_dials();
        }
    }

    /// Which are ready of the orders, the listener and each handshake.
    fn wait(&self, orders: &Receiver<Order>) -> io::Result<Vec<bool>> {
        let calls = if self.can_accept() { PollFlags::IN } else { PollFlags::empty() };
        let mut watched = vec![PollFd::new(orders, PollFlags::IN), PollFd::new(&self.listener, calls)];
        watched.extend(self.handshakes.iter().map(|it| PollFd::new(&it.socket, it.interest())));
        let limit = match (self.backlogs.len(), self.dials.len() + self.handshakes.len()) {
            (0, 0) => None,
            (0, _) => HANDSHAKE_TICK.try_into().ok(),
            _ => BACKLOG_TICK.try_into().ok(),
        };
        rustix::io::retry_on_intr(|| poll(&mut watched, limit.as_ref()))?;
        Ok(watched.iter().map(|it| !it.revents().is_empty()).collect())
    }

    fn unproved(&self) -> impl Iterator<Item = (usize, &Handshake)> {
        self.handshakes.iter().enumerate().filter(|(_, it)| it.peer().is_none())
    }

    fn can_accept(&self) -> bool {
        self.unproved().count() < MOST_UNPROVED
            || self.unproved().next().is_some_and(|(_, oldest)| oldest.since.elapsed() >= LEAST_PATIENCE)
    }

    fn drop_oldest_unproved(&mut self) -> bool {
        let oldest = self.unproved().next().map(|(index, _)| index);
        oldest.map(|index| self.handshakes.remove(index)).is_some()
    }

    fn accept(&mut self) -> io::Result<()> {
        for _ in 0..MOST_UNPROVED {
            if !self.can_accept() {
                break;
            }
            match self.listener.accept() {
                Ok((caller, _)) => self.answer(caller),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error) if matches!(Errno::from_io_error(&error), Some(Errno::MFILE | Errno::NFILE)) => {
                    return if self.drop_oldest_unproved() { Ok(()) } else { Err(error) };
                }
                // Any other error is that caller's own.
                Err(_) => {}
            }
        }
        Ok(())
    }

    fn answer(&mut self, caller: TcpStream) {
        let Ok(address) = caller.local_addr().map(|address| address.ip().to_canonical()) else { return };
        if self.identity.addresses.contains(&address) && socket::prepare(&caller, self.timeout).is_ok() {
            if self.unproved().count() >= MOST_UNPROVED {
                self.drop_oldest_unproved();
            }
            self.handshakes.push(Handshake::answer(
                caller,
                address,
                self.identity.rank,
                self.identity.secret,
            ));
        }
    }

    fn advance_handshakes(&mut self, ready: &[bool], looked_at: Instant) {
        let now = Instant::now();
        for (mut handshake, &is_ready) in std::mem::take(&mut self.handshakes).into_iter().zip(ready) {
            let outcome =
                if is_ready { handshake.step() } else { self.check_patience(&handshake, looked_at) };
            match outcome {
                Ok(None) => self.handshakes.push(handshake),
                Ok(Some(peer)) if self.connected.contains(&peer) || peer >= self.identity.size => {}
                Ok(Some(peer)) => match handshake.finish() {
                    Ok(()) => {
                        self.connected.insert(peer);
                        self.dials.remove(&peer);
                        self.news.send(News::Connected(peer, handshake.socket));
                    }
                    Err(error) => self.failed(&handshake, &error, now),
                },
                Err(error) => self.failed(&handshake, &error, now),
            }
        }
        self.handshakes.retain(|it| it.peer().is_none_or(|peer| !self.connected.contains(&peer)));
    }

    fn check_patience(&mut self, handshake: &Handshake, now: Instant) -> io::Result<Option<Number>> {
        if now < handshake.since + self.timeout {
            return Ok(None);
        }
        let Some(peer) = handshake.peer().filter(|_| handshake.awaits != Awaits::Connection) else {
            return Err(io::Error::new(ErrorKind::TimedOut, format!("no answer in {:?}", self.timeout)));
        };
        if let Some(dial) = self.dials.get_mut(&peer).filter(|dial| !dial.has_warned) {
            dial.has_warned = true;
            self.news.send(News::Silent(peer));
        }
        Ok(None)
    }

    fn failed(&mut self, handshake: &Handshake, error: &io::Error, now: Instant) {
        let dial = handshake.peer().and_then(|peer| self.dials.get_mut(&peer));
        if let Some((dial, address)) = dial.zip(handshake.called) {
            dial.failed(address, error, now);
        }
    }

    fn advance_dials(&mut self) {
        let now = Instant::now();
        self.dials.retain(|&peer, dial| {
            while let Some(address) = dial.due(now) {
                match socket::start_connecting(address)
                    .and_then(|it| socket::prepare(&it, self.timeout).map(|()| it))
                {
                    Ok(it) => self.handshakes.push(Handshake::call(
                        it,
                        address,
                        self.identity.rank,
                        peer,
                        dial.secret,
                    )),
                    Err(error) => dial.failed(address, &error, now),
                }
            }
            dial.defeat().map(|tried| self.news.send(News::Unreachable(peer, tried))).is_none()
        });
    }
}
