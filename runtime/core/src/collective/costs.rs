//! Each algorithm's steps and bytes, counted in the simulator, against the cost in its row.
//!
//! Where every rank sends to every other, 10,000 ranks would move 10^8 blocks. If all the ranks of such an algorithm do
//! alike, a sample of them runs at that size, each against a twin that plays all its partners. At the small sizes both
//! the whole team and the twins run, which shows that they agree.

use weft_simulator::{Cost, Count};

use super::algorithms::{self as by, OPERATIONS};
use super::model::Row;
use super::{Blocks, Team};
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};
use crate::simulator::count_steps;
use crate::{Rank, Span};

const BLOCK: usize = 24;
const NEIGHBOURS: u32 = 3;
const LARGEST_WHOLE_TEAM: u32 = 1000;
const SAMPLE: u32 = 20;

/// One row of the table, at one size.
#[derive(Clone, Copy)]
struct Case {
    operation: &'static str,
    row: &'static Row,
    size: u32,
    /// The `n` of the row's cost.
    len: usize,
}

impl Case {
    fn all(size: u32) -> impl Iterator<Item = Case> {
        OPERATIONS.into_iter().flat_map(move |(operation, rows)| {
            let case = move |row: &'static Row| {
                // These have algorithms that cut the data into a share for each rank, or for each of a power of two.
                let shares = match operation {
                    "reduce" | "allreduce" if row.name.ends_with("halving") => 1 << size.ilog2(),
                    "bcast" | "reduce" | "allreduce" | "reduce_scatter" => size as usize,
                    _ => 1,
                };
                Case { operation, row, size, len: BLOCK * shares }
            };
            rows.iter().filter(|row| row.cost.is_some()).map(case)
        })
    }

    fn stated(self) -> Cost {
        let (steps, bytes) = self.row.cost.unwrap()(self.size as usize, self.len);
        Cost { steps, bytes }
    }

    async fn run(self, team: Team<'_>) {
        let Case { row, size, len, .. } = self;
        let root = size / 3;
        let [mine, other] = [(); 2].map(|()| Span::zeroed(len));
        let blocks = |count: u32| Blocks::Even(Span::zeroed(len * count as usize), len);
        let at_root = || if team.rank == root { blocks(size) } else { Blocks::unused(true) };
        let word = Datatype::named("MPI_UINT64_T").unwrap();
        let sum = &Reducer::new(&Op::new(Function::Builtin(Builtin::Sum)), &word).unwrap();
        match self.operation {
            "barrier" => by::barrier::by(row, team).await,
            "bcast" => by::bcast::by(row, team, &mine, root).await,
            "gather" => by::gather::by(row, team, Some(&mine), &at_root(), root).await,
            "scatter" => by::scatter::by(row, team, &at_root(), Some(&mine), root).await,
            "allgather" => by::allgather::by(row, team, None, &blocks(size)).await,
            "alltoall" => {
                let into = blocks(size);
                let suits_apart = row.applies(super::shape::Shape::of(team, len));
                by::alltoall::by(row, team, suits_apart.then(|| blocks(size)).as_ref(), &into).await;
            }
            "reduce" => by::reduce::by(row, team, &mine, &other, sum, root).await,
            "allreduce" => by::allreduce::by(row, team, &mine, &other, sum).await,
            "reduce_scatter" => {
                by::reduce_scatter::by(
                    row,
                    team,
                    &mine,
                    &vec![BLOCK; size as usize],
                    &other.slice(0..BLOCK),
                    sum,
                )
                .await;
            }
            "scan" => by::scan::by(row, team, &mine, &other, sum, true).await,
            "neighbour_alltoall" => {
                let side = |rank| vec![Rank::Of(rank); NEIGHBOURS as usize];
                let neighbours = [team.before(team.rank, 1), team.after(team.rank, 1)].map(side);
                let [out, into] = [(); 2].map(|()| blocks(NEIGHBOURS));
                by::neighbour_alltoall::by(row, team, &neighbours, false, &out, &into).await;
            }
            "pass" => by::pass::by(row, team, (root, &mine), (size - 1, &mine)).await,
            operation => panic!("add a call of {operation} here"),
        }
    }

    fn count_whole_team(self) -> Count {
        let count = count_steps(self.size, async |comm| {
            let call = comm.next_call();
            self.run(comm.team(&call)).await;
            call.result().unwrap();
        });
        count.unwrap_or_else(|| {
            panic!("the messages of {} on {} ranks do not pair up", self.row.name, self.size)
        })
    }

    /// Has two engines both play `rank`, and each take the other for all the other ranks.
    fn count_twins(self, rank: u32) -> Option<Cost> {
        let count = count_steps(2, async |comm| {
            let call = comm.next_call();
            let group = comm.group.derive(vec![1 - comm.rank; self.size as usize]);
            self.run(Team { call: &call, group: &group, rank, size: self.size }).await;
        });
        count.map(|count| count.cost)
    }

    fn do_twins_cost_as_stated(self) -> bool {
        let sample = SAMPLE.min(self.size);
        (0..sample).all(|nth| self.count_twins(nth * (self.size - 1) / (sample - 1)) == Some(self.stated()))
    }

    fn check_whole_team(self) {
        let (counted, stated) = (self.count_whole_team().cost, self.stated());
        // Where some ranks stand for two, the cost depends on who is the root and who their partners are.
        if self.row.name.ends_with("halving") && !self.size.is_power_of_two() {
            let is_near = |counted: usize, stated: usize| counted <= stated && 2 * counted >= stated;
            let are_near = is_near(counted.steps, stated.steps) && is_near(counted.bytes, stated.bytes);
            assert!(are_near, "{} on {} ranks: {counted:?}", self.row.name, self.size);
        } else {
            assert_eq!(counted, stated, "{} on {} ranks", self.row.name, self.size);
        }
        self.report(self.size);
    }

    fn report(self, ran: u32) {
        let Cost { steps, bytes } = self.stated();
        println!("{:24} {ran:5} of {} ranks: {steps:5} steps, {bytes:9} bytes", self.row.name, self.size);
    }
}

#[test]
fn each_algorithm_costs_what_its_row_says() {
    (2..=17).chain([100]).flat_map(Case::all).for_each(Case::check_whole_team);
}

#[test]
#[ignore = "takes gigabytes: make test-costs"]
fn each_algorithm_costs_what_its_row_says_at_ten_thousand_ranks() {
    Case::all(LARGEST_WHOLE_TEAM).for_each(Case::check_whole_team);
    for (small, large) in Case::all(100).zip(Case::all(10_000)) {
        let has_all_blocks = ["allgather", "alltoall", "reduce_scatter"].contains(&large.operation);
        if !has_all_blocks && small.count_whole_team().messages < 100 * 20 {
            Case { len: BLOCK, ..large }.check_whole_team();
        } else if small.do_twins_cost_as_stated() {
            assert!(large.do_twins_cost_as_stated(), "{} on a sample of 10,000 ranks", large.row.name);
            large.report(SAMPLE);
        } else {
            println!(
                "{:24} skipped at 10000 ranks: it is too large to run whole, and its ranks differ",
                large.row.name
            );
        }
    }
}
