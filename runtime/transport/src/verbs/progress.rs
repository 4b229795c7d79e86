//! What one poll does.

use std::collections::VecDeque;

use super::buffer::Buffer;
use super::connection::{Connection, place_of};
use super::network::{Errand, Network};
use super::queues::{Arming, EMPTY_BATCH, Side};
use super::ring::{self, MOST_RINGS};
use crate::{Inbox, Peer};

/// The most packets that one poll takes from one ring, so that no sender starves the others.
const BURST: usize = 16;

/// The messages that were taken in while the rank was not polling. No credit is returned for them meanwhile.
#[derive(Default)]
pub struct Backlog(VecDeque<(Peer, Box<[u8]>)>);

impl Backlog {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Inbox for Backlog {
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.0.push_back((from, bytes.into()));
    }

    fn read_finished(&mut self, _token: u32, _success: bool) {
        unreachable!("only the rank reports reads");
    }
}

impl Network {
    /// Does a bounded amount of work for the rank.
    #[inline]
    pub fn progress(&mut self, inbox: &mut dyn Inbox) {
        if !self.backlog.is_empty() {
            std::mem::take(&mut self.backlog.0)
                .into_iter()
                .for_each(|(from, bytes)| inbox.message(from, &bytes));
        }
        self.take_in(inbox);
        self.attend(true);
    }

    /// Takes in all that has arrived, and keeps it for the rank.
    #[cold]
    pub fn catch_up(&mut self) {
        let mut backlog = std::mem::take(&mut self.backlog);
        // It ends, since the peers run out of credits.
        while self.take_in(&mut backlog) {}
        self.backlog = backlog;
        self.attend(false);
    }

    /// Has only failures and peers' last packets make the completion channels readable.
    pub fn arm_for_thread(&mut self) {
        for queues in &self.outbox.rails.queues {
            queues.silence();
            queues.arm(Arming::Solicited);
        }
    }

    /// Returns whether there may be more.
    #[inline]
    fn take_in(&mut self, inbox: &mut dyn Inbox) -> bool {
        self.has_more = false;
        for nth in 0..self.rings.len() {
            let place = self.rings[nth];
            let taken = (0..BURST).take_while(|_| self.connections[place].take_written(inbox)).count();
            if taken > 0 {
                self.has_more |= taken == BURST;
                self.connections[place].last_use = self.budget.note_use();
                self.review(place);
            }
        }
        self.reap();
        for rail in 0..self.outbox.rails.len() {
            if self.stock.is_in_use(rail) {
                self.receive(rail, inbox);
            }
        }
        self.has_more
    }

    /// Takes the completions of requests. It delivers nothing, so a send may call it.
    #[inline]
    pub fn reap(&mut self) {
        for rail in 0..self.outbox.rails.len() {
            while self.outbox.under_way > 0 && self.reap_batch(rail) {}
        }
    }

    /// Returns whether there may be more.
    #[inline]
    pub fn reap_batch(&mut self, rail: usize) -> bool {
        let mut batch = EMPTY_BATCH;
        let polled = self.outbox.rails.queues[rail].poll(Side::Send, &mut batch);
        let Ok(completions) = polled.map_err(|fault| self.lose_device(rail, fault)) else { return false };
        for completion in completions {
            let place = place_of(completion);
            if let Some(connection) = self.connections.get_mut(place) {
                connection.complete(&mut self.outbox, completion);
                self.review(place);
            }
        }
        completions.len() == EMPTY_BATCH.len()
    }

    /// Takes one batch of received packets.
    #[inline]
    fn receive(&mut self, rail: usize, inbox: &mut dyn Inbox) {
        let mut batch = EMPTY_BATCH;
        let polled = self.outbox.rails.queues[rail].poll(Side::Receive, &mut batch);
        let Ok(completions) = polled.map_err(|fault| self.lose_device(rail, fault)) else { return };
        for completion in completions {
            let Some(place) = self.connections.find(rail, completion.qp_num) else {
                if self.outbox.rails.queues[rail].has_shared_receives() {
                    // SAFETY: the completion returns a buffer.
                    self.stock.recover(rail, unsafe { Buffer::from_id(completion.wr_id) });
                }
                continue;
            };
            let connection = &mut self.connections[place];
            connection.last_use = self.budget.note_use();
            let received = connection.receive(&mut self.stock, completion, inbox);
            if connection.inbound.wants_ring() {
                let has_place = self.rings.len() < MOST_RINGS && !connection.is_stripe;
                let ring =
                    has_place.then(|| ring::Reader::new(&self.outbox.rails.devices[rail]).ok()).flatten();
                if ring.is_some() {
                    self.rings.push(place);
                }
                connection.inbound.give_ring(ring);
            }
            if !connection.takes_work() {
                self.outbox.summons.call_thread();
            }
            self.review(place);
            if let Err(fault) = received.map_err(Errand::Fail)
                && self.outbox.rails.devices[rail].is_up()
            {
                self.ask(fault);
            }
        }
        self.has_more |= completions.len() == EMPTY_BATCH.len();
    }

    /// Lists a connection that has something left to do.
    #[inline]
    pub fn review(&mut self, place: usize) {
        let connection = &mut self.connections[place];
        if !connection.is_listed && (needs_attention(connection) || connection.health.failure.is_some()) {
            connection.is_listed = true;
            self.listed.push(place);
        }
    }

    #[inline]
    fn attend(&mut self, may_repay: bool) {
        let mut next = self.busy.first().copied();
        while let Some(peer) = next {
            self.serve(peer);
            next = self.busy.range(peer + 1..).next().copied();
        }
        self.listed.retain(|&place| {
            let connection = &mut self.connections[place];
            if !connection.is_still_busy() {
                connection.flush();
            }
            // A connection's first packet cannot wait, since the acceptor may not speak before it.
            if connection.must_reply() && (may_repay || connection.sequence == 0) {
                connection.reply(&mut self.outbox);
            }
            if connection.closing.is_draining() {
                let is_done = self.is_leaving && !self.waiting.contains(&connection.peer);
                connection.drain(&mut self.outbox, is_done);
            }
            if connection.health.failure.is_some() {
                self.outbox.summons.call_thread();
            }
            connection.is_listed = needs_attention(connection);
            connection.is_listed
        });
    }

    /// Posts the packets that are held.
    pub fn flush(&mut self) {
        for &place in &self.listed {
            self.connections[place].flush();
        }
    }
}

#[inline]
fn needs_attention(connection: &Connection) -> bool {
    (connection.held.is_some() || connection.must_reply() || connection.closing.is_draining())
        && connection.health.failure.is_none()
}
