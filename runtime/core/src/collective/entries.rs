//! Where the program's collectives begin. A blocking one that stays within a host runs at once, as a plain function. Any
//! other becomes a future, which is boxed so that the first kind has none to set up.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::algorithms as by;
use super::{Blocks, Call, Team, operations};
use crate::comm::Comm;
use crate::op::Reducer;
use crate::{Rank, Span};

/// Defines an entry. `|team| ..` tries the call on an intracommunicator, and returns whether it is done.
macro_rules! entries {
    ($(fn $name:ident($($argument:ident: $type:ty),*) |$team:ident| $at_once:expr;)*) => {$(
        #[inline(always)]
        pub fn $name<'a>(call: &'a Call<'a>, comm: &'a Comm, $($argument: $type),*) -> impl Future<Output = ()> + 'a {
            let $team = comm.team(call);
            let is_done = comm.remote.is_none() && $at_once;
            #[inline(never)]
            fn later<'a>(call: &'a Call<'a>, comm: &'a Comm, $($argument: $type),*) -> Pin<Box<dyn Future<Output = ()> + 'a>> {
                Box::pin(operations::$name(call, comm, $($argument),*))
            }
            Rest((!is_done).then(#[inline(always)] || later(call, comm, $($argument),*)))
        }
    )*};
}

/// What is left of a call.
struct Rest<'a>(Option<Pin<Box<dyn Future<Output = ()> + 'a>>>);

impl Future for Rest<'_> {
    type Output = ();

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        self.0.as_mut().map_or(Poll::Ready(()), |rest| rest.as_mut().poll(context))
    }
}

#[inline(always)]
fn exact(team: Team) -> Team {
    team.call.expect_exact_lengths();
    team
}

entries! {
    fn barrier() |team| by::barrier::at_once(team);

    fn bcast(data: &'a Span, root: Rank)
    |team| matches!(root, Rank::Of(root) if by::bcast::at_once(exact(team), data, root));

    fn gather(mine: Option<&'a Span>, blocks: &'a Blocks, root: Rank)
    |team| matches!(root, Rank::Of(root) if by::gather::at_once(team, mine, blocks, root));

    fn scatter(blocks: &'a Blocks, mine: Option<&'a Span>, root: Rank)
    |team| matches!(root, Rank::Of(root) if by::scatter::at_once(team, blocks, mine, root));

    fn allgather(mine: Option<&'a Span>, blocks: &'a Blocks) |team| by::allgather::at_once(team, mine, blocks);

    fn alltoall(out: Option<&'a Blocks>, into: &'a Blocks) |team| by::alltoall::at_once(team, out, into);

    fn reduce(input: &'a Span, output: &'a Span, reducer: &'a Reducer, root: Rank)
    |team| matches!(root, Rank::Of(root) if by::reduce::at_once(exact(team), input, output, reducer, root));

    fn allreduce(input: &'a Span, output: &'a Span, reducer: &'a Reducer)
    |team| by::allreduce::at_once(exact(team), input, output, reducer);

    fn reduce_scatter(input: &'a Span, lengths: &'a [usize], mine: &'a Span, reducer: &'a Reducer)
    |team| by::reduce_scatter::at_once(exact(team), input, lengths, mine, reducer);

    fn scan(input: &'a Span, output: &'a Span, reducer: &'a Reducer, inclusive: bool)
    |team| by::scan::at_once(exact(team), input, output, reducer, inclusive);
}
