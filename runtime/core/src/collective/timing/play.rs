//! Runs the real choice and the real algorithms for the ranks of a sample, on the modelled machine.
//!
//! The ranks share one engine. Each operation is a receive that is posted there, and is answered when its time has come.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::pin::Pin;
use std::rc::Rc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use weft_protocol::{Envelope, Lane, Pattern, ProgressEngine, poll};
use weft_transport::{Fault, Inbox, Limits, Links, Peer, Seat, SimulatedHost, Transport, Wake};

use super::machine::{COPY_RATE, Machine, Operation, Sample};
use crate::collective::stand_in::StandIn;
use crate::collective::{Call, Team};
use crate::levels::{Hosts, Levels};
use crate::{Engine, Group, Span};

const CONTEXT: u64 = Lane::Collective as u64;

struct NoNetwork;

impl Transport for NoNetwork {
    fn name(&self) -> &'static str {
        "none"
    }

    fn limits(&self) -> Limits {
        Limits { eager: 1 << 10, fragment: 1 << 10, read_from: usize::MAX }
    }

    fn reserve(&mut self, peer: Peer, _: usize) -> Option<&mut [u8]> {
        panic!("a message to rank {peer} has escaped the model")
    }

    fn commit(&mut self, _: Peer) {}

    fn poll(&mut self, _: &mut dyn Inbox) -> Result<(), Fault> {
        Ok(())
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

struct Player<'a> {
    rank: u32,
    engine: &'a Engine,
    machine: &'a RefCell<Machine>,
    tokens: &'a RefCell<std::ops::RangeFrom<u32>>,
    peers: RefCell<BTreeSet<Peer>>,
}

impl Player<'_> {
    fn begin(&self, work: impl FnOnce(&mut Machine, Operation)) -> u32 {
        let token = self.tokens.borrow_mut().next().unwrap();
        work(&mut self.machine.borrow_mut(), Operation { rank: self.rank, token });
        self.engine
            .messaging
            .borrow_mut()
            .receive(Pattern::new(CONTEXT, Some(0), Some(token as i32)), Span::EMPTY)
    }
}

impl StandIn for Player<'_> {
    fn send(&self, to: Peer, len: usize) -> u32 {
        self.peers.borrow_mut().insert(to);
        self.begin(|machine, operation| machine.send(operation, to, len))
    }

    fn receive(&self, from: Peer, len: usize) -> u32 {
        self.peers.borrow_mut().insert(from);
        self.begin(|machine, operation| machine.receive(operation, from, len))
    }

    fn copy(&self, len: usize) {
        self.machine.borrow_mut().work(self.rank, Machine::copy_time(len));
    }

    fn within_host(&self, time: u64) -> u32 {
        self.begin(|machine, operation| machine.within_host(operation, time as f64 / COPY_RATE))
    }
}

/// What a run took.
#[derive(Clone, Copy)]
pub struct Timing {
    /// The nanoseconds until the last rank had finished.
    pub time: f64,
    /// The most ranks of other hosts that any rank reached.
    pub peers: usize,
}

/// Hosts that have consecutive ranks, eight under each last cache and 64 in each socket.
pub struct Cluster {
    pub hosts: u32,
    pub ranks_per_host: u32,
    engine: Rc<Engine>,
    placement: Rc<Hosts>,
}

impl Cluster {
    pub fn new(hosts: u32, ranks_per_host: u32) -> Cluster {
        let size = hosts * ranks_per_host;
        let seat = |rank| Seat([64, 64, 8].map(|ranks| (rank / ranks) as u16));
        let boards = SimulatedHost::new(&Vec::from_iter(0..ranks_per_host), seat);
        let progress = ProgressEngine::new(boards.equip(Links::over(0, size, Box::new(NoNetwork)))).unwrap();
        let engine = Engine::over(progress, Box::new(move |peer| peer / ranks_per_host), 1).unwrap();
        let placement = Rc::new(Hosts::of((0..size).map(&engine.host_of)));
        Cluster { hosts, ranks_per_host, engine, placement }
    }

    pub fn size(&self) -> u32 {
        self.hosts * self.ranks_per_host
    }

    /// Runs `collective` on the sample's ranks, which all begin at once.
    pub fn time(&self, sample: &Sample, reduces: bool, collective: impl AsyncFn(Team)) -> Timing {
        let engine = &*self.engine;
        let machine = &RefCell::new(Machine::new(self.hosts, self.ranks_per_host, sample, reduces));
        let tokens = &RefCell::new(0..);
        let ranks = (0..self.size()).filter(|rank| machine.borrow().has(*rank));
        let players = Vec::from_iter(ranks.map(|rank| Player {
            rank,
            engine,
            machine,
            tokens,
            peers: RefCell::default(),
        }));
        // Only the first host has boards, and its group stands for every host's.
        let host = Group::consecutive(0..self.ranks_per_host, None);
        let play = async |player: &Player| {
            let call = Call { number: 1, stand_in: Some(player), ..Call::new(engine, CONTEXT, 0) };
            let group = Group::consecutive(0..self.size(), None);
            let team = Team { call: &call, group: &group, rank: player.rank, size: self.size() };
            let levels = || Box::new(Levels { host: host.clone(), ..team.levels_on(self.placement.clone()) });
            group.plans().levels.get_or_init(|| (self.hosts > 1).then(levels));
            collective(team).await;
            machine.borrow_mut().work(player.rank, 0.0)
        };
        let mut running: FxHashMap<u32, Pin<Box<_>>> =
            players.iter().map(|it| (it.rank, Box::pin(play(it)))).collect();
        let mut time = 0f64;
        let mut resume = |rank| {
            if let Some(end) =
                running.get_mut(&rank).and_then(|program| poll(program.as_mut(), Waker::noop()))
            {
                time = time.max(end);
                running.remove(&rank);
            }
        };
        players.iter().for_each(|player| resume(player.rank));
        for Operation { rank, token } in std::iter::from_fn(|| machine.borrow_mut().advance()) {
            let envelope = Envelope { context: CONTEXT, source: 0, tag: token as i32 };
            let transfer = engine.messaging.borrow_mut().send(0, envelope, &Span::EMPTY, false);
            drop(engine.pending(transfer));
            engine.progress();
            resume(rank);
        }
        assert!(running.is_empty(), "{} ranks wait for ever", running.len());
        Timing { time, peers: players.iter().map(|player| player.peers.borrow().len()).fold(0, usize::max) }
    }
}
