//! `MPI_COMM_WORLD`'s part in `MPI_Init` and `MPI_Finalize`, which sessions may come before and outlast.

use std::rc::Rc;

use weft_protocol::Lane;

use crate::Result;
use crate::collective::{Collective, allreduce};
use crate::comm::Comm;
use crate::op::Builtin;
use crate::words::{reducer_of_words, span_of, words_of};

const HAS_SESSION: u64 = 1;
const HAS_THREADS: u64 = 2;

impl Comm {
    /// Waits until every rank has come to `MPI_Init`, while the sessions that are open go on.
    pub fn join_job(&self) {
        self.is_oversubscribed
            .set(self.engine.wait_asking(|_| self.engine.messaging.borrow_mut().links.join_job()));
    }

    /// Runs the barrier that ends the world. Returns whether any rank has a session open, in which case all must keep their
    /// transports. Otherwise no communicator is made from a group until
    /// [`Engine::end_finalizing`](crate::Engine::end_finalizing).
    pub fn finalize(&self, has_session: impl Fn() -> bool) -> Result<bool> {
        let engine = &self.engine;
        // The barrier must match none of the program's collectives.
        let private = self.derive(2 * Lane::COUNT, self.group.clone(), None);
        let vote = || {
            if !has_session() {
                engine.flush();
            }
            let flag = |holds, flag| if holds { flag } else { 0 };
            private.any_of(flag(has_session(), HAS_SESSION) | flag(engine.threaded.get(), HAS_THREADS))
        };
        let mut flags = vote()?;
        // Another thread may have opened one meanwhile. Now that all ranks are here, it can be made to wait.
        if flags == HAS_THREADS {
            engine.is_finalizing.set(true);
            flags = vote()?;
        }
        Ok(flags & HAS_SESSION != 0)
    }

    fn any_of(self: &Rc<Comm>, flags: u64) -> Result<u64> {
        let reducer = reducer_of_words(Builtin::BitOr);
        let result = span_of(&[flags]);
        let flags = result.clone();
        Collective::new(self.clone(), async move |call, comm| {
            allreduce(call, comm, &flags, &flags, &reducer).await
        })
        .run()?;
        Ok(words_of(&result)[0])
    }
}
