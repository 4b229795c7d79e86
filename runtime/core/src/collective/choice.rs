//! Which algorithm serves which call. Every rule uses only what all the ranks know alike.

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
const BCAST_BY_SCATTER: Rule = Rule { ranks: 8..=ANY, bytes: 32 * KIB..=usize::MAX };
const ROOTED_BY_TREE: Rule = Rule { ranks: 16..=ANY, bytes: 0..=KIB };
const ALLGATHER_BY_DOUBLING: Rule = Rule { ranks: 4..=ANY, bytes: 0..=2 * KIB };
const ALLTOALL_BY_DOUBLING: Rule = Rule { ranks: 16..=ANY, bytes: 0..=128 };
const REDUCTION_BY_RING: Rule = Rule { ranks: 2..=ANY, bytes: 8 * KIB..=usize::MAX };

impl Rule {
    #[inline(always)]
    fn holds(&self, team: Team, bytes: usize) -> bool {
        self.ranks.contains(&team.size) && self.bytes.contains(&bytes)
    }
}

// The rarer algorithms are boxed, so that the future of a short call stays small.
impl Team<'_> {
    #[inline(always)]
    fn reduces_by_ring(self, len: usize, reducer: &Reducer) -> bool {
        len >= *REDUCTION_BY_RING.bytes.start()
            && reducer.commutative
            && REDUCTION_BY_RING.holds(self, len / self.size as usize)
    }

    pub(super) async fn bcast(self, data: &Span, root: u32) {
        if BCAST_BY_SCATTER.holds(self, data.len() / self.size as usize) {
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
            if self.reduces_by_ring(input.len(), reducer) {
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
