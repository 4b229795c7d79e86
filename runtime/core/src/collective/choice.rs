//! Which algorithm serves which call. Every rule uses only what all the ranks know alike.

use weft_settings::{BCAST_BY_SCATTER_FROM, Invalid, REDUCE_BY_RING_FROM};

use super::algorithms as by;
use super::{Blocks, Team};
use crate::Span;
use crate::op::Reducer;

/// A range of team sizes and of bytes.
struct Rule {
    ranks: std::ops::RangeInclusive<u32>,
    bytes: std::ops::RangeInclusive<usize>,
}

const ANY: u32 = u32::MAX;
const KIB: usize = 1024;

// Bytes are those of one rank's block. Where no rule holds, the operation's first algorithm is used.
const ROOTED_BY_TREE: Rule = Rule { ranks: 16..=ANY, bytes: 0..=KIB };
const CROWD_BY_STAR: Rule = Rule { ranks: 3..=64, bytes: 0..=KIB };
const ALLGATHER_BY_DOUBLING: Rule = Rule { ranks: 4..=ANY, bytes: 0..=2 * KIB };
const ALLTOALL_BY_DOUBLING: Rule = Rule { ranks: 16..=ANY, bytes: 0..=128 };
const BCAST_BY_SCATTER_FROM_RANKS: u32 = 8;
/// Between two ranks doubling sends no more than a ring does, and in one step, though it has twice as much to reduce.
const PAIR_BY_DOUBLING_UP_TO: usize = 1024 * KIB;

/// The bytes of a rank's share from which two algorithms are used. A site can tune them.
#[derive(Clone, Copy)]
pub struct Thresholds {
    bcast_by_scatter: usize,
    reduction_by_ring: usize,
}

impl Thresholds {
    /// The least that the settings allow.
    const LEAST: usize = KIB;
    /// Another world may have been started with other settings.
    const BETWEEN_WORLDS: Thresholds = Thresholds { bcast_by_scatter: 32 * KIB, reduction_by_ring: 8 * KIB };

    pub fn from_settings() -> Result<Thresholds, Invalid> {
        Ok(Thresholds {
            bcast_by_scatter: BCAST_BY_SCATTER_FROM.number()?.unwrap_or(Thresholds::LEAST),
            reduction_by_ring: REDUCE_BY_RING_FROM.number()?.unwrap_or(Thresholds::LEAST),
        })
    }
}

impl Rule {
    #[inline(always)]
    fn holds(&self, team: Team, bytes: usize) -> bool {
        self.ranks.contains(&team.size) && self.bytes.contains(&bytes)
    }
}

// The rarer algorithms are boxed, so that the future of a short call stays small.
impl Team<'_> {
    /// Whether each rank's share of `len` bytes reaches a threshold.
    #[inline(always)]
    fn shares_reach(self, len: usize, threshold: fn(Thresholds) -> usize) -> bool {
        let engine = self.call.engine;
        len >= Thresholds::LEAST * self.size as usize && {
            let is_one_world = self.group.peers().all(|peer| peer < engine.size);
            len / self.size as usize
                >= threshold(if is_one_world { engine.thresholds } else { Thresholds::BETWEEN_WORLDS })
        }
    }

    #[inline(always)]
    fn reduces_by_ring(self, len: usize, reducer: &Reducer) -> bool {
        (self.size > 2 || self.size == 2 && len > PAIR_BY_DOUBLING_UP_TO)
            && reducer.commutative
            && self.shares_reach(len, |it| it.reduction_by_ring)
    }

    /// Whether all its members are on one host, and share its processors.
    #[inline(always)]
    fn meets_in_star(self, len: usize) -> bool {
        self.call.is_oversubscribed
            && CROWD_BY_STAR.holds(self, len)
            && self.group.peers().all(|peer| self.call.engine.neighbours.binary_search(&peer).is_ok())
    }

    #[inline(always)]
    pub(super) async fn barrier(self) {
        if self.meets_in_star(0) {
            Box::pin(by::allreduce_star(self, &Span::EMPTY, &Span::EMPTY, &Reducer::NOTHING)).await;
        } else {
            by::barrier_dissemination(self).await;
        }
    }

    pub(super) async fn bcast(self, data: &Span, root: u32) {
        if self.size >= BCAST_BY_SCATTER_FROM_RANKS && self.shares_reach(data.len(), |it| it.bcast_by_scatter)
        {
            let shares = Blocks::shares(data, 1, self.size);
            Box::pin(async {
                by::scatter_linear(
                    self,
                    &shares,
                    (self.rank != root).then(|| shares.get(self.rank)).as_ref(),
                    root,
                )
                .await;
                by::allgather_ring(self, &shares).await;
            })
            .await;
        } else {
            by::bcast_binomial(self, data, root).await;
        }
    }

    /// `mine` is `None` at a root whose block is in place.
    pub(super) async fn gather(self, mine: Option<&Span>, blocks: &Blocks, root: u32) {
        if blocks.is_even() && ROOTED_BY_TREE.holds(self, mine.map_or(blocks.len_of(0), Span::len)) {
            by::gather_binomial(self, mine, blocks, root).await;
        } else {
            by::gather_linear(self, mine, blocks, root).await;
        }
    }

    pub(super) async fn scatter(self, blocks: &Blocks, mine: Option<&Span>, root: u32) {
        if blocks.is_even() && ROOTED_BY_TREE.holds(self, mine.map_or(blocks.len_of(0), Span::len)) {
            by::scatter_binomial(self, blocks, mine, root).await;
        } else {
            by::scatter_linear(self, blocks, mine, root).await;
        }
    }

    /// Each rank's own block is in place.
    pub(crate) async fn allgather(self, blocks: &Blocks) {
        if ALLGATHER_BY_DOUBLING.holds(self, blocks.total() / self.size as usize) {
            by::allgather_doubling(self, blocks).await;
        } else {
            by::allgather_ring(self, blocks).await;
        }
    }

    pub(crate) async fn alltoall(self, out: Option<&Blocks>, into: &Blocks) {
        match out {
            _ if into.is_even() && ALLTOALL_BY_DOUBLING.holds(self, into.len_of(0)) => {
                Box::pin(by::alltoall_doubling(self, out.unwrap_or(into), into)).await;
            }
            Some(out) => by::alltoall_direct(self, out, into).await,
            None => by::alltoall_in_place(self, into).await,
        }
    }

    /// `output` matters at the root only, where it may be `input`.
    pub(super) async fn reduce(self, input: &Span, output: &Span, reducer: &Reducer, root: u32) {
        if self.size > 2 && self.reduces_by_ring(input.len(), reducer) {
            let whole =
                if self.rank == root { output.clone() } else { self.scratch_beside(input, input.len()) };
            let [inputs, outputs] = [input, &whole].map(|span| Blocks::shares(span, reducer.unit, self.size));
            let mine = outputs.get(self.rank);
            Box::pin(async {
                by::reduce_scatter_ring(self, &inputs, &mine, reducer).await;
                by::gather_linear(self, (self.rank != root).then_some(&mine), &outputs, root).await;
            })
            .await;
        } else {
            by::reduce_binomial(self, input, output, reducer, root).await;
        }
    }

    /// Its future is inlined, since each level is entered again when a message comes.
    #[expect(clippy::manual_async_fn, reason = "an attribute on an async fn does not reach its future")]
    #[inline(always)]
    pub(super) fn allreduce(
        self,
        input: &Span,
        output: &Span,
        reducer: &Reducer,
    ) -> impl Future<Output = ()> {
        #[inline(always)]
        async move {
            if self.meets_in_star(input.len()) {
                Box::pin(by::allreduce_star(self, input, output, reducer)).await;
            } else if self.reduces_by_ring(input.len(), reducer) {
                Box::pin(async {
                    let [inputs, outputs] =
                        [input, output].map(|span| Blocks::shares(span, reducer.unit, self.size));
                    by::reduce_scatter_ring(self, &inputs, &outputs.get(self.rank), reducer).await;
                    by::allgather_ring(self, &outputs).await;
                })
                .await;
            } else {
                by::allreduce_doubling(self, input, output, reducer).await;
            }
        }
    }

    /// `mine` may be the front of `input`.
    pub(super) async fn reduce_scatter(
        self,
        input: &Span,
        lengths: &[usize],
        mine: &Span,
        reducer: &Reducer,
    ) {
        if self.reduces_by_ring(input.len(), reducer) {
            let result = self.scratch_beside(input, mine.len());
            by::reduce_scatter_ring(self, &Blocks::cut(input, lengths.iter().copied()), &result, reducer)
                .await;
            mine.copy_from(&result);
        } else {
            let whole = self.scratch_beside(input, input.len());
            by::allreduce_doubling(self, input, &whole, reducer).await;
            let start = lengths[..self.rank as usize].iter().sum();
            mine.copy_from(&whole.slice(start..whole.len()));
        }
    }
}
