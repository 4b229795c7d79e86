//! What the engine keeps for each request. The `request` module has the operations on them.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use weft_protocol::{Signal, TaskResult};

use crate::{Completion, Result};

pub struct Request {
    /// The object on which its errors are raised.
    pub owner: Option<Rc<dyn Any>>,
    pub activity: Activity,
    pub extras: Option<Box<Extras>>,
}

/// What a request is doing now.
#[derive(Clone)]
pub enum Activity {
    Inactive,
    /// It is a send that has gone already.
    Sent,
    /// It is a receive from the null process.
    FromNobody,
    Transfer(u32),
    Task(Rc<TaskResult>),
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
pub struct Extras {
    /// The function that starts a persistent request.
    pub restart: Option<Rc<dyn Fn() -> Result<Activity>>>,
    pub partitions: Option<Rc<Partitions>>,
    /// These run at each start.
    pub prologues: Vec<Rc<dyn Fn()>>,
    /// These run whenever the user is about to learn of a completion, so perhaps twice for one.
    pub epilogues: Vec<Rc<dyn Fn()>>,
}

/// An operation that the user carries out, with its callbacks.
pub struct Generalized {
    pub(crate) query: Box<dyn Fn() -> Completion>,
    pub(crate) free: Box<dyn Fn() -> Result<()>>,
    pub(crate) cancel: Box<dyn Fn(bool) -> Result<()>>,
    pub(crate) is_complete: Cell<bool>,
    pub(crate) completed: Signal,
    /// Whether the user has freed the request and has yet to complete it.
    pub(crate) is_abandoned: Cell<bool>,
}

/// Which partitions of a partitioned request are ready.
pub struct Partitions {
    pub is_send: bool,
    pub ready: RefCell<Vec<bool>>,
    pub missing: Cell<usize>,
    pub all_ready: Signal,
}

impl Partitions {
    pub fn new(is_send: bool, count: usize) -> Rc<Partitions> {
        let ready = RefCell::new(vec![false; count]);
        Rc::new(Partitions { is_send, ready, missing: Cell::new(count), all_ready: Signal::default() })
    }

    pub fn reset(&self) {
        self.ready.borrow_mut().fill(false);
        self.missing.set(self.ready.borrow().len());
    }
}
