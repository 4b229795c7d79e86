//! Who is being called and who is connected, whichever way connections are made.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex};

use super::card::{Card, Greeting, Role};
use crate::verbs::queues::Pair;
use crate::verbs::shared::{Endpoint, Joined, News, Shared};
use crate::verbs::sys::{Owned, rdma_cm_id};
use crate::{Fault, Peer};

pub struct Call {
    pub card: Card,
    pub quiet_ticks: u32,
    pub is_stopped: bool,
    /// Why the last attempt failed, if it said.
    pub setback: Option<String>,
}

#[derive(PartialEq, Eq)]
pub enum Reception {
    /// It does not know the secret.
    Stranger,
    /// It is connected already.
    Repeated,
    /// Both ranks called at once, and the call from the lower one, which is ours, goes ahead.
    Crossed,
    Welcome,
}

pub struct Desk {
    pub calls: BTreeMap<Peer, Call>,
    pub connected: BTreeMap<Peer, Arc<Endpoint>>,
    pub card: Card,
    pub shared: Arc<Shared>,
}

impl Desk {
    pub fn greeting_for(&self, call: &Call, rest: &[u8]) -> Greeting {
        Greeting::new(Role::Caller, &call.card, (self.shared.rank, self.shared.beacon.remote()), rest)
    }

    pub fn answer(&self, rest: &[u8]) -> Greeting {
        Greeting::new(Role::Callee, &self.card, (self.shared.rank, self.shared.beacon.remote()), rest)
    }

    pub fn judge(&self, caller: &Greeting, rest: &[u8]) -> Reception {
        if !caller.is_genuine(Role::Caller, &self.card, rest) || caller.rank >= self.shared.size {
            Reception::Stranger
        } else if self.connected.contains_key(&caller.rank) {
            Reception::Repeated
        } else if self.calls.contains_key(&caller.rank) && self.shared.rank < caller.rank {
            Reception::Crossed
        } else {
            Reception::Welcome
        }
    }

    pub fn awaits(&self, answer: &Greeting, rest: &[u8]) -> bool {
        self.calls.get(&answer.rank).is_some_and(|call| answer.is_genuine(Role::Callee, &call.card, rest))
    }

    pub fn note_setback(&mut self, peer: Peer, setback: impl ToString) {
        self.calls.entry(peer).and_modify(|call| call.setback = Some(setback.to_string()));
    }

    /// Completes a call of ours that `from` has answered.
    pub fn open(&mut self, from: &Greeting, pair: Pair, id: Option<Owned<rdma_cm_id>>) -> Result<(), Fault> {
        let first = self.shared.beacon.first_packet();
        // SAFETY: nothing changes the beacon's first packet.
        self.hand_over(from, true, (pair, id), |endpoint| unsafe { endpoint.pair.post(first) })
    }

    /// Gives a connection to the rank. `release` lets the peer send on it.
    pub fn hand_over(
        &mut self,
        from: &Greeting,
        is_caller: bool,
        (pair, id): (Pair, Option<Owned<rdma_cm_id>>),
        release: impl FnOnce(&Endpoint) -> io::Result<()>,
    ) -> Result<(), Fault> {
        let (peer, endpoint) = (from.rank, Arc::new(Endpoint { pair, held: Mutex::new(None), id }));
        self.shared.stock(&endpoint.pair, self.shared.device().options.first_window)?;
        self.shared.news.put_with(|| {
            let news = match release(&endpoint) {
                Ok(()) => {
                    News::Joined(Joined { peer, endpoint: endpoint.clone(), beacon: from.beacon, is_caller })
                }
                Err(error) if is_caller => News::Unreachable(peer, error.to_string()),
                // The attempt has lapsed, as it does while this rank is stopped. The caller makes another.
                Err(_) => return None,
            };
            self.calls.remove(&peer);
            self.connected.insert(peer, endpoint);
            Some(news)
        });
        Ok(())
    }
}
