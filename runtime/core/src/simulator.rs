//! Many ranks in one thread, over a transport whose limits, delays and refusals come from a seed.
#![allow(unsafe_code)]

mod steps;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use proptest::test_runner::{Config, RngSeed};
use weft_transport::{Fault, Inbox, Limits, Links, Peer, Region, RemoteKey, Transport, Wake};

use crate::comm::Comm;
use crate::datatype::Datatype;
use crate::engine::poll;
use crate::errhandler::{Action, Errhandler};
use crate::{Engine, Span};
pub use steps::{Cost, count_steps};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0x5eed), failure_persistence: None, ..Config::default() }
}

struct Network {
    dice: Cell<u64>,
    limits: Limits,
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
        let message = std::mem::take(&mut self.reserved);
        self.network.queues[peer as usize].borrow_mut().entry(self.rank).or_default().push_back(message);
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.network.queues[self.rank as usize].borrow_mut().retain(|from, messages| {
            while let Some(message) = messages.pop_front_if(|_| !self.network.one_in(3)) {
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
        (!self.network.one_in(5)).then(|| [memory.start() as u64, 0, 0])
    }

    fn read(&mut self, _: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        self.reads.extend((!self.network.one_in(5)).then_some((key, into, token)));
        self.reads.last().is_some_and(|read| read.2 == token)
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

/// Runs `program` on each of `size` ranks, dealt round to `hosts` hosts, and returns their results.
pub fn simulate<T>(size: u32, hosts: u32, seed: u64, program: impl AsyncFn(Rc<Comm>) -> T) -> Vec<T> {
    let fragment = [64, 200, 16384][seed as usize % 3];
    let limits =
        Limits { eager: fragment, fragment, read_from: if seed.is_multiple_of(2) { 0 } else { usize::MAX } };
    let network = Rc::new(Network {
        dice: seed.into(),
        limits,
        queues: (0..size).map(|_| RefCell::default()).collect(),
    });
    let engines: Vec<_> = (0..size)
        .map(|rank| {
            let port = Port { network: network.clone(), rank, reserved: Vec::new(), reads: Vec::new() };
            Engine::new(
                Links::over(rank, size, Box::new(port)),
                Box::new(move |peer| peer % hosts),
                u64::from(rank + 1) << 40,
            )
            .unwrap()
        })
        .collect();
    let world = |engine| Comm::world(engine, Rc::new(Errhandler::new(Action::Return)));
    let mut ranks: Vec<_> = engines.iter().map(|engine| (Box::pin(program(world(engine))), None)).collect();
    let (mut events, mut quiet_rounds) = (0, 0);
    while ranks.iter().any(|(_, result)| result.is_none()) {
        let before = std::mem::take(&mut events);
        for (engine, (future, result)) in engines.iter().zip(&mut ranks) {
            events += engine.progress();
            if result.is_none() && !network.one_in(4) {
                *result = poll(future.as_mut());
            }
        }
        quiet_rounds = if events == before { quiet_rounds + 1 } else { 0 };
        assert!(quiet_rounds < 500, "deadlock with {size} ranks and seed {seed}");
    }
    ranks.into_iter().filter_map(|(_, result)| result).collect()
}

/// `count` of `datatype` at `origin` in the memory of `owner`, which the caller keeps.
pub fn view(owner: &Span, origin: usize, count: usize, datatype: &Rc<Datatype>) -> Span {
    let start = owner.region(owner.len()).unwrap().start();
    // SAFETY: the caller keeps the owner, and has made it long enough.
    unsafe { Span::of_user(start.wrapping_add(origin), count, datatype) }.unwrap()
}

/// A buffer of words, adjacent or with a gap after each.
pub struct Words {
    pub span: Span,
    owner: Span,
}

impl Words {
    const GAP: u64 = 0xdead_beef;

    pub fn new(words: impl IntoIterator<Item = u64>, with_gaps: bool) -> Words {
        let stride = 1 + usize::from(with_gaps);
        let bytes: Vec<_> = words
            .into_iter()
            .flat_map(|word| [word, Words::GAP].into_iter().take(stride))
            .flat_map(u64::to_ne_bytes)
            .collect();
        let datatype =
            Datatype::named("MPI_UINT64_T").unwrap().resized(false, 0, 8 * stride as isize).unwrap();
        let owner = Span::from_bytes(&bytes);
        Words { span: view(&owner, 0, bytes.len() / 8 / stride, &datatype), owner }
    }

    /// Also checks the gaps.
    pub fn read(&self) -> Vec<u64> {
        let all: Vec<_> = self.owner.to_vec().as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        if self.owner.len() == self.span.len() {
            return all;
        }
        assert!(all.iter().skip(1).step_by(2).all(|gap| *gap == Words::GAP), "a gap was written");
        all.into_iter().step_by(2).collect()
    }
}

/// A user's operation on words.
pub fn user_function(combine: fn(u64, u64) -> u64) -> crate::op::UserFunction {
    Box::new(move |left, right, count, _| {
        for (left, right) in
            (0..count).map(|at| (left.cast::<u64>().wrapping_add(at), right.cast::<u64>().wrapping_add(at)))
        {
            // SAFETY: a user's function gets two arrays of `count` elements.
            unsafe { *right = combine(*left, *right) };
        }
    })
}
