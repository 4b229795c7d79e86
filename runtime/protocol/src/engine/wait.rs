//! How a rank waits: it spins briefly, then yields its processor between polls, then sleeps.
//!
//! With one thread in MPI, a wait looks at its condition again after every event. `threads.rs` has the waits of several.

use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use weft_job::{Alarm, Fault, Peer, Sleep};

use super::ProgressEngine;
use super::debugger_state::Waiting;
use crate::gate::Gate;
use crate::journal::Happening;
use crate::matching::Pattern;
use crate::transfer::Outcome;
use crate::wire::Envelope;

/// The polls before a wait first yields: about ten microseconds' worth. An oversubscribed rank yields at once.
const SPINS: u32 = 4096;
/// The polls of one word of the boards, in which nothing else makes progress. They take a microsecond or so.
const SPINS_ON_A_WORD: u32 = 4096;
/// How long a rank polls after it has armed. A message whose sender did not see it arm is visible by then.
const POLLING_AFTER_ARMING: Duration = Duration::from_micros(10);
const LONGEST_BETWEEN_QUESTIONS: Duration = Duration::from_millis(20);
/// Of the calls that need no progress themselves, one in this many makes some.
const PROGRESS_PERIOD: u32 = 32;
/// The longest receive that is not posted at once. A longer message may well be a rendezvous, and an RTS that finds no
/// receive costs more.
const LONGEST_INTERCEPTED: usize = 32 << 10;

/// How long one wait has found nothing.
#[derive(Default)]
pub(super) struct Idle<'a> {
    polls: u32,
    /// When it stopped spinning, and its record for debuggers.
    since: Option<(Instant, Waiting<'a>)>,
}

impl<'a> Idle<'a> {
    /// Counts a poll in vain, and returns whether the wait should stop spinning.
    #[inline(always)]
    pub fn is_done_spinning(&mut self, engine: &ProgressEngine) -> bool {
        self.polls = self.polls.saturating_add(1);
        self.polls >= engine.spins.get() || Gate::is_wanted()
    }

    /// Returns the time since the first call, from which on debuggers see the thread as waiting.
    pub fn time(&mut self, engine: &'a ProgressEngine) -> Duration {
        self.since.get_or_insert_with(|| (Instant::now(), engine.debugger.waiting())).0.elapsed()
    }
}

impl ProgressEngine {
    /// Makes progress until `ready` gives a value. Whenever it gives none, it must have left its waker with whatever it
    /// waits for: among several threads it is asked again only after that has been woken, or after a revocation.
    #[inline(always)]
    pub fn wait_for<T>(&self, mut ready: impl FnMut(&Waker) -> Option<T>) -> T {
        let mut waiter = None;
        loop {
            if let Some(value) = ready(waiter.as_ref().map_or(Waker::noop(), super::threads::Waiter::waker)) {
                return value;
            }
            if self.is_shared() {
                waiter = Some(self.wait_among_threads(waiter));
            } else {
                self.wait_for_event();
            }
        }
    }

    /// Waits until a transfer is done, and forgets it.
    #[inline(always)]
    pub fn wait_for_transfer(&self, transfer: u32) -> Outcome {
        loop {
            if let Some(outcome) = self.collect(transfer, Waker::noop()) {
                return outcome;
            }
            if self.is_shared() {
                self.wait_for_transfer_among_threads(transfer);
            } else {
                self.wait_for_event();
            }
        }
    }

    /// Makes progress until `ready`, which is asked again after every event. It is for rare conditions that have no
    /// waker of their own.
    #[inline(always)]
    pub fn wait_until<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            Gate::wake_sleepers();
            self.wait_for_event();
        }
    }

    /// Lets a blocking receive take its message without being posted. `Messaging::intercept` has the conditions.
    #[inline(always)]
    pub fn intercept(
        &self,
        peer: Peer,
        pattern: Pattern,
        room: usize,
        take: impl FnOnce(&[u8]),
    ) -> Option<(Envelope, usize)> {
        let is_free = self.spins.get() > 0 && !self.is_shared() && !self.tasks.needs_attention();
        // Now and then a receive takes the long way, on which other peers are heard.
        if !is_free || room > LONGEST_INTERCEPTED || self.is_progress_due() {
            return None;
        }
        self.messaging.borrow_mut().intercept(peer, pattern, room, take)
    }

    /// Polls `holds` for a microsecond or so, if this rank has nothing else to do. Returns whether it has come true.
    #[inline(always)]
    pub fn spin_until(&self, holds: impl Fn() -> bool) -> bool {
        let is_free = self.spins.get() > 0 && !self.is_shared() && !self.tasks.needs_attention();
        is_free && !self.is_progress_due() && (0..SPINS_ON_A_WORD).any(|_| holds())
    }

    /// Counts a call, and returns whether it is the one in its period that must make progress.
    #[inline(always)]
    fn is_progress_due(&self) -> bool {
        self.calls.replace(self.calls.get().wrapping_add(1)).is_multiple_of(PROGRESS_PERIOD)
    }

    /// Makes progress now and then. It is for calls that need none themselves, but that programs spin on while they
    /// wait for other processes.
    #[inline(always)]
    pub fn progress_periodically(&self) {
        if self.is_progress_due() {
            self.progress();
            if self.spins.get() == 0 || Gate::is_wanted() {
                self.give_way();
            }
        }
    }

    /// Returns whether a shortcut that cannot make progress may serve this call, and if so counts the call. Otherwise
    /// the general path must, and its [`ProgressEngine::progress_periodically`] will find progress due.
    #[inline(always)]
    pub fn may_skip_progress(&self) -> bool {
        let may_skip = !self.calls.get().is_multiple_of(PROGRESS_PERIOD);
        self.calls.update(|calls| calls.wrapping_add(may_skip.into()));
        may_skip
    }

    /// Waits for something that also depends on the clock or on something outside MPI. `ready` is asked after every
    /// sleep too.
    pub fn wait_polling<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        loop {
            if let Some(value) = ready() {
                return value;
            }
            Gate::wake_sleepers();
            self.sleep(self.events(), None);
        }
    }

    /// Waits for something that only the launcher can tell. `ready` gets the time so far, and is asked less often as that
    /// grows.
    pub fn wait_asking<T>(&self, mut ready: impl FnMut(Duration) -> Option<T>) -> T {
        let began = Instant::now();
        let mut waiting = None;
        loop {
            let waited = began.elapsed();
            if let Some(value) = ready(waited) {
                return value;
            }
            waiting.get_or_insert_with(|| self.debugger.waiting());
            Gate::wake_sleepers();
            self.sleep(self.events(), Some((waited / 8).clamp(Sleep::SOON, LONGEST_BETWEEN_QUESTIONS)));
        }
    }

    #[inline(never)]
    fn wait_for_event(&self) {
        let seen = self.events();
        let mut idle = Idle::default();
        while self.progress_inline() == seen {
            if idle.is_done_spinning(self) {
                self.rest(&mut idle, seen, None);
                if self.events() != seen {
                    return;
                }
            }
        }
    }

    /// Makes progress until `holds`, which may change with no event, as it does with another process's store.
    #[inline(always)]
    pub fn watch(&self, mut holds: impl FnMut() -> bool) {
        let mut idle = Idle::default();
        while !holds() {
            let seen = self.progress();
            if idle.is_done_spinning(self) && !holds() {
                Gate::wake_sleepers();
                self.rest(&mut idle, seen, Some(Sleep::SOON));
            }
        }
    }

    /// Yields the processor, or sleeps once the spin time is over.
    #[cold]
    fn rest<'a>(&'a self, idle: &mut Idle<'a>, seen: u64, limit: Option<Duration>) {
        if idle.time(self) < self.spin_time {
            self.give_way();
        } else {
            self.sleep(seen, limit);
        }
    }

    /// Lets other threads and processes run.
    pub(super) fn give_way(&self) {
        self.note_idle_poll();
        self.spins.set(if self.messaging.borrow().links.is_oversubscribed() { 0 } else { SPINS });
        Gate::opened(std::thread::yield_now);
    }

    fn note_idle_poll(&self) {
        self.show_poll();
        let mut messaging = self.messaging.borrow_mut();
        messaging.settle_cancellations();
        messaging.rescue_stalled();
    }

    /// Sleeps unless the count of events has moved on from `seen`. A `limit` is for a wait that no event will end.
    fn sleep(&self, seen: u64, limit: Option<Duration>) {
        if self.is_still_idle(seen) {
            self.sleep_with_tasks(seen, limit);
        }
    }

    /// Does what must come before a sleep, and returns whether the count of events is still `seen`.
    pub(super) fn is_still_idle(&self, seen: u64) -> bool {
        self.note_idle_poll();
        self.messaging.borrow_mut().give_up_on_credit_from_leavers();
        self.messaging.borrow_mut().give_up_on_watches();
        self.poll_watchers() == seen
    }

    /// Sleeps for a thread that will run the tasks afterwards. It runs none itself.
    pub(super) fn sleep_with_tasks(&self, seen: u64, limit: Option<Duration>) {
        if self.tasks.has_ready() {
            return;
        }
        let limit = if self.tasks.has_watchers() { Some(Sleep::SOON) } else { limit };
        let slept = self.sleep_on_links(seen, limit);
        if let (Some(slept), Some(journal)) = (slept, self.messaging.borrow_mut().journal()) {
            journal.note(Happening::Slept, [slept.as_nanos() as i64, 0, 0]);
        }
    }

    /// Arms the links and sleeps. Returns how long it slept, unless an event came first.
    pub(super) fn sleep_on_links(&self, seen: u64, limit: Option<Duration>) -> Option<Duration> {
        let rebuilds = self.messaging.borrow().rebuilds();
        let mut sleep = self.messaging.borrow_mut().links.arm();
        let _sleeper = self.messaging.borrow().arm_watches(&mut sleep);
        sleep.limit_to(limit.unwrap_or(Duration::MAX));
        sleep.limit_to(self.messaging.borrow().rescue_interval().unwrap_or(Duration::MAX));
        let until = Instant::now() + if limit.is_some() { Duration::ZERO } else { POLLING_AFTER_ARMING };
        let is_quiet = loop {
            let is_last = Instant::now() >= until;
            let is_quiet = self.move_messages() == seen;
            if is_last || !is_quiet {
                break is_quiet;
            }
        };
        let slept = is_quiet.then(|| self.block(sleep));
        // After a checkpoint, the links that were armed are gone.
        if self.messaging.borrow().rebuilds() == rebuilds {
            self.messaging.borrow_mut().links.disarm();
        }
        slept
    }

    /// Blocks in the kernel, where other threads can end the sleep too. Returns how long that took.
    fn block(&self, mut sleep: Sleep) -> Duration {
        // Without an alarm, which takes a descriptor, the sleep's own limit has to do.
        let alarm = self.is_shared().then(Alarm::new).and_then(|alarm| alarm.ok()).map(Arc::new);
        if let Some(alarm) = &alarm {
            sleep.until(alarm.wake());
        }
        let began = Instant::now();
        let has_launcher = Gate::opened_for_sleep(alarm, || sleep.wait());
        if !has_launcher {
            self.messaging.borrow().links.fail(Fault::new("the launcher has gone, so the job ends"));
        }
        began.elapsed()
    }

    /// Serves calls that look and return, such as `MPI_Test`. Programs call them in loops, so those that keep finding
    /// nothing give way to whoever has work.
    pub fn look<T>(&self, mut ready: impl FnMut() -> Option<T>) -> Option<T> {
        let found = ready().or_else(|| {
            self.progress();
            ready()
        });
        if found.is_none() {
            // A program that computes between its tests would take long to give way.
            self.messaging.borrow_mut().rescue_stalled();
        }
        let misses = if found.is_some() { 0 } else { self.misses.get() + 1 };
        self.misses.set(misses);
        if misses > self.spins.get() || (misses > 0 && Gate::is_wanted()) {
            self.misses.set(0);
            self.give_way();
        }
        found
    }
}
