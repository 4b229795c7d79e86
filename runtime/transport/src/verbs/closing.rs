//! Closes a connection, to make way for another or because this rank is leaving.
//!
//! ```text
//! Open -> Draining -> (Proving) -> Closed -> gone, once the peer's last packet has come too
//!   any of them -> Stopped -> gone, after a failure
//! ```
//!
//! A side that drains starts nothing new, and sends its last packet once all that it had started is complete. That
//! packet wakes the peer's progress thread, and has the peer drain too. So when both last packets have arrived, nothing
//! is under way in either direction, and no message or atomic needs repeating. A rank that leaves says so in its last
//! packet, and waits for no answer.

use std::time::{Duration, Instant};

use super::connection::Connection;
use super::health::Cause;
use super::outbox::Outbox;
use super::packet::{CLOSING, LEAVING};
use super::port::Link;

/// How long a rank stays to acknowledge the goodbye of a peer that may be gone already.
const LINGER: Duration = Duration::from_millis(100);
/// How long a device is given to complete what it had begun when its queue pair was stopped.
const FLUSH: Duration = Duration::from_millis(10);
/// How long a new connection is safe from being closed, so that it carries more than its first packet.
const TENURE: Duration = Duration::from_millis(5);
/// How long a closing connection is counted on. After that its peer may be stopped, and another is closed as well.
const PROMPTLY: Duration = Duration::from_millis(500);

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Phase {
    #[default]
    Open,
    Draining,
    /// On iWARP a send completes before it has arrived. A read behind it, which is now under way, does not.
    Proving,
    Closed(Instant),
}

#[derive(Default)]
pub struct Closing {
    phase: Phase,
    began: Option<Instant>,
    has_peer_closed: bool,
    /// When the peer said that it may go away, and whether this side has said so.
    left: Option<Instant>,
    has_said_goodbye: bool,
    /// When the queue pair was stopped after a failure.
    stopped: Option<Instant>,
}

impl Closing {
    #[inline]
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    #[inline]
    pub fn is_draining(&self) -> bool {
        matches!(self.phase, Phase::Draining | Phase::Proving)
    }

    pub fn is_closed(&self) -> bool {
        matches!(self.phase, Phase::Closed(_))
    }

    #[inline]
    pub fn has_peer_left(&self) -> bool {
        self.left.is_some()
    }

    /// Whether either side has said goodbye. Such a connection stays until its place is needed.
    pub fn is_parted(&self) -> bool {
        self.has_said_goodbye || self.has_peer_left()
    }

    pub fn begin(&mut self) {
        if self.is_open() {
            self.phase = Phase::Draining;
            self.began = Some(Instant::now());
        }
    }

    /// Takes the flags of the peer's last packet.
    #[cold]
    pub fn hear(&mut self, flags: u8) {
        self.has_peer_closed = true;
        match flags & LEAVING {
            0 => self.begin(),
            _ => self.left = Some(Instant::now()),
        }
    }
}

impl Connection {
    /// Takes a draining connection one step on.
    pub fn drain(&mut self, outbox: &mut Outbox, is_leaving: bool) {
        self.flush();
        let is_iwarp = outbox.rails.link == Link::Iwarp;
        if self.under_way > 0 || !self.health.may_speak || self.health.failure.is_some() {
            return;
        }
        if is_iwarp && !is_leaving && self.closing.phase == Phase::Draining {
            if self.probe(outbox) {
                self.closing.phase = Phase::Proving;
            }
        } else if outbox.under_way + 2 <= outbox.rails.most_requests
            && self.send_control(outbox, if is_leaving { CLOSING | LEAVING } else { CLOSING }, &[])
        {
            self.closing.phase = Phase::Closed(Instant::now());
            self.closing.has_said_goodbye = is_leaving;
            if is_iwarp && is_leaving {
                self.probe(outbox);
            }
            outbox.summons.call_thread();
        }
    }

    /// Whether this side may go away without the peer's missing anything.
    pub fn may_be_left(&self) -> bool {
        let is_over = self.health.failure.is_some() && (self.closing.is_parted() || self.lent.is_empty());
        is_over
            || self.closing.left.is_some_and(|left| left.elapsed() > LINGER)
            || (self.closing.has_said_goodbye && self.under_way == 0)
    }

    /// Whether it may be chosen to make way for another.
    pub fn may_make_way(&self) -> bool {
        match self.closing.left {
            Some(left) => left.elapsed() > LINGER && self.closing.stopped.is_none(),
            None if self.closing.has_said_goodbye => self.under_way == 0 && self.closing.stopped.is_none(),
            None => self.takes_work() && self.opened.elapsed() > TENURE,
        }
    }

    pub fn make_way(&mut self) {
        if self.closing.is_parted() {
            self.abandon();
        } else {
            self.closing.begin();
        }
    }

    /// Stops the connection without a word to the peer.
    pub fn abandon(&mut self) {
        self.health.fail(Cause::Replaced, "the peer has given the connection up");
        if self.closing.stopped.is_none() {
            self.endpoint.pair.stop();
            self.closing.stopped = Some(Instant::now());
        }
    }

    /// Whether its place is about to be free.
    pub fn is_making_way(&self) -> bool {
        let is_prompt = self.closing.began.is_some_and(|began| began.elapsed() < PROMPTLY);
        self.closing.stopped.is_some() || (is_prompt && !self.closing.is_parted())
    }

    /// Whether it is on its way out, however slowly.
    pub fn is_going(&self) -> bool {
        self.closing.stopped.is_some() || (!self.closing.is_open() && !self.closing.is_parted())
    }

    /// Stops the connection if it has failed. Returns whether its queue pair may be destroyed.
    pub fn settle(&mut self) -> bool {
        let has_transfers = !self.reads.is_empty() || !self.accesses.is_empty();
        if self.health.failure.is_some() && (has_transfers || !self.closing.is_parted()) {
            self.abandon();
        }
        // The peer goes as soon as it has our last packet, so a lost acknowledgement of that is never repeated.
        let retries = Duration::from_nanos((8 * 4096) << self.device().options.ack_timeout).max(LINGER);
        match (self.closing.stopped, self.closing.phase) {
            (Some(stopped), _) => stopped.elapsed() > FLUSH,
            (None, Phase::Closed(since)) if self.closing.has_peer_closed && !self.closing.is_parted() => {
                self.under_way == 0 || since.elapsed() > retries
            }
            _ => false,
        }
    }
}
