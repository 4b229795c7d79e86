//! Every algorithm, and every operation on top of them, against a plain reference.

use std::rc::Rc;

use weft_protocol::Lane;
use weft_simulator::{Words, until, user_function};
use weft_transport::Key;

use super::model::Row;
use super::shape::Shape;
use super::{Blocks, Team, algorithms as by, operations};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};
use crate::simulator::{Hosts, simulate, simulate_on};
use crate::{Group, Rank, Span};

/// What varies from run to run.
#[derive(Clone, Copy)]
pub(super) struct Case {
    pub size: u32,
    pub root: u32,
    /// The words in a block.
    pub count: usize,
    pub gaps: bool,
    pub in_place: bool,
    pub commutative: bool,
}

fn word(from: u32, to: u32, position: usize) -> u64 {
    (u64::from(from) << 40 | u64::from(to) << 20 | position as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15)
        | 1 << 32
}

/// Composes the maps x → high·x + low, which is associative and not commutative.
fn compose(left: u64, right: u64) -> u64 {
    let [high, low] = [left >> 32, left].map(|half| (half as u32).wrapping_mul((right >> 32) as u32));
    u64::from(high) << 32 | u64::from(low.wrapping_add(right as u32))
}

/// Draws one of several independent bits from a seed.
pub(super) fn bit(seed: u64, position: u32) -> bool {
    (seed.wrapping_mul(0x2545_f491_4f6c_dd1d) >> (40 + position)) & 1 == 1
}

impl Case {
    pub fn of(size: u32, seed: u64, count: usize) -> Case {
        let [gaps, in_place, commutative] = [0, 1, 2].map(|position| bit(seed, position));
        Case { size, root: (seed as u32 * 7 + 3) % size, count, gaps, in_place, commutative }
    }

    pub fn block(self, from: u32, to: u32) -> impl Iterator<Item = u64> {
        (0..self.count).map(move |position| word(from, to, position))
    }

    pub fn buffer(self, words: impl IntoIterator<Item = u64>) -> Words {
        Words::new(words, self.gaps)
    }

    pub fn blank(self, blocks: u32) -> Words {
        self.buffer(vec![0; self.count * blocks as usize])
    }

    fn blocks(self, words: &Words) -> Blocks {
        Blocks::Even(words.span.clone(), 8 * self.count)
    }

    pub fn reducer(self) -> Reducer {
        let function = match self.commutative {
            true => Function::Builtin(Builtin::Sum),
            false => Function::User { function: user_function(compose), commutative: false },
        };
        Reducer::new(&Op::new(function), &Datatype::named("MPI_UINT64_T").unwrap()).unwrap()
    }

    /// Reduces the blocks that these ranks have for `to`.
    pub fn reduced(self, ranks: std::ops::Range<u32>, to: u32) -> Vec<u64> {
        let combine = if self.commutative { u64::wrapping_add } else { compose };
        (0..self.count)
            .filter_map(|at| ranks.clone().map(|from| word(from, to, at)).reduce(combine))
            .collect()
    }

    /// Makes the input and the output of a reduction.
    fn operands(self, rank: u32) -> (Rc<Words>, Rc<Words>) {
        let input = Rc::new(self.buffer(self.block(rank, 0)));
        (input.clone(), if self.in_place { input } else { Rc::new(self.blank(1)) })
    }
}

/// Runs `check` once. With `is_shared`, the ranks have one host's boards.
fn run(size: u32, seed: u64, count: usize, is_shared: bool, check: &impl AsyncFn(Team, &Comm, Case)) {
    let (case, bit) = (Case::of(size, seed, count), |position| bit(seed, position));
    let program = async |comm: Rc<Comm>| {
        comm.is_oversubscribed.set(bit(4));
        // Another call's posts take some of the slots, or most of the pool.
        let boards =
            comm.engine.messaging.borrow().links.boards().filter(|_| bit(5) && comm.rank % 3 < 2).cloned();
        let clog = |round| {
            let key = Key::new(u64::MAX, 0, round, 1, false);
            boards.as_ref()?.draft(key, if comm.rank.is_multiple_of(3) { 0 } else { 16 << 10 }, false).ok()
        };
        let _drafts = Vec::from_iter((0..64).step_by(2).filter_map(clog));
        let call = comm.call(if bit(6) { Lane::NonblockingCollective } else { Lane::Collective }, 1 + seed);
        check(comm.team(&call), &comm, case).await;
        call.result().unwrap();
    };
    match is_shared {
        true => simulate_on(&Hosts::seeded(size, 1, seed), seed, program),
        false => simulate(size, [1, 3][usize::from(bit(3))], seed, program),
    };
}

/// Returns the size of the large runs. `make test-costs` asks for a larger one than suits the edit loop.
fn largest_size() -> u32 {
    std::env::var("WEFT_TEST_RANKS").map_or(200, |size| size.parse().unwrap())
}

/// Runs `check` for each row that knows nothing of hosts, at every small size and at a large one.
fn for_each_row(rows: &'static [Row], check: impl AsyncFn(&Row, Team, Case)) {
    for row in rows.iter().filter(|row| row.over_hosts.is_none()) {
        let check = async |team: Team<'_>, _: &Comm, case: Case| {
            let unordered = Shape { is_commutative: false, ..Shape::of(team, 1).by_messages() };
            let commutative = case.commutative || !row.applies(unordered);
            check(row, team, Case { commutative, ..case }).await;
        };
        let is_shared = row.cost.is_none();
        for size in (1..=17).chain([64]) {
            (0..8).for_each(|seed| {
                run(size, seed + 8 * u64::from(size), [0, 1, 3, 40][seed as usize % 4], is_shared, &check)
            });
        }
        run(largest_size(), 5, 1, is_shared, &check);
        // These take several shares, and then several rounds or segments.
        if is_shared || row.name.ends_with("segmented") {
            for (size, count, seeds) in [(19, 700, 4), (2, 40_001, 4), (5, 17_001, 6)] {
                (0..seeds).for_each(|seed| run(size, seed + 8 * u64::from(size), count, is_shared, &check));
            }
        }
    }
}

/// Runs `check` with blocks on both sides of each threshold in the table of choices.
fn through_every_choice(check: impl AsyncFn(Team, &Comm, Case)) {
    for size in [1, 2, 3, 6, 16, 17] {
        (0..16)
            .for_each(|seed| run(size, 3 * seed + 2, [1, 20, 300, 1100][seed as usize % 4], false, &check));
    }
}

pub(super) async fn check_bcast(rank: u32, case: Case, bcast: impl AsyncFnOnce(&Span)) {
    let data = case.buffer(case.block(rank, 0));
    bcast(&data.span).await;
    assert!(case.block(case.root, 0).eq(data.read()));
}

pub(super) async fn check_gather(rank: u32, case: Case, gather: impl AsyncFnOnce(Option<&Span>, &Blocks)) {
    let (mine, is_root) = (case.buffer(case.block(rank, 0)), rank == case.root);
    let all = case.blank(if is_root { case.size } else { 0 });
    let blocks = if is_root { case.blocks(&all) } else { Blocks::unused(true) };
    let in_place = is_root && case.in_place;
    if in_place {
        blocks.get(rank).copy_from(&mine.span);
    }
    gather((!in_place).then_some(&mine.span), &blocks).await;
    assert!(!is_root || (0..case.size).flat_map(|from| case.block(from, 0)).eq(all.read()));
}

pub(super) async fn check_scatter(rank: u32, case: Case, scatter: impl AsyncFnOnce(&Blocks, Option<&Span>)) {
    let (mine, is_root) = (case.blank(1), rank == case.root);
    let all = case.buffer((0..if is_root { case.size } else { 0 }).flat_map(|to| case.block(rank, to)));
    let in_place = is_root && case.in_place;
    scatter(
        &if is_root { case.blocks(&all) } else { Blocks::unused(true) },
        (!in_place).then_some(&mine.span),
    )
    .await;
    assert!(in_place || case.block(case.root, rank).eq(mine.read()));
}

pub(super) async fn check_allgather(rank: u32, case: Case, allgather: impl AsyncFnOnce(&Blocks)) {
    let all = case.blank(case.size);
    case.blocks(&all).get(rank).copy_from(&case.buffer(case.block(rank, 0)).span);
    allgather(&case.blocks(&all)).await;
    assert!((0..case.size).flat_map(|from| case.block(from, 0)).eq(all.read()));
}

pub(super) async fn check_alltoall(
    rank: u32,
    case: Case,
    alltoall: impl AsyncFnOnce(Option<&Blocks>, &Blocks),
) {
    let [out, into] = [(); 2].map(|()| case.buffer((0..case.size).flat_map(|to| case.block(rank, to))));
    alltoall((!case.in_place).then_some(&case.blocks(&out)), &case.blocks(&into)).await;
    assert!((0..case.size).flat_map(|from| case.block(from, rank)).eq(into.read()));
}

/// Checks that the result is that of `ranks`, unless there are none.
pub(super) async fn check_reduction(
    rank: u32,
    case: Case,
    ranks: std::ops::Range<u32>,
    reduce: impl AsyncFnOnce(&Span, &Span, &Reducer),
) {
    let (input, output) = case.operands(rank);
    reduce(&input.span, &output.span, &case.reducer()).await;
    assert!(ranks.is_empty() || output.read() == case.reduced(ranks, 0));
    assert!(case.in_place || case.block(rank, 0).eq(input.read()), "the input was changed");
}

pub(super) async fn check_reduce_scatter(row: &Row, team: Team<'_>, case: Case) {
    let inputs = case.buffer((0..case.size).flat_map(|to| case.block(team.rank, to)));
    let apart = case.blank(1);
    let mine = if case.in_place { case.blocks(&inputs).get(0) } else { apart.span.clone() };
    let lengths = vec![8 * case.count; case.size as usize];
    by::reduce_scatter::by(row, team, &inputs.span, &lengths, &mine, &case.reducer()).await;
    apart.span.copy_from(&mine);
    assert_eq!(apart.read(), case.reduced(0..case.size, team.rank));
}

pub(super) fn at_root(rank: u32, case: Case) -> std::ops::Range<u32> {
    0..if rank == case.root { case.size } else { 0 }
}

#[test]
fn nobody_leaves_a_barrier_before_everybody_has_entered() {
    let forms = || by::barrier::ROWS.iter().map(|row| (Some(row), 1)).chain([(None, 1), (None, 3)]);
    for (size, (row, hosts)) in
        (1..=17).chain([64, largest_size()]).flat_map(|size| forms().map(move |form| (size, form)))
    {
        let entered = std::cell::Cell::new(0);
        simulate(size, hosts, size.into(), async |comm| {
            until(|| comm.rank != size / 2 || entered.get() == size - 1).await;
            entered.update(|count| count + 1);
            let call = comm.next_call();
            match row {
                Some(row) => by::barrier::by(row, comm.team(&call)).await,
                None => operations::barrier(&call, &comm).await,
            }
            assert_eq!(entered.get(), size);
        });
    }
}

#[test]
fn rooted_algorithms_equal_the_reference() {
    for_each_row(by::bcast::ROWS, async |row, team, case| {
        check_bcast(team.rank, case, async |data| by::bcast::by(row, team, data, case.root).await).await;
    });
    for_each_row(by::gather::ROWS, async |row, team, case| {
        check_gather(team.rank, case, async |mine, all| {
            by::gather::by(row, team, mine, all, case.root).await
        })
        .await;
    });
    for_each_row(by::scatter::ROWS, async |row, team, case| {
        check_scatter(team.rank, case, async |all, mine| {
            by::scatter::by(row, team, all, mine, case.root).await
        })
        .await;
    });
}

#[test]
fn allgather_algorithms_equal_the_reference() {
    for_each_row(by::allgather::ROWS, async |row, team, case| {
        check_allgather(team.rank, case, async |all| by::allgather::by(row, team, None, all).await).await;
    });
}

#[test]
fn alltoall_algorithms_equal_the_reference() {
    for_each_row(by::alltoall::ROWS, async |row, team, case| {
        let suits = |is_in_place| row.applies(Shape { is_in_place, ..Shape::of(team, 0) });
        let case =
            Case { in_place: if suits(case.in_place) { case.in_place } else { !case.in_place }, ..case };
        check_alltoall(team.rank, case, async |out, into| by::alltoall::by(row, team, out, into).await).await;
    });
}

#[test]
fn reduction_algorithms_equal_the_reference() {
    for_each_row(by::reduce::ROWS, async |row, team, case| {
        let reduce = async |a: &_, b: &_, op: &_| by::reduce::by(row, team, a, b, op, case.root).await;
        check_reduction(team.rank, case, at_root(team.rank, case), reduce).await;
    });
    for_each_row(by::allreduce::ROWS, async |row, team, case| {
        check_reduction(team.rank, case, 0..case.size, async |a, b, op| {
            by::allreduce::by(row, team, a, b, op).await
        })
        .await;
    });
    for_each_row(by::scan::ROWS, async |row, team, case| {
        for inclusive in [true, false] {
            let scan = async |a: &_, b: &_, op: &_| by::scan::by(row, team, a, b, op, inclusive).await;
            check_reduction(team.rank, case, 0..team.rank + u32::from(inclusive), scan).await;
        }
    });
}

#[test]
fn reduce_scatter_algorithms_equal_the_reference() {
    for_each_row(by::reduce_scatter::ROWS, async |row, team, case| {
        check_reduce_scatter(row, team, case).await;
    });
}

#[test]
fn neighbours_on_a_ring_of_any_length_get_each_others_facing_blocks() {
    for_each_row(by::neighbour_alltoall::ROWS, async |row, team, case| {
        let ranks = [team.before(team.rank, 1), team.after(team.rank, 1)];
        let (out, into) = (case.buffer((0..2).flat_map(|side| case.block(team.rank, side))), case.blank(2));
        let neighbours = [(); 2].map(|()| ranks.map(Rank::Of).into());
        by::neighbour_alltoall::by(row, team, &neighbours, true, &case.blocks(&out), &case.blocks(&into))
            .await;
        assert!(case.block(ranks[0], 1).chain(case.block(ranks[1], 0)).eq(into.read()));
    });
}

#[test]
fn operations_equal_the_reference_on_one_host_and_on_several() {
    through_every_choice(async |team, comm, case| {
        let (call, rank, root) = (team.call, team.rank, Rank::Of(case.root));
        check_gather(rank, case, async |mine, all| operations::gather(call, comm, mine, all, root).await)
            .await;
        check_scatter(rank, case, async |all, mine| operations::scatter(call, comm, all, mine, root).await)
            .await;
        check_allgather(rank, case, async |all| operations::allgather(call, comm, None, all).await).await;
        check_alltoall(rank, case, async |out, into| operations::alltoall(call, comm, out, into).await).await;

        let (inputs, mine) = (case.buffer((0..case.size).flat_map(|to| case.block(rank, to))), case.blank(1));
        let lengths = vec![8 * case.count; case.size as usize];
        operations::reduce_scatter(call, comm, &inputs.span, &lengths, &mine.span, &case.reducer()).await;
        assert_eq!(mine.read(), case.reduced(0..case.size, rank));

        // These choose by each rank's share of the whole.
        let case = Case { count: case.count * case.size as usize + 1, ..case };
        check_reduction(rank, case, at_root(rank, case), async |a, b, op| {
            operations::reduce(call, comm, a, b, op, root).await
        })
        .await;
        check_reduction(rank, case, 0..case.size, async |a, b, op| {
            operations::allreduce(call, comm, a, b, op).await
        })
        .await;
        check_bcast(rank, Case { count: 4 * case.count, ..case }, async |data| {
            operations::bcast(call, comm, data, root).await
        })
        .await;
    });
}

#[test]
fn each_side_of_an_intercommunicator_gets_the_other_sides_data() {
    through_every_choice(async |team, world, case| {
        if case.size == 1 {
            return;
        }
        let (call, me, is_low) = (team.call, team.rank, team.rank <= case.size / 3);
        let (low, high) = (0..case.size / 3 + 1, case.size / 3 + 1..case.size);
        let (ours, theirs) = if is_low { (low, high) } else { (high, low) };
        let [local, remote] = [&ours, &theirs].map(|peers| Group::consecutive(peers.clone(), None));
        let comm = &*world.derive(0, local, Some(remote));
        let case = Case { root: 0, in_place: false, ..case };
        let root = if !is_low {
            Rank::Of(0)
        } else if me == 0 {
            Rank::Root
        } else {
            Rank::Null
        };

        let (mine, all) = (case.buffer(case.block(me, 0)), case.blank(theirs.len() as u32));
        operations::allgather(call, comm, Some(&mine.span), &case.blocks(&all)).await;
        assert!(theirs.clone().flat_map(|from| case.block(from, 0)).eq(all.read()));
        let out = case.buffer(theirs.clone().flat_map(|to| case.block(me, to)));
        operations::alltoall(call, comm, Some(&case.blocks(&out)), &case.blocks(&all)).await;
        assert!(theirs.clone().flat_map(|from| case.block(from, me)).eq(all.read()));
        operations::gather(call, comm, Some(&mine.span), &case.blocks(&all), root).await;
        assert!(me != 0 || theirs.clone().flat_map(|from| case.block(from, 0)).eq(all.read()));
        operations::scatter(call, comm, &case.blocks(&out), Some(&mine.span), root).await;
        assert!(is_low || case.block(0, me).eq(mine.read()));
        operations::bcast(call, comm, &mine.span, root).await;
        assert!(is_low || case.block(0, 0).eq(mine.read()));
        check_reduction(me, case, theirs.clone(), async |a, b, op| {
            operations::allreduce(call, comm, a, b, op).await
        })
        .await;
        let at_root = if me == 0 { theirs } else { 0..0 };
        check_reduction(me, case, at_root, async |a, b, op| {
            operations::reduce(call, comm, a, b, op, root).await
        })
        .await;
    });
}

#[test]
fn a_floating_point_allreduce_gives_the_same_bits_on_every_rank_and_in_every_order_of_delivery() {
    for (size, hosts, count) in [(7, 1, 5), (7, 3, 5), (6, 1, 7000), (12, 3, 7000)] {
        let run = |seed| {
            simulate_on(&Hosts::seeded(size, hosts, 7), seed, async |comm| {
                let terms = (0..count).map(|at| {
                    (word(comm.rank, 0, at) as i64 as f64 * 10f64.powi(comm.rank as i32 % 5)).to_bits()
                });
                let sum = Words::new(terms, false);
                let reducer = Reducer::new(
                    &Op::new(Function::Builtin(Builtin::Sum)),
                    &Datatype::named("MPI_DOUBLE").unwrap(),
                );
                operations::allreduce(&comm.next_call(), &comm, &sum.span, &sum.span, &reducer.unwrap())
                    .await;
                sum.read()
            })
        };
        let results: Vec<_> = (0..4).flat_map(run).collect();
        assert!(results.iter().all(|result| *result == results[0]));
    }
}

#[test]
fn blocks_of_any_lengths_reach_their_ranks_in_shared_memory() {
    for (size, seed) in [2, 3, 18].into_iter().flat_map(|size| (0..4).map(move |seed| (size, seed))) {
        run(size, seed + u64::from(size), 0, true, &async |team: Team<'_>, _: &Comm, case: Case| {
            let (me, ranks) = (team.rank, || 0..size);
            let count = |from: u32, to: u32| {
                [0, 9000 / size as usize, 1, 40_000 / size as usize, 33]
                    [(from + to + seed as u32) as usize % 5]
            };
            let block = |from, to| Case { count: count(from, to), ..case }.block(from, to);
            let listed =
                |words: &Words, to| Blocks::cut(&words.span, ranks().map(|from| 8 * count(from, to)));
            let all_for = |to| ranks().flat_map(move |from| block(from, to));
            let blank = |to| case.buffer(all_for(to).map(|_| 0));
            let out = case.buffer(ranks().flat_map(|to| block(me, to)));

            let into = blank(me);
            by::alltoall::by(&by::alltoall::ROWS[0], team, Some(&listed(&out, me)), &listed(&into, me)).await;
            assert!(all_for(me).eq(into.read()));
            let mine = case.buffer(block(case.root, me).map(|_| 0));
            by::scatter::by(&by::scatter::ROWS[0], team, &listed(&out, me), Some(&mine.span), case.root)
                .await;
            assert!(block(case.root, me).eq(mine.read()));
            let (mine, into) = (case.buffer(block(me, 0)), blank(0));
            by::gather::by(&by::gather::ROWS[0], team, Some(&mine.span), &listed(&into, 0), case.root).await;
            assert!(me != case.root || all_for(0).eq(into.read()));
            let into = blank(0);
            listed(&into, 0).get(me).copy_from(&mine.span);
            by::allgather::by(&by::allgather::ROWS[0], team, None, &listed(&into, 0)).await;
            assert!(all_for(0).eq(into.read()));

            let case = Case { commutative: true, ..case };
            let lengths = Vec::from_iter(ranks().map(|to| 8 * count(0, to)));
            for row in by::reduce_scatter::ROWS {
                let inputs =
                    case.buffer(ranks().flat_map(|to| Case { count: count(0, to), ..case }.block(me, to)));
                let case = Case { count: count(0, me), ..case };
                let apart = case.blank(1);
                let mine =
                    if case.in_place { inputs.span.slice(0..8 * case.count) } else { apart.span.clone() };
                by::reduce_scatter::by(row, team, &inputs.span, &lengths, &mine, &case.reducer()).await;
                apart.span.copy_from(&mine);
                assert_eq!(apart.read(), case.reduced(ranks(), me), "{}", row.name);
            }
        });
    }
}

#[test]
fn a_root_that_runs_ahead_waits_for_its_readers_and_for_no_other_communicator() {
    simulate_on(&Hosts::seeded(3, 1, 0), 0, async |world| {
        let other = world.derive(7 * Lane::COUNT, world.group.clone(), None);
        let bcast = async |comm: &Comm, number: u64| {
            let data = Words::new([if comm.rank == 0 { number } else { 0 }], false);
            operations::bcast(&comm.next_call(), comm, &data.span, Rank::Of(0)).await;
            assert_eq!(data.read(), [number]);
        };
        // These stay unread while the world's calls go round the slots.
        for number in 0..if world.rank == 0 { 20 } else { 0 } {
            bcast(&other, number).await;
        }
        for number in 0..300 {
            bcast(&world, number).await;
        }
        for number in 0..if world.rank == 0 { 0 } else { 20 } {
            bcast(&other, number).await;
        }
    });
}

#[test]
fn a_users_function_may_assign_a_whole_structure_with_its_padding() {
    simulate(5, 1, 0, async |comm| {
        let members = ["MPI_UINT64_T", "MPI_UINT32_T"].map(|name| Datatype::named(name).unwrap());
        let pair = Datatype::structure(false, &[1, 1], &[0, 8], &members).unwrap();
        let op = Op::new(Function::User { function: user_function(<[u64; 2]>::max), commutative: true });
        let packed = |rank: u32| [&u64::from(rank * 3 % 5).to_ne_bytes()[..], &rank.to_ne_bytes()].concat();
        let (data, call) = (Span::from_bytes(&packed(comm.rank)), comm.next_call());
        operations::allreduce(&call, &comm, &data, &data, &Reducer::new(&op, &pair).unwrap()).await;
        assert_eq!(data.to_vec(), packed(3));
    });
}
