//! One authenticated connection.

use std::collections::BTreeMap;
use std::io::IoSliceMut;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::epoll::{self, EventData, EventFlags};
use rustix::io::{Errno, readv};
use rustix::net::{RecvFlags, recv};
use weft_job::connect::PendingWrites;

use super::frame::{HEADER, Header, Kind, Request};
use super::incoming::{Event, Incoming, Spares};
use super::outgoing::Wire;
use super::socket;
use crate::{Inbox, LastUse, Peer, Region};

/// How many short frames with no poll between them make a burst.
const BURST: u32 = 3;
const SHORT_FRAME: usize = 4 << 10;

/// Why a connection can no longer be used.
pub type Loss = String;
/// The memory that each peer may read, by key.
pub type Exposed = BTreeMap<(Peer, u64), Region>;

/// Why nothing more is read from a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// One side needed the room. What this side has sent may still be on its way.
    Parted,
    /// The peer has finalized MPI.
    Left,
    Lost,
}

pub struct Connection {
    pub peer: Peer,
    pub wire: Arc<Wire>,
    pub incoming: Incoming,
    /// Whether the wire needs flushing.
    pub has_backlog: bool,
    pub end: Option<End>,
    pub made_at: Instant,
    /// `None` until it has carried something.
    pub last_use: Option<LastUse>,
    /// When this rank began to part.
    pub parting_since: Option<Instant>,
    /// Whether a frame has been sent since the last poll.
    pub was_written: bool,
    /// How many short frames have been sent since the last poll.
    streak: u32,
    said_goodbye: bool,
    pub heard_goodbye: bool,
    watched_for: EventFlags,
    segments: Option<u32>,
    silence: Duration,
}

impl Connection {
    pub fn new(peer: Peer, wire: Arc<Wire>) -> Connection {
        Connection {
            peer,
            wire,
            incoming: Incoming::default(),
            has_backlog: false,
            end: None,
            made_at: Instant::now(),
            last_use: None,
            parting_since: None,
            was_written: false,
            streak: 0,
            said_goodbye: false,
            heard_goodbye: false,
            watched_for: EventFlags::empty(),
            segments: None,
            silence: Duration::ZERO,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.end.is_some()
    }

    /// Sends `frame`, which is room for the header and then the body. The wire must have been claimed.
    ///
    /// In a burst Nagle's algorithm is on, so that the kernel gathers frames for as long as earlier ones are in
    /// flight. The receiver acknowledges those as soon as it reads them, so nothing waits for this rank or a timer.
    pub fn send(&mut self, kind: Kind, frame: &mut [u8]) {
        let was_in_burst = self.streak >= BURST;
        self.streak = self.streak.saturating_add(u32::from(frame.len() <= SHORT_FRAME));
        let header = Header { kind, len: frame.len() - HEADER, wants_ack: self.streak >= BURST };
        frame[..HEADER].copy_from_slice(&header.encode());
        self.has_backlog |= !self.wire.send(frame);
        if header.wants_ack && !was_in_burst {
            // A socket that refuses this is broken, which the next read reports.
            let _ = self.wire.socket.set_nodelay(false);
        }
    }

    pub fn end_streak(&mut self) {
        if std::mem::take(&mut self.streak) >= BURST {
            let _ = self.wire.socket.set_nodelay(true);
        }
    }

    pub fn flush(&mut self) -> Result<(), Loss> {
        match self.wire.flush() {
            Ok(is_empty) => self.has_backlog = !is_empty,
            // What the peer sent before it left says whether that is a fault.
            Err(Errno::PIPE | Errno::CONNRESET) => self.has_backlog = false,
            Err(error) => return Err(format!("cannot send: {error}")),
        }
        Ok(())
    }

    /// Reads once, and returns whether anything came.
    pub fn receive(
        &mut self,
        spares: &mut Spares,
        exposed: &Exposed,
        inbox: &mut dyn Inbox,
    ) -> Result<bool, Loss> {
        let outcome = match self.incoming.room(spares) {
            ([], buffered) => recv(&self.wire.socket, buffered, RecvFlags::empty()).map(|(count, _)| count),
            (direct, buffered) => readv(&self.wire.socket, &mut [direct, buffered].map(IoSliceMut::new)),
        };
        let outcome = match outcome {
            Err(Errno::AGAIN | Errno::INTR) => Ok(false),
            Ok(count @ 1..) => self.deliver(count, exposed, inbox).map(|()| true),
            _ if self.heard_goodbye => {
                self.end = Some(End::Left);
                Ok(false)
            }
            Ok(0) | Err(Errno::CONNRESET) => Err("it ended without finalizing MPI".into()),
            Err(error) => Err(format!("cannot receive: {error}")),
        };
        self.incoming.release(spares);
        outcome
    }

    fn deliver(&mut self, count: usize, exposed: &Exposed, inbox: &mut dyn Inbox) -> Result<(), Loss> {
        let mut asked_for_unexposed = false;
        let parsed = self.incoming.advance(count, |event| match event {
            Event::Message(bytes) => inbox.message(self.peer, bytes),
            Event::ReadFinished(token) => inbox.read_finished(token, true),
            Event::Goodbye => self.heard_goodbye = true,
            Event::Part => self.end = Some(if self.heard_goodbye { End::Left } else { End::Parted }),
            Event::Request(Request { key, len }) => match exposed.get(&(self.peer, key)) {
                Some(region) if len <= region.len() => {
                    self.wire.queue(region.first(len));
                    self.has_backlog = true;
                }
                _ => asked_for_unexposed = true,
            },
        });
        if self.has_ended() {
            self.part();
            self.incoming.abandon_reads().for_each(|token| inbox.read_finished(token, false));
        }
        if self.incoming.take_owed_ack() {
            socket::acknowledge(&self.wire.socket);
        }
        match parsed {
            Err(_) => Err("it sent a malformed frame".into()),
            Ok(()) if asked_for_unexposed => Err("it asked for memory that was not offered to it".into()),
            Ok(()) => Ok(()),
        }
    }

    /// Ends this side's stream after what has been sent. [`Connection::flush`] must follow.
    pub fn part(&mut self) {
        self.parting_since.get_or_insert_with(Instant::now);
        self.end_streak();
        self.wire.part();
        self.has_backlog = true;
    }

    /// Whether the connection has ended, and closing its socket loses nothing.
    pub fn is_spent(&self) -> bool {
        match self.end {
            Some(End::Parted) => self.is_delivered(),
            end => end.is_some(),
        }
    }

    /// Whether the peer's kernel has all that was sent, or wants no more. The kernel gives up on a closed socket whose
    /// peer computes for long.
    fn is_delivered(&self) -> bool {
        let socket = &self.wire.socket;
        !self.has_backlog && socket::is_acknowledged(socket)
            || self.parting_since.is_some() && socket.peer_addr().is_err()
    }

    /// Brings `poller` up to date with what this connection waits for.
    pub fn watch(&mut self, poller: &OwnedFd, index: usize, is_wanted: bool) -> Result<(), Errno> {
        let mut wanted = EventFlags::empty();
        if is_wanted && !self.has_ended() {
            wanted = if self.has_backlog { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
        }
        let socket = &self.wire.socket;
        let data = EventData::new_u64(index as u64);
        match std::mem::replace(&mut self.watched_for, wanted) {
            before if before == wanted => Ok(()),
            before if before.is_empty() => epoll::add(poller, socket, data, wanted),
            _ if wanted.is_empty() => epoll::delete(poller, socket),
            _ => epoll::modify(poller, socket, data, wanted),
        }
    }

    /// Returns for how long, of the time that this rank has been listening, the peer's kernel has sent nothing.
    pub fn silence(&mut self, listened: Duration) -> Duration {
        let segments = socket::segments_received(&self.wire.socket);
        let is_silent = segments.is_some() && segments == self.segments;
        self.segments = segments;
        self.silence = if is_silent { self.silence + listened } else { Duration::ZERO };
        self.silence
    }

    /// Says goodbye, and returns whether the socket may be closed. Closing a socket that gets more data resets it,
    /// and drops what is unsent. So either the peer must have finished too, or its kernel must have everything.
    /// A peer that gets no goodbye waits for all that it has sent to be taken, so its stream is read to the end.
    pub fn close(&mut self) -> bool {
        if !self.has_ended() && !std::mem::replace(&mut self.said_goodbye, true) {
            if self.wire.claim() {
                self.send(Kind::Goodbye, &mut [0; HEADER]);
                self.end_streak();
            } else {
                self.part();
            }
        }
        self.is_spent() || self.heard_goodbye || self.parting_since.is_none() && self.is_delivered()
    }
}
