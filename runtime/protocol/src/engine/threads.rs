//! How several threads wait at once.
//!
//! Each waiting thread has a waker, and looks at its condition again only when that is woken. It polls for its spin time
//! as a lone thread does. After that one thread, the *leader*, sleeps on the links for all, and the others park on a
//! futex, where they hold no descriptor and hear of nothing but their own wakers. Whenever the gate is left with threads
//! parked and no leader, it appoints one.
//!
//! Another thread's call may undo a sleeper's arming, so each call rouses the leader. While calls keep coming, the
//! leader therefore only naps: those calls make progress, and the next nap's end is soon enough for what they miss.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use weft_job::Sleep;

use super::ProgressEngine;
use super::wait::Idle;
use crate::gate::{Gate, Parker};

/// How long a thread polls while another one does too.
const SHARED_SPIN_TIME: Duration = Duration::from_micros(100);
const NAP: Duration = Sleep::SOON;

struct Slot {
    parker: Arc<Parker>,
    waker: Waker,
}

/// The engine's part of the waiting threads' state. The gate has the list of those that are parked.
#[derive(Default)]
pub(super) struct Threads {
    /// A slot for each of the most threads that have waited at once.
    slots: RefCell<Vec<Rc<Slot>>>,
    free: RefCell<Vec<Rc<Slot>>>,
    /// How many threads are within their spin time.
    spinning: Cell<u32>,
}

impl Threads {
    /// Has every waiting thread look at its condition again.
    pub fn wake_all(&self) {
        self.slots.borrow().iter().for_each(|slot| slot.waker.wake_by_ref());
    }

    fn take_slot(&self) -> Rc<Slot> {
        let slot = self.free.borrow_mut().pop().unwrap_or_else(|| {
            let parker = Arc::<Parker>::default();
            let slot = Rc::new(Slot { waker: parker.clone().into(), parker });
            self.slots.borrow_mut().push(slot.clone());
            slot
        });
        // A waker from an earlier wait may have been woken since.
        slot.parker.take_wakeup();
        slot
    }
}

/// A thread's waker, for the length of one wait.
pub(super) struct Waiter<'a> {
    threads: &'a Threads,
    slot: Rc<Slot>,
}

impl Waiter<'_> {
    #[inline(always)]
    pub fn waker(&self) -> &Waker {
        &self.slot.waker
    }
}

impl Drop for Waiter<'_> {
    #[inline(never)]
    fn drop(&mut self) {
        self.threads.free.borrow_mut().push(self.slot.clone());
    }
}

/// Where a thread is in one wait.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Spinning,
    /// It sleeps on the links if it is the leader.
    Resting,
    /// It naps if it is the leader, since other threads keep making calls.
    RestingAmidCalls,
}

impl ProgressEngine {
    /// Waits until the waker of `waiter` is woken. Without a waiter, it returns a new one at once, so that the caller
    /// looks at its condition again and leaves a real waker.
    #[inline(never)]
    pub(super) fn wait_among_threads<'a>(&'a self, waiter: Option<Waiter<'a>>) -> Waiter<'a> {
        let Some(waiter) = waiter else {
            return Waiter { threads: &self.threads, slot: self.threads.take_slot() };
        };
        self.wait_for_wakeup(&waiter.slot.parker);
        waiter
    }

    /// Waits until a transfer is done, or until a revocation.
    #[inline(never)]
    pub(super) fn wait_for_transfer_among_threads(&self, transfer: u32) {
        let waiter = self.wait_among_threads(None);
        self.messaging.borrow_mut().subscribe(transfer, waiter.waker());
        self.wait_for_wakeup(&waiter.slot.parker);
    }

    fn wait_for_wakeup(&self, parker: &Arc<Parker>) {
        let mut seen = self.events();
        let mut idle = Idle::default();
        let mut phase = Phase::Spinning;
        self.threads.spinning.update(|count| count + 1);
        Gate::wake_sleepers();
        loop {
            let events = self.progress_inline();
            if parker.take_wakeup() {
                break;
            }
            if events != seen {
                seen = events;
                // The event may have been a sleeper's.
                Gate::wake_sleepers();
            } else if idle.is_done_spinning(self) {
                phase = self.rest_among_threads(parker, phase, idle.time(self), seen);
            }
        }
        if phase == Phase::Spinning {
            self.threads.spinning.update(|count| count - 1);
        }
    }

    /// Yields, parks, naps or sleeps once, and returns the next phase.
    #[cold]
    fn rest_among_threads(&self, parker: &Arc<Parker>, phase: Phase, waited: Duration, seen: u64) -> Phase {
        if phase == Phase::Spinning {
            let is_alone = self.threads.spinning.get() == 1;
            if waited < self.spin_time && (is_alone || waited < SHARED_SPIN_TIME) {
                self.give_way();
                return Phase::Spinning;
            }
            self.threads.spinning.update(|count| count - 1);
        }
        if !self.is_still_idle(seen) || parker.is_woken() || self.tasks.has_ready() {
            return if phase == Phase::Spinning { Phase::Resting } else { phase };
        }
        let turns = Gate::turns();
        let began = Instant::now();
        let has_led = Gate::lead_or_park(parker, || match phase {
            Phase::RestingAmidCalls => parker.park(Some(NAP)),
            _ => self.sleep_with_tasks(seen, None),
        });
        let was_disturbed =
            Gate::turns() - turns > 1 && (phase == Phase::RestingAmidCalls || began.elapsed() < NAP);
        if has_led && was_disturbed { Phase::RestingAmidCalls } else { Phase::Resting }
    }
}
