//! A model of a full host, which counts the cache lines that cross its borders as the real algorithms use the boards.
//!
//! It has 128 ranks under 16 last caches, in 2 sockets. A cache keeps a line until a rank under another writes it. A line
//! crosses a cache's border when that cache fetches it from another, and a socket's when no cache of its own has it.
//! Flags, receipts, prefetches and polls in vain all count.

use std::cell::RefCell;
use std::rc::Rc;

use rustc_hash::FxHashMap;
use weft_transport::Seat;

use super::{Call, operations};
use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::op::{Builtin, Function, Op, Reducer};
use crate::simulator::{Hosts, simulate_on};
use crate::{Rank, Span};

const RANKS: u32 = 128;
const CACHES: usize = 16;
const LINE: usize = 64;

/// Ranks are dealt round to the caches, so an algorithm that went by their order would cross at every step.
fn cache_of(rank: usize) -> usize {
    rank % CACHES
}

#[derive(Default)]
struct Caches {
    /// The caches that have each line, a bit each. The first eight are one socket's.
    holders: FxHashMap<usize, u16>,
    /// The crossings of caches' borders, and of the sockets'.
    crossings: [usize; 2],
}

impl Caches {
    fn touch(&mut self, cache: usize, line: usize, is_write: bool) {
        let holders = self.holders.entry(line).or_default();
        for (crossings, inside) in self.crossings.iter_mut().zip([1 << cache, 0xff << (cache / 8 * 8)]) {
            *crossings += usize::from(*holders != 0 && *holders & inside == 0);
        }
        *holders = 1 << cache | if is_write { 0 } else { *holders };
    }
}

/// Checks the crossings of a call, once as many have warmed the caches. At the least, each line of its data and its flag
/// cross into or out of every cache and socket but one, in each of so many `directions`.
fn check(name: &str, bytes: usize, directions: usize, collective: impl AsyncFn(&Call, &Comm, &Span, u32)) {
    let calls = if bytes <= 1 << 10 { 64 } else { 2 };
    let seat = |rank: u32| Seat([8, 8, 1].map(|caches| (cache_of(rank as usize) / caches) as u16));
    let hosts = Hosts::with_boards(RANKS, 1, seat);
    let caches = Rc::new(RefCell::new(Caches::default()));
    let observed = caches.clone();
    hosts.boards[0].observe(move |rank, bytes, is_write| {
        let lines = bytes.start / LINE..if bytes.is_empty() { 0 } else { bytes.end.div_ceil(LINE) };
        lines.for_each(|line| observed.borrow_mut().touch(cache_of(rank), line, is_write));
    });
    let warm_ranks = std::cell::Cell::new(0);
    simulate_on(&hosts, 1, async |comm| {
        let data = Span::zeroed(bytes);
        for call in 0..2 * calls {
            if call == calls {
                warm_ranks.update(|count| count + 1);
                if warm_ranks.get() == RANKS {
                    caches.borrow_mut().crossings = [0; 2];
                }
                weft_simulator::until(|| warm_ranks.get() == RANKS).await;
            }
            collective(&comm.next_call(), &comm, &data, call).await;
        }
    });
    let [of_caches, of_sockets] = caches.borrow().crossings.map(|count| count as f64 / f64::from(calls));
    let least = (directions * (bytes / LINE + 1)) as f64;
    let ratios = [of_caches / (least * (CACHES - 1) as f64), of_sockets / least];
    println!(
        "{name:22} {bytes:7} bytes: {of_caches:9.1} lines between caches ({:.2} of the least), {of_sockets:7.1} between sockets ({:.2})",
        ratios[0], ratios[1]
    );
    assert!(ratios.iter().all(|ratio| (0.9..=2.0).contains(ratio)), "{name} of {bytes} bytes: {ratios:?}");
}

const LENGTHS: [usize; 4] = [8, 1 << 10, 16 << 10, 256 << 10];

#[test]
fn a_barrier_crosses_borders_at_most_twice_as_often_as_it_must() {
    check("Barrier", 0, 2, async |call, comm, _, _| operations::barrier(call, comm).await);
}

#[test]
fn a_broadcast_crosses_borders_at_most_twice_as_often_as_it_must() {
    for bytes in LENGTHS {
        for (name, stride) in [("Bcast", 0), ("Bcast, rotating root", 37)] {
            check(name, bytes, 1, async |call, comm, data, nth| {
                operations::bcast(call, comm, data, Rank::Of((5 + nth * stride) % RANKS)).await;
            });
        }
    }
}

#[test]
fn an_allreduce_crosses_borders_at_most_twice_as_often_as_it_must() {
    let word = Datatype::named("MPI_UINT64_T").unwrap();
    let sum = Reducer::new(&Op::new(Function::Builtin(Builtin::Sum)), &word).unwrap();
    for bytes in LENGTHS {
        check("Allreduce", bytes, 2, async |call, comm, data, _| {
            operations::allreduce(call, comm, data, data, &sum).await
        });
    }
}
