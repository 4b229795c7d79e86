//! The words of the host's boards that collectives wait for. A change of one is an event, as a message is.
//!
//! They are few: one for each blocking call, and one for each call that waits for its own posts to be read.

use std::rc::Rc;
use std::task::Waker;
use std::time::Duration;

use weft_job::Sleep;
use weft_transport::{Awaited, HostBoards, Watch};

use super::{Messaging, State};

/// The longest sleep of a writer that waits for its readers. They do not wake it, which would cost each of them a look.
const NAP: Duration = Duration::from_millis(1);

/// A rank's place among the sleepers that writers wake, until this is dropped.
pub(crate) struct Sleeper(Rc<HostBoards>);

impl Drop for Sleeper {
    fn drop(&mut self) {
        self.0.count_sleeper(false);
    }
}

struct Entry {
    number: u64,
    /// The context of its call.
    context: u64,
    watch: Watch,
    waker: Waker,
}

#[derive(Default)]
pub(super) struct Watches {
    entries: Vec<Entry>,
    count: u64,
}

impl Watches {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }
}

impl State {
    /// Ends the watches of a context. What was to be posted may have come as a message.
    #[cold]
    pub(super) fn end_watches(&mut self, context: u64) {
        self.watches.entries.extract_if(.., |it| it.context == context).for_each(|it| it.waker.wake());
    }
}

impl Messaging {
    #[inline(never)]
    pub(super) fn poll_watches(&mut self) {
        let State { watches, transfers, .. } = &mut self.state;
        let Some(boards) = self.links.boards() else { return };
        while let Some(place) = watches.entries.iter().position(|it| boards.has_changed(it.watch)) {
            transfers.events += 1;
            watches.entries.swap_remove(place).waker.wake();
        }
    }

    /// Ends the watches that are not worth a sleep: for a rank whose count is not this rank's, and for the readers of
    /// earlier calls, which messages will overtake.
    pub(crate) fn give_up_on_watches(&mut self) {
        let State { watches, transfers, .. } = &mut self.state;
        let Some(boards) = self.links.boards() else { return };
        let gives_up = |entry: &mut Entry| match entry.watch.awaited {
            Awaited::Post(rank) | Awaited::Round(rank) => boards.disagreement(rank).is_some(),
            Awaited::Call(context, call) => {
                boards.stop_waiting_before(context, call);
                true
            }
        };
        for Entry { waker, .. } in watches.entries.extract_if(.., gives_up) {
            transfers.events += 1;
            waker.wake();
        }
    }

    /// Has the watches end `sleep`. It comes after the links are armed.
    pub(crate) fn arm_watches(&self, sleep: &mut Sleep) -> Option<Sleeper> {
        let entries = &self.state.watches.entries;
        if entries.iter().any(|it| !matches!(it.watch.awaited, Awaited::Post(_))) {
            sleep.limit_to(NAP);
        }
        let boards = self.links.boards().filter(|_| !entries.is_empty())?;
        boards.count_sleeper(true);
        Some(Sleeper(boards.clone()))
    }

    pub(crate) fn begin_watch(&mut self, context: u64, watch: Watch, waker: &Waker) -> u64 {
        let watches = &mut self.state.watches;
        watches.count += 1;
        watches.entries.push(Entry { number: watches.count, context, watch, waker: waker.clone() });
        watches.count
    }

    /// Gives a watch another waker. Returns `false` if it has ended.
    pub(crate) fn renew_watch(&mut self, number: u64, waker: &Waker) -> bool {
        let entry = self.state.watches.entries.iter_mut().find(|it| it.number == number);
        entry.map(|it| it.waker.clone_from(waker)).is_some()
    }

    pub(crate) fn forget_watch(&mut self, number: u64) {
        self.state.watches.entries.retain(|it| it.number != number);
    }
}
