//! The algorithms that work over hosts, on many placements, against the reference.

use std::rc::Rc;

use weft_protocol::Lane;
use weft_simulator::{Words, until};

use super::model::Row;
use super::tests::*;
use super::{Blocks, Team, algorithms as by};
use crate::comm::Comm;
use crate::simulator::simulate;

/// How the ranks of a communicator lie on the hosts.
#[derive(Clone, Copy, Debug)]
enum Placement {
    RoundRobin,
    Blocks,
    /// In blocks, but the first host has one rank, and the second lacks one.
    UnevenBlocks,
    /// The same ranks, in no order.
    Shuffled,
}

const PLACEMENTS: [Placement; 4] =
    [Placement::RoundRobin, Placement::Blocks, Placement::UnevenBlocks, Placement::Shuffled];

impl Placement {
    /// Picks and orders the peers of a world that is dealt round to the hosts.
    fn peers(self, size: u32, hosts: u32) -> Vec<u32> {
        let is_kept = |peer: &u32| *peer < hosts || !peer.is_multiple_of(hosts) && *peer != hosts + 1;
        let is_even = matches!(self, Placement::RoundRobin | Placement::Blocks);
        let mut peers = Vec::from_iter((0..size).filter(|peer| is_even || is_kept(peer)));
        match self {
            Placement::RoundRobin => {}
            Placement::Blocks | Placement::UnevenBlocks => peers.sort_by_key(|peer| peer % hosts),
            Placement::Shuffled => peers.sort_by_key(|peer| (peer + 1).wrapping_mul(0x9e37_79b9)),
        }
        peers
    }
}

/// Runs `check` on every placement of so many hosts, with blocks of `count` words.
fn on_hosts(hosts: u32, each: u32, count: usize, check: impl AsyncFn(Team, Case)) {
    for (placement, nth) in PLACEMENTS.into_iter().zip(0..) {
        let peers = placement.peers(hosts * each, hosts);
        let seed = u64::from(nth + 4 * hosts + 64 * each) + count as u64;
        let case = Case::of(peers.len() as u32, seed, count);
        // Only one network in three has long fragments, which long data needs to be quick.
        simulate(
            hosts * each,
            hosts,
            if count > 100 { 3 * seed + 2 } else { seed },
            async |world: Rc<Comm>| {
                if peers.contains(&world.rank) {
                    let comm = world.derive(7 * Lane::COUNT, world.group.derive(peers.clone()), None);
                    comm.is_oversubscribed.set(bit(seed, 4));
                    let call = comm
                        .call(if bit(seed, 6) { Lane::NonblockingCollective } else { Lane::Collective }, 1);
                    check(comm.team(&call), case).await;
                    assert!(call.result().is_ok(), "{placement:?} on {hosts} hosts of {each}");
                }
            },
        );
    }
}

/// Runs `check` for each row that works over hosts: with short blocks on many shapes, and with the `long` cases, which
/// are hosts, ranks on each, and words.
fn for_each_row(rows: &'static [Row], long: &[(u32, u32, usize)], check: impl AsyncFn(&Row, Team, Case)) {
    let shapes = [(2, 2), (2, 7), (3, 3), (4, 4), (7, 2), (9, 4)];
    let short = shapes.into_iter().flat_map(|(hosts, each)| [0, 1, 19].map(|count| (hosts, each, count)));
    for (hosts, each, count) in short.chain(long.iter().copied()) {
        for row in rows.iter().filter(|row| row.over_hosts.is_some()) {
            on_hosts(hosts, each, count, async |team, case| check(row, team, case).await);
        }
    }
}

#[test]
fn nobody_leaves_a_barrier_over_hosts_before_everybody_has_entered() {
    let [entered, left] = [(); 2].map(|()| std::cell::Cell::new(0));
    for_each_row(by::barrier::ROWS, &[], async |row, team, case| {
        until(|| team.rank != case.root || entered.get() == case.size - 1).await;
        entered.update(|count| count + 1);
        by::barrier::by(row, team).await;
        assert_eq!(entered.get(), case.size);
        left.update(|count| (count + 1) % case.size);
        if left.get() == 0 {
            entered.set(0);
        }
    });
}

#[test]
fn rooted_algorithms_over_hosts_equal_the_reference() {
    for_each_row(
        by::bcast::ROWS,
        &[(2, 3, 30_001), (7, 3, 30_001), (23, 2, 3001)],
        async |row, team, case| {
            check_bcast(team.rank, case, async |data| by::bcast::by(row, team, data, case.root).await).await;
        },
    );
    // These have blocks that go directly, streams of several chunks, and leaders that relay.
    let long = [(3, 3, 2100), (2, 12, 1999), (35, 2, 3)];
    for_each_row(by::gather::ROWS, &long, async |row, team, case| {
        check_gather(team.rank, case, async |mine, all| {
            by::gather::by(row, team, mine, all, case.root).await
        })
        .await;
    });
    for_each_row(by::scatter::ROWS, &long, async |row, team, case| {
        check_scatter(team.rank, case, async |all, mine| {
            by::scatter::by(row, team, all, mine, case.root).await
        })
        .await;
    });
}

#[test]
fn exchanges_over_hosts_equal_the_reference() {
    for_each_row(by::allgather::ROWS, &[(2, 5, 12_001)], async |row, team, case| {
        check_allgather(team.rank, case, async |all| by::allgather::by(row, team, None, all).await).await;
    });
    for_each_row(by::alltoall::ROWS, &[(2, 8, 70), (4, 7, 2701)], async |row, team, case| {
        check_alltoall(team.rank, case, async |out, into| by::alltoall::by(row, team, out, into).await).await;
    });
}

#[test]
fn reductions_over_hosts_equal_the_reference() {
    let long = [(3, 3, 9001), (2, 4, 70_001)];
    for_each_row(by::reduce::ROWS, &long, async |row, team, case| {
        let reduce = async |a: &_, b: &_, op: &_| by::reduce::by(row, team, a, b, op, case.root).await;
        check_reduction(team.rank, case, at_root(team.rank, case), reduce).await;
    });
    for_each_row(by::allreduce::ROWS, &long, async |row, team, case| {
        let reduce = async |a: &_, b: &_, op: &_| by::allreduce::by(row, team, a, b, op).await;
        check_reduction(team.rank, case, 0..case.size, reduce).await;
    });
    for_each_row(by::scan::ROWS, &long[1..], async |row, team, case| {
        for inclusive in [true, false] {
            let scan = async |a: &_, b: &_, op: &_| by::scan::by(row, team, a, b, op, inclusive).await;
            check_reduction(team.rank, case, 0..team.rank + u32::from(inclusive), scan).await;
        }
    });
    for_each_row(by::reduce_scatter::ROWS, &[(2, 6, 1500), (3, 3, 30_001)], async |row, team, case| {
        check_reduce_scatter(row, team, Case { commutative: true, ..case }).await;
    });
}

/// Runs every row over hosts that takes uneven blocks. `count` gives the words
/// between two ranks, alike both ways.
async fn check_uneven(team: Team<'_>, case: Case, count: impl Fn(u32, u32) -> usize + Copy) {
    let over_hosts = |rows: &'static [Row]| rows.iter().filter(|row| row.over_hosts.is_some());
    let (me, ranks) = (team.rank, || 0..case.size);
    let block = |from, to| Case { count: count(from, to), ..case }.block(from, to);
    let listed = |words: &Words, to| Blocks::cut(&words.span, ranks().map(|from| 8 * count(from, to)));
    let all_for = |to| ranks().flat_map(move |from| block(from, to));
    let blank = |to| case.buffer(all_for(to).map(|_| 0));
    let own = || case.buffer(ranks().flat_map(|to| block(me, to)));
    for row in over_hosts(by::alltoall::ROWS) {
        let (out, into) = (own(), own());
        by::alltoall::by(row, team, (!case.in_place).then_some(&listed(&out, me)), &listed(&into, me)).await;
        assert!(all_for(me).eq(into.read()));
    }
    for row in over_hosts(by::scatter::ROWS) {
        let (out, mine) = (own(), case.buffer(block(case.root, me).map(|_| 0)));
        by::scatter::by(row, team, &listed(&out, me), Some(&mine.span), case.root).await;
        assert!(block(case.root, me).eq(mine.read()));
    }
    let mine = case.buffer(block(me, 0));
    for row in over_hosts(by::gather::ROWS) {
        let into = blank(0);
        by::gather::by(row, team, Some(&mine.span), &listed(&into, 0), case.root).await;
        assert!(me != case.root || all_for(0).eq(into.read()));
    }
    for row in over_hosts(by::allgather::ROWS) {
        let into = blank(0);
        by::allgather::by(row, team, Some(&mine.span), &listed(&into, 0)).await;
        assert!(all_for(0).eq(into.read()));
    }
    for row in over_hosts(by::reduce_scatter::ROWS) {
        let lengths = Vec::from_iter(ranks().map(|to| 8 * count(0, to)));
        let inputs = case.buffer(ranks().flat_map(|to| Case { count: count(0, to), ..case }.block(me, to)));
        let case = Case { count: count(0, me), commutative: true, ..case };
        let mine = case.blank(1);
        by::reduce_scatter::by(row, team, &inputs.span, &lengths, &mine.span, &case.reducer()).await;
        assert_eq!(mine.read(), case.reduced(ranks(), me));
    }
}

#[test]
fn blocks_of_any_lengths_reach_their_ranks_over_hosts() {
    for (hosts, each) in [(2, 5), (5, 3)] {
        on_hosts(hosts, each, 101, async |team, case| {
            check_uneven(team, case, |from, to| [0, 2100, 1, 0, 33][(from + to) as usize % 5]).await;
        });
    }
}

/// With so many ranks, a dense alltoall of uneven blocks is padded, and long blocks are relayed too.
#[test]
fn uneven_blocks_reach_their_ranks_on_many_hosts() {
    let dense = |from: u32, to: u32| if from + to == 150 { 2100 } else { 1 + (from ^ to) as usize % 2 };
    // One block is long enough to be worth a connection, and to be broadcast in an allgather.
    let sparse = |from: u32, to: u32| match (from + to, from * to) {
        (202, 0) => 1 << 17,
        (5 | 202, _) => 2100,
        _ => 0,
    };
    simulate(204, 34, 2, async |comm| {
        let call = comm.next_call();
        let case = Case { gaps: false, root: 0, ..Case::of(204, 1, 0) };
        check_uneven(comm.team(&call), case, dense).await;
        check_uneven(comm.team(&call), case, sparse).await;
        call.result().unwrap();
    });
}

#[test]
fn a_wrong_count_in_a_gather_over_hosts_is_reported_at_the_root() {
    simulate(6, 2, 0, async |comm| {
        let call = comm.next_call();
        let mine = Words::new(0..if comm.rank == 3 { 2 } else { 1 }, false);
        let all = Words::new([7; 6], false);
        comm.team(&call).gather(Some(&mine.span), &Blocks::Even(all.span.clone(), 8), 0).await;
        assert_eq!(call.result().is_err(), comm.rank == 0);
        assert!(comm.rank != 0 || all.read() == [0; 6]);
    });
}
