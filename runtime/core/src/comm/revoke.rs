//! Revoking a communicator. Sends and receives are cancelled as the news arrives; an operation of several steps is
//! dropped by whoever waits for it.

use std::rc::Rc;

use weft_protocol::revoked;

use super::Comm;
use crate::request::Activity;
use crate::{Completion, Result};

impl Comm {
    pub fn revoke(&self) {
        let groups = || [&self.group].into_iter().chain(&self.remote);
        let members = groups().flat_map(|group| group.peers());
        let others = Vec::from_iter(members.filter(|peer| *peer != self.engine.rank));
        // The ranks of a session or of another job may leave before they have passed the news on.
        let by_relay = !self.spans_worlds() && groups().all(|group| group.session.is_none());
        self.engine.messaging.borrow_mut().revoke(self.record.id.get(), &others, by_relay);
        self.engine.progress();
    }

    #[inline(always)]
    pub fn is_revoked(&self) -> bool {
        self.engine.is_revoked(self.record.id.get())
    }

    #[inline(always)]
    pub fn require_unrevoked(&self) -> Result<()> {
        if self.is_revoked() { Err(revoked()) } else { Ok(()) }
    }

    /// Returns a communicator of the same processes, for the collectives that must work after a revocation too.
    pub fn for_recovery(&self) -> Rc<Comm> {
        let twin = self.recovery.get_or_init(|| {
            let twin = self.derive(self.record.id.get(), self.group.clone(), self.remote.clone());
            twin.make_private();
            twin
        });
        twin.errhandler.replace(self.errhandler.borrow().clone());
        twin.clone()
    }

    /// Starts an operation in the background, which a revocation ends.
    pub(crate) fn task(self: &Rc<Comm>, future: impl Future<Output = Completion> + 'static) -> Activity {
        self.task_calling_back(false, future)
    }

    /// Does what [`Comm::task`] does. An operation that `calls_back` into the program stays off the progress thread.
    pub(crate) fn task_calling_back(
        self: &Rc<Comm>,
        calls_back: bool,
        future: impl Future<Output = Completion> + 'static,
    ) -> Activity {
        let result = self.engine.spawn_on(self.record.id.get(), future);
        result.is_for_any_thread.set(!calls_back);
        Activity::Task(result)
    }
}
