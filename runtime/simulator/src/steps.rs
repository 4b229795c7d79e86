//! A network that counts steps. In one step a rank can send one message and receive one, of any length.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::rc::Rc;

use weft_transport::{Fault, HEADER, Inbox, Limits, Links, Peer, Transport, Wake};

use crate::program::{Process, Program};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Cost {
    /// The steps until the last message has arrived.
    pub steps: usize,
    /// The most bytes that any rank sent, or received.
    pub bytes: usize,
}

/// What one run did.
pub struct Count {
    pub cost: Cost,
    /// The messages of all ranks together.
    pub messages: usize,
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

/// Runs `program` on each of `size` ranks that `start` makes. Returns `None` if a rank never ends, or is sent a message
/// after its end.
pub fn count_steps<P: Process>(
    size: u32,
    start: impl Fn(Links) -> P,
    program: impl AsyncFn(&P),
) -> Option<Count> {
    let [sending, receiving] = [(); 2].map(|()| vec![Lane::default(); size as usize]);
    let network = Network { sending, receiving, in_flight: BinaryHeap::new(), arriving: None };
    let network = Rc::new(RefCell::new(network));
    let port = |rank| Box::new(Port { network: network.clone(), rank, reserved: Vec::new() });
    let processes = Vec::from_iter((0..size).map(|rank| start(Links::over(rank, size, port(rank)))));
    let mut programs = Vec::from_iter(processes.iter().map(|process| Program::new(program(process))));
    programs.iter_mut().for_each(Program::poll_if_woken);
    let mut messages = 0;
    for rank in std::iter::from_fn(|| network.borrow_mut().advance()) {
        let program = Some(&mut programs[rank as usize]).filter(|program| program.result.is_none())?;
        processes[rank as usize].progress();
        program.poll_if_woken();
        messages += 1;
    }
    let network = network.borrow();
    let lanes = || network.sending.iter().chain(&network.receiving);
    let cost = Cost {
        steps: lanes().map(|lane| lane.latest_step).fold(0, usize::max),
        bytes: lanes().map(|lane| lane.bytes).fold(0, usize::max),
    };
    programs.iter().all(|program| program.result.is_some()).then_some(Count { cost, messages })
}
