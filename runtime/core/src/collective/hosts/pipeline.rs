//! Long data goes in rounds, so that one crosses the network while the hosts work on the next and on the last.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use weft_protocol::poll;

use super::cluster::Cluster;
use crate::Span;
use crate::collective::Call;
use crate::op::Reducer;

/// The most bytes of a reduction's round, which bounds its scratch memory.
const LONGEST_ROUND: usize = 2 << 20;
/// The number of rounds that hides most of the shorter stages.
const ENOUGH_ROUNDS: usize = 8;

/// Some data's length, cut into rounds.
#[derive(Clone, Copy)]
pub struct Rounds {
    /// The length of every round but the last.
    pub len: usize,
    pub count: usize,
}

impl Rounds {
    pub fn new(total: usize, longest: usize) -> Rounds {
        Rounds { len: total.min(longest), count: total.div_ceil(longest.max(1)).max(1) }
    }

    /// Cuts a reduction so that each round is long beside the steps that it takes between the hosts.
    pub fn for_reduction(cluster: Cluster, total: usize, reducer: &Reducer) -> Rounds {
        let shortest = 8 * cluster.step() * cluster.hosts.count().ilog2().max(2) as usize;
        Rounds::new(
            total,
            reducer.whole_operands((total / ENOUGH_ROUNDS).max(shortest).min(LONGEST_ROUND), total),
        )
    }

    /// Returns a round's part of a buffer, which may be empty on a rank that does not use it.
    pub fn of(self, data: &Span, round: usize) -> Span {
        let [start, end] = [round, round + 1].map(|round| data.len().min(round * self.len));
        data.slice(start..end)
    }
}

/// Takes each round through three stages. Only `across` may reach other hosts, and only the others this one, so the
/// messages between any two ranks keep one order.
pub async fn pipeline<Up, Across>(
    call: &Call<'_>,
    rounds: usize,
    up: impl AsyncFn(usize) -> Up,
    across: impl AsyncFn(usize, Up) -> Across,
    down: impl AsyncFn(usize, Across),
) {
    // A stage that waited on the stack would hold up the one beside it.
    let may_block = call.may_block.replace(call.may_block.get() && rounds == 1);
    let (mut risen, mut crossed) = (None, None);
    for tick in 0..rounds + 2 {
        let (leaving, arrived) = (risen.take(), crossed.take());
        let between_hosts = async { Some(across(tick.checked_sub(1)?, leaving?).await) };
        let within_host = async {
            if let Some(arrived) = arrived {
                down(tick - 2, arrived).await;
            }
            if tick < rounds { Some(up(tick).await) } else { None }
        };
        (crossed, risen) = join(between_hosts, within_host).await;
    }
    call.may_block.set(may_block);
}

async fn join<A, B>(first: impl Future<Output = A>, second: impl Future<Output = B>) -> (A, B) {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let (mut a, mut b) = (None, None);
    poll_fn(|context| {
        a = a.take().or_else(|| poll(first.as_mut(), context.waker()));
        b = b.take().or_else(|| poll(second.as_mut(), context.waker()));
        if a.is_none() || b.is_none() {
            return Poll::Pending;
        }
        a.take().zip(b.take()).map_or(Poll::Pending, Poll::Ready)
    })
    .await
}
