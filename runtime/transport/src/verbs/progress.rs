//! What one poll does.

use weft_job::DeferredFault;

use super::connect::Address;
use super::connection::{Connection, place_of};
use super::queues::{EMPTY_BATCH, Side};
use super::shared::{Established, Event};
use super::{Route, Verbs, ring};
use crate::{Fault, Inbox, Peer};

/// The most peers that get a ring, since every poll looks at each.
const MOST_RINGS: usize = 16;
/// The most packets that one poll takes from one ring, so that no sender starves the others.
const BURST: usize = 16;

impl Verbs {
    #[inline]
    pub fn progress(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        for nth in 0..self.rings.len() {
            let place = self.rings[nth];
            if (0..BURST).take_while(|_| self.connections[place].take_written(inbox)).count() > 0 {
                self.review(place);
            }
        }
        self.reap();
        let is_drained = self.receive(inbox);
        if self.outbox.shared.events.has_items() {
            self.take_events();
        }
        // Until then, a peer's goodbye or sign of life may still be in the queue.
        if is_drained && std::mem::take(&mut self.has_ticked) {
            self.tick();
        }
        if !self.listed.is_empty() {
            self.attend(inbox, is_drained);
        }
        if !self.outbox.finished.is_empty() {
            self.report_accesses(inbox);
        }
        self.cache.tidy();
        match self.fault.take() {
            _ if self.is_closing => Ok(()),
            Some(fault) => Err(fault),
            None => self.deferred_fault.as_mut().map_or(Ok(()), DeferredFault::due),
        }
    }

    #[cold]
    fn tick(&mut self) {
        for place in 0..self.connections.len() {
            self.connections[place].tick(&mut self.outbox, &mut self.stop_probes);
            self.review(place);
        }
        self.stop_probes.retain(|peer| match self.routes[peer as usize] {
            Route::Connected(place) => !self.connections[place as usize].health.may_speak,
            _ => false,
        });
    }

    /// Takes the completions of requests. It delivers nothing, so a send may call it.
    #[inline]
    pub fn reap(&mut self) {
        let mut batch = EMPTY_BATCH;
        while self.outbox.under_way > 0 {
            let completions = self.outbox.shared.queues.poll(Side::Send, &mut batch);
            for completion in completions {
                if let Some(place) = place_of(completion) {
                    self.connections[place].complete(&mut self.outbox, completion);
                    self.review(place);
                }
            }
            if completions.len() < EMPTY_BATCH.len() {
                break;
            }
        }
    }

    /// Takes one batch of received packets. Returns whether it found the queue empty.
    #[inline]
    fn receive(&mut self, inbox: &mut dyn Inbox) -> bool {
        let mut batch = EMPTY_BATCH;
        let completions = self.outbox.shared.queues.poll(Side::Receive, &mut batch);
        for completion in completions {
            if !self.by_pair.contains_key(&completion.qp_num) {
                self.take_events();
            }
            let Some(&place) = self.by_pair.get(&completion.qp_num) else { continue };
            let connection = &mut self.connections[place];
            connection.receive(&self.outbox, completion, inbox);
            if connection.inbound.wants_ring() {
                let has_place = self.rings.len() < MOST_RINGS;
                let ring = if has_place { ring::Reader::new(self.outbox.shared.device()).ok() } else { None };
                if ring.is_some() {
                    self.rings.push(place);
                }
                connection.inbound.give_ring(ring);
            }
            self.review(place);
        }
        self.has_backlog = completions.len() == EMPTY_BATCH.len();
        completions.is_empty()
    }

    /// Lists a connection that has something left to do.
    #[inline]
    pub fn review(&mut self, place: usize) {
        let connection = &mut self.connections[place];
        if !connection.is_listed && needs_attention(connection) {
            connection.is_listed = true;
            self.listed.push(place);
        }
    }

    fn attend(&mut self, inbox: &mut dyn Inbox, is_drained: bool) {
        let mut lost = None;
        self.listed.retain(|&place| {
            let connection = &mut self.connections[place];
            while let Some(read) = connection.reads.pop_finished() {
                self.cache.release(read.lease);
                inbox.read_finished(read.token, true);
            }
            connection.post_reads(&mut self.outbox);
            connection.post_accesses(&mut self.outbox, &mut self.cache);
            if !connection.is_still_busy() {
                connection.flush();
            }
            if connection.must_reply() {
                connection.reply(&mut self.outbox);
            }
            if let Some(reason) = connection.health.loss().filter(|_| is_drained) {
                lost = Some((connection.peer, reason.to_owned()));
            }
            connection.is_listed = needs_attention(connection);
            connection.is_listed
        });
        if let Some((peer, reason)) = lost {
            self.report("lost", peer, &reason);
        }
    }

    fn report_accesses(&mut self, inbox: &mut dyn Inbox) {
        for finished in self.outbox.finished.drain(..) {
            if let Some(lease) = finished.lease {
                self.cache.release(lease);
            }
            inbox.access_finished(finished.token, finished.fetched);
        }
    }

    pub fn join(&mut self, established: Established) {
        let place = self.connections.len();
        self.routes[established.peer as usize] = Route::Connected(place as u32);
        self.by_pair.insert(established.endpoint.pair.number, place);
        let mut connection = Connection::new(established, place as u32);
        connection.accesses.waiting = self.early_accesses.remove(&connection.peer).unwrap_or_default();
        self.connections.push(connection);
        self.review(place);
    }

    #[cold]
    pub fn take_events(&mut self) {
        for event in self.outbox.shared.events.take() {
            match event {
                Event::Established(established) => self.join(established),
                Event::Unreachable(peer, reason) => self.report("cannot reach", peer, &reason),
                Event::Failed(fault) => self.fault = Some(fault),
                Event::Tick => self.has_ticked = true,
            }
        }
    }

    #[cold]
    fn report(&mut self, trouble: &str, peer: Peer, reason: &str) {
        if !self.is_closing && self.deferred_fault.is_none() {
            let host = Address::of(&self.job, peer)
                .map(|address| format!(" on {}", address.host))
                .unwrap_or_default();
            let device = &self.outbox.shared.device().port.device;
            let fault = Fault::new(format!("{trouble} rank {peer}{host} through {device}: {reason}"));
            self.deferred_fault.insert(DeferredFault::default()).defer(fault);
        }
    }
}

#[inline]
fn needs_attention(connection: &Connection) -> bool {
    connection.is_holding
        || !connection.reads.is_empty()
        || !connection.accesses.waiting.is_empty()
        || connection.must_reply()
        || connection.health.loss().is_some()
}
