//! Collectives. Each algorithm is one `async fn` over a [`Team`], so the blocking, nonblocking and persistent forms
//! run the same code, and so do subsets of a communicator.

#[macro_use]
mod dispatch;

mod algorithms;
mod blocks;
#[cfg(test)]
mod costs;
mod counted;
mod operations;
mod ring;
mod shape;
mod short;
mod team;
#[cfg(test)]
mod tests;
mod tree;
mod words;

use std::cell::Cell;
use std::rc::Rc;

use weft_protocol::Lane;

use crate::comm::Comm;
use crate::request::RequestId;
use crate::{Engine, Error, Result};
pub use blocks::Blocks;
pub use counted::Counted;
pub use operations::*;
pub use short::short_allreduce;
pub(crate) use team::Team;
pub(crate) use words::swap_with_remote;

/// One call of a collective. Its messages share a context and a tag, and are told apart by sender and order.
pub struct Call<'a> {
    pub(crate) engine: &'a Engine,
    context: u64,
    tag: i32,
    /// The first failure. The algorithm goes on after it, so that the other ranks are not left waiting.
    error: Cell<Option<Error>>,
    fit: Cell<Fit>,
    /// Whether its communicator is oversubscribed.
    is_oversubscribed: bool,
}

/// How a call's messages must compare with the buffers that receive them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Fit {
    /// The messages may be shorter. Programs do gather and scatter into blocks with room to spare.
    Within,
    /// All ranks give one length, and pass on what they receive.
    Exact,
    /// The lengths had to be exact and one was not. From then on this rank sends empty messages, so that those who
    /// depend on it fail too.
    Broken,
}

impl<'a> Call<'a> {
    #[inline(always)]
    pub(crate) fn new(engine: &'a Engine, context: u64, tag: i32) -> Call<'a> {
        Call {
            engine,
            context,
            tag,
            error: Cell::new(None),
            fit: Cell::new(Fit::Within),
            is_oversubscribed: false,
        }
    }

    #[inline(always)]
    fn is_blocking(&self) -> bool {
        Lane::Collective.has(self.context)
    }

    #[inline(always)]
    fn expect_exact_lengths(&self) {
        self.fit.set(Fit::Exact);
    }

    #[cold]
    fn fail(&self, error: Error) {
        self.error.set(self.error.take().or(Some(error)));
    }

    #[inline(always)]
    fn result(self) -> Result<()> {
        self.error.into_inner().map_or(Ok(()), Err)
    }
}

#[inline(always)]
fn tag_of(call: u32) -> i32 {
    (call & i32::MAX as u32) as i32
}

impl Comm {
    /// Numbers a collective. This must happen when the user calls, not when a future is first polled: only that order is
    /// the same everywhere.
    #[inline(always)]
    fn next_tag(&self) -> i32 {
        let calls = &self.record.collectives;
        tag_of(calls.replace(calls.get().wrapping_add(1)).wrapping_sub(self.nonblocking.get()))
    }

    /// Numbers a nonblocking collective, apart from the others. Programs written for MPICH may begin one before a blocking
    /// collective on some ranks, and after it on others.
    fn next_nonblocking_tag(&self) -> i32 {
        self.record.collectives.update(|calls| calls.wrapping_add(1));
        tag_of(self.nonblocking.replace(self.nonblocking.get().wrapping_add(1)))
    }

    #[inline(always)]
    pub(crate) fn next_call(&self) -> Call<'_> {
        self.call(Lane::Collective, self.next_tag())
    }

    #[inline(always)]
    fn call(&self, lane: Lane, tag: i32) -> Call<'_> {
        Call {
            is_oversubscribed: self.is_oversubscribed.get(),
            ..Call::new(&self.engine, self.context(lane), tag)
        }
    }
}

/// A collective with its arguments, ready to run in any of the three forms.
pub struct Collective<Work> {
    comm: Rc<Comm>,
    work: Work,
}

impl<Work: AsyncFn(&Call, &Comm) + 'static> Collective<Work> {
    #[inline(always)]
    pub fn new(comm: Rc<Comm>, work: Work) -> Collective<Work> {
        Collective { comm, work }
    }

    /// Makes it one of the program's own calls. `kind` is its place in [`weft_debugger::records::COLLECTIVES`].
    #[inline(always)]
    pub fn counted(self, kind: usize) -> Counted<Work> {
        Counted { collective: self, kind }
    }

    #[inline(always)]
    pub fn run(&self) -> Result<()> {
        let call = self.comm.next_call();
        call.engine.block_unless_revoked(call.context, (self.work)(&call, &self.comm))?;
        call.result()
    }

    async fn perform(&self, lane: Lane, tag: i32) -> Result<()> {
        let call = self.comm.call(lane, tag);
        (self.work)(&call, &self.comm).await;
        call.result()
    }

    pub fn start(self) -> RequestId {
        let comm = self.comm.clone();
        let tag = comm.next_nonblocking_tag();
        let activity = comm.task(async move { self.perform(Lane::NonblockingCollective, tag).await.into() });
        comm.engine.request(Some(comm.clone()), activity)
    }
}
