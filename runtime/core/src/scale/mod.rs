//! What a rank holds in a job of 1,024 hosts of 128. A few ranks are sampled, each alone among played ones.
//!
//! The heap is counted as it is asked for, whether or not it is touched. A sample has no shared memory: its host's part of a
//! collective goes by messages, which take no connection, and it keeps a window's table alone. What a real rank would pin
//! and share is added from the transports' own formulas.

mod sample;
mod workloads;

use std::fs::File;
use std::rc::Rc;

use weft_debugger::Snapshot;
use weft_debugger::records::address;
use weft_protocol::Protocols;
use weft_settings::UNEXPECTED_LIMIT;
use weft_simulator::{CountingAllocator, Heap};
use weft_transport::{SimulatedHost, verbs_pinned_bytes};

use crate::comm::{Comm, Topology};
use crate::{Group, Rank};
use sample::{RANKS, RANKS_A_HOST, Sample};
use workloads::{Buffer, allreduce, alltoallv, gatherv, graph, halo, late, neighbours, window};

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

const MOST_CONNECTIONS: usize = 256;
const MOST_BYTES: usize = 64 << 20;

/// The root, which leads its host, and a rank that leads nothing.
const FEW_SAMPLES: [u32; 2] = [0, 70_001];
/// Those, the first ranks of each quarter of a host, and the last rank.
const SAMPLES: [u32; 9] = [0, 1, 32, 65_536, 65_568, 65_600, 65_632, 70_001, RANKS - 1];

struct Workload {
    name: &'static str,
    run: fn(&Sample),
    /// Whether a rank reaches more peers than it may have connections.
    is_beyond_budget: bool,
}

const fn within_budget(name: &'static str, run: fn(&Sample)) -> Workload {
    Workload { name, run, is_beyond_budget: false }
}

const fn beyond_budget(name: &'static str, run: fn(&Sample)) -> Workload {
    Workload { name, run, is_beyond_budget: true }
}

const QUICK: [Workload; 10] = [
    within_budget("halo, 26 x 4 KiB", |it| halo(it, 4 << 10)),
    within_budget("Dist_graph_create", graph),
    within_budget("Comm_split", |it| drop(it.world.split(Some(0), 0))),
    within_budget("Comm_revoke", |it| it.world.revoke()),
    within_budget("Finalize", |it| assert!(!it.world.finalize(|| false).unwrap())),
    within_budget("Allreduce, 8 B", |it| allreduce(it, 8)),
    within_budget("Alltoallv, 26 x 4 KiB", |it| {
        let neighbours = neighbours(it.world.rank);
        alltoallv(it, |rank| if neighbours.contains(&rank) { 4 << 10 } else { 0 })
    }),
    beyond_budget("Alltoallv, 1,024 x 4 KiB", |it| {
        let place = it.world.rank % RANKS_A_HOST;
        alltoallv(it, |rank| if rank % RANKS_A_HOST == place { 4 << 10 } else { 0 })
    }),
    within_budget("Gatherv, 56 B", |it| gatherv(it, 56)),
    within_budget("window, 26 targets", window),
];

const SLOW: [Workload; 8] = [
    within_budget("halo, 26 x 256 KiB", |it| halo(it, 256 << 10)),
    within_budget("Allreduce, 64 KiB", |it| allreduce(it, 64 << 10)),
    within_budget("Allreduce, 16 MiB", |it| allreduce(it, 16 << 20)),
    within_budget("Alltoallv, all x 64 B", |it| alltoallv(it, |_| 64)),
    within_budget("the same, but one 1 MiB", |it| {
        alltoallv(it, |rank| if rank == 500 { 1 << 20 } else { 64 })
    }),
    within_budget("Gatherv, 56 B, late", |it| late(it, |it| gatherv(it, 56))),
    within_budget("Gatherv, 1016 B", |it| gatherv(it, 1016)),
    within_budget("Gatherv, 1016 B, late", |it| late(it, |it| gatherv(it, 1016))),
];

fn mebibytes(bytes: usize) -> f64 {
    bytes as f64 / f64::from(1 << 20)
}

/// Prints the most that any of the samples takes for each workload, and checks it.
fn survey<'a>(workloads: impl Iterator<Item = &'a Workload>, samples: &[u32]) {
    let shared = SimulatedHost::shared_bytes(RANKS_A_HOST as usize) / RANKS_A_HOST as usize;
    println!(
        "\nThe most among the sampled ranks {samples:?} of {RANKS}; the others are played. Memory is in MiB."
    );
    println!(
        "Verbs pins that much on the rank's own port; the last total is with as many connections on each of four."
    );
    println!("{:24}   peers connections reconnections   heap pinned shared  total 4 ports", "");
    for Workload { name, run, is_beyond_budget } in workloads {
        let mut most = [0; 4];
        for &rank in samples {
            let sample = Sample::start(rank);
            run(&sample);
            let heap = Heap::read().peak as usize;
            let counts = sample.others(|it| {
                [it.connections.peers(), it.connections.held(), it.connections.reconnections, heap]
            });
            most = std::array::from_fn(|column| most[column].max(counts[column]));
        }
        let [peers, held, reconnections, heap] = most;
        let [pinned, on_four] = [1, 4].map(|ports| verbs_pinned_bytes(RANKS, held, ports));
        let [total, total_on_four] = [pinned, on_four].map(|pinned| heap + pinned + shared);
        let bytes = [heap, pinned, shared, total, total_on_four];
        let bytes = bytes.map(|bytes| format!(" {:6.1}", mebibytes(bytes))).concat();
        println!("{name:24} {peers:7} {held:11} {reconnections:13}{bytes}");
        assert!(held <= MOST_CONNECTIONS && total <= MOST_BYTES, "{name}");
        // The budget alone would keep the first bound, so what counts is how much it was needed.
        if *is_beyond_budget {
            assert!(peers > held && reconnections <= 2 * peers, "{name}");
        } else {
            assert!(peers == held && reconnections == 0 && total_on_four <= MOST_BYTES, "{name}");
        }
    }
}

#[test]
fn a_rank_of_a_large_job_holds_few_connections_and_little_memory() {
    survey(QUICK.iter(), &FEW_SAMPLES);
}

#[test]
#[ignore = "make test-scale"]
fn every_sampled_rank_holds_few_connections_and_little_memory_at_every_length() {
    survey(QUICK.iter().chain(&SLOW), &SAMPLES);
}

#[test]
fn a_halo_exchange_is_eager_and_soon_stops_asking_for_credit() {
    let sample = Sample::start(70_001);
    let rounds = |count: usize| {
        (0..count).for_each(|_| workloads::halo_round(&sample, &sample.world, 4 << 10));
        sample.others(|others| [others.ranks.from_real, others.ranks.to_real])
    };
    // The floor holds no such message, so each sender asks once.
    assert_eq!(rounds(1), [Protocols { eager: 26, rendezvous: 0, requests_for_credit: 26 }; 2]);
    assert_eq!(rounds(99), [Protocols { eager: 2600, rendezvous: 0, requests_for_credit: 26 }; 2]);
}

/// Has every other rank send `count` messages before any is received, and checks the manual's bounds on what they take.
fn incast(count: usize, len: usize) {
    /// What the manual allows for each sender, for each message that waits with its sender, and for each entry of the index.
    const ENTRY: usize = 256;
    let sample = Sample::start(0);
    let (world, idle, buffer) = (&sample.world, Heap::read().now, Buffer::new(len));
    let peak = || (Heap::read().peak - idle) as usize;
    let receive = |from| assert_eq!(world.receive(buffer.clone(), from, Some(0)).status.bytes, len);
    for from in 1..RANKS {
        (0..count).for_each(|_| workloads::play_send(&sample, world, from, len));
    }
    sample.settle();
    let Protocols { eager, rendezvous, .. } = sample.others(|others| others.ranks.to_real);
    let (messages, held) = (count * (RANKS as usize - 1), peak());
    // A search for the last sender's message has those before it indexed.
    receive(Rank::Of(RANKS - 1));
    (1..messages).for_each(|_| receive(Rank::Any));
    println!(
        "incast of {count} x {len} B from each rank: {eager} eager and {rendezvous} by rendezvous take {:.1} MiB, \
         and {:.1} once indexed",
        mebibytes(held),
        mebibytes(peak())
    );
    assert_eq!(eager + rendezvous, messages);
    let bound = UNEXPECTED_LIMIT.number().unwrap().unwrap() + ENTRY * (RANKS as usize + rendezvous);
    assert!(held <= bound && peak() <= bound + ENTRY * messages);
}

#[test]
#[ignore = "make test-scale"]
fn an_incast_stays_within_the_limit_on_unexpected_messages() {
    for (count, len) in [(8, 8), (3, 384), (1, 8000)] {
        incast(count, len);
    }
}

#[test]
fn a_communicator_or_a_window_keeps_little_for_each_rank() {
    let sample = Sample::start(70_001);
    let world = &sample.world;
    let report = |what: &str, bytes: isize, most: f64| {
        let each = bytes as f64 / f64::from(RANKS);
        println!("{what:32} {bytes:9} bytes, {each:5.2} for each rank of the job");
        assert!(each <= most, "{what}");
    };
    report("the job", Heap::read().now, 23.0);
    let check = |what: &str, most: f64, make: &dyn Fn() -> Rc<Comm>| {
        let before = Heap::read().now;
        let comm = make();
        // Its first collective works out how its members lie on the hosts.
        crate::collective::Collective::new(comm.clone(), async |call, comm| {
            crate::collective::barrier(call, comm).await
        })
        .run()
        .unwrap();
        report(what, Heap::read().now - before, most);
        comm
    };
    let of = |group: Rc<Group>| world.create(group).unwrap().unwrap();
    check("the world's first collective", 1.0, &|| world.clone());
    let grid =
        check("a grid", 0.1, &|| world.with_topology(Topology::Grid(workloads::grid())).unwrap().unwrap());
    check("a plane of it", 1.0, &|| grid.sub_grid(&[true, false, true]).unwrap().unwrap());
    check("every other rank", 1.0, &|| of(world.group.derive((1..RANKS).step_by(2))));
    check("all ranks in no order", 9.0, &|| {
        of(world.group.derive((0..RANKS).map(|rank| rank.reverse_bits() >> (32 - RANKS.ilog2()))))
    });

    let (memory, before) = (Buffer::new(8), Heap::read().now);
    let _window = workloads::new_window(&sample, &memory);
    let kept = Heap::read().now - before;
    let table = 7 * size_of::<u64>() as isize * RANKS as isize;
    assert!(kept > table, "the played ranks' addresses and keys did not differ");
    report("a window's table, once a host", table, 56.0);
    report("the rest, with scratch memory", kept - table, 5.0);
}

#[test]
fn a_debugger_reads_the_members_of_a_strided_group() {
    let sample = Sample::start(0);
    let members = Vec::from_iter((0..900).step_by(3).chain((1000..1400).rev()));
    let _comm = sample.world.create(sample.world.group.derive(members.clone())).unwrap();
    let root = sample.world.engine.root("job");
    let snapshot = Snapshot::read(&File::open("/proc/self/mem").unwrap(), address(&root)).unwrap();
    assert!(snapshot.communicators.iter().any(|comm| comm.local.iter().eq(members.iter().copied())));
}
