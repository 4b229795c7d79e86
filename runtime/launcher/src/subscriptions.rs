//! Tells each link about the ranks that were asked for behind it. The head knows every rank's state, and a relay those
//! that it has passed on, so each state crosses a link once.

use std::collections::HashMap;

use crate::links::Links;
use crate::protocol::Order;
use crate::session_state::SessionUpdate;

/// For each rank, its session state and the links that follow it.
#[derive(Default)]
pub struct Subscriptions(HashMap<u32, Subscription>);

#[derive(Default)]
struct Subscription {
    /// The rank's state, with all that its present program has committed.
    update: SessionUpdate,
    subscribers: Vec<usize>,
}

impl Subscriptions {
    /// Records a rank's new state, and passes it on to the links that have subscribed.
    pub fn publish(&mut self, update: SessionUpdate, links: &mut Links) {
        let subscription = self.0.entry(update.rank).or_default();
        if update.state.run != subscription.update.state.run {
            subscription.update.entries.clear();
        }
        subscription.update.state = update.state;
        subscription.update.entries.extend_from_slice(&update.entries);
        links.tell_each(subscription.subscribers.iter().copied(), &Order::SessionState(update));
    }

    pub fn note_exit(&mut self, rank: u32, links: &mut Links) {
        let mut state = self.0.get(&rank).map(|it| it.update.state).unwrap_or_default();
        state.has_exited = true;
        self.publish(SessionUpdate { rank, state, entries: Vec::new() }, links);
    }

    /// Tells a link the state of a rank, now and at each change. Returns whether it is the first to ask.
    pub fn subscribe(&mut self, link: usize, rank: u32, links: &mut Links) -> bool {
        let subscription = self.0.entry(rank).or_default();
        let is_first = subscription.subscribers.is_empty();
        // All the hosts of one srun have heard what any of them was told.
        if !subscription.subscribers.contains(&link) {
            subscription.subscribers.push(link);
            let update = SessionUpdate { rank, ..subscription.update.clone() };
            links.tell_each([link], &Order::SessionState(update));
        }
        is_first
    }
}
