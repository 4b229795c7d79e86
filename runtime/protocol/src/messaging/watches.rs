//! The words of the host's boards that collectives wait for. A change of one is an event, as a message is.
//!
//! They are few: one for each blocking call, and one for each call that waits for its own posts to be read.

use std::task::Waker;

use weft_transport::Watch;

use super::{Messaging, State};

#[derive(Default)]
pub(super) struct Watches {
    entries: Vec<(u64, Watch, Waker)>,
    count: u64,
}

impl Watches {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl State {
    /// Ends every watch. What was to be posted may have come as a message.
    #[cold]
    pub(super) fn end_watches(&mut self) {
        self.watches.entries.drain(..).for_each(|(.., waker)| waker.wake());
    }
}

impl Messaging {
    #[inline(never)]
    pub(super) fn poll_watches(&mut self) {
        let State { watches, transfers, .. } = &mut self.state;
        let Some(boards) = self.links.boards() else { return };
        while let Some(place) = watches.entries.iter().position(|(_, watch, _)| boards.has_changed(*watch)) {
            transfers.events += 1;
            watches.entries.swap_remove(place).2.wake();
        }
    }

    pub(crate) fn begin_watch(&mut self, watch: Watch, waker: &Waker) -> u64 {
        let watches = &mut self.state.watches;
        watches.count += 1;
        watches.entries.push((watches.count, watch, waker.clone()));
        watches.count
    }

    /// Gives a watch another waker. Returns `false` if it has ended.
    pub(crate) fn renew_watch(&mut self, number: u64, waker: &Waker) -> bool {
        let entry = self.state.watches.entries.iter_mut().find(|(it, ..)| *it == number);
        entry.map(|(.., known)| known.clone_from(waker)).is_some()
    }

    pub(crate) fn forget_watch(&mut self, number: u64) {
        self.state.watches.entries.retain(|(it, ..)| *it != number);
    }
}
