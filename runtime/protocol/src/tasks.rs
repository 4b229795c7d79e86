//! The executor for operations of several steps. A task is polled only after its waker has been woken, so one that
//! waits costs nothing.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Wake, Waker};

/// How many watchers are woken at each turn of the progress engine, so that many idle ones cost no more than a few.
const WATCHERS_A_TURN: usize = 4;

/// What wakers reach. A waker must be fit to cross threads, but all of this is used inside the gate, so the atomics
/// order nothing.
#[derive(Default)]
struct RunQueue {
    /// Whether [`Tasks::run`] has anything to do.
    needs_attention: AtomicBool,
    is_owner_woken: AtomicBool,
    /// Whether the list below has any entry.
    has_ready: AtomicBool,
    ready: Mutex<Vec<u32>>,
}

impl RunQueue {
    fn ready(&self) -> MutexGuard<'_, Vec<u32>> {
        self.ready.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Wake for RunQueue {
    fn wake(self: Arc<Self>) {
        self.is_owner_woken.store(true, Relaxed);
        self.needs_attention.store(true, Relaxed);
    }
}

struct TaskWaker {
    id: u32,
    is_queued: AtomicBool,
    queue: Arc<RunQueue>,
}

impl Wake for TaskWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.is_queued.load(Relaxed) {
            self.is_queued.store(true, Relaxed);
            self.queue.ready().push(self.id);
            self.queue.has_ready.store(true, Relaxed);
            self.queue.needs_attention.store(true, Relaxed);
        }
    }
}

/// The place of one task after another. A waker that an earlier task left behind only causes a needless poll.
struct Slot<T> {
    /// The task. It is out of its slot while it is polled, since it may run a callback that calls MPI.
    task: Cell<Option<T>>,
    /// Whether its turn came while it was out.
    has_missed_turn: Cell<bool>,
    state: Arc<TaskWaker>,
    waker: Waker,
}

/// A set of tasks of type `T`. Its owner says how one is polled: a `step` returns the task unless it has ended.
pub struct Tasks<T> {
    queue: Arc<RunQueue>,
    slots: RefCell<Vec<Rc<Slot<T>>>>,
    free: RefCell<Vec<u32>>,
    /// The ready tasks of the present turn. They stay here until polled, since a callback may wait for one of them.
    due: RefCell<VecDeque<u32>>,
    /// The wakers of those who wait for something that comes with no event.
    watchers: RefCell<VecDeque<Waker>>,
}

impl<T> Default for Tasks<T> {
    fn default() -> Self {
        let (queue, slots, free, due, watchers) = Default::default();
        Tasks { queue, slots, free, due, watchers }
    }
}

impl<T> Tasks<T> {
    #[inline(always)]
    pub fn needs_attention(&self) -> bool {
        self.queue.needs_attention.load(Relaxed)
    }

    pub fn is_empty(&self) -> bool {
        self.slots.borrow().len() == self.free.borrow().len()
    }

    /// Whether a task waits for its turn.
    pub fn has_ready(&self) -> bool {
        let RunQueue { has_ready, is_owner_woken, .. } = &*self.queue;
        has_ready.load(Relaxed) || is_owner_woken.load(Relaxed) || !self.due.borrow().is_empty()
    }

    /// Returns a waker for the owner of the tasks, which draws its attention as a task's waker would.
    pub fn owners_waker(&self) -> Waker {
        self.queue.clone().into()
    }

    /// Returns whether that waker has been woken since the last call.
    pub fn take_owners_wakeup(&self) -> bool {
        let is_woken = self.queue.is_owner_woken.load(Relaxed);
        self.queue.is_owner_woken.store(false, Relaxed);
        is_woken
    }

    pub fn wake_all(&self) {
        self.slots.borrow().iter().for_each(|slot| slot.waker.wake_by_ref());
    }

    /// Has `waker` woken again within a few turns, with no event.
    pub fn watch(&self, waker: &Waker) {
        self.watchers.borrow_mut().push_back(waker.clone());
        self.queue.needs_attention.store(true, Relaxed);
    }

    pub fn has_watchers(&self) -> bool {
        !self.watchers.borrow().is_empty()
    }

    pub fn wake_all_watchers(&self) {
        self.watchers.borrow_mut().drain(..).for_each(Waker::wake);
    }

    /// Adds a task, and polls it at once.
    pub fn spawn(&self, task: T, step: impl Fn(T, &Waker) -> Option<T>) {
        let free = self.free.borrow_mut().pop();
        let id = free.unwrap_or_else(|| self.grow());
        let slot = self.slots.borrow()[id as usize].clone();
        self.poll(&slot, task, step);
    }

    fn grow(&self) -> u32 {
        let mut slots = self.slots.borrow_mut();
        let id = slots.len() as u32;
        let state = Arc::new(TaskWaker { id, is_queued: false.into(), queue: self.queue.clone() });
        let waker = state.clone().into();
        slots.push(Rc::new(Slot { task: Cell::new(None), has_missed_turn: Cell::new(false), state, waker }));
        id
    }

    /// Polls each task that is ready now. Those that are woken meanwhile wait for the next call.
    pub fn run(&self, step: impl Fn(T, &Waker) -> Option<T>) {
        for _ in 0..WATCHERS_A_TURN {
            let Some(watcher) = self.watchers.borrow_mut().pop_front() else { break };
            watcher.wake();
        }
        let count = {
            let mut due = self.due.borrow_mut();
            due.extend(self.queue.ready().drain(..));
            self.queue.has_ready.store(false, Relaxed);
            due.len()
        };
        for _ in 0..count {
            let Some(id) = self.due.borrow_mut().pop_front() else { break };
            let slot = self.slots.borrow()[id as usize].clone();
            self.take_turn(&slot, slot.task.take(), &step);
        }
        self.queue.needs_attention.store(self.has_ready() || self.has_watchers(), Relaxed);
    }

    /// Polls the ready tasks that are chosen. The others stay due. Returns whether any had become ready.
    pub fn run_chosen(&self, is_chosen: impl Fn(&T) -> bool, step: impl Fn(T, &Waker) -> Option<T>) -> bool {
        if !self.queue.has_ready.load(Relaxed) {
            return false;
        }
        self.queue.has_ready.store(false, Relaxed);
        let ready = std::mem::take(&mut *self.queue.ready());
        for id in ready {
            let slot = self.slots.borrow()[id as usize].clone();
            let task = slot.task.take();
            if task.as_ref().is_some_and(|task| !is_chosen(task)) {
                slot.task.set(task);
                self.due.borrow_mut().push_back(id);
            } else {
                self.take_turn(&slot, task, &step);
            }
        }
        true
    }

    fn take_turn(&self, slot: &Slot<T>, task: Option<T>, step: impl Fn(T, &Waker) -> Option<T>) {
        slot.state.is_queued.store(false, Relaxed);
        match task {
            Some(task) => self.poll(slot, task, step),
            None => slot.has_missed_turn.set(true),
        }
    }

    fn poll(&self, slot: &Slot<T>, task: T, step: impl Fn(T, &Waker) -> Option<T>) {
        slot.has_missed_turn.set(false);
        let Some(task) = step(task, &slot.waker) else { return self.free.borrow_mut().push(slot.state.id) };
        slot.task.set(Some(task));
        if slot.has_missed_turn.get() {
            slot.waker.wake_by_ref();
        }
    }
}
