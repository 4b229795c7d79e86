//! Tells each host about the ranks that its own ranks have asked for.

use std::collections::HashMap;

use super::Head;
use crate::protocol::Order;
use crate::session_state::SessionUpdate;

/// For each rank, its session state and the hosts that follow it.
#[derive(Default)]
pub struct Subscriptions(HashMap<u32, Subscription>);

#[derive(Default)]
struct Subscription {
    /// The rank's state, with all that its present program has committed.
    update: SessionUpdate,
    subscribers: Vec<usize>,
}

impl Head {
    /// Records a rank's new state, and passes it on to the hosts that have subscribed.
    pub(super) fn take_session_update(&mut self, update: SessionUpdate) {
        let subscription = self.subscriptions.0.entry(update.rank).or_default();
        if update.state.run != subscription.update.state.run {
            subscription.update.entries.clear();
        }
        subscription.update.state = update.state;
        subscription.update.entries.extend_from_slice(&update.entries);
        for host in subscription.subscribers.clone() {
            self.tell(host, Order::SessionState { host, update: update.clone() });
        }
    }

    pub(super) fn note_exit(&mut self, rank: u32) {
        let mut state = self.subscriptions.0.get(&rank).map(|it| it.update.state).unwrap_or_default();
        state.has_exited = true;
        self.take_session_update(SessionUpdate { rank, state, entries: Vec::new() });
    }

    /// Tells a host the state of a rank, now and at each change.
    pub(super) fn subscribe(&mut self, host: usize, rank: u32) {
        let subscription = self.subscriptions.0.entry(rank).or_default();
        subscription.subscribers.push(host);
        let update = SessionUpdate { rank, ..subscription.update.clone() };
        self.tell(host, Order::SessionState { host, update });
    }
}
