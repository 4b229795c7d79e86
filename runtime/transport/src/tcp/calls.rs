//! Calling peers through the connection manager, and taking its answers.

use std::sync::Arc;

use weft_job::connect::{Event, Failure};
use weft_job::{Context, PeerState};

use super::connection::Connection;
use super::outgoing::Wire;
use super::places::Place;
use super::{FEW, Tcp};
use crate::{Fault, Peer};

/// For how many checks in a row a message may wait for a peer that refuses calls.
const MOST_REFUSED_CHECKS: u32 = 2;

/// A peer that had parted, and whose port has closed since. It could not say goodbye, so it is taken to have left. The
/// protocol then gives up what only that peer needed, and anything that it does not give up is a fault.
pub struct Refusal {
    reason: String,
    /// Whether a message has waited for it since the last check.
    pub is_wanted: bool,
    checks: u32,
}

impl Tcp {
    /// Calls `peer` if it has no connection, unless too many calls are under way.
    #[cold]
    pub(super) fn call(&mut self, peer: Peer) {
        let place = self.places.get(peer);
        if !matches!(place, Place::Unmet | Place::Parted) || self.places.calls() >= self.manager.room.calls {
            return;
        }
        self.places.set(peer, Place::Called { was_met: place == Place::Parted });
        match self.directory.address(peer) {
            Ok(address) => self.manager.connect(self.directory.id(peer), &address),
            Err(fault) => self.deferred_fault.defer(fault),
        }
    }

    #[cold]
    pub(super) fn take_event(&mut self, event: Event<Arc<Wire>>) -> Result<(), Fault> {
        match event {
            Event::Connected(id, wire) => self.add_connection(self.directory.peer(id), wire)?,
            Event::Crowded(releases) => self.releases_wanted = releases,
            Event::Unreachable(id, failure) => self.note_unreachable(self.directory.peer(id), failure),
            Event::Silent(id) => self.directory.say(&format!(
                "{} has not answered for {:?}; still waiting, in case it is only stopped, or computes while it holds \
                 WEFT_CONNECTION_LIMIT connections",
                self.directory.describe(self.directory.peer(id)),
                self.timeout
            )),
            Event::Broken(error) => return Err(error).cannot("accept connections"),
        }
        Ok(())
    }

    fn add_connection(&mut self, peer: Peer, wire: Arc<Wire>) -> Result<(), Fault> {
        let device = wire.socket.local_addr().ok().and_then(|own| self.manager.interface_of(own.ip()));
        self.devices.extend(device.map(String::from));
        let index = self.connections.len();
        self.places.set(peer, Place::At(index as u32));
        self.note_state(peer, PeerState::Connected);
        self.connections.push(Connection::new(peer, wire));
        self.counts.most_connections = self.counts.most_connections.max(self.connections.len() as u64);
        let first = if index == FEW { 0 } else { index };
        (first..=index).try_for_each(|index| self.watch(index))
    }

    fn note_unreachable(&mut self, peer: Peer, Failure { tried, was_refused }: Failure) {
        if self.is_closing {
            return;
        }
        let reason = format!(
            "cannot reach {} from {} ({tried}); check that it runs and that no firewall is between them, \
             or name a network that both have in WEFT_TCP_INTERFACES",
            self.directory.describe(peer),
            self.manager.address.host,
        );
        if was_refused && self.places.get(peer) == (Place::Called { was_met: true }) {
            self.places.set(peer, Place::Refused);
            self.refusals.insert(peer, Refusal { reason, is_wanted: false, checks: 0 });
        } else {
            if self.table.is_some() {
                self.places.set(peer, Place::Lost);
            }
            self.give_up_on(peer, reason);
        }
    }

    pub(super) fn check_refusals(&mut self) {
        for refusal in self.refusals.values_mut() {
            refusal.checks = if std::mem::take(&mut refusal.is_wanted) { refusal.checks + 1 } else { 0 };
            if refusal.checks > MOST_REFUSED_CHECKS && !self.is_closing {
                self.deferred_fault.defer(Fault::new(refusal.reason.clone()));
            }
        }
    }
}
