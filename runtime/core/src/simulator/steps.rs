//! A network that counts steps. In one step a rank can send one message and receive one, of any length.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use weft_transport::{Fault, Inbox, Limits, Links, Peer, Transport, Wake};

use crate::Engine;
use crate::comm::Comm;
use crate::engine::poll;
use crate::errhandler::{Action, Errhandler};
use crate::messaging::{HEADER, Messaging};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cost {
    /// Until the last message has arrived.
    pub steps: usize,
    /// The most that any rank sent, or received.
    pub bytes: usize,
}

/// One direction of a rank's link.
#[derive(Clone, Default)]
struct Lane {
    latest_step: usize,
    bytes: usize,
}

impl Lane {
    /// Returns the step in which the message passes.
    fn carry(&mut self, message: &[u8], earliest_step: usize) -> usize {
        self.bytes += message.len() - HEADER;
        self.latest_step = earliest_step.max(self.latest_step + 1);
        self.latest_step
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Message {
    step: usize,
    from: Peer,
    to: Peer,
    bytes: Vec<u8>,
}

struct Network {
    sending: Vec<Lane>,
    receiving: Vec<Lane>,
    in_flight: BinaryHeap<Reverse<Message>>,
    arriving: Option<Message>,
}

impl Network {
    /// Returns the rank that the earliest message is for.
    fn advance(&mut self) -> Option<Peer> {
        let Reverse(message) = self.in_flight.pop()?;
        self.receiving[message.to as usize].carry(&message.bytes, message.step);
        Some(self.arriving.insert(message).to)
    }
}

struct Port {
    network: Rc<RefCell<Network>>,
    rank: Peer,
    reserved: Vec<u8>,
}

impl Transport for Port {
    fn name(&self) -> &'static str {
        "counting"
    }

    fn limits(&self) -> Limits {
        Limits { eager: usize::MAX, fragment: usize::MAX, read_from: usize::MAX }
    }

    fn reserve(&mut self, _: Peer, len: usize) -> Option<&mut [u8]> {
        self.reserved = vec![0; len];
        Some(&mut self.reserved)
    }

    fn commit(&mut self, to: Peer) {
        let (mut network, bytes) = (self.network.borrow_mut(), std::mem::take(&mut self.reserved));
        let after_all_received = network.receiving[self.rank as usize].latest_step + 1;
        let step = network.sending[self.rank as usize].carry(&bytes, after_all_received);
        network.in_flight.push(Reverse(Message { step, from: self.rank, to, bytes }));
    }

    fn poll(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        if let Some(message) = self.network.borrow_mut().arriving.take() {
            inbox.message(message.from, &message.bytes);
        }
        Ok(())
    }

    fn arm(&mut self) -> Wake<'_> {
        Wake::Now
    }
}

/// Runs `program` on each of `size` ranks.
pub fn count_steps(size: u32, program: impl AsyncFn(Rc<Comm>)) -> Cost {
    let [sending, receiving] = [(); 2].map(|()| vec![Lane::default(); size as usize]);
    let network = Network { sending, receiving, in_flight: BinaryHeap::new(), arriving: None };
    let network = Rc::new(RefCell::new(network));
    let start = |rank| {
        let port = || Box::new(Port { network: network.clone(), rank, reserved: Vec::new() });
        let engine = Engine::new(Links::over(rank, size, port()), Box::new(|peer| peer), 0).unwrap();
        // With no limit on what a rank holds, flow control adds no messages of its own.
        engine.messaging.replace(Messaging::new(Links::over(rank, size, port()), usize::MAX));
        let mut future = Box::pin(program(Comm::world(&engine, Rc::new(Errhandler::new(Action::Return)))));
        let is_done = poll(future.as_mut()).is_some();
        (engine, (!is_done).then_some(future))
    };
    let mut ranks = Vec::from_iter((0..size).map(start));
    for rank in std::iter::from_fn(|| network.borrow_mut().advance()) {
        let (engine, running) = &mut ranks[rank as usize];
        engine.progress();
        if poll(running.as_mut().expect("no message is left unreceived").as_mut()).is_some() {
            *running = None;
        }
    }
    assert!(ranks.iter().all(|(_, running)| running.is_none()), "deadlock with {size} ranks");
    let network = network.borrow();
    let lanes = || network.sending.iter().chain(&network.receiving);
    Cost {
        steps: lanes().map(|lane| lane.latest_step).fold(0, usize::max),
        bytes: lanes().map(|lane| lane.bytes).fold(0, usize::max),
    }
}
