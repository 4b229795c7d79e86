//! What the connection manager's thread does for the connections of an owner that is busy elsewhere.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::handshake::ProcessId;

/// How long a new connection is left alone, so that whoever wanted it can use it.
pub const FIRST_USE_TIME: Duration = Duration::from_millis(25);

/// The sending half of a connection.
pub trait PendingWrites: AsFd + Send + Sync {
    /// Writes what the socket takes without blocking. Returns whether more is waiting.
    fn write_pending(&self) -> bool;
    /// Takes no more to send, and ends the stream after what is waiting.
    fn part(&self);
}

/// The form in which a connection manager's owner takes its connections.
pub trait Socket: Send + 'static {
    fn wrap(stream: TcpStream) -> Self;

    /// Returns the sending half, if the manager's thread can end it.
    fn writes(&self) -> Option<Arc<dyn PendingWrites>> {
        None
    }
}

impl Socket for TcpStream {
    fn wrap(stream: TcpStream) -> TcpStream {
        stream
    }
}

impl<W: PendingWrites + From<TcpStream> + 'static> Socket for Arc<W> {
    fn wrap(stream: TcpStream) -> Arc<W> {
        Arc::new(stream.into())
    }

    fn writes(&self) -> Option<Arc<dyn PendingWrites>> {
        Some(self.clone())
    }
}

#[derive(Default)]
pub struct Writes {
    backlogs: Vec<Arc<dyn PendingWrites>>,
    /// The connections whose peers may part, with the time from which the thread answers that.
    watched: BTreeMap<ProcessId, (Instant, Arc<dyn PendingWrites>)>,
}

impl Writes {
    pub fn finish(&mut self, backlog: Arc<dyn PendingWrites>) {
        self.backlogs.push(backlog);
    }

    pub fn has_backlogs(&self) -> bool {
        !self.backlogs.is_empty()
    }

    pub fn watch(&mut self, peer: ProcessId, writes: Arc<dyn PendingWrites>) {
        self.watched.insert(peer, (Instant::now() + FIRST_USE_TIME, writes));
    }

    pub fn forget(&mut self, peer: ProcessId) {
        self.watched.remove(&peer);
    }

    /// Returns when another connection is to be watched.
    pub fn next_at(&self, now: Instant) -> Option<Instant> {
        self.watched.values().map(|(from, _)| *from).filter(|from| *from > now).min()
    }

    /// Returns the sockets on which a peer's end of stream is to be answered.
    pub fn interests(&self, now: Instant) -> impl Iterator<Item = PollFd<'_>> {
        let due = self.watched.values().filter(move |(from, _)| *from <= now);
        due.map(|(_, writes)| PollFd::from_borrowed_fd(writes.as_fd(), PollFlags::RDHUP))
    }

    /// Writes what it can. `ready` tells which of [`Writes::interests`] at `now` have ended.
    pub fn advance(&mut self, now: Instant, ready: &[bool]) {
        let mut ready = ready.iter();
        self.watched.retain(|_, (from, writes)| {
            let has_ended = *from <= now && ready.next() == Some(&true);
            if has_ended {
                writes.part();
                self.backlogs.push(writes.clone());
            }
            !has_ended
        });
        self.backlogs.retain(|backlog| backlog.write_pending());
    }
}
