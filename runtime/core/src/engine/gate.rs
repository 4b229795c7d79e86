//! The one lock that serves `MPI_THREAD_MULTIPLE`.
//!
//! A thread holds it for the whole of a call, callbacks included, and may enter again from a callback. It lets go
//! only while it waits.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weft_transport::Alarm;

/// The alarms of the threads that sleep in a wait.
type Sleepers = Vec<Arc<Alarm>>;

static LOCK: Mutex<Sleepers> = Mutex::new(Vec::new());
static QUEUED: AtomicU32 = AtomicU32::new(0);
/// How often the lock has been taken.
static TURNS: AtomicU64 = AtomicU64::new(0);
/// How many threads have the lock from [`Gate::keep`].
static KEEPERS: AtomicU32 = AtomicU32::new(0);

thread_local! {
    static IS_KEEPER: Cell<bool> = const { Cell::new(false) };
    // Without a destructor, so that MPI can be called while the thread ends.
    static HELD: ManuallyDrop<Cell<Option<MutexGuard<'static, Sleepers>>>> = const { ManuallyDrop::new(Cell::new(None)) };
}

/// The lock is held until this is dropped.
pub struct Gate(());

impl Drop for Gate {
    fn drop(&mut self) {
        Gate::wake_sleepers();
        HELD.with(|held| held.set(None));
    }
}

impl Gate {
    /// `None` if this thread is inside already.
    pub fn enter() -> Option<Gate> {
        Gate::with_sleepers(|_| ()).is_none().then(|| {
            Gate::lock();
            Gate(())
        })
    }

    /// For a call that began with no need of the lock, and has one now. It is held until [`Gate::release_kept`].
    pub fn keep() {
        if let Some(gate) = Gate::enter() {
            std::mem::forget(gate);
            IS_KEEPER.set(true);
            KEEPERS.fetch_add(1, Relaxed);
        }
    }

    #[inline(always)]
    pub fn release_kept() {
        #[cold]
        #[inline(never)]
        fn release() {
            if IS_KEEPER.replace(false) {
                KEEPERS.fetch_sub(1, Relaxed);
                drop(Gate(()));
            }
        }
        if KEEPERS.load(Relaxed) > 0 {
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

    pub(super) fn turns() -> u64 {
        TURNS.load(Relaxed)
    }

    /// `None` if this thread does not hold the lock.
    pub(super) fn with_sleepers<T>(work: impl FnOnce(&mut Sleepers) -> T) -> Option<T> {
        HELD.with(|held| {
            let mut guard = held.take()?;
            let result = work(&mut guard);
            held.set(Some(guard));
            Some(result)
        })
    }

    pub(super) fn wake_sleepers() {
        Gate::with_sleepers(|sleepers| sleepers.drain(..).for_each(|alarm| alarm.ring()));
    }

    #[inline(always)]
    pub(super) fn is_wanted() -> bool {
        QUEUED.load(Relaxed) > 0
    }

    /// Lets other threads in during `wait`, which must touch no MPI object.
    pub(crate) fn opened<T>(wait: impl FnOnce() -> T) -> T {
        let was_held = HELD.with(|held| held.take()).is_some();
        let result = wait();
        if was_held {
            Gate::lock();
        }
        result
    }
}
