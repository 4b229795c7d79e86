//! Links for the simulator and the fuzzers, which bring their own transport. No variant holds this.

use std::ops::Range;
use std::os::fd::AsFd;
use std::rc::Rc;

use weft_job::Job;
use weft_topology::Seat;

use super::{Links, Route, Traffic};
use crate::shm::observer::OBSERVER;
use crate::shm::{HostBoards, Plan, create_memory};
use crate::{Peer, Transport};

impl Links {
    /// Makes a rank that has no launcher, and reaches every other rank through `transport`. A fault makes it panic.
    pub fn over(rank: Peer, size: u32, transport: Box<dyn Transport>) -> Links {
        let mut routes = vec![Route::Network(0); size as usize];
        routes[rank as usize] = Route::Loopback;
        let networks = vec![(transport, Traffic::default())];
        Links { routes, networks, ..Links::closed(&Job::simulated(rank, size)) }
    }
}

/// The boards of simulated ranks. Each rank has a mapping of its own, so an address tells who uses it.
pub struct SimulatedHost(Vec<Rc<HostBoards>>);

impl SimulatedHost {
    /// Makes the boards of these ranks, which ascend.
    pub fn new(ranks: &[Peer], seat_of: impl Fn(Peer) -> Seat) -> SimulatedHost {
        let memory = create_memory(HostBoards::bytes(ranks.len())).expect("a test has memory");
        // SAFETY: the memory is new, and each rank maps it once.
        let map = |(me, rank): (_, &Peer)| unsafe {
            HostBoards::map((memory.as_fd(), 0), ranks, me, (seat_of(*rank), &[*rank]), false)
        };
        SimulatedHost(
            ranks.iter().enumerate().map(|it| Rc::new(map(it).expect("a test has memory"))).collect(),
        )
    }

    /// Returns the size of the memory that the ranks of a real host share, when they have touched all of it.
    pub fn shared_bytes(ranks: usize) -> usize {
        Plan::for_ranks(ranks).expect("a host takes so many ranks").bytes()
    }

    /// Gives the links of one of its ranks their boards.
    pub fn equip(&self, links: Links) -> Links {
        let me = self.0[0].find(links.rank()).expect("the rank is on this host");
        Links { boards: Some(self.0[me].clone()), ..links }
    }

    /// Tells `observer` of every use of the boards from now on: the rank within the host, the offsets, and whether they
    /// are written.
    pub fn observe(&self, mut observer: impl FnMut(usize, Range<usize>, bool) + 'static) {
        let mut starts = Vec::from_iter(self.0.iter().map(|boards| boards.start()).zip(0..));
        starts.sort_unstable();
        OBSERVER.set(Some(Box::new(move |addresses, is_write| {
            let place = starts.partition_point(|(start, _)| *start <= addresses.start).saturating_sub(1);
            let (start, rank) = starts[place];
            // The rest is a rank's private memory.
            if (start..start + HostBoards::bytes(starts.len())).contains(&addresses.start) {
                observer(rank, addresses.start - start..addresses.end - start, is_write);
            }
        })));
    }
}

impl Drop for SimulatedHost {
    fn drop(&mut self) {
        OBSERVER.set(None);
    }
}
