//! Each algorithm's steps and bytes, counted in the simulator, against the cost at the top of its file.
//!
//! Where every rank has a block for every other, 10,000 ranks would move 10^8 blocks. All the ranks of those
//! algorithms do alike, so at that size a sample of them runs, each against a twin that plays all its partners. At the
//! small sizes both the whole team and the twins run, which shows that they agree.

use std::collections::BTreeMap;
use std::fs;

use super::{Blocks, Team, algorithms as by};
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};
use crate::simulator::{Cost, count_steps};
use crate::{Rank, Span};

/// The `n` of the formulas.
const BLOCK: usize = 24;
/// The `k` of the formulas.
const NEIGHBOURS: u32 = 3;
const LARGEST_WHOLE_TEAM: u32 = 1000;
const SAMPLE: u32 = 20;

/// What follows "Cost:" in each file that has it, to the end of the sentence.
fn stated_costs() -> BTreeMap<String, String> {
    let files = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/collective/algorithms")).unwrap();
    let stated = files.map(|file| file.unwrap().path()).filter_map(|path| {
        let text = fs::read_to_string(&path).unwrap().replace("\n//!", "");
        let cost = text.split_once("Cost: ")?.1.split_once('.')?.0;
        Some((path.file_stem()?.to_str()?.into(), cost.into()))
    });
    stated.collect()
}

fn evaluate(formula: &str, ranks: u32) -> usize {
    let (p, n, k) = (ranks as usize, BLOCK, NEIGHBOURS as usize);
    let log = p.next_power_of_two().ilog2() as usize;
    match formula {
        "1 step" => 1,
        "k steps" => k,
        "p - 1 steps" => p - 1,
        "2(p - 1) steps" => 2 * (p - 1),
        "⌈log p⌉ steps" => log,
        "⌊log p⌋ steps and 2 more unless p is a power of two" => {
            p.ilog2() as usize + 2 * usize::from(!p.is_power_of_two())
        }
        "no bytes" => 0,
        "n bytes" => n,
        "nk bytes" => n * k,
        "n(p - 1) bytes" => n * (p - 1),
        "n⌈log p⌉ bytes" => n * log,
        "n bytes for each bit that is set in 1 to p - 1" => {
            (1..p).map(|way| n * way.count_ones() as usize).sum()
        }
        _ => panic!("add {formula:?} to the formulas here"),
    }
}

fn block() -> Span {
    Span::zeroed(BLOCK)
}

fn blocks(count: u32) -> Blocks {
    Blocks::Even(Span::zeroed(BLOCK * count as usize), BLOCK)
}

async fn run(algorithm: &str, team: Team<'_>) {
    let (root, mine) = (team.size / 3, block());
    let at_root = || if team.rank == root { blocks(team.size) } else { Blocks::unused(true) };
    let all = || blocks(team.size);
    let sum =
        Reducer::new(&Op::new(Function::Builtin(Builtin::Sum)), &Datatype::named("MPI_UINT64_T").unwrap());
    let sum = &sum.unwrap();
    match algorithm {
        "allgather_doubling" => by::allgather_doubling(team, &all()).await,
        "allgather_ring" => by::allgather_ring(team, &all()).await,
        "allreduce_doubling" => by::allreduce_doubling(team, &mine, &block(), sum).await,
        "allreduce_star" => by::allreduce_star(team, &mine, &block(), sum).await,
        "alltoall_direct" => by::alltoall_direct(team, &all(), &all()).await,
        "alltoall_doubling" => by::alltoall_doubling(team, &all(), &all()).await,
        "alltoall_in_place" => by::alltoall_in_place(team, &all()).await,
        "barrier_dissemination" => by::barrier_dissemination(team).await,
        "bcast_binomial" => by::bcast_binomial(team, &mine, root).await,
        "gather_binomial" => by::gather_binomial(team, Some(&mine), &at_root(), root).await,
        "gather_linear" => by::gather_linear(team, Some(&mine), &at_root(), root).await,
        "neighbours_direct" => {
            let side = |rank| vec![Rank::Of(rank); NEIGHBOURS as usize];
            let neighbours = [team.before(team.rank, 1), team.after(team.rank, 1)].map(side);
            by::neighbours_direct(team, &neighbours, false, &blocks(NEIGHBOURS), &blocks(NEIGHBOURS)).await;
        }
        "pass" => by::pass(team, (root, &mine), (team.size - 1, &mine)).await,
        "reduce_binomial" => by::reduce_binomial(team, &mine, &block(), sum, root).await,
        "reduce_scatter_ring" => by::reduce_scatter_ring(team, &all(), &mine, sum).await,
        "scan_doubling" => by::scan_doubling(team, &mine, &block(), sum, true).await,
        "scatter_binomial" => by::scatter_binomial(team, &at_root(), Some(&mine), root).await,
        "scatter_linear" => by::scatter_linear(team, &at_root(), Some(&mine), root).await,
        _ => panic!("add a call of {algorithm} here"),
    }
}

fn has_all_blocks_everywhere(algorithm: &str) -> bool {
    ["allgather", "alltoall", "reduce_scatter"].iter().any(|operation| algorithm.starts_with(operation))
}

fn cost_of_whole_team(algorithm: &str, size: u32) -> Cost {
    count_steps(size, async |comm| {
        let call = comm.next_call();
        run(algorithm, comm.team(&call)).await;
        call.result().unwrap();
    })
}

/// Two engines both play `rank`, and each takes the other for all the other ranks.
fn cost_of_twins(algorithm: &str, rank: u32, size: u32) -> Cost {
    count_steps(2, async |comm| {
        let (call, group) = (comm.next_call(), comm.group.derive(vec![1 - comm.rank; size as usize]));
        call.expect_exact_lengths();
        run(algorithm, Team { call: &call, group: &group, rank, size }).await;
        call.result().unwrap();
    })
}

fn check_costs(size: u32) {
    let costs = stated_costs();
    assert!(!costs.is_empty());
    for (algorithm, formulas) in costs {
        let (steps, bytes) = formulas.split_once(", ").expect("steps and bytes are stated");
        let stated = Cost { steps: evaluate(steps, size), bytes: evaluate(bytes, size) };
        let is_sampled = has_all_blocks_everywhere(&algorithm);
        let is_whole = !is_sampled || size <= LARGEST_WHOLE_TEAM;
        if is_whole {
            assert_eq!(cost_of_whole_team(&algorithm, size), stated, "{algorithm} on {size} ranks");
        }
        for rank in
            (0..SAMPLE.min(size)).filter(|_| is_sampled).map(|nth| nth * (size - 1) / (SAMPLE.min(size) - 1))
        {
            assert_eq!(cost_of_twins(&algorithm, rank, size), stated, "{algorithm} on rank {rank} of {size}");
        }
        let ran = if is_whole { size } else { SAMPLE };
        println!(
            "{algorithm:22} {ran:5} of {size} ranks: {:5} steps, {:7} bytes",
            stated.steps, stated.bytes
        );
    }
}

#[test]
fn each_algorithm_costs_what_its_file_says() {
    (2..=17).chain([100]).for_each(check_costs);
}

#[test]
#[ignore = "takes gigabytes: make test-costs"]
fn each_algorithm_costs_what_its_file_says_at_ten_thousand_ranks() {
    check_costs(LARGEST_WHOLE_TEAM);
    check_costs(10_000);
}
