//! Communicators on the simulated networks, for this crate's tests.

use std::rc::Rc;

use weft_protocol::ProgressEngine;
use weft_simulator::{Count, Process};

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

/// Runs `program` on each of `size` ranks, dealt round to `hosts` hosts, and returns their results.
pub fn simulate<T>(size: u32, hosts: u32, seed: u64, program: impl AsyncFn(Rc<Comm>) -> T) -> Vec<T> {
    let start = |links| world(ProgressEngine::new(links).unwrap(), hosts);
    weft_simulator::simulate(size, seed, start, async |world| program(world.0.clone()).await)
}

/// Runs `program` on each of `size` ranks, and counts its steps. Returns `None` if the ranks' messages do not pair up.
pub fn count_steps(size: u32, program: impl AsyncFn(Rc<Comm>)) -> Option<Count> {
    // With no limit on what a rank holds, flow control adds no messages of its own.
    let start = |links| world(ProgressEngine::with_limit(links, usize::MAX).unwrap(), size);
    weft_simulator::count_steps(size, start, async |world| program(world.0.clone()).await)
}
