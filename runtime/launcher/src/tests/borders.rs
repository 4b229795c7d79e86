//! The default binding's promises, on large hosts and on seeded parts of them.

use std::sync::LazyLock;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use weft_topology::{CpuSet, Level, Machine};

use crate::binding::{Binding, LocalRanks};

static HOSTS: LazyLock<[CpuSet; 4]> = LazyLock::new(|| {
    let three_nodes_a_socket = Machine { cores: 30, per_node: 5, per_l3: 15, ..Machine::CLUSTERED };
    let nodes_over_sockets =
        Machine { sockets: 4, cores: 24, per_node: 12, per_l3: 3, threads: 1, ..Machine::CHIPLETS };
    [Machine::CHIPLETS, Machine::CLUSTERED, three_nodes_a_socket, nodes_over_sockets].map(Machine::cpus)
});

/// Returns each rank's default share, or `None` if the ranks are left unbound.
fn bind(host: &CpuSet, ranks: usize, threads: usize) -> Option<Vec<CpuSet>> {
    let local_ranks = LocalRanks {
        ranks: Vec::from_iter(0..ranks as u32),
        per_program: vec![ranks],
        threads_per_rank: Some(threads),
    };
    let processors = Binding::default().assign(host, &local_ranks).unwrap().processors;
    let share = |numbers: &Vec<u32>| host.only(|it| numbers.binary_search(&it.number()).is_ok());
    processors.iter().any(|numbers| !numbers.is_empty()).then(|| processors.iter().map(share).collect())
}

/// Whether a share lies within one unit of the level, or consists of whole ones.
fn respects(host: &CpuSet, share: &CpuSet, level: Level) -> bool {
    share.units(level).len() == 1 || host.around(share, level).0.len() == share.0.len()
}

/// Counts the ranks that fit if each must have so many CPUs within one unit of the level.
fn room(host: &CpuSet, level: Level, cpu: Level, threads: usize) -> usize {
    host.units(level).iter().map(|unit| unit.units(cpu).len() / threads).sum()
}

fn check(host: &CpuSet, ranks: usize, threads: usize) -> Option<Vec<CpuSet>> {
    let case = format!("{ranks} ranks of {threads} threads on {:?}", host.numbers());
    let Some(shares) = bind(host, ranks, threads) else {
        assert!(room(host, Level::Numa, Level::Thread, threads) < ranks, "unbound: {case}");
        return None;
    };
    let all = CpuSet::join(&shares);
    assert_eq!(all.numbers().len(), all.0.len(), "shared processors: {case}");
    let has_cores = room(host, Level::Numa, Level::Core, threads) >= ranks;
    for share in &shares {
        assert!(share.0.len() >= threads, "too narrow: {case}");
        assert!(respects(host, share, Level::Numa), "across nodes: {case}");
        if has_cores {
            assert!(share.units(Level::Core).len() >= threads, "too few cores: {case}");
            assert_eq!(host.around(share, Level::Core).0.len(), share.0.len(), "a shared core: {case}");
        }
        if threads == 1 {
            assert!(respects(host, share, Level::L3), "across caches: {case}");
            assert!(respects(host, share, Level::Socket), "across sockets: {case}");
        }
    }
    Some(shares)
}

#[test]
fn any_number_of_ranks_uses_a_whole_host_and_keeps_to_its_borders() {
    for host in &*HOSTS {
        let processors = host.0.len();
        for ranks in (2..=processors).filter(|ranks| *ranks < 36 || ranks % 32 <= 1 || ranks % 32 == 31) {
            let shares = check(host, ranks, 1).unwrap();
            let in_turn = CpuSet::join(&shares);
            assert_eq!(in_turn.0, host.0, "{ranks} ranks are not side by side on all {processors}");
            if processors == 256 && ranks.is_power_of_two() {
                assert!(shares.iter().all(|share| share.0.len() == 256 / ranks), "{ranks} ranks");
            }
        }
    }
}

#[test]
fn threads_and_restricted_cpusets_keep_to_numa_borders() {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[7; 32]);
    let mut below = |end: usize| random.next_u32() as usize % end;
    let mut bound = 0;
    for case in 0..300 {
        let whole = &HOSTS[case % HOSTS.len()];
        let level = [Level::Host, Level::Numa, Level::L3, Level::Core, Level::Thread][below(5)];
        let mut units = whole.units(level);
        let tenths = 1 + below(9);
        units.retain(|_| level == Level::Host || below(10) < tenths);
        let host = CpuSet::join(&units);
        if host.0.len() < 2 {
            continue;
        }
        let most_ranks = [6, 24, 256][below(3)];
        let ranks = 2 + below(host.0.len().min(most_ranks) - 1);
        let threads = [1, 1 + below(host.0.len() / ranks), host.0.len() / ranks][below(3)];
        bound += usize::from(check(&host, ranks, threads).is_some());
    }
    assert!(bound > 200, "only {bound} cases were bound");
}

#[test]
fn a_cache_border_gives_way_only_to_a_ranks_threads() {
    let host = &HOSTS[0];
    let keeps_to_caches =
        |threads| check(host, 24, threads).unwrap().iter().all(|share| respects(host, share, Level::L3));
    assert_eq!([4, 5].map(keeps_to_caches), [true, false]);
}

#[test]
fn no_rank_is_confined_to_a_sliver_of_a_node() {
    let host = HOSTS[0].only(|processor| processor.number() <= 32);
    let sizes = Vec::from_iter(check(&host, 4, 1).unwrap().iter().map(|share| share.0.len()));
    assert_eq!(sizes, [8; 4]);
}
