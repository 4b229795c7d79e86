//! Tells a dead peer from a busy one, and a peer that has finished from both.
//!
//! A device answers a read whatever its process is doing. So a connection that has gone quiet is probed with one,
//! and one on which nothing completes for the whole timeout is lost. Time counts in ticks that the rank has seen
//! after emptying its queues, so neither computing nor being suspended counts against a peer.

use std::fmt::Display;
use std::time::{Duration, Instant};

use weft_job::stop_probe::{StopProbes, TICKS};

use super::connection::Connection;
use super::outbox::Outbox;
use super::packet::LEAVING;
use super::port::Link;

/// How long a rank stays to answer the goodbye of a peer that may be gone already.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Goodbye {
    #[default]
    Unsaid,
    Said,
    /// What is under way proves, when it completes, that everything has arrived.
    Sealed,
}

#[derive(Default)]
pub struct Health {
    /// Whether this side may send. An acceptor may not until the connector's first packet has come.
    pub may_speak: bool,
    quiet_ticks: u32,
    failure: Option<String>,
    /// When the peer said that it may go away.
    left: Option<Instant>,
    goodbye: Goodbye,
}

impl Health {
    pub fn new(is_connector: bool) -> Health {
        Health { may_speak: is_connector, ..Health::default() }
    }

    #[inline]
    pub fn hear(&mut self) {
        self.quiet_ticks = 0;
        self.may_speak = true;
    }

    /// Records why the connection has failed. Only the first reason is kept, since it is the cause of the others.
    #[cold]
    pub fn fail(&mut self, reason: impl Display) {
        self.failure.get_or_insert_with(|| reason.to_string());
    }

    #[inline]
    pub fn check(&mut self, result: Result<(), impl Display>) {
        if let Err(error) = result {
            self.fail(error);
        }
    }

    pub fn note_goodbye(&mut self) {
        self.left = Some(Instant::now());
    }

    pub fn has_left(&self) -> bool {
        self.left.is_some()
    }

    #[inline]
    pub fn is_open(&self) -> bool {
        self.failure.is_none() && self.left.is_none() && self.goodbye == Goodbye::Unsaid
    }

    /// Returns why the peer is lost, unless it had said that it might go.
    #[inline]
    pub fn loss(&self) -> Option<&str> {
        self.failure.as_deref().filter(|_| self.left.is_none())
    }
}

impl Connection {
    /// Counts one tick of silence, and probes the peer or gives it up.
    pub fn tick(&mut self, outbox: &mut Outbox, stop_probes: &mut StopProbes) {
        // Until the connector's first packet has come there is nothing to probe, and a stopped connector sends none.
        if self.health.may_speak {
            self.health.quiet_ticks += 1;
        } else {
            stop_probes.tick(self.peer, &mut self.health.quiet_ticks);
        }
        if self.health.quiet_ticks >= TICKS {
            let seconds = outbox.shared.device().options.timeout.as_secs();
            self.health.fail(format!("it has not answered for {seconds} s"));
        }
        if self.health.quiet_ticks > 1
            && self.under_way == 0
            && self.health.is_open()
            && self.health.may_speak
        {
            self.signal(outbox, outbox.shared.keep_alive.probe(self.keep_alive));
        }
    }

    /// Takes one step towards closing. Returns whether this side may now go away.
    pub fn leave(&mut self, outbox: &mut Outbox) -> bool {
        self.flush();
        if self.peer == outbox.shared.rank
            || self.health.failure.is_some()
            || self.health.left.is_some_and(|left| left.elapsed() > LINGER)
        {
            return true;
        }
        if self.health.goodbye == Goodbye::Unsaid
            && self.credits.any()
            && self.send_control(outbox, LEAVING, &[])
        {
            self.health.goodbye = Goodbye::Said;
        }
        // On iWARP a send completes before it has arrived. A read behind it does not.
        if self.health.goodbye == Goodbye::Said
            && (outbox.shared.device().port.link != Link::Iwarp
                || self.signal(outbox, outbox.shared.keep_alive.probe(self.keep_alive)))
        {
            self.health.goodbye = Goodbye::Sealed;
        }
        self.health.goodbye == Goodbye::Sealed && self.under_way == 0
    }
}
