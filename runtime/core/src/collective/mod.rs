//! Collectives. Each algorithm is one `async fn` over a [`Team`], so the blocking, nonblocking and persistent forms
//! run the same code, and so do subsets of a communicator.

#[macro_use]
mod dispatch;

mod algorithms;
mod blocks;
#[cfg(test)]
mod costs;
mod counted;
#[cfg(test)]
mod crossings;
mod entries;
mod gpus;
mod halving;
mod hosts;
#[cfg(test)]
mod hosts_tests;
mod model;
mod operations;
mod ring;
mod shape;
mod shared;
#[cfg(test)]
mod sparse_tests;
#[cfg(test)]
mod stand_in;
mod team;
#[cfg(test)]
mod tests;
#[cfg(test)]
mod timing;
mod tree;
mod words;

use std::cell::Cell;
use std::rc::Rc;

use weft_protocol::Lane;
use weft_transport::Fault;

use crate::comm::Comm;
use crate::op::Op;
use crate::request::RequestId;
use crate::{Engine, Error, Result};
pub use blocks::Blocks;
pub use counted::Counted;
pub use entries::*;
pub use operations::neighbour_alltoall;
pub(crate) use team::Team;
pub(crate) use words::swap_with_remote;

/// One call of a collective. Its messages share a context and a tag, and are told apart by sender and order.
pub struct Call<'a> {
    pub(crate) engine: &'a Engine,
    context: u64,
    tag: i32,
    /// Its number among its context's calls, from one. It is zero for processes that meet without a communicator.
    number: u64,
    /// How many algorithms it has run in shared memory.
    runs: Cell<u64>,
    /// The first failure. The algorithm goes on after it, so that the other ranks are not left waiting.
    error: Cell<Option<Error>>,
    fit: Cell<Fit>,
    /// Whether its communicator is oversubscribed.
    is_oversubscribed: bool,
    /// Whether its algorithms may wait on the caller's stack, as they may not in a task.
    may_block: Cell<bool>,
    #[cfg(test)]
    stand_in: Option<&'a dyn stand_in::StandIn>,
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
            number: 0,
            runs: Cell::new(0),
            error: Cell::new(None),
            fit: Cell::new(Fit::Within),
            is_oversubscribed: false,
            may_block: Cell::new(false),
            #[cfg(test)]
            stand_in: None,
        }
    }

    #[inline(always)]
    fn is_blocking(&self) -> bool {
        Lane::Collective.has(self.context)
    }

    #[inline(always)]
    fn is_numbered(&self) -> bool {
        self.number != 0
    }

    /// Whether every rank has ended the earlier calls of its context, as with a blocking one of any communicator.
    #[inline(always)]
    fn is_in_order(&self) -> bool {
        Lane::Collective.has(self.context & !Lane::PRIVATE)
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
    pub(crate) fn result(self) -> Result<()> {
        self.error.into_inner().map_or(Ok(()), Err)
    }
}

impl Comm {
    /// Numbers a collective. This must happen when the user calls, not when a future is first polled: only that order is
    /// the same everywhere.
    #[inline(always)]
    fn next_number(&self) -> u64 {
        self.count_in(&self.blocking)
    }

    /// Numbers a nonblocking collective, apart from the others. Programs written for MPICH may begin one before a blocking
    /// collective on some ranks, and after it on others.
    fn next_nonblocking_number(&self) -> u64 {
        self.count_in(&self.nonblocking)
    }

    #[inline(always)]
    fn count_in(&self, count: &Cell<u64>) -> u64 {
        self.record.collectives.update(|calls| calls.wrapping_add(1));
        count.update(|calls| calls + 1);
        count.get()
    }

    #[inline(always)]
    pub(crate) fn next_call(&self) -> Call<'_> {
        self.call(Lane::Collective, self.next_number())
    }

    /// Numbers a call that the calling thread will run to its end.
    #[inline(always)]
    pub(crate) fn next_blocking_call(&self) -> Call<'_> {
        Call { may_block: Cell::new(true), ..self.next_call() }
    }

    /// The low bits of `number` are the call's tag.
    #[inline(always)]
    fn call(&self, lane: Lane, number: u64) -> Call<'_> {
        Call {
            number,
            is_oversubscribed: self.is_oversubscribed.get(),
            ..Call::new(&self.engine, self.context(lane), number as i32 & i32::MAX)
        }
    }
}

/// Fails if `WEFT_ALGORITHMS` names one that the table does not have.
pub fn check_forced_algorithms(engine: &Engine) -> std::result::Result<(), Fault> {
    let names = Vec::from_iter(algorithms::OPERATIONS.iter().flat_map(|(_, rows)| *rows).map(|row| row.name));
    match engine.tuning.forced.iter().find(|name| !names.contains(&name.as_str())) {
        Some(name) => Err(Fault::new(format!(
            "WEFT_ALGORITHMS names {name}, which is no algorithm; use any of {}",
            names.join(", ")
        ))),
        None => Ok(()),
    }
}

/// A collective with its arguments, ready to run in any of the three forms.
pub struct Collective<Work> {
    comm: Rc<Comm>,
    work: Work,
    calls_back: bool,
}

impl<Work: AsyncFn(&Call, &Comm) + 'static> Collective<Work> {
    #[inline(always)]
    pub fn new(comm: Rc<Comm>, work: Work) -> Collective<Work> {
        Collective { comm, work, calls_back: false }
    }

    /// Says that it reduces with `op`, which may be a function of the program's.
    #[inline(always)]
    pub fn reducing_with(self, op: &Op) -> Collective<Work> {
        Collective { calls_back: op.builtin().is_none(), ..self }
    }

    /// Makes it one of the program's own calls. `kind` is its place in [`weft_debugger::records::COLLECTIVES`].
    #[inline(always)]
    pub fn counted(self, kind: usize) -> Counted<Work> {
        Counted { collective: self, kind }
    }

    #[inline(always)]
    pub fn run(&self) -> Result<()> {
        let call = self.comm.next_blocking_call();
        call.engine.block_unless_revoked(call.context, (self.work)(&call, &self.comm))?;
        call.result()
    }

    async fn perform(&self, lane: Lane, number: u64) -> Result<()> {
        let call = self.comm.call(lane, number);
        (self.work)(&call, &self.comm).await;
        call.result()
    }

    pub fn start(self) -> RequestId {
        let comm = self.comm.clone();
        let number = comm.next_nonblocking_number();
        let activity = comm.task_calling_back(self.calls_back, async move {
            self.perform(Lane::NonblockingCollective, number).await.into()
        });
        comm.engine.request(Some(comm.clone()), activity)
    }
}
