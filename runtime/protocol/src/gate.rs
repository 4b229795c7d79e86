//! The one lock that serves `MPI_THREAD_MULTIPLE`, and the threads that wait outside it.
//!
//! A thread holds it for the whole of a call, callbacks included, and may enter again from a callback. It lets go
//! only while it waits.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::Wake;
use std::time::Duration;

use rustix::thread::futex;
use weft_job::Alarm;

/// The threads that have let go of the lock in order to wait.
struct Waiters {
    /// The alarms of the threads that sleep on the links.
    sleepers: Vec<Arc<Alarm>>,
    /// The parked threads, by the turn in which each began to wait.
    parked: BTreeMap<u64, Arc<Parker>>,
    /// Whether a thread watches the links for the parked ones, or has been roused to.
    has_leader: bool,
}

impl Waiters {
    fn wake_sleepers(&mut self) {
        self.sleepers.drain(..).for_each(|alarm| alarm.ring());
    }

    /// Sees to it that parked threads have a leader. It comes before the lock is let go.
    #[inline(always)]
    fn appoint_leader(&mut self) {
        // The thread that has waited longest is the likeliest to stay.
        if !self.parked.is_empty()
            && !self.has_leader
            && let Some((_, parker)) = self.parked.pop_first()
        {
            self.has_leader = true;
            parker.unpark();
        }
    }
}

static LOCK: Mutex<Waiters> =
    Mutex::new(Waiters { sleepers: Vec::new(), parked: BTreeMap::new(), has_leader: false });
/// How many threads wait for the lock.
static QUEUED: AtomicU32 = AtomicU32::new(0);
/// How often the lock has been taken.
static TURNS: AtomicU64 = AtomicU64::new(0);
/// How many threads have the lock from [`Gate::keep`].
static KEPT: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static HAS_KEPT: Cell<bool> = const { Cell::new(false) };
    // It has no destructor, so that MPI can be called while the thread ends.
    static HELD: ManuallyDrop<Cell<Option<MutexGuard<'static, Waiters>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// A thread's hold on the lock, which lasts until this is dropped.
pub struct Gate(());

impl Drop for Gate {
    fn drop(&mut self) {
        if let Some(mut waiters) = HELD.with(|held| held.take()) {
            waiters.wake_sleepers();
            waiters.appoint_leader();
        }
    }
}

impl Gate {
    /// Takes the lock. Returns `None` if this thread has it already.
    pub fn enter() -> Option<Gate> {
        Gate::with_waiters(|_| ()).is_none().then(|| {
            Gate::lock();
            Gate(())
        })
    }

    /// Takes the lock for a call that began with no need of it. It is held until [`Gate::release_kept`].
    pub fn keep() {
        if let Some(gate) = Gate::enter() {
            std::mem::forget(gate);
            HAS_KEPT.set(true);
            KEPT.fetch_add(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn release_kept() {
        #[cold]
        #[inline(never)]
        fn release() {
            if HAS_KEPT.replace(false) {
                KEPT.fetch_sub(1, Relaxed);
                drop(Gate(()));
            }
        }
        if KEPT.load(Relaxed) > 0 {
            release();
        }
    }

    fn lock() {
        let guard = LOCK.try_lock().unwrap_or_else(|_| {
            QUEUED.fetch_add(1, Relaxed);
            let guard = LOCK.lock().unwrap_or_else(PoisonError::into_inner);
            QUEUED.fetch_sub(1, Relaxed);
            guard
        });
        TURNS.store(Gate::turns() + 1, Relaxed);
        HELD.with(|held| held.set(Some(guard)));
    }

    /// Returns how often the lock has been taken.
    pub(crate) fn turns() -> u64 {
        TURNS.load(Relaxed)
    }

    /// Returns `None`, with nothing done, if this thread does not hold the lock.
    fn with_waiters<T>(work: impl FnOnce(&mut Waiters) -> T) -> Option<T> {
        HELD.with(|held| {
            let mut guard = held.take()?;
            let result = work(&mut guard);
            held.set(Some(guard));
            Some(result)
        })
    }

    /// Rouses the threads that sleep on the links, which look again and arm them anew.
    pub(crate) fn wake_sleepers() {
        Gate::with_waiters(Waiters::wake_sleepers);
    }

    /// Whether another thread waits for the lock.
    #[inline(always)]
    pub(crate) fn is_wanted() -> bool {
        QUEUED.load(Relaxed) > 0
    }

    /// Lets other threads in during `wait`, which must touch no MPI object.
    pub fn opened<T>(wait: impl FnOnce() -> T) -> T {
        let Some(mut waiters) = HELD.with(|held| held.take()) else { return wait() };
        waiters.appoint_leader();
        drop(waiters);
        let result = wait();
        Gate::lock();
        result
    }

    /// Does what [`Gate::opened`] does, for a sleep that other threads can end through `alarm`.
    pub(crate) fn opened_for_sleep<T>(alarm: Option<Arc<Alarm>>, sleep: impl FnOnce() -> T) -> T {
        let Some(alarm) = alarm else { return Gate::opened(sleep) };
        Gate::with_waiters(|waiters| waiters.sleepers.push(alarm.clone()));
        let result = Gate::opened(sleep);
        Gate::with_waiters(|waiters| waiters.sleepers.retain(|other| !Arc::ptr_eq(other, &alarm)));
        result
    }

    /// Runs `lead` as the leader if there is none, and returns `true`. Otherwise it parks this thread until it is woken
    /// or appointed. `lead` must run none of the program's callbacks, whose own waits would have no leader.
    pub(crate) fn lead_or_park(parker: &Arc<Parker>, lead: impl FnOnce()) -> bool {
        let has_leader = Gate::with_waiters(|waiters| std::mem::replace(&mut waiters.has_leader, true));
        if has_leader != Some(true) {
            lead();
            Gate::with_waiters(|waiters| waiters.has_leader = false);
            return true;
        }
        let turn = Gate::turns();
        Gate::with_waiters(|waiters| waiters.parked.insert(turn, parker.clone()));
        parker.park(None);
        // An appointed thread is no longer in the list. It leads on its next round, or leaves that to another.
        Gate::with_waiters(|waiters| waiters.has_leader &= waiters.parked.remove(&turn).is_some());
        false
    }
}

/// A waiting thread's waker, and the futex on which the thread parks. It is woken only from inside the gate.
#[derive(Default)]
pub(crate) struct Parker {
    is_woken: AtomicBool,
    /// The futex, which is one while the thread is parked.
    is_parked: AtomicU32,
}

impl Parker {
    pub fn is_woken(&self) -> bool {
        self.is_woken.load(Relaxed)
    }

    /// Returns whether it has been woken since the last call.
    pub fn take_wakeup(&self) -> bool {
        let is_woken = self.is_woken();
        self.is_woken.store(false, Relaxed);
        is_woken
    }

    /// Waits outside the gate until it is unparked, or for `limit`. A signal may end it sooner.
    pub fn park(&self, limit: Option<Duration>) {
        let limit = limit.and_then(|limit| limit.try_into().ok());
        self.is_parked.store(1, Relaxed);
        // Each of its errors only means that the wait is over.
        let _ = Gate::opened(|| futex::wait(&self.is_parked, futex::Flags::PRIVATE, 1, limit.as_ref()));
        self.is_parked.store(0, Relaxed);
    }

    fn unpark(&self) {
        if self.is_parked.load(Relaxed) == 1 {
            self.is_parked.store(0, Relaxed);
            // It fails only for an address that is not mapped.
            let _ = futex::wake(&self.is_parked, futex::Flags::PRIVATE, 1);
        }
    }
}

impl Wake for Parker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, Relaxed);
        self.unpark();
    }
}
