//! How a rank waits: it spins briefly, then yields its processor between polls, then sleeps.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weft_transport::{Alarm, Fault, Peer, Sleep};

use super::showcase::Waiting;
use super::{Engine, Gate, WATCHING};
use crate::messaging::{Envelope, Pattern};
use crate::observe::Happening;

/// About ten microseconds' worth. With more ranks than processors there is no spinning at all.
const SPINS: u32 = 4096;
/// Enough for a message whose sender did not see this rank arm to become visible.
const POLLING_AFTER_ARMING: Duration = Duration::from_micros(10);
const LONGEST_BETWEEN_QUESTIONS: Duration = Duration::from_millis(20);
const CALLS_PER_BREATH: u32 = 32;
/// A longer message may well be offered, and an offer that finds no receive costs more.
const LONGEST_INTERCEPTED: usize = 16 << 10;

#[derive(Default)]
struct Idle<'a> {
    polls: u32,
    since: Option<(Instant, Waiting<'a>)>,
    /// What it waits for comes with no event.
    is_watching: bool,
}

impl Engine {
    /// Makes progress until `ready`, which is asked again only after something has happened.
    #[inline(always)]
    pub fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            self.wait_for_event();
        }
    }

    /// For a blocking receive: see [`Messaging::intercept`](crate::messaging::Messaging::intercept).
    #[inline(always)]
    pub(crate) fn intercept(
        &self,
        peer: Peer,
        pattern: Pattern,
        room: usize,
        take: impl FnOnce(&[u8]),
    ) -> Option<(Envelope, usize)> {
        let is_free = self.spins.get() > 0 && !self.is_shared() && self.tasks.borrow().is_empty();
        // Now and then a receive takes the long way, on which other peers are heard.
        if !is_free || room > LONGEST_INTERCEPTED || self.is_time_to_breathe() {
            return None;
        }
        self.messaging.borrow_mut().intercept(peer, pattern, room, take)
    }

    #[inline(always)]
    fn is_time_to_breathe(&self) -> bool {
        self.breaths.replace(self.breaths.get().wrapping_add(1)).is_multiple_of(CALLS_PER_BREATH)
    }

    /// For what also depends on the clock or on something outside MPI. `ready` is asked after every sleep too.
    pub(crate) fn wait_polling<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            Gate::wake_sleepers();
            self.sleep(self.events(), None);
        }
    }

    /// For what only asking the launcher tells. `ready` gets the time so far, and is asked less often as that grows.
    pub(crate) fn wait_asking<T>(&self, mut ready: impl FnMut(Duration) -> Option<T>) -> T {
        let (began, mut waiting) = (Instant::now(), None);
        loop {
            let waited = began.elapsed();
            if let Some(value) = ready(waited) {
                return value;
            }
            waiting.get_or_insert_with(|| self.showcase.waiting());
            Gate::wake_sleepers();
            self.sleep(self.events(), Some((waited / 8).clamp(Sleep::SOON, LONGEST_BETWEEN_QUESTIONS)));
        }
    }

    #[inline(never)]
    fn wait_for_event(&self) {
        let (seen, mut idle) = (self.events(), Idle::default());
        if self.is_shared() {
            Gate::wake_sleepers();
        }
        while self.progress_inline() == seen {
            idle.polls = idle.polls.saturating_add(1);
            if idle.polls >= self.spins.get() || Gate::is_wanted() {
                self.rest(&mut idle, seen);
                if self.events() != seen {
                    return;
                }
            }
        }
    }

    /// As [`Engine::wait_until`], for something that comes with no event, such as another process's store.
    #[inline(always)]
    pub(crate) fn watch(&self, mut holds: impl FnMut() -> bool) {
        let mut idle = Idle { is_watching: true, ..Idle::default() };
        while !holds() {
            let seen = self.progress();
            idle.polls = idle.polls.saturating_add(1);
            if (idle.polls >= self.spins.get() || Gate::is_wanted()) && !holds() {
                Gate::wake_sleepers();
                self.rest(&mut idle, seen);
            }
        }
    }

    /// For calls that need no progress themselves, but that programs spin on while they wait for other processes.
    #[inline(always)]
    pub(crate) fn breathe(&self) {
        if self.is_time_to_breathe() {
            self.progress();
            if self.spins.get() == 0 || Gate::is_wanted() {
                self.give_way();
            }
        }
    }

    /// Counts a call as [`Engine::breathe`] does, unless it is the one that must make progress.
    #[inline(always)]
    pub(crate) fn hold_breath(&self) -> bool {
        let may = !self.breaths.get().is_multiple_of(CALLS_PER_BREATH);
        self.breaths.update(|breaths| breaths.wrapping_add(may.into()));
        may
    }

    #[cold]
    fn rest<'a>(&'a self, idle: &mut Idle<'a>, seen: u64) {
        let (since, _) = idle.since.get_or_insert_with(|| (Instant::now(), self.showcase.waiting()));
        if since.elapsed() < self.patience {
            self.give_way();
        } else {
            self.sleep(seen, idle.is_watching.then_some(Sleep::SOON));
        }
    }

    fn give_way(&self) {
        self.show_poll();
        self.messaging.borrow_mut().settle_cancellations();
        self.spins.set(if self.messaging.borrow().links.is_oversubscribed() { 0 } else { SPINS });
        Gate::opened(std::thread::yield_now);
    }

    /// A `limit` is for a wait that no event will end.
    fn sleep(&self, seen: u64, limit: Option<Duration>) {
        self.show_poll();
        self.messaging.borrow_mut().settle_cancellations();
        let limit = if self.tasks_polled_at.get() == WATCHING { Some(Sleep::SOON) } else { limit };
        let slept = self.sleep_after(|| self.progress(), seen, limit);
        if let (Some(slept), Some(journal)) = (slept, self.messaging.borrow_mut().journal()) {
            journal.note(Happening::Slept, [slept.as_nanos() as i64, 0, 0]);
        }
    }

    /// Returns how long it slept, unless `progress` found work first.
    pub(super) fn sleep_after(
        &self,
        progress: impl Fn() -> u64,
        seen: u64,
        limit: Option<Duration>,
    ) -> Option<Duration> {
        let (mut sleep, mut slept) = (self.messaging.borrow_mut().links.arm(), None);
        let rebuilds = self.messaging.borrow().rebuilds();
        sleep.limit_to(limit.unwrap_or(Duration::MAX));
        let until = Instant::now() + if limit.is_some() { Duration::ZERO } else { POLLING_AFTER_ARMING };
        while Instant::now() < until && progress() == seen {}
        if progress() == seen {
            // Without an alarm, which takes a descriptor, the sleep's own limit has to do.
            let alarm = self.is_shared().then(Alarm::new).and_then(|alarm| alarm.ok()).map(Arc::new);
            if let Some(alarm) = &alarm {
                sleep.until(alarm.wake());
                Gate::with_sleepers(|sleepers| sleepers.push(alarm.clone()));
            }
            let began = Instant::now();
            let has_launcher = Gate::opened(|| sleep.wait());
            slept = Some(began.elapsed());
            if let Some(alarm) = &alarm {
                Gate::with_sleepers(|sleepers| sleepers.retain(|other| !Arc::ptr_eq(other, alarm)));
            }
            if !has_launcher {
                self.messaging.borrow().links.fail(Fault::new("the launcher has gone, so the job ends"));
            }
        }
        // After a checkpoint, the links that were armed are gone.
        if self.messaging.borrow().rebuilds() == rebuilds {
            self.messaging.borrow_mut().links.disarm();
        }
        slept
    }

    /// For calls that look and return, such as `MPI_Test`. Programs call them in loops, so those that keep
    /// finding nothing give way to whoever has work.
    pub fn look<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        let found = ready().or_else(|| {
            self.progress();
            ready()
        });
        let misses = if found.is_some() { 0 } else { self.misses.get() + 1 };
        self.misses.set(misses);
        if misses > self.spins.get() || (misses > 0 && Gate::is_wanted()) {
            self.misses.set(0);
            self.give_way();
        }
        found
    }
}
