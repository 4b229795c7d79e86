//! Generalized requests, whose operations the user carries out.

use std::cell::Cell;
use std::rc::Rc;

use super::{Activity, RequestId};
use crate::{Completion, Engine, Result, error};

pub struct Generalized {
    pub(super) query: Box<dyn Fn() -> Completion>,
    pub(super) free: Box<dyn Fn() -> Result<()>>,
    pub(super) cancel: Box<dyn Fn(bool) -> Result<()>>,
    pub(super) complete: Cell<bool>,
    /// The user has freed the request and has yet to complete it.
    pub(super) abandoned: Cell<bool>,
}

impl Engine {
    pub fn start_generalized(
        &self,
        query: Box<dyn Fn() -> Completion>,
        free: Box<dyn Fn() -> Result<()>>,
        cancel: Box<dyn Fn(bool) -> Result<()>>,
    ) -> RequestId {
        let operation =
            Generalized { query, free, cancel, complete: Cell::new(false), abandoned: Cell::new(false) };
        self.request(None, Activity::Generalized(Rc::new(operation)))
    }

    pub(super) fn generalized(&self, id: RequestId) -> Result<Rc<Generalized>> {
        match &self.requests.borrow()[id.0].activity {
            Activity::Generalized(operation) => Ok(operation.clone()),
            _ => Err(error!(Request, "the request is not a generalized one")),
        }
    }

    pub fn complete_generalized(self: &Rc<Self>, id: RequestId) -> Result<()> {
        let operation = self.generalized(id)?;
        operation.complete.set(true);
        self.note_event();
        if operation.abandoned.get() { self.free_request(id) } else { Ok(()) }
    }
}
