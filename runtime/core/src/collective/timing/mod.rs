//! The modelled time of collectives on 1,024 hosts of 128 ranks, against the sum of three times: the
//! logarithm of the hosts in latencies, the bytes that must enter a host over its bandwidth, and the same call's time on one
//! host. `machine.rs` states the model.
//!
//! A call's length is that of its count: the buffer of a broadcast or an allreduce, and a block of the others. The bytes that
//! must enter a host are the buffer, the other hosts' blocks, or those for each of its ranks. An allreduce is given only its
//! buffer once, though nearly twice that enters.
//!
//! The call on one host has buffers of the same length, so its blocks are longer. With the same blocks no allgather could
//! meet the sum, since each rank must fill its buffer, more slowly than the host's adapters bring the data. The table shows
//! that ratio too.
//!
//! Only a sample of the hosts is run, and a smaller cluster shows that it takes as long as the whole.

mod machine;
mod play;

use super::algorithms::bcast_hosts::FANOUT;
use super::{Blocks, Team};
use crate::Span;
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};
use machine::{ADAPTER_RATE, ADAPTERS, LATENCY, Sample};
use play::{Cluster, Timing};

const HOSTS: u32 = 1024;
const RANKS_PER_HOST: u32 = 128;
const ALLOWED_RATIO: f64 = 1.5;
const MOST_PEERS: usize = 32;
const LONGEST: usize = 16 << 20;

#[derive(Clone, Copy, Debug)]
enum Kind {
    Allreduce,
    Bcast,
    Allgather,
    Alltoall,
}

use Kind::*;

const KINDS: [Kind; 4] = [Allreduce, Bcast, Allgather, Alltoall];

impl Kind {
    fn has_blocks(self) -> bool {
        matches!(self, Allgather | Alltoall)
    }

    /// Returns the hosts that stand for all. A broadcast's are on the deepest way down its tree that is served latest.
    fn sample(self, hosts: u32) -> Sample {
        let Bcast = self else { return Sample::Mirrored };
        let way_to = |host| {
            Vec::from_iter(std::iter::successors(Some(host), |it: &u32| Some(it.checked_sub(1)? / FANOUT)))
        };
        let lateness =
            |way: &Vec<u32>| (way.len(), way.iter().map(|host| (host + FANOUT - 1) % FANOUT).sum::<u32>());
        Sample::Closed((0..hosts).map(way_to).max_by_key(lateness).unwrap())
    }

    fn time(self, cluster: &Cluster, sample: &Sample, len: usize) -> Timing {
        // The ranks share these, and the pages of long ones are never touched.
        let blocks = if self.has_blocks() { cluster.size() as usize } else { 1 };
        let [input, output] = [(); 2].map(|()| Span::zeroed(blocks * len));
        let [out, into] = [&input, &output].map(|span| Blocks::Even(span.clone(), len));
        let sum = Reducer::new(
            &Op::new(Function::Builtin(Builtin::Sum)),
            &Datatype::named("MPI_UINT64_T").unwrap(),
        )
        .unwrap();
        cluster.time(sample, matches!(self, Allreduce), async |team: Team<'_>| match self {
            Allreduce => team.allreduce(&input, &output, &sum).await,
            Bcast => team.bcast(&output, 0).await,
            Allgather => team.allgather(Some(&out.get(0)), &into).await,
            Alltoall => team.alltoall(Some(&out), &into).await,
        })
    }

    fn entering(self, len: usize) -> usize {
        let others = ((HOSTS - 1) * RANKS_PER_HOST) as usize;
        match self {
            Allreduce | Bcast => len,
            Allgather => others * len,
            Alltoall => others * len * RANKS_PER_HOST as usize,
        }
    }
}

/// One line of the table.
#[derive(Clone, Copy)]
struct Line {
    kind: Kind,
    len: usize,
    timing: Timing,
    /// The time on one host with the same buffers, and with the same count.
    within: [f64; 2],
}

impl Line {
    fn run(kind: Kind, [all, one]: &[Cluster; 2], len: usize) -> Line {
        let lengths = [if kind.has_blocks() { len * HOSTS as usize } else { len }, len];
        let within = lengths.map(|len| kind.time(one, &Sample::Mirrored, len).time);
        Line { kind, len, timing: kind.time(all, &kind.sample(HOSTS), len), within }
    }

    /// Extends the straight line through two runs, whose blocks both take several rounds of the greatest length.
    fn extrapolate(short: Line, long: Line, len: usize) -> Line {
        let extend = |a: f64, b: f64| a + (b - a) * (len - short.len) as f64 / (long.len - short.len) as f64;
        let timing = Timing { time: extend(short.timing.time, long.timing.time), ..long.timing };
        Line { len, timing, within: [0, 1].map(|nth| extend(short.within[nth], long.within[nth])), ..long }
    }

    /// Prints it, and returns whether it is within the bounds.
    fn report(self, how: &str) -> bool {
        let Line { kind, len, timing: Timing { time, peers }, .. } = self;
        let network = f64::from(HOSTS.ilog2()) * LATENCY
            + kind.entering(len) as f64 / (f64::from(ADAPTERS) * ADAPTER_RATE);
        let [sum, strict] = self.within.map(|within| network + within);
        let (name, ratio) = (format!("{kind:?}"), time / sum);
        println!(
            "{name:9} {len:8} bytes: {:13.1} us, {ratio:.2} of {:13.1} ({:5.2} with the same count on one host), {peers:2} peers, {how}",
            time / 1e3,
            sum / 1e3,
            time / strict
        );
        ratio <= ALLOWED_RATIO && peers <= MOST_PEERS
    }
}

fn clusters() -> [Cluster; 2] {
    [HOSTS, 1].map(|hosts| Cluster::new(hosts, RANKS_PER_HOST))
}

#[test]
fn a_few_collectives_on_a_thousand_modelled_hosts_take_little_more_than_they_must() {
    let clusters = clusters();
    let lines = [
        (Allreduce, 8),
        (Allreduce, 64 << 10),
        (Bcast, 8),
        (Bcast, 64 << 10),
        (Bcast, 1 << 20),
        (Allgather, 8),
        (Alltoall, 8),
    ];
    assert!(!lines.map(|(kind, len)| Line::run(kind, &clusters, len).report("sampled")).contains(&false));
}

#[test]
#[ignore = "make test-scale"]
fn collectives_of_all_lengths_on_a_thousand_modelled_hosts_take_little_more_than_they_must() {
    let (clusters, mut holds) = (clusters(), true);
    for kind in KINDS {
        // Longer blocks only repeat the same round, for up to 2 TiB a rank.
        let longest = match kind {
            Allreduce | Bcast => LONGEST,
            Allgather => 512,
            Alltoall => 256,
        };
        let lengths = (3..=longest.ilog2()).flat_map(|bit| [3 << (bit - 2), 1 << bit]);
        let lines =
            Vec::from_iter(lengths.filter(|len| len % 8 == 0).map(|len| Line::run(kind, &clusters, len)));
        lines.iter().for_each(|line| holds &= line.report("sampled"));
        if kind.has_blocks() {
            let [.., short, _, long] = lines[..] else { unreachable!() };
            for len in [64 << 10, LONGEST] {
                holds &= Line::extrapolate(short, long, len).report("extrapolated");
            }
        }
    }
    assert!(holds);
}

/// Checks that a sample takes nearly as long as a whole cluster, at these lengths of a rank's buffer.
fn check_sampling(hosts: u32, ranks_per_host: u32, buffers: &[usize]) {
    let cluster = Cluster::new(hosts, ranks_per_host);
    let whole = Sample::Closed((0..hosts).collect());
    for (kind, buffer) in KINDS.into_iter().flat_map(|kind| buffers.iter().map(move |buffer| (kind, *buffer)))
    {
        let len = if kind.has_blocks() { (buffer / cluster.size() as usize).max(8) } else { buffer };
        let [sampled, full] =
            [&kind.sample(hosts), &whole].map(|sample| kind.time(&cluster, sample, len).time);
        println!(
            "{kind:?} of {len} bytes on {hosts} hosts of {ranks_per_host}: the sample takes {:.3} of the whole",
            sampled / full
        );
        assert!((0.95..=1.05).contains(&(sampled / full)));
    }
}

#[test]
fn a_sample_takes_as_long_as_a_whole_small_cluster() {
    check_sampling(32, 8, &[8, 64 << 10, 1 << 20]);
}

#[test]
#[ignore = "make test-scale"]
fn a_sample_takes_as_long_as_a_whole_cluster_of_four_thousand_ranks() {
    check_sampling(128, 32, &[8, 512 << 10]);
}
