//! The connection table: which peers are being connected to and which are connected, by either method.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use super::address::{Address, Greeting, Role};
use crate::verbs::queues::Pair;
use crate::verbs::shared::{Endpoint, Established, Event, Shared};
use crate::verbs::sys::{Owned, rdma_cm_id};
use crate::{Fault, Peer};

/// This rank's attempt to connect to one peer.
pub struct Attempt {
    pub address: Address,
    pub quiet_ticks: u32,
    pub is_stopped: bool,
    /// Why the last request failed, if that is known.
    pub last_error: Option<String>,
}

/// What becomes of a peer's request.
#[derive(PartialEq, Eq)]
pub enum Reception {
    /// The peer does not know the secret.
    Unauthenticated,
    /// The peer is connected already.
    Repeated,
    /// Both ranks connected at once, and the request of the lower one, which is this rank, goes ahead.
    Crossed,
    Accepted,
}

pub struct ConnectionTable {
    pub attempts: BTreeMap<Peer, Attempt>,
    pub connected: BTreeMap<Peer, Arc<Endpoint>>,
    pub address: Address,
    pub shared: Arc<Shared>,
}

impl ConnectionTable {
    pub fn greeting_for(&self, attempt: &Attempt, rest: &[u8]) -> Greeting {
        Greeting::new(
            Role::Connector,
            &attempt.address,
            (self.shared.rank, self.shared.keep_alive.remote()),
            rest,
        )
    }

    pub fn answer(&self, rest: &[u8]) -> Greeting {
        Greeting::new(
            Role::Acceptor,
            &self.address,
            (self.shared.rank, self.shared.keep_alive.remote()),
            rest,
        )
    }

    pub fn judge(&self, connector: &Greeting, rest: &[u8]) -> Reception {
        if !connector.is_genuine(Role::Connector, &self.address, rest) || connector.rank >= self.shared.size {
            Reception::Unauthenticated
        } else if self.connected.contains_key(&connector.rank) {
            Reception::Repeated
        } else if self.attempts.contains_key(&connector.rank) && self.shared.rank < connector.rank {
            Reception::Crossed
        } else {
            Reception::Accepted
        }
    }

    /// Whether `answer` is the genuine answer to one of this rank's attempts.
    pub fn awaits(&self, answer: &Greeting, rest: &[u8]) -> bool {
        self.attempts
            .get(&answer.rank)
            .is_some_and(|attempt| answer.is_genuine(Role::Acceptor, &attempt.address, rest))
    }

    pub fn note_error(&mut self, peer: Peer, last_error: impl ToString) {
        if let Some(attempt) = self.attempts.get_mut(&peer) {
            attempt.last_error = Some(last_error.to_string());
        }
    }

    /// Completes an attempt that `from` has answered.
    pub fn open(&mut self, from: &Greeting, pair: Pair, id: Option<Owned<rdma_cm_id>>) -> Result<(), Fault> {
        let first = self.shared.keep_alive.first_packet();
        // SAFETY: nothing changes the keep-alive target's first packet.
        self.hand_over(from, true, (pair, id), |endpoint| unsafe { endpoint.pair.post(first) })
    }

    /// Gives a connection to the rank. `release` lets the peer send on it.
    pub fn hand_over(
        &mut self,
        from: &Greeting,
        is_connector: bool,
        (pair, id): (Pair, Option<Owned<rdma_cm_id>>),
        release: impl FnOnce(&Endpoint) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let peer = from.rank;
        let endpoint = Arc::new(Endpoint { pair, held: Mutex::new(None), id });
        self.shared.stock(&endpoint.pair, self.shared.device().options.first_window)?;
        self.shared.events.put_with(|| {
            let events = match release(&endpoint) {
                Ok(()) => Event::Established(Established {
                    peer,
                    endpoint: endpoint.clone(),
                    keep_alive: from.keep_alive,
                    is_connector,
                }),
                Err(error) if is_connector => Event::Unreachable(peer, error.to_string()),
                // The attempt has lapsed, as it does while this rank is stopped. The connector makes another.
                Err(_) => return None,
            };
            self.attempts.remove(&peer);
            self.connected.insert(peer, endpoint);
            Some(events)
        });
        Ok(())
    }
}
