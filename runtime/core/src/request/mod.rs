//! Requests. They live in the engine by value, so starting a short operation allocates nothing.

mod generalized;
mod partitioned;

use std::any::Any;
use std::future::poll_fn;
use std::rc::Rc;
use std::task::{Poll, Waker};

use weft_protocol::{Outcome, Unattended, is_noop};

pub use crate::activity::Activity;
use crate::activity::{Extras, Request};
pub use crate::send_buffer::{Attachment, SendBuffer};
use crate::{Completion, Engine, Error, Result, Status, ensure, error};

/// A request's place in the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId(pub u32);

/// How far a request is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Inactive,
    Pending,
    Complete,
}

impl Engine {
    /// Makes a request, whose errors are raised on `owner`.
    #[inline(always)]
    pub fn request(&self, owner: Option<Rc<dyn Any>>, activity: Activity) -> RequestId {
        RequestId(self.requests.borrow_mut().insert(Request { owner, activity, extras: None }))
    }

    /// Makes a request that completes when the messages that are in `buffer` now have left.
    pub fn start_flush(&self, buffer: &SendBuffer) -> RequestId {
        let flushed = buffer.flushed();
        let activity = self.task(async move {
            flushed.await;
            Completion::EMPTY
        });
        self.request(None, activity)
    }

    /// Starts an operation in the background.
    pub(crate) fn task(&self, future: impl Future<Output = Completion> + 'static) -> Activity {
        Activity::Task(self.spawn(future))
    }

    pub(crate) fn with_extras<T>(&self, id: RequestId, work: impl FnOnce(&mut Extras) -> T) -> T {
        work(self.requests.borrow_mut()[id.0].extras.get_or_insert_default())
    }

    /// Runs `before` at each start of a persistent request and `after` at each completion, and drops both with
    /// the request. Language bindings use it for buffers that they stage. A partitioned send runs `before` again
    /// once every partition is ready.
    pub fn surround(&self, id: RequestId, before: Rc<dyn Fn()>, after: Rc<dyn Fn()>) {
        self.with_extras(id, |extras| {
            extras.prologues.push(before);
            extras.epilogues.push(after);
        });
    }

    #[inline(always)]
    pub fn has_request(&self, id: RequestId) -> bool {
        self.requests.borrow().get(id.0).is_some()
    }

    /// Has `error` raised on the request's owner.
    fn blame(&self, id: RequestId, error: Error) -> Error {
        error.on(self.requests.borrow().get(id.0).and_then(|request| request.owner.clone()))
    }

    #[inline(always)]
    pub fn progress_of(&self, id: RequestId) -> Progress {
        let complete = match self.requests.borrow().get(id.0).map(|request| &request.activity) {
            None | Some(Activity::Inactive) => return Progress::Inactive,
            Some(Activity::Sent | Activity::FromNobody) => true,
            Some(Activity::Transfer(transfer)) => self.messaging.borrow().outcome(*transfer).is_some(),
            Some(Activity::Task(result)) => result.is_done(),
            Some(Activity::Generalized(operation)) => operation.is_complete.get(),
        };
        if complete { Progress::Complete } else { Progress::Pending }
    }

    /// Has `waker` woken when a request completes, if it is pending.
    fn subscribe(&self, id: RequestId, waker: &Waker) {
        if self.progress_of(id) != Progress::Pending {
            return;
        }
        match &self.requests.borrow()[id.0].activity {
            Activity::Transfer(transfer) => self.messaging.borrow_mut().subscribe(*transfer, waker),
            Activity::Task(result) => result.ended.subscribe(waker),
            Activity::Generalized(operation) => operation.completed.subscribe(waker),
            Activity::Inactive | Activity::Sent | Activity::FromNobody => {}
        }
    }

    /// Has `waker` woken when any of these requests completes.
    pub fn subscribe_all(&self, requests: impl Iterator<Item = RequestId>, waker: &Waker) {
        if !is_noop(waker) {
            requests.for_each(|id| self.subscribe(id, waker));
        }
    }

    /// Returns whether a request is no longer pending. Otherwise `waker` is woken when that changes.
    #[inline(always)]
    fn is_settled(&self, id: RequestId, waker: &Waker) -> bool {
        let is_pending = self.progress_of(id) == Progress::Pending;
        if is_pending && !is_noop(waker) {
            self.subscribe(id, waker);
        }
        !is_pending
    }

    /// Waits until a request is no longer pending.
    #[inline(always)]
    pub fn wait_for_request(&self, id: RequestId) {
        self.wait_for(
            #[inline(always)]
            |waker| self.is_settled(id, waker).then_some(()),
        );
    }

    fn completion_of(&self, activity: &Activity) -> Completion {
        match activity {
            Activity::Inactive | Activity::Sent => Completion::EMPTY,
            Activity::FromNobody => Status::FROM_NOBODY.into(),
            Activity::Transfer(id) => {
                self.messaging.borrow().outcome(*id).map_or(Completion::EMPTY, |it| it.completion())
            }
            Activity::Task(result) => result.completion().unwrap_or(Completion::EMPTY),
            Activity::Generalized(operation) => (operation.query)(),
        }
    }

    /// Returns the completion of a request that is not pending, and leaves the request as it is.
    pub fn peek(&self, id: RequestId) -> Completion {
        let activity =
            self.requests.borrow().get(id.0).map_or(Activity::Inactive, |request| request.activity.clone());
        let Completion { status, error } = self.completion_of(&activity);
        if self.progress_of(id) == Progress::Complete {
            self.epilogues_of(id).iter().for_each(|epilogue| epilogue());
        }
        Completion { status, error: error.map(|error| self.blame(id, error)) }
    }

    fn epilogues_of(&self, id: RequestId) -> Vec<Rc<dyn Fn()>> {
        self.requests.borrow()[id.0].extras.as_ref().map_or_else(Vec::new, |extras| extras.epilogues.clone())
    }

    /// Ends a request that is not pending. Unless it is persistent it is gone afterwards, and this says so.
    #[inline(always)]
    pub fn finish(&self, id: RequestId) -> (Completion, bool) {
        let mut requests = self.requests.borrow_mut();
        let completion = match requests.get(id.0) {
            Some(Request { extras: None, activity: Activity::Sent, .. }) => Completion::EMPTY,
            Some(Request { extras: None, activity: Activity::Transfer(transfer), owner }) => {
                let Completion { status, error } =
                    self.collect(*transfer, Waker::noop()).map_or(Completion::EMPTY, Outcome::completion);
                Completion { status, error: error.map(|error| error.on(owner.clone())) }
            }
            _ => {
                drop(requests);
                return self.finish_in_general(id);
            }
        };
        requests.discard(id.0);
        (completion, true)
    }

    fn let_go(&self, activity: Activity) -> Result<()> {
        match activity {
            Activity::Transfer(transfer) => self.messaging.borrow_mut().release(transfer),
            Activity::Generalized(operation) => (operation.free)()?,
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn finish_in_general(&self, id: RequestId) -> (Completion, bool) {
        if self.progress_of(id) == Progress::Inactive {
            return (Completion::EMPTY, !self.has_request(id));
        }
        let activity = std::mem::replace(&mut self.requests.borrow_mut()[id.0].activity, Activity::Inactive);
        let Completion { status, error } = self.completion_of(&activity);
        let error = error.or(self.let_go(activity).err()).map(|error| self.blame(id, error));
        let completion = Completion { status, error };
        let (epilogues, persists) =
            self.with_extras(id, |extras| (extras.epilogues.clone(), extras.restart.is_some()));
        epilogues.iter().for_each(|epilogue| epilogue());
        if !persists {
            let _gone = self.requests.borrow_mut().remove(id.0);
        }
        (completion, !persists)
    }

    /// Starts a persistent request.
    pub fn start(&self, id: RequestId) -> Result<()> {
        let restarted = || {
            ensure!(
                self.progress_of(id) == Progress::Inactive,
                Request,
                "the request is active; complete it first"
            );
            let (restart, prologues) =
                self.with_extras(id, |extras| (extras.restart.clone(), extras.prologues.clone()));
            prologues.iter().for_each(|prologue| prologue());
            restart.ok_or_else(|| error!(Request, "the request is not persistent"))?()
        };
        let activity = restarted().map_err(|error| self.blame(id, error))?;
        self.requests.borrow_mut()[id.0].activity = activity;
        Ok(())
    }

    /// Frees a request. An operation that is under way goes on.
    pub fn free_request(self: &Rc<Self>, id: RequestId) -> Result<()> {
        if let Ok(operation) = self.generalized(id)
            && !operation.is_complete.get()
        {
            operation.is_abandoned.set(true);
            return Ok(());
        }
        let is_staged = self.progress_of(id) != Progress::Inactive && !self.epilogues_of(id).is_empty();
        let held_by_task = match &self.requests.borrow()[id.0].activity {
            Activity::Transfer(transfer) if is_staged => Some(*transfer),
            Activity::Task(task) if !task.is_done() => task.send.get(),
            _ => None,
        };
        if let Some(transfer) = held_by_task {
            self.messaging.borrow_mut().mark_unattended(transfer, Unattended::Freed);
        }
        if is_staged {
            // Staged buffers must outlive the operation, and still be delivered.
            let engine = self.clone();
            self.spawn(async move {
                let is_settled = |waker: &Waker| engine.is_settled(id, waker);
                poll_fn(|context| if is_settled(context.waker()) { Poll::Ready(()) } else { Poll::Pending })
                    .await;
                let (completion, is_gone) = engine.finish(id);
                if !is_gone {
                    let _gone = engine.requests.borrow_mut().remove(id.0);
                }
                completion
            });
            return Ok(());
        }
        let request = self.requests.borrow_mut().remove(id.0);
        self.let_go(request.activity)
    }

    pub fn cancel(&self, id: RequestId) -> Result<()> {
        let activity = self.requests.borrow()[id.0].activity.clone();
        match activity {
            Activity::Transfer(transfer) => self.messaging.borrow_mut().cancel(transfer),
            Activity::Generalized(operation) => (operation.cancel)(operation.is_complete.get())?,
            Activity::Inactive => {
                return Err(self.blame(id, error!(Request, "the request is not active")));
            }
            Activity::Task(result) if !result.is_done() => {
                return Err(self.blame(id, error!(Request, "only a single send or receive can be cancelled")));
            }
            _ => {}
        }
        Ok(())
    }
}
