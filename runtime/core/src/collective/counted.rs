//! The program's own collective calls, which their communicator counts in and out.

use std::cell::Cell;
use std::rc::Rc;

use weft_debugger::records::{Count, Form};
use weft_protocol::Lane;

use super::{Call, Collective};
use crate::Result;
use crate::comm::Comm;
use crate::request::{Activity, RequestId};

/// What each start adds to a persistent collective's number, above its tag.
const ONE_START: u64 = 1 << 31;

/// A collective that debuggers see the ranks enter and leave.
pub struct Counted<Work> {
    pub(super) collective: Collective<Work>,
    /// Its place in [`weft_debugger::records::COLLECTIVES`].
    pub(super) kind: usize,
}

impl<Work: AsyncFn(&Call, &Comm) + 'static> Counted<Work> {
    #[inline(always)]
    fn count(&self, form: Form) -> &Count {
        &self.collective.comm.record.counts[form as usize][self.kind]
    }

    #[inline(always)]
    pub fn run(self) -> Result<()> {
        let count = self.count(Form::Blocking);
        count.entered.update(|calls| calls + 1);
        let result = self.collective.run();
        count.left.update(|calls| calls + 1);
        result
    }

    fn launch(self: Rc<Self>, form: Form, lane: Lane, number: u64) -> Activity {
        self.count(form).entered.update(|calls| calls + 1);
        self.collective.comm.clone().task_calling_back(self.collective.calls_back, async move {
            let result = self.collective.perform(lane, number).await;
            self.count(form).left.update(|calls| calls + 1);
            result.into()
        })
    }

    pub fn start(self) -> RequestId {
        let comm = self.collective.comm.clone();
        let activity = Rc::new(self).launch(
            Form::Nonblocking,
            Lane::NonblockingCollective,
            comm.next_nonblocking_number(),
        );
        comm.engine.request(Some(comm.clone()), activity)
    }

    /// Makes a persistent request. Its tag is fixed now, since ranks may start such requests in different orders.
    pub fn persist(self) -> RequestId {
        let comm = self.collective.comm.clone();
        let number = Cell::new(comm.next_number() % ONE_START + ONE_START);
        let this = Rc::new(self);
        let restart = move || {
            let number = number.replace(number.get().wrapping_add(ONE_START));
            Ok(this.clone().launch(Form::Persistent, Lane::PersistentCollective, number))
        };
        comm.persistent(restart)
    }
}
