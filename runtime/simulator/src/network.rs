//! A network whose limits, delays and refusals come from a seed.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::rc::Rc;

use weft_transport::{Fault, Inbox, Limits, Links, Peer, Region, RemoteKey, Transport, Wake};

use crate::program::{Process, Program};

struct Network {
    dice: Cell<u64>,
    limits: Limits,
    /// Whether it is like shared memory: every buffer can be read at once, and no poll overlooks a sender.
    is_host: bool,
    /// For each receiver, each sender's messages.
    queues: Vec<RefCell<BTreeMap<Peer, VecDeque<Vec<u8>>>>>,
}

impl Network {
    fn one_in(&self, chances: u64) -> bool {
        self.dice.update(|dice| dice.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407));
        (self.dice.get() >> 33).is_multiple_of(chances)
    }
}

struct Port {
    network: Rc<Network>,
    rank: Peer,
    reserved: Vec<u8>,
    reads: Vec<(RemoteKey, Region, u32)>,
}

impl Transport for Port {
    fn name(&self) -> &'static str {
        "simulated"
    }

    fn limits(&self) -> Limits {
        self.network.limits
    }

    fn reserve(&mut self, _: Peer, len: usize) -> Option<&mut [u8]> {
        assert!(len <= self.limits().eager.max(self.limits().fragment));
        self.reserved = vec![0xee; len];
        (!self.network.one_in(8)).then_some(&mut self.reserved)
    }

    fn commit(&mut self, peer: Peer) {
        let message = take(&mut self.reserved);
        self.network.queues[peer as usize].borrow_mut().entry(self.rank).or_default().push_back(message);
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.network.queues[self.rank as usize].borrow_mut().retain(|from, messages| {
            let mut is_due = self.network.is_host;
            while let Some(message) = messages.pop_front_if(|_| take(&mut is_due) || !self.network.one_in(3))
            {
                inbox.message(*from, &message);
            }
            !messages.is_empty()
        });
        for ([address, ..], into, token) in self.reads.extract_if(.., |_| self.network.one_in(2)) {
            let success = !self.network.one_in(5);
            if success {
                // SAFETY: the core keeps both regions valid until the read is reported; the tests rely on it.
                unsafe { into.start().copy_from(address as *const u8, into.len()) };
            }
            inbox.read_finished(token, success);
        }
        Ok(())
    }

    fn expose(&mut self, _: Peer, memory: Region) -> Option<RemoteKey> {
        (self.network.is_host || !self.network.one_in(5)).then(|| [memory.start() as u64, 0, 0])
    }

    fn read(&mut self, _: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        self.reads.extend((!self.network.one_in(5)).then_some((key, into, token)));
        self.reads.last().is_some_and(|read| read.2 == token)
    }

    fn read_now(&mut self, _: Peer, [address, ..]: RemoteKey, offset: usize, into: Region) -> bool {
        if self.network.is_host {
            // SAFETY: the tests that have a receive rescued keep the sender's buffer until every rank has ended.
            unsafe { into.start().copy_from((address as *const u8).add(offset), into.len()) };
        }
        self.network.is_host
    }

    fn holds_any_from(&self, peer: Peer) -> bool {
        self.network.queues[self.rank as usize].borrow().contains_key(&peer)
    }

    fn reads_need_tuning(&self) -> bool {
        self.network.is_host
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

/// Runs `program` on each of `size` ranks that `start` makes, and returns their results.
pub fn simulate<P: Process, T>(
    size: u32,
    seed: u64,
    start: impl Fn(Links) -> P,
    program: impl AsyncFn(&P) -> T,
) -> Vec<T> {
    run(size, seed, false, start, program)
}

/// Does what [`simulate`] does, for ranks that share a host's memory.
pub fn simulate_host<P: Process, T>(
    size: u32,
    seed: u64,
    start: impl Fn(Links) -> P,
    program: impl AsyncFn(&P) -> T,
) -> Vec<T> {
    run(size, seed, true, start, program)
}

fn run<P: Process, T>(
    size: u32,
    seed: u64,
    is_host: bool,
    start: impl Fn(Links) -> P,
    program: impl AsyncFn(&P) -> T,
) -> Vec<T> {
    let fragment = [64, 200, 16384][seed as usize % 3];
    let read_from = if is_host || seed.is_multiple_of(2) { 0 } else { usize::MAX };
    let network = Rc::new(Network {
        dice: seed.into(),
        limits: Limits { eager: fragment, fragment, read_from },
        is_host,
        queues: (0..size).map(|_| RefCell::default()).collect(),
    });
    let port = |rank| Port { network: network.clone(), rank, reserved: Vec::new(), reads: Vec::new() };
    let processes =
        Vec::from_iter((0..size).map(|rank| start(Links::over(rank, size, Box::new(port(rank))))));
    let mut programs = Vec::from_iter(processes.iter().map(|process| Program::new(program(process))));
    let (mut events, mut quiet_rounds) = (0, 0);
    while programs.iter().any(|program| program.result.is_none()) {
        let before = take(&mut events);
        for (process, program) in processes.iter().zip(&mut programs) {
            events += process.progress();
            if !network.one_in(4) {
                program.poll_if_woken();
            }
        }
        quiet_rounds = if events == before { quiet_rounds + 1 } else { 0 };
        assert!(quiet_rounds < 500, "deadlock with {size} ranks and seed {seed}");
    }
    programs.into_iter().filter_map(|program| program.result).collect()
}
