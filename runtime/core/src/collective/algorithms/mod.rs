//! The table of collective algorithms. Each has a file of its name here, which holds one function of its name with the
//! operation's arguments, and one row:
//!
//! - `needs`: the calls for which it is correct, if not all;
//! - `when`: the calls for which it is chosen. The first row that suits a call is used, so an operation's last row must
//!   take all that are left. Both conditions see a [`Shape`], which is the same on every rank;
//! - `cost`: its steps and bytes for `p` ranks, where `n` is the length of a rank's data or block. In one step a rank can
//!   send one message and receive one. The bytes are the most that any rank sends, or receives.
//!
//! The tests run every row against a reference and count its cost. An algorithm's future is boxed, so that a short call
//! stays small, unless its row says `inline`.

use super::shape::Shape;
use super::{Blocks, Team};
use crate::op::Reducer;
use crate::{Rank, Span};

const KIB: usize = 1024;

/// Returns ⌈log p⌉.
#[cfg(test)]
fn log(p: usize) -> usize {
    p.next_power_of_two().ilog2() as usize
}

/// Returns the steps of recursive doubling, where the ranks beyond a power of two add one at each end.
#[cfg(test)]
fn doubling_steps(p: usize) -> usize {
    p.ilog2() as usize + if p.is_power_of_two() { 0 } else { 2 }
}

algorithms! {
    fn barrier(team) for Shape::of(team, 0) => {
        barrier_star { when: |it| it.suits_star(), cost: |p, _| (2 * (p - 1), 0) }
        barrier_dissemination inline { when: |_| true, cost: |p, _| (log(p), 0) }
    }

    fn bcast(team, data: &Span, root: u32) for Shape::of(team, data.len()) => {
        bcast_scatter_allgather {
            when: |it| it.ranks >= 8 && it.share_reaches(|thresholds| thresholds.bcast_by_scatter),
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p)
        }
        bcast_binomial inline { when: |_| true, cost: |p, n| (log(p), n * log(p)) }
    }

    /// `mine` is `None` at a root whose block is in place.
    fn gather(team, mine: Option<&Span>, blocks: &Blocks, root: u32) for Shape::rooted(team, mine, blocks) => {
        gather_binomial {
            needs: |it| it.is_even,
            when: |it| it.ranks >= 16 && it.bytes <= KIB,
            cost: |p, n| (log(p), n * (p - 1))
        }
        gather_linear inline { when: |_| true, cost: |p, n| (p - 1, n * (p - 1)) }
    }

    /// `mine` is `None` at a root whose block stays in place.
    fn scatter(team, blocks: &Blocks, mine: Option<&Span>, root: u32) for Shape::rooted(team, mine, blocks) => {
        scatter_binomial {
            needs: |it| it.is_even,
            when: |it| it.ranks >= 16 && it.bytes <= KIB,
            cost: |p, n| (log(p), n * (p - 1))
        }
        scatter_linear inline { when: |_| true, cost: |p, n| (p - 1, n * (p - 1)) }
    }

    /// Each rank's own block is in place.
    fn allgather(team, blocks: &Blocks) for Shape::of_blocks(team, blocks) => {
        allgather_doubling inline {
            when: |it| it.ranks >= 4 && it.bytes <= 2 * KIB,
            cost: |p, n| (log(p), n * (p - 1))
        }
        allgather_ring inline { when: |_| true, cost: |p, n| (p - 1, n * (p - 1)) }
    }

    /// `out` is `None` for a call in place.
    fn alltoall(team, out: Option<&Blocks>, into: &Blocks) for Shape::exchange(team, out, into) => {
        alltoall_doubling {
            needs: |it| it.is_even,
            when: |it| it.ranks >= 16 && it.bytes <= 128,
            cost: |p, n| (log(p), (1..p).map(|distance| n * distance.count_ones() as usize).sum())
        }
        alltoall_in_place inline { needs: |it| it.is_in_place, when: |_| true, cost: |p, n| (p - 1, n * (p - 1)) }
        alltoall_direct inline { needs: |it| !it.is_in_place, when: |_| true, cost: |p, n| (p - 1, n * (p - 1)) }
    }

    /// `output` matters at the root only, where it may be `input`.
    fn reduce(team, input: &Span, output: &Span, reducer: &Reducer, root: u32)
    for Shape::reduction(team, input, reducer) => {
        reduce_ring {
            needs: |it| it.is_commutative,
            when: |it| it.ranks > 2 && it.suits_ring(),
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p)
        }
        reduce_binomial inline { when: |_| true, cost: |p, n| (log(p), n * log(p)) }
    }

    /// `output` may be `input`. Every rank gets the same bits.
    fn allreduce(team, input: &Span, output: &Span, reducer: &Reducer) for Shape::reduction(team, input, reducer) => {
        allreduce_star { when: |it| it.suits_star(), cost: |p, n| (2 * (p - 1), n * (p - 1)) }
        allreduce_ring {
            needs: |it| it.is_commutative,
            when: |it| it.suits_ring(),
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p)
        }
        allreduce_doubling inline { when: |_| true, cost: |p, n| (doubling_steps(p), n * log(p)) }
    }

    /// `lengths` are those of the ranks' blocks of `input`. `mine` may be the front of `input`.
    fn reduce_scatter(team, input: &Span, lengths: &[usize], mine: &Span, reducer: &Reducer)
    for Shape::reduction(team, input, reducer) => {
        reduce_scatter_ring {
            needs: |it| it.is_commutative,
            when: |it| it.suits_ring(),
            cost: |p, n| (p - 1, n * (p - 1))
        }
        reduce_scatter_doubling inline { when: |_| true, cost: |p, n| (doubling_steps(p), n * p * log(p)) }
    }

    /// `output` may be `input`.
    fn scan(team, input: &Span, output: &Span, reducer: &Reducer, inclusive: bool)
    for Shape::reduction(team, input, reducer) => {
        scan_doubling inline { when: |_| true, cost: |p, n| (log(p), n * log(p)) }
    }

    /// `neighbours` are the sources and the destinations. The cost is that of three of each.
    fn neighbour_alltoall(team, neighbours: &[Vec<Rank>; 2], is_grid: bool, out: &Blocks, into: &Blocks)
    for Shape::of(team, 0) => {
        neighbours_direct inline { when: |_| true, cost: |_, n| (3, 3 * n) }
    }

    /// Moves data from one rank's buffer to another's.
    fn pass(team, from: (u32, &Span), to: (u32, &Span)) for Shape::of(team, 0) => {
        pass_direct inline { when: |_| true, cost: |_, n| (1, n) }
    }
}
