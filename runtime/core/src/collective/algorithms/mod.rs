//! The table of collective algorithms. Each has a file of its name here, which holds one function of its name with the
//! operation's arguments, and one row:
//!
//! - `needs`: the calls for which it is correct, if not all. It sees a [`Shape`], which is the same on every rank;
//! - `cost`, for one that sends messages: its steps and bytes for `p` ranks, where `n` is the length of a rank's data or
//!   block. In one step a rank can send one message and receive one. The bytes are the most that any rank sends, or
//!   receives;
//! - `work`: what it copies or reduces beyond its rivals, as the bytes that could have been sent meanwhile;
//! - `pinned`: whether it is asked for, as by a site's threshold, or ruled out, among those that send messages;
//! - `peers`: how many ranks the busiest one reaches, if that grows faster than log `p`;
//! - `shared`, for one that works in shared memory: its time, which `model.rs` explains;
//! - `over_hosts`, for one that calls the others within each host and between the hosts: its time likewise.
//!
//! The quickest row that applies is used. The tests run every row against a reference and count its cost. An algorithm's
//! future is boxed, so that a short call stays small, unless its row says `inline`. One that works in shared memory names
//! its blocking twin after a slash.

use super::gpus::{Argument, any_on_gpu};
use super::hosts::{Cluster, RELAY_RADIX, ROUND};
use super::model::{Host, Network, Row};
use super::shape::Shape;
use super::shared::{LEAST_SHARE, MOST_READERS};
use super::{Blocks, Team};
use crate::op::Reducer;
use crate::tuning::Tuning;
use crate::{Rank, Span};
use alltoall_hosts::SHORTEST_PIECE;
use bcast_hosts::FANOUT;
use bcast_segmented::SEGMENT;

/// Returns ⌈log p⌉.
fn log(p: usize) -> usize {
    p.next_power_of_two().ilog2() as usize
}

/// Returns how many bits the numbers below `p` have together.
fn bits_below(p: usize) -> usize {
    (0..log(p)).map(|bit| (p >> (bit + 1) << bit) + (p % (2 << bit)).saturating_sub(1 << bit)).sum()
}

/// Returns the steps of recursive doubling, where the ranks beyond a power of two add one at each end.
fn doubling_steps(p: usize) -> usize {
    p.ilog2() as usize + 2 * uneven(p)
}

/// Returns one if some ranks are beyond a power of two, and otherwise zero.
fn uneven(p: usize) -> usize {
    usize::from(!p.is_power_of_two())
}

/// Returns the bytes that a rank gives away in recursive halving.
fn halves(p: usize, n: usize) -> usize {
    n - (n >> p.ilog2())
}

fn ring_threshold(shape: Shape, tuning: &Tuning) -> Option<bool> {
    shape.share_reaches(tuning.reduction_by_ring).filter(|_| shape.ranks() > 2)
}

/// Returns the time in which every rank's data goes up the tiers, in shares.
fn sweep(it: Host) -> u64 {
    let shares = |members: usize| (it.bytes / LEAST_SHARE as u64).clamp(1, members as u64);
    let read = it.tiers.iter().map(|tier| it.bytes * (tier.width as u64 - 1) / shares(tier.most_members));
    it.latency(it.depth(), 8 + 2 * it.children()) + it.bytes / 2 + read.sum::<u64>()
}

fn tree_to_all(it: Host) -> u64 {
    it.latency(2 * it.depth() - 1, it.children()) + it.bytes * (it.children() + it.depth() - 1) + it.bytes / 2
}

/// Returns the time of a gather or a scatter. It beats the linear one at any length, so ranks whose receive buffers have
/// room to spare choose alike.
fn rooted(it: Host) -> u64 {
    it.latency(0, it.ranks - 1) + it.bytes * (it.ranks - 1)
}

/// Rules out an algorithm that forwards blocks, and so cannot serve buffers with room to spare, unless it gains much.
fn few_or_long(shape: Shape, _: &Tuning) -> Option<bool> {
    (shape.ranks() < 16 || shape.bytes > 1 << 10).then_some(false)
}

fn sets_of_readers(it: Host) -> u64 {
    (it.ranks - 1).div_ceil(MOST_READERS.into())
}

/// Whether the operands may be combined host by host.
fn reduces_by_host(it: Shape) -> bool {
    it.shares_hosts() && (it.is_commutative || it.hosts().is_some_and(|hosts| hosts.are_consecutive))
}

/// Returns the time of a reduction by lanes, in which the data is copied or reduced so many times within a host.
fn by_lanes(it: Network, copies: u64) -> u64 {
    it.latency(log(it.hosts as usize) as u64, 2) + it.link(2 * it.bytes, it.narrowest).max(copies * it.bytes)
}

/// Returns the time of the hosts' meetings, in which these bytes enter a host and the busiest rank copies these.
fn by_meetings(it: Network, entering: u64, copied: u64) -> u64 {
    let rounds = it.hosts.div_ceil(it.widest);
    let (between, within) = (it.link(entering, it.widest), copied);
    // The stages overlap, but for one round of the shorter.
    let bytes = between.max(within) + (between.min(within) / rounds).min(ROUND as u64);
    it.latency(2 * rounds, 2 * rounds + 2) + bytes + it.connections(it.hosts / it.narrowest)
}

/// Returns the time of a gather or a scatter through the hosts' leaders. It has no term for the bytes, since it picks a way
/// for each block by that block's length. So it wins at any length, and ranks that know different lengths choose alike.
fn relayed(it: Network) -> u64 {
    it.latency(u64::from((it.hosts - 1).ilog(RELAY_RADIX.into())) + 1, 0)
}

fn bcast_by_lanes(it: Network) -> u64 {
    let sent = it.bytes * (it.hosts - 1).min(FANOUT.into());
    it.latency(bcast_hosts::depth(it.hosts as u32).into(), 1) + it.link(sent, it.narrowest).max(it.bytes)
}

fn alltoall_by_meetings(it: Network) -> u64 {
    let servers = (it.hosts * (it.bytes / SHORTEST_PIECE as u64).max(1)).min(it.widest);
    let own = it.ranks * it.bytes;
    by_meetings(it, own / it.hosts * (it.hosts - 1) * it.widest, 2 * own + 3 * own * it.widest / servers)
}

/// Whether an alltoall gains by meetings. A small one of uneven blocks would lose the time to learn how dense it is.
fn alltoall_meets(it: Shape) -> bool {
    // On wider hosts, pieces of one byte would overfill a round.
    let fits = it.hosts().is_some_and(|hosts| (2..=1 << 10).contains(&hosts.widest));
    fits && (it.is_even || !Cluster::of(it.team).is_small())
}

algorithms! {
    fn barrier(team) for Shape::of(team, 0) => {
        barrier_shared / barrier_shared_blocking { shared: tree_to_all }
        barrier_hosts { needs: |it| it.shares_hosts(), over_hosts: |it| by_lanes(it, 0) }
        barrier_dissemination inline { cost: |p, _| (log(p), 0) }
    }

    fn bcast(team, data: &Span, root: u32) for Shape::of(team, data.len()) => {
        bcast_shared / bcast_shared_blocking { shared: |it| it.latency(it.depth(), it.depth()) + it.bytes }
        bcast_hosts { over_hosts: bcast_by_lanes }
        bcast_binomial inline { cost: |p, n| (log(p), n * log(p)) }
        bcast_scatter_allgather {
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p),
            peers: |p| p,
            pinned: |it, tuning| it.share_reaches(tuning.bcast_by_scatter).map(|reaches| reaches && it.ranks() >= 8)
        }
        bcast_segmented {
            cost: |p, n| ((p + n.div_ceil(SEGMENT).max(1)).saturating_sub(2), n),
            work: |p, n| p.saturating_sub(2) * n.min(SEGMENT)
        }
    }

    /// `mine` is `None` at a root whose block is in place.
    fn gather(team, mine: Option<&Span>, blocks: &Blocks, root: u32) for Shape::rooted(team, mine, blocks) => {
        gather_shared / gather_shared_blocking { shared: rooted }
        gather_hosts { over_hosts: relayed }
        gather_linear inline { cost: |p, n| (p - 1, n * (p - 1)), peers: |p| p }
        gather_binomial {
            needs: |it| it.is_even,
            cost: |p, n| (log(p), n * (p - 1)),
            work: |p, n| 4 * n * p,
            pinned: few_or_long
        }
    }

    /// `mine` is `None` at a root whose block stays in place.
    fn scatter(team, blocks: &Blocks, mine: Option<&Span>, root: u32) for Shape::rooted(team, mine, blocks) => {
        scatter_shared / scatter_shared_blocking { shared: rooted }
        scatter_hosts { over_hosts: relayed }
        scatter_linear inline { cost: |p, n| (p - 1, n * (p - 1)), peers: |p| p }
        scatter_binomial {
            needs: |it| it.is_even,
            cost: |p, n| (log(p), n * (p - 1)),
            work: |p, n| 4 * n * p,
            pinned: few_or_long
        }
    }

    /// `mine` is `None` if this rank's block is in place.
    fn allgather(team, mine: Option<&Span>, blocks: &Blocks) for Shape::of_blocks(team, blocks) => {
        allgather_shared / allgather_shared_blocking {
            shared: |it| it.latency(1, it.ranks - it.idle.max(1)) + it.bytes * (it.ranks - 1)
        }
        allgather_hosts {
            needs: |it| it.shares_hosts(),
            over_hosts: |it| by_meetings(it, it.bytes * (it.ranks - it.narrowest), it.bytes * it.ranks)
        }
        allgather_leaders {
            needs: |it| it.shares_hosts() && it.bytes <= ROUND / it.ranks(),
            over_hosts: |it| it.latency(log(it.hosts as usize) as u64, 2) + 3 * it.bytes * it.ranks
        }
        allgather_ring inline { cost: |p, n| (p - 1, n * (p - 1)) }
        allgather_doubling inline { cost: |p, n| (log(p), n * (p - 1)), work: |p, n| n * p }
    }

    /// `out` is `None` for a call in place.
    fn alltoall(team, out: Option<&Blocks>, into: &Blocks) for Shape::exchange(team, out, into) => {
        alltoall_shared / alltoall_shared_blocking {
            shared: |it| it.latency(sets_of_readers(it), it.ranks - 1) + it.bytes * (it.ranks - 1)
        }
        alltoall_hosts { needs: alltoall_meets, over_hosts: alltoall_by_meetings }
        alltoall_direct inline { needs: |it| !it.is_in_place, cost: |p, n| (p - 1, n * (p - 1)), peers: |p| p }
        alltoall_in_place { needs: |it| it.is_in_place, cost: |p, n| (p - 1, n * (p - 1)), peers: |p| p }
        alltoall_doubling {
            needs: |it| it.is_even,
            cost: |p, n| (log(p), n * bits_below(p)),
            work: |p, n| 2 * (n + 256) * (p + bits_below(p)),
            pinned: few_or_long
        }
    }

    /// `output` matters at the root only, where it may be `input`.
    fn reduce(team, input: &Span, output: &Span, reducer: &Reducer, root: u32)
    for Shape::reduction(team, input, reducer) => {
        reduce_shared_tree / reduce_shared_tree_blocking {
            shared: |it| it.latency(it.depth(), it.children()) + it.bytes * (it.children() / it.sharing).max(it.children().min(2))
        }
        reduce_shared / reduce_shared_blocking {
            needs: |it| it.bytes > 0,
            shared: |it| sweep(it) + it.latency(1, it.ranks) + it.bytes
        }
        reduce_hosts { needs: reduces_by_host, over_hosts: |it| by_lanes(it, 2) }
        reduce_binomial { cost: |p, n| (log(p), n * log(p)), work: |p, n| n * log(p) / 2 }
        reduce_ring {
            needs: |it| it.is_commutative,
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p),
            work: |_, n| n / 4,
            peers: |p| p,
            pinned: ring_threshold
        }
        reduce_halving {
            needs: |it| it.is_commutative,
            cost: |p, n| (2 * (p.ilog2() as usize + uneven(p)), 2 * halves(p, n) + n * uneven(p)),
            work: |p, n| n * (1 + uneven(p)) / 4
        }
    }

    /// `output` may be `input`. Every rank gets the same bits.
    fn allreduce(team, input: &Span, output: &Span, reducer: &Reducer) for Shape::reduction(team, input, reducer) => {
        allreduce_shared_tree / allreduce_shared_tree_blocking { shared: tree_to_all }
        allreduce_shared / allreduce_shared_blocking {
            needs: |it| it.bytes > 0,
            shared: |it| 2 * sweep(it) - it.bytes / 2
        }
        allreduce_hosts { needs: reduces_by_host, over_hosts: |it| by_lanes(it, 3) }
        allreduce_doubling inline {
            cost: |p, n| (doubling_steps(p), n * log(p)),
            work: |p, n| n * (log(p) + uneven(p)) / 2
        }
        allreduce_ring {
            needs: |it| it.is_commutative,
            cost: |p, n| (2 * (p - 1), 2 * (p - 1) * n / p),
            work: |_, n| n / 2,
            pinned: ring_threshold
        }
        allreduce_halving {
            needs: |it| it.is_commutative,
            cost: |p, n| (2 * (p.ilog2() as usize + uneven(p)), 2 * halves(p, n) + n * uneven(p)),
            work: |p, n| n / 2 + n * uneven(p)
        }
    }

    /// `lengths` are those of the ranks' blocks of `input`. `mine` may be the front of `input`.
    fn reduce_scatter(team, input: &Span, lengths: &[usize], mine: &Span, reducer: &Reducer)
    for Shape::reduction(team, input, reducer) => {
        reduce_scatter_shared_direct / reduce_scatter_shared_direct_blocking {
            needs: |it| it.has_round_operands,
            // Every rank's blocks leave its cache, where a sweep sends each cache's sum.
            shared: |it| it.latency(sets_of_readers(it), it.ranks - 1) + it.bytes * (it.ranks - 1) / it.ranks * it.depth()
        }
        reduce_scatter_shared / reduce_scatter_shared_blocking { shared: sweep }
        reduce_scatter_hosts {
            needs: |it| it.shares_hosts() && it.is_commutative,
            over_hosts: |it| by_meetings(it, it.bytes, 2 * it.bytes)
        }
        reduce_scatter_ring {
            needs: |it| it.is_commutative,
            cost: |p, n| (p - 1, n - n / p),
            work: |_, n| n / 4,
            pinned: ring_threshold
        }
        reduce_scatter_halving {
            needs: |it| it.is_commutative,
            cost: |p, n| (doubling_steps(p), n - n / p + 3 * n * uneven(p) / 2),
            work: |_, n| n / 4
        }
        reduce_scatter_doubling { cost: |p, n| (doubling_steps(p), n * log(p)), work: |p, n| n * log(p) / 2 }
    }

    /// `output` may be `input`.
    fn scan(team, input: &Span, output: &Span, reducer: &Reducer, inclusive: bool)
    for Shape::reduction(team, input, reducer) => {
        scan_shared / scan_shared_blocking { shared: |it| it.latency(2, 2 * it.ranks) + 2 * it.bytes }
        scan_hosts {
            needs: |it| it.shares_hosts() && it.hosts().is_some_and(|hosts| hosts.are_consecutive),
            over_hosts: |it| it.latency(log(it.hosts as usize) as u64, 3) + it.bytes * (5 + log(it.hosts as usize) as u64)
        }
        scan_doubling inline { cost: |p, n| (log(p), n * log(p)), work: |p, n| n * log(p) / 2 }
    }

    /// `neighbours` are the sources and the destinations. The cost is that of three of each.
    fn neighbour_alltoall(team, neighbours: &[Vec<Rank>; 2], is_grid: bool, out: &Blocks, into: &Blocks)
    for Shape::of(team, 0).by_messages() => {
        neighbours_direct inline { cost: |_, n| (3, 3 * n) }
    }

    /// Moves data from one rank's buffer to another's.
    fn pass(team, from: (u32, &Span), to: (u32, &Span)) for Shape::of(team, 0).by_messages() => {
        pass_direct inline { cost: |_, n| (1, n) }
    }
}
