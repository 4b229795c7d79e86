//! Operations of several steps, which run as futures: in the background as tasks, or on the caller's stack. A revocation
//! of its communicator drops such a future.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Poll, Waker};

use weft_datatype::{Error, Result};

use super::{ProgressEngine, poll};
use crate::lane::Lane;
use crate::signal::{Signal, is_noop};
use crate::status::{Completion, revoked};

/// The wakers of the waiting tasks, by their communicators and their results. It is kept only from the first revocation
/// on, which wakes every task, so that other programs pay nothing.
pub(super) type Revocable = BTreeMap<(u64, *const TaskResult), Waker>;

pub(super) struct Task {
    work: Work,
    result: Rc<TaskResult>,
}

enum Work {
    /// The future runs until it ends, or until the communicator that has this context is revoked.
    Running(Pin<Box<dyn Future<Output = Completion>>>, Option<u64>),
    /// The future has been dropped, and these transfers of its may use their buffers until they are done.
    Abandoned(Vec<u32>),
}

/// Where a task leaves its completion.
#[derive(Default)]
pub struct TaskResult {
    completion: RefCell<Option<Completion>>,
    pub ended: Signal,
    /// A send that the task holds until it ends, and that must be flushed if the program frees the task's request.
    pub send: Cell<Option<u32>>,
    /// Whether the task runs none of the program's functions, so that a thread of the runtime's may poll it.
    pub is_for_any_thread: Cell<bool>,
}

impl TaskResult {
    pub fn is_done(&self) -> bool {
        self.completion.borrow().is_some()
    }

    pub fn completion(&self) -> Option<Completion> {
        self.completion.borrow().clone()
    }
}

impl ProgressEngine {
    /// Runs `future` in the background, beginning now.
    pub fn spawn(&self, future: impl Future<Output = Completion> + 'static) -> Rc<TaskResult> {
        self.spawn_work(Work::Running(Box::pin(future), None))
    }

    /// Runs `future` in the background, until it ends or the communicator that has `context` is revoked.
    pub fn spawn_on(
        &self,
        context: u64,
        future: impl Future<Output = Completion> + 'static,
    ) -> Rc<TaskResult> {
        self.spawn_work(Work::Running(Box::pin(future), Some(context)))
    }

    fn spawn_work(&self, work: Work) -> Rc<TaskResult> {
        let result = Rc::<TaskResult>::default();
        self.tasks.spawn(Task { work, result: result.clone() }, |task, waker| self.step(task, waker));
        result
    }

    /// Polls the tasks that have been woken. Returns the count of events.
    #[inline(never)]
    pub(super) fn run_tasks(&self) -> u64 {
        if self.tasks.take_owners_wakeup() {
            self.wake_for_revocations();
        }
        self.tasks.run(|task, waker| self.step(task, waker));
        self.events()
    }

    /// Polls the woken tasks that any thread may, and leaves the rest for the program's next call. Returns whether any
    /// had been woken.
    pub(super) fn run_tasks_for_any_thread(&self) -> bool {
        if self.tasks.take_owners_wakeup() {
            self.wake_for_revocations();
        }
        self.tasks
            .run_chosen(|task| task.result.is_for_any_thread.get(), |task, waker| self.step(task, waker))
    }

    #[cold]
    fn wake_for_revocations(&self) {
        self.threads.wake_all();
        let mut revocable = self.revocable.borrow_mut();
        let revocable = revocable.get_or_insert_with(|| {
            self.tasks.wake_all();
            Revocable::new()
        });
        for name in self.messaging.borrow_mut().take_revocations() {
            let of_comm =
                revocable.range((name, std::ptr::null())..).take_while(|((other, _), _)| *other == name);
            of_comm.for_each(|(_, waker)| waker.wake_by_ref());
        }
    }

    /// Polls a task, and returns it unless it has ended.
    fn step(&self, task: Task, waker: &Waker) -> Option<Task> {
        let Work::Running(_, Some(context)) = task.work else { return self.poll_task(task, waker) };
        let key = (Lane::name_of(context), Rc::as_ptr(&task.result));
        let task = self.poll_task(task, waker);
        if let Some(revocable) = &mut *self.revocable.borrow_mut() {
            match task {
                Some(Task { work: Work::Running(..), .. }) => revocable.insert(key, waker.clone()),
                _ => revocable.remove(&key),
            };
        }
        task
    }

    fn poll_task(&self, mut task: Task, waker: &Waker) -> Option<Task> {
        let completion = match &mut task.work {
            Work::Running(future, context) => match poll(future.as_mut(), waker) {
                Some(completion) => completion,
                None if context.is_some_and(|context| self.is_revoked(context)) => {
                    let Task { work, result } = task;
                    let work = Work::Abandoned(self.recall(|| drop(work)));
                    return self.poll_task(Task { work, result }, waker);
                }
                None => return Some(task),
            },
            Work::Abandoned(transfers) => {
                while transfers.pop_if(|transfer| self.collect(*transfer, waker).is_some()).is_some() {}
                if !transfers.is_empty() {
                    return Some(task);
                }
                Err(revoked()).into()
            }
        };
        task.result.completion.replace(Some(completion));
        self.notify(&task.result.ended);
        None
    }

    /// Lets a task wait for something that comes with no event, such as another process's store. `ready` is asked again
    /// every few turns.
    pub async fn watching<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        poll_fn(|context| match ready() {
            Some(value) => Poll::Ready(value),
            None => {
                debug_assert!(!is_noop(context.waker()), "only a task may watch");
                self.tasks.watch(context.waker());
                Poll::Pending
            }
        })
        .await
    }

    /// Makes progress in which every task in [`ProgressEngine::watching`] looks.
    pub fn poll_watchers(&self) -> u64 {
        self.tasks.wake_all_watchers();
        self.progress()
    }

    /// Runs `future` on this thread until it ends.
    #[inline(always)]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait_for(|waker| poll(future.as_mut(), waker))
    }

    /// Runs `future` on this thread, until it ends or the communicator that has `context` is revoked.
    #[inline(always)]
    pub fn block_unless_revoked<T>(&self, context: u64, future: impl Future<Output = T>) -> Result<T> {
        let mut future = pin!(Some(future));
        let value = self.wait_for(
            #[inline(always)]
            |waker| match poll(future.as_mut().as_pin_mut()?, waker) {
                None => self.is_revoked(context).then_some(None),
                value => Some(value),
            },
        );
        value.ok_or_else(|| self.abandon(&mut || future.set(None)))
    }

    #[inline(always)]
    pub fn is_revoked(&self, context: u64) -> bool {
        self.messaging.borrow().is_revoked(context)
    }

    #[cold]
    #[inline(never)]
    fn abandon(&self, drop_future: &mut dyn FnMut()) -> Error {
        for transfer in self.recall(drop_future) {
            self.wait_for_transfer(transfer);
        }
        revoked()
    }

    /// Cancels the transfers of the future that `drop_future` drops, and returns them to be awaited.
    fn recall(&self, drop_future: impl FnOnce()) -> Vec<u32> {
        self.messaging.borrow_mut().begin_recall();
        drop_future();
        self.messaging.borrow_mut().end_recall()
    }
}
