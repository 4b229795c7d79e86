//! Revoking a communicator. Sends and receives are cancelled as the news arrives; an operation of several steps is
//! dropped by whoever waits for it.

use std::pin::{Pin, pin};
use std::rc::Rc;

use super::Comm;
use crate::engine::poll;
use crate::request::Activity;
use crate::{Completion, Engine, Error, Result, error};

pub(crate) fn revoked() -> Error {
    error!(Revoked, "the communicator was revoked")
}

impl Comm {
    pub fn revoke(&self) {
        let groups = [&self.group].into_iter().chain(&self.remote);
        let members = groups.flat_map(|group| (0..group.size()).map(|rank| group.peer(rank)));
        let others = members.filter(|peer| *peer != self.engine.rank);
        self.engine.messaging.borrow_mut().revoke(self.record.id.get(), others);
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

    /// The same processes, for the collectives that must work after a revocation too.
    pub fn for_recovery(&self) -> Rc<Comm> {
        let twin = self.recovery.get_or_init(|| {
            let twin = self.derive(self.record.id.get(), self.group.clone(), self.remote.clone());
            twin.make_private();
            twin
        });
        twin.errhandler.replace(self.errhandler.borrow().clone());
        twin.clone()
    }

    /// An operation in the background that a revocation ends.
    pub(crate) fn task(self: &Rc<Comm>, future: impl Future<Output = Completion> + 'static) -> Activity {
        Activity::Task(self.engine.spawn_on(Some(self.clone()), future))
    }

    /// What takes the place of such an operation.
    #[cold]
    pub(crate) fn abandon(
        self: Rc<Comm>,
        future: Pin<Box<dyn Future<Output = Completion>>>,
    ) -> impl Future<Output = Completion> {
        let transfers = self.engine.recall(|| drop(future));
        async move {
            for transfer in transfers {
                self.engine.pending(Some(transfer)).await;
            }
            Err(revoked()).into()
        }
    }
}

impl Engine {
    #[inline(always)]
    fn is_revoked(&self, context: u64) -> bool {
        self.messaging.borrow().is_revoked(context)
    }

    /// Cancels the transfers of the future that this drops. They may use its buffers until they are done.
    fn recall(&self, drop_future: impl FnOnce()) -> Vec<u32> {
        let earlier = self.messaging.borrow().released();
        drop_future();
        self.messaging.borrow_mut().recall(&earlier)
    }

    #[cold]
    #[inline(never)]
    fn abandon(&self, drop_future: &mut dyn FnMut()) -> Error {
        for transfer in self.recall(drop_future) {
            self.wait_until(|| self.collect(transfer));
        }
        revoked()
    }

    #[inline(always)]
    pub(crate) fn block_unless_revoked<T>(&self, context: u64, future: impl Future<Output = T>) -> Result<T> {
        let mut future = pin!(Some(future));
        let value = self.wait_until(
            #[inline(always)]
            || {
                poll(future.as_mut().as_pin_mut()?)
                    .map(Some)
                    .or_else(|| self.is_revoked(context).then_some(None))
            },
        );
        value.ok_or_else(|| self.abandon(&mut || future.set(None)))
    }
}
