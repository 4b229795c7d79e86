//! Communicators on the simulated networks, for this crate's tests.

use std::rc::Rc;

use weft_protocol::ProgressEngine;
use weft_simulator::{Count, Process};
use weft_transport::{Links, Peer, Seat, SimulatedHost};

use crate::Engine;
use crate::comm::Comm;
use crate::errhandler::{Action, Errhandler};

struct World(Rc<Comm>);

impl Process for World {
    fn progress(&self) -> u64 {
        self.0.engine.progress()
    }
}

fn world(progress: ProgressEngine, hosts: u32) -> World {
    let seed = u64::from(progress.rank + 1) << 40;
    let engine = Engine::over(progress, Box::new(move |peer| peer % hosts), seed).unwrap();
    World(Comm::world(&engine, Rc::new(Errhandler::new(Action::Return))))
}

/// Some ranks, dealt round to hosts.
pub struct Hosts {
    size: u32,
    count: u32,
    /// Each host's boards, if they have any.
    pub boards: Vec<SimulatedHost>,
}

impl Hosts {
    pub fn with_boards(size: u32, count: u32, seat_of: impl Fn(Peer) -> Seat) -> Hosts {
        let host =
            |first| SimulatedHost::new(&Vec::from_iter((first..size).step_by(count as usize)), &seat_of);
        Hosts { size, count, boards: (0..count.min(size)).map(host).collect() }
    }

    /// Makes hosts with boards, whose ranks are spread unevenly over up to three tiers.
    pub fn seeded(size: u32, count: u32, seed: u64) -> Hosts {
        let caches = [1, 2, 5, 8][(seed / 3 % 4) as usize];
        Hosts::with_boards(size, count, |rank| {
            let cache = ((u64::from(rank) + seed).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40) % caches;
            Seat([4, 2, 1].map(|caches| (cache / caches) as u16))
        })
    }
}

/// Runs `program` on each of `size` ranks, dealt round to `hosts` hosts, and returns their results. With most seeds the
/// hosts have boards.
pub fn simulate<T>(size: u32, hosts: u32, seed: u64, program: impl AsyncFn(Rc<Comm>) -> T) -> Vec<T> {
    let bare = Hosts { size, count: hosts, boards: Vec::new() };
    simulate_on(&if seed % 5 == 4 { bare } else { Hosts::seeded(size, hosts, seed) }, seed, program)
}

pub fn simulate_on<T>(hosts: &Hosts, seed: u64, program: impl AsyncFn(Rc<Comm>) -> T) -> Vec<T> {
    let start = |links: Links| {
        let links = match hosts.boards.get((links.rank() % hosts.count) as usize) {
            Some(host) => host.equip(links),
            None => links,
        };
        world(ProgressEngine::new(links).unwrap(), hosts.count)
    };
    weft_simulator::simulate(hosts.size, seed, start, async |world| program(world.0.clone()).await)
}

/// Runs `program` on each of `size` ranks, and counts its steps. Returns `None` if the ranks' messages do not pair up.
pub fn count_steps(size: u32, program: impl AsyncFn(Rc<Comm>)) -> Option<Count> {
    // With no limit on what a rank holds, flow control adds no messages of its own.
    let start = |links| world(ProgressEngine::with_limit(links, usize::MAX).unwrap(), size);
    weft_simulator::count_steps(size, start, async |world| program(world.0.clone()).await)
}
