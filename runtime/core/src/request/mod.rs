//! Requests. They live in the engine by value, so starting a short operation allocates nothing.

mod buffered;
mod generalized;
mod partitioned;

use std::rc::Rc;

use crate::comm::Comm;
use crate::engine::{TaskResult, until};
use crate::messaging::Outcome;
use crate::{Completion, Engine, Result, Status, ensure, error};
pub use buffered::{Attachment, SendBuffer};
pub use generalized::Generalized;
pub use partitioned::Partitions;

/// A request's place in the engine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct RequestId(pub u32);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Progress {
    Inactive,
    Pending,
    Complete,
}

/// What a request is doing now.
#[derive(Clone)]
pub enum Activity {
    Inactive,
    Sent,
    FromNobody,
    Transfer(u32),
    Task(TaskResult),
    Generalized(Rc<Generalized>),
}

impl Activity {
    #[inline(always)]
    pub(crate) fn of_send(transfer: Option<u32>) -> Activity {
        transfer.map_or(Activity::Sent, Activity::Transfer)
    }
}

/// What few requests have.
#[derive(Default)]
struct Extras {
    restart: Option<Rc<dyn Fn() -> Result<Activity>>>,
    partitions: Option<Rc<Partitions>>,
    /// They run whenever the user is about to learn of a completion, so perhaps twice for one.
    epilogues: Vec<Rc<dyn Fn()>>,
    prologues: Vec<Rc<dyn Fn()>>,
}

pub(crate) struct Request {
    comm: Option<Rc<Comm>>,
    activity: Activity,
    extras: Option<Box<Extras>>,
}

impl Engine {
    #[inline(always)]
    pub fn request(&self, comm: Option<Rc<Comm>>, activity: Activity) -> RequestId {
        RequestId(self.requests.borrow_mut().insert(Request { comm, activity, extras: None }))
    }

    pub fn persistent(&self, comm: Rc<Comm>, restart: impl Fn() -> Result<Activity> + 'static) -> RequestId {
        let id = self.request(Some(comm), Activity::Inactive);
        self.with_extras(id, |extras| extras.restart = Some(Rc::new(restart)));
        id
    }

    pub(crate) fn task(&self, future: impl Future<Output = Completion> + 'static) -> Activity {
        Activity::Task(self.spawn(future))
    }

    fn with_extras<T>(&self, id: RequestId, work: impl FnOnce(&mut Extras) -> T) -> T {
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

    pub fn comm_of(&self, id: RequestId) -> Option<Rc<Comm>> {
        self.requests.borrow().get(id.0)?.comm.clone()
    }

    #[inline(always)]
    pub fn progress_of(&self, id: RequestId) -> Progress {
        let complete = match self.requests.borrow().get(id.0).map(|request| &request.activity) {
            None | Some(Activity::Inactive) => return Progress::Inactive,
            Some(Activity::Sent | Activity::FromNobody) => true,
            Some(Activity::Transfer(transfer)) => self.messaging.borrow().outcome(*transfer).is_some(),
            Some(Activity::Task(result)) => result.borrow().is_some(),
            Some(Activity::Generalized(operation)) => operation.complete.get(),
        };
        if complete { Progress::Complete } else { Progress::Pending }
    }

    fn completion_of(&self, activity: &Activity) -> Completion {
        match activity {
            Activity::Inactive | Activity::Sent => Completion::EMPTY,
            Activity::FromNobody => Status::FROM_NOBODY.into(),
            Activity::Transfer(id) => {
                self.messaging.borrow().outcome(*id).map_or(Completion::EMPTY, |it| it.completion())
            }
            Activity::Task(result) => result.borrow().clone().unwrap_or(Completion::EMPTY),
            Activity::Generalized(operation) => (operation.query)(),
        }
    }

    /// The completion of a request that is not pending, which stays as it is.
    pub fn peek(&self, id: RequestId) -> Completion {
        let activity =
            self.requests.borrow().get(id.0).map_or(Activity::Inactive, |request| request.activity.clone());
        let Completion { status, error } = self.completion_of(&activity);
        if self.progress_of(id) == Progress::Complete {
            self.epilogues_of(id).iter().for_each(|epilogue| epilogue());
        }
        Completion { status, error: error.map(|error| error.on(self.comm_of(id).as_ref())) }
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
            Some(Request { extras: None, activity: Activity::Transfer(transfer), comm }) => {
                let Completion { status, error } =
                    self.collect(*transfer).map_or(Completion::EMPTY, Outcome::completion);
                Completion { status, error: error.map(|error| error.on(comm.as_ref())) }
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
        let error = error.or(self.let_go(activity).err()).map(|error| error.on(self.comm_of(id).as_ref()));
        let completion = Completion { status, error };
        let (epilogues, persists) =
            self.with_extras(id, |extras| (extras.epilogues.clone(), extras.restart.is_some()));
        epilogues.iter().for_each(|epilogue| epilogue());
        if !persists {
            let _gone = self.requests.borrow_mut().remove(id.0);
        }
        (completion, !persists)
    }

    pub fn start(&self, id: RequestId) -> Result<()> {
        let restarted = || {
            ensure!(
                self.progress_of(id) == Progress::Inactive,
                Request,
                "the request is active; complete it first"
            );
            self.comm_of(id).map_or(Ok(()), |comm| comm.require_unrevoked())?;
            let (restart, prologues) =
                self.with_extras(id, |extras| (extras.restart.clone(), extras.prologues.clone()));
            prologues.iter().for_each(|prologue| prologue());
            restart.ok_or_else(|| error!(Request, "the request is not persistent"))?()
        };
        let activity = restarted().map_err(|error| error.on(self.comm_of(id).as_ref()))?;
        self.requests.borrow_mut()[id.0].activity = activity;
        Ok(())
    }

    /// An operation that is under way goes on.
    pub fn free_request(self: &Rc<Self>, id: RequestId) -> Result<()> {
        if let Ok(operation) = self.generalized(id)
            && !operation.complete.get()
        {
            operation.abandoned.set(true);
            return Ok(());
        }
        if self.progress_of(id) != Progress::Inactive && !self.epilogues_of(id).is_empty() {
            // Staged buffers must outlive the operation, and still be delivered.
            let engine = self.clone();
            self.spawn(async move {
                until(|| engine.progress_of(id) != Progress::Pending).await;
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
            Activity::Generalized(operation) => (operation.cancel)(operation.complete.get())?,
            Activity::Inactive => {
                return Err(error!(Request, "the request is not active").on(self.comm_of(id).as_ref()));
            }
            Activity::Task(result) if result.borrow().is_none() => {
                return Err(error!(Request, "only a single send or receive can be cancelled")
                    .on(self.comm_of(id).as_ref()));
            }
            _ => {}
        }
        Ok(())
    }
}
