//! A cluster as a simulation of discrete events. Times are in nanoseconds.
//!
//! - A message takes [`LATENCY`] from adapter to adapter, with no contention between them. An adapter sends one message at
//!   a time and receives one, so a rank may start any number but they queue. A rank uses one adapter, with no striping.
//! - A rank does one thing at a time. It spends [`OVERHEAD`] on each message that it sends or receives, and copies or
//!   reduces at [`COPY_RATE`].
//! - A message of up to [`EAGER`] bytes is copied at both ends. A longer one is announced, read once its receive is posted,
//!   and acknowledged, which adds two latencies for the receiver and three for the sender. The adapters do that alone.
//! - A collective within a host is not run. It begins when all its ranks have come, occupies them all, and takes the time
//!   that its row in the table of algorithms gives. Nothing limits a host's memory bandwidth.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};

use rustc_hash::FxHashMap;

pub const LATENCY: f64 = 1000.0;
pub const ADAPTERS: u32 = 4;
/// Rates are in bytes a nanosecond.
pub const ADAPTER_RATE: f64 = 25.0;
pub const COPY_RATE: f64 = 10.0;
const OVERHEAD: f64 = 100.0;
/// The least time of a message in an adapter, and what a copy takes beside its bytes.
const GAP: f64 = 10.0;
const COPY_OVERHEAD: f64 = 2.0;
const EAGER: usize = 8 << 10;

/// What stands for all the hosts outside the sample.
const OUTSIDE: u32 = u32::MAX;

/// The hosts that are simulated, each with all its ranks.
#[derive(Clone)]
pub enum Sample {
    /// These hosts, which receive from no others. The others are always ready to receive.
    Closed(Vec<u32>),
    /// The first host, for a schedule in which all hosts do alike. A rank's nth message from another host comes as its own
    /// nth message would.
    Mirrored,
}

/// An operation of a rank, which ends with this transfer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Operation {
    pub rank: u32,
    pub token: u32,
}

struct Message {
    send: Operation,
    to: u32,
    len: usize,
    receive: Option<Operation>,
    /// Whether the receiver has the data of an eager message, or the announcement of a longer one.
    has_come: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    /// These concern the message that has this number.
    Leaves(usize),
    Enters(usize),
    Comes(usize),
    Received(usize),
    Ends(Operation),
}

/// The messages and the receives between two ranks that have yet to be matched.
#[derive(Default)]
struct Channel {
    messages: VecDeque<usize>,
    receives: VecDeque<(Operation, usize)>,
}

#[derive(Default)]
pub struct Machine {
    ranks_per_host: u32,
    /// Whether each host is simulated.
    is_sampled: Vec<bool>,
    is_mirrored: bool,
    /// Whether all that a rank receives is reduced.
    reduces: bool,
    pub now: f64,
    /// Times are positive, so their bits have their order.
    events: BinaryHeap<Reverse<(u64, Event)>>,
    messages: Vec<Message>,
    channels: FxHashMap<(u32, u32), Channel>,
    /// When each rank is free, and each adapter for sending and for receiving.
    ranks: FxHashMap<u32, f64>,
    adapters: FxHashMap<(u32, bool), f64>,
    /// The ranks of each host that have come to its next collective, and that collective's time.
    gathered: FxHashMap<u32, (Vec<Operation>, f64)>,
}

impl Machine {
    pub fn new(hosts: u32, ranks_per_host: u32, sample: &Sample, reduces: bool) -> Machine {
        let is_sampled = |host| match sample {
            Sample::Closed(hosts) => hosts.contains(&host),
            Sample::Mirrored => host == 0,
        };
        let (is_sampled, is_mirrored) =
            ((0..hosts).map(is_sampled).collect(), matches!(sample, Sample::Mirrored));
        Machine { ranks_per_host, is_sampled, is_mirrored, reduces, ..Machine::default() }
    }

    pub fn has(&self, rank: u32) -> bool {
        self.is_sampled[(rank / self.ranks_per_host) as usize]
    }

    fn at(&mut self, time: f64, event: Event) {
        self.events.push(Reverse((time.to_bits(), event)));
    }

    /// Has a rank work for so long, and returns when it has finished.
    pub fn work(&mut self, rank: u32, time: f64) -> f64 {
        let free = self.ranks.entry(rank).or_default();
        *free = free.max(self.now) + time;
        *free
    }

    pub fn copy_time(len: usize) -> f64 {
        COPY_OVERHEAD + len as f64 / COPY_RATE
    }

    fn handling_time(len: usize) -> f64 {
        OVERHEAD + if len <= EAGER { Machine::copy_time(len) } else { 0.0 }
    }

    /// Takes a rank's adapter for a message, and returns when that begins and ends.
    fn carry(&mut self, rank: u32, is_sent: bool, len: usize) -> (f64, f64) {
        let free = self.adapters.entry((rank * ADAPTERS / self.ranks_per_host, is_sent)).or_default();
        let start = free.max(self.now);
        *free = start + GAP.max(len as f64 / ADAPTER_RATE);
        (start, *free)
    }

    pub fn send(&mut self, send: Operation, to: u32, len: usize) {
        let (from, to) = match self.has(to) {
            true => (send.rank, to),
            false if self.is_mirrored => (OUTSIDE, send.rank),
            false => (send.rank, OUTSIDE),
        };
        let number = self.messages.len();
        self.messages.push(Message { send, to, len, receive: None, has_come: false });
        let ready = self.work(send.rank, Machine::handling_time(len));
        if len <= EAGER {
            self.at(ready, Event::Leaves(number));
            self.at(self.now, Event::Ends(send));
        } else if to == OUTSIDE {
            self.at(ready + 2.0 * LATENCY, Event::Leaves(number));
        } else {
            self.at(ready + LATENCY, Event::Comes(number));
        }
        if to != OUTSIDE {
            self.channels.entry((from, to)).or_default().messages.push_back(number);
            self.pair(from, to);
        }
    }

    pub fn receive(&mut self, receive: Operation, from: u32, len: usize) {
        assert!(self.has(from) || self.is_mirrored, "rank {} receives from outside the sample", receive.rank);
        let from = if self.has(from) { from } else { OUTSIDE };
        self.channels.entry((from, receive.rank)).or_default().receives.push_back((receive, len));
        self.pair(from, receive.rank);
    }

    fn pair(&mut self, from: u32, to: u32) {
        let Channel { messages, receives } = self.channels.entry((from, to)).or_default();
        if let Some((number, (receive, len))) = messages.front().copied().zip(receives.front().copied()) {
            messages.pop_front();
            receives.pop_front();
            assert_eq!(self.messages[number].len, len, "a message does not fit its receive");
            self.messages[number].receive = Some(receive);
            self.take(number);
        }
    }

    /// Goes on with a message, if it has come and its receive is posted.
    fn take(&mut self, number: usize) {
        match self.messages[number] {
            Message { has_come: false, .. } | Message { receive: None, .. } => {}
            Message { len: ..=EAGER, .. } => self.at(self.now, Event::Received(number)),
            _ => self.at(self.now + LATENCY, Event::Leaves(number)),
        }
    }

    pub fn within_host(&mut self, operation: Operation, time: f64) {
        let (gathered, longest) = self.gathered.entry(operation.rank / self.ranks_per_host).or_default();
        gathered.push(operation);
        *longest = longest.max(time);
        if gathered.len() == self.ranks_per_host as usize {
            let (gathered, time) = (std::mem::take(gathered), std::mem::take(longest));
            let end = gathered.iter().map(|it| self.work(it.rank, 0.0)).fold(0.0, f64::max) + time;
            for operation in gathered {
                self.ranks.insert(operation.rank, end);
                self.at(end, Event::Ends(operation));
            }
        }
    }

    /// Lets time pass until an operation ends.
    pub fn advance(&mut self) -> Option<Operation> {
        loop {
            let Reverse((time, event)) = self.events.pop()?;
            self.now = f64::from_bits(time);
            match event {
                Event::Leaves(number) => {
                    let Message { send, to, len, .. } = self.messages[number];
                    let (start, end) = self.carry(send.rank, true, len);
                    if to != OUTSIDE {
                        self.at(start + LATENCY, Event::Enters(number));
                    } else if len > EAGER {
                        self.at(end + 2.0 * LATENCY, Event::Ends(send));
                    }
                }
                Event::Enters(number) => {
                    let Message { send, to, len, .. } = self.messages[number];
                    let (_, end) = self.carry(to, false, len);
                    if len <= EAGER {
                        self.at(end, Event::Comes(number));
                    } else {
                        self.at(end, Event::Received(number));
                        self.at(end + LATENCY, Event::Ends(send));
                    }
                }
                Event::Comes(number) => {
                    self.messages[number].has_come = true;
                    self.take(number);
                }
                Event::Received(number) => {
                    let Message { to, len, receive, .. } = self.messages[number];
                    let reduction = if self.reduces { Machine::copy_time(len) } else { 0.0 };
                    let end = self.work(to, Machine::handling_time(len) + reduction);
                    self.at(end, Event::Ends(receive.expect("it has been matched")));
                }
                Event::Ends(operation) => return Some(operation),
            }
        }
    }
}
