//! Asynchronous progress: a thread that advances transfers and collectives between the program's calls.
//!
//! A call that ends with work under way summons the thread, and the next call sends it away, since a call makes its own
//! progress. So the two seldom compete for the [`Gate`], and without work the thread is parked.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::thread;
use std::time::{Duration, Instant};

use super::ProgressEngine;
use crate::gate::Gate;

/// How long a summons must stand. Calls come in runs, such as `MPI_Irecv`, `MPI_Isend` and `MPI_Waitall`.
const GRACE: Duration = Duration::from_micros(2);

/// What the program's calls tell the thread. It is written inside the gate, so the atomics order nothing.
#[derive(Default)]
pub struct Summons {
    /// The count of changes. It is odd while the thread is wanted.
    changes: AtomicU64,
    is_dismissed: AtomicBool,
}

impl Summons {
    /// Returns the number of the summons, if one stands.
    fn standing(&self) -> Option<u64> {
        Some(self.changes.load(Relaxed)).filter(|changes| changes % 2 == 1)
    }

    /// Asks for the thread, which the caller then unparks.
    pub fn issue(&self) {
        self.changes.store(self.changes.load(Relaxed) | 1, Relaxed);
    }

    pub fn withdraw(&self) {
        self.changes.store(self.changes.load(Relaxed).next_multiple_of(2), Relaxed);
    }

    /// Ends the thread, which the caller then joins.
    pub fn dismiss(&self) {
        self.withdraw();
        self.is_dismissed.store(true, Relaxed);
    }

    /// Waits outside the gate for a summons that stands. Returns `false` once the thread is dismissed.
    fn wait(&self, spin_time: Duration) -> bool {
        let mut since = Instant::now();
        let mut seen = self.standing();
        while !self.is_dismissed.load(Relaxed) {
            match self.standing() {
                now if now != seen => (since, seen) = (Instant::now(), now),
                Some(_) if Gate::is_wanted() => thread::yield_now(),
                Some(_) if since.elapsed() >= GRACE => return true,
                Some(_) => std::hint::spin_loop(),
                None if since.elapsed() < spin_time => thread::yield_now(),
                None => thread::park(),
            }
        }
        false
    }
}

impl ProgressEngine {
    /// Whether anything is under way that the thread could advance.
    pub fn has_work_under_way(&self) -> bool {
        !self.tasks.is_empty() || self.messaging.borrow().has_work_under_way()
    }

    /// Does the work of the thread until it is dismissed. It is counted in [`ProgressEngine::progress_threads`], and holds
    /// the gate. It spins only if it `has_processor` of its own. `prepare` runs before each spell of work.
    pub fn run_async_progress(&self, summons: &Summons, has_processor: bool, prepare: impl Fn()) {
        let spin_time = if has_processor { self.spin_time } else { Duration::ZERO };
        self.messaging.borrow_mut().defer_long_copies(true);
        while Gate::opened(|| summons.wait(spin_time)) {
            prepare();
            self.work_while_summoned(summons, spin_time);
            // This thread's sleep may have undone another's arming.
            Gate::wake_sleepers();
        }
        self.messaging.borrow_mut().defer_long_copies(false);
    }

    fn work_while_summoned(&self, summons: &Summons, spin_time: Duration) {
        let mut busy_at = Instant::now();
        let number = summons.standing();
        while number.is_some() && summons.standing() == number && !Gate::is_wanted() {
            let seen = self.events();
            self.move_messages();
            let has_run_tasks = self.run_tasks_for_any_thread();
            self.messaging.borrow_mut().rescue_stalled();
            if !self.has_work_under_way() {
                summons.withdraw();
            } else if has_run_tasks || self.events() != seen {
                Gate::wake_sleepers();
                busy_at = Instant::now();
            } else if busy_at.elapsed() < spin_time {
                Gate::opened(thread::yield_now);
            } else {
                self.sleep_on_links(seen, None);
            }
        }
    }
}
