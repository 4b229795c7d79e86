//! Generalized requests, whose operations the user carries out.

use std::rc::Rc;

use super::{Activity, RequestId};
use crate::activity::Generalized;
use crate::{Completion, Engine, Result, error};

impl Engine {
    pub fn start_generalized(
        &self,
        query: Box<dyn Fn() -> Completion>,
        free: Box<dyn Fn() -> Result<()>>,
        cancel: Box<dyn Fn(bool) -> Result<()>>,
    ) -> RequestId {
        let (is_complete, completed, is_abandoned) = Default::default();
        let operation = Generalized { query, free, cancel, is_complete, completed, is_abandoned };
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
        operation.is_complete.set(true);
        self.notify(&operation.completed);
        if operation.is_abandoned.get() { self.free_request(id) } else { Ok(()) }
    }
}
