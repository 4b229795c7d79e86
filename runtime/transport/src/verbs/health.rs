//! Tells a dead peer from a busy one.
//!
//! A device answers a read whatever its process is doing. So a connection that has gone quiet is probed with one,
//! and one on which a request stays unanswered for the whole timeout is lost. Time counts in ticks that follow an
//! emptying of the queues, so neither computing nor being suspended counts against a peer.

use std::fmt::Display;

use weft_job::stop_probe::TICKS;

use super::connection::Connection;
use super::outbox::Outbox;
use super::sys::*;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    /// Nothing gets through. Another path may do better.
    Path,
    /// One side has done or met something wrong, which would happen again.
    Fault,
    /// This side or the peer has no more use for the connection.
    Replaced,
}

#[derive(Default)]
pub struct Health {
    /// Whether this side may send. An acceptor may not until the connector's first packet has come.
    pub may_speak: bool,
    pub quiet_ticks: u32,
    pub failure: Option<(Cause, String)>,
    pub has_lost_a_request: bool,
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
    pub fn fail(&mut self, cause: Cause, reason: impl Display) {
        self.failure.get_or_insert_with(|| (cause, reason.to_string()));
    }
}

impl Connection {
    #[cold]
    pub fn fail_by(&mut self, completion: &ibv_wc) {
        let cause = match completion.status {
            IBV_WC_RETRY_EXC_ERR | IBV_WC_RESP_TIMEOUT_ERR | IBV_WC_WR_FLUSH_ERR | IBV_WC_FATAL_ERR => {
                Cause::Path
            }
            _ => Cause::Fault,
        };
        self.health.fail(cause, self.device().describe(completion));
    }

    /// Counts one tick of silence, and probes the peer or gives the connection up. Until the connector's first packet
    /// has come there is nothing to probe, and `is_stopped` tells whether that is why.
    pub fn tick(&mut self, outbox: &mut Outbox, is_stopped: bool) {
        let is_awaited = self.under_way > 0 || (!self.health.may_speak && !is_stopped);
        let is_probed = !is_awaited
            && self.health.quiet_ticks > 0
            && self.health.may_speak
            && !self.closing.is_parted()
            && self.probe(outbox);
        // Silence counts only against a peer that has been asked. A probe may have to wait for room.
        if is_awaited || is_probed || self.health.quiet_ticks == 0 {
            self.health.quiet_ticks += 1;
        }
        // The other half of the timeout is for the other paths.
        let patience = if self.has_alternative && self.health.may_speak { TICKS / 2 } else { TICKS };
        if self.health.quiet_ticks >= patience {
            let seconds = (outbox.rails.options.timeout * patience / TICKS).as_secs_f32();
            self.health.fail(Cause::Path, format_args!("it has not answered for {seconds} s"));
        }
    }
}
