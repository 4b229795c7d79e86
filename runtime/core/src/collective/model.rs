//! The rows of the table of algorithms, and the model that chooses among them.
//!
//! The model counts time in bytes: how many a rank could move meanwhile. Its one parameter is the time of a step, in
//! which a short message passes. It has no clock, so all ranks choose alike, and so does every run.

use super::hosts::FEW_PEERS;
use super::shape::Shape;
use crate::levels::Hosts;
use crate::plans::Choice;
use crate::seating::Tier;
use crate::tuning::Tuning;

/// How many steps pass while a rank that shares its processor waits for its next turn.
const STEPS_A_TURN: u64 = 8;
/// The most bytes that go between GPUs by way of shared memory, as a short message's do.
const LONGEST_STAGED: usize = 1 << 10;
/// How many steps it takes to close a connection and open another.
const STEPS_A_CONNECTION: u64 = 100;
/// How many adapters a host is taken to have. Ranks cannot know those of other hosts.
const ADAPTERS: u64 = 4;

/// Gives the steps and the bytes from the number of ranks and the length.
pub type Cost = fn(usize, usize) -> (usize, usize);

#[derive(Clone, Copy)]
pub struct Row {
    pub name: &'static str,
    needs: fn(Shape) -> bool,
    pub cost: Option<Cost>,
    work: fn(usize, usize) -> usize,
    peers: fn(usize) -> usize,
    shared: Option<fn(Host) -> u64>,
    pub over_hosts: Option<fn(Network) -> u64>,
    pinned: fn(Shape, &Tuning) -> Option<bool>,
}

/// `algorithms/mod.rs` explains the fields.
impl Row {
    pub const fn new(name: &'static str) -> Row {
        Row {
            name,
            needs: |_| true,
            cost: None,
            work: |_, _| 0,
            peers: |_| 0,
            shared: None,
            over_hosts: None,
            pinned: |_, _| None,
        }
    }

    pub const fn needs(self, needs: fn(Shape) -> bool) -> Row {
        Row { needs, ..self }
    }

    pub const fn cost(self, cost: Cost) -> Row {
        Row { cost: Some(cost), ..self }
    }

    pub const fn work(self, work: fn(usize, usize) -> usize) -> Row {
        Row { work, ..self }
    }

    pub const fn shared(self, time: fn(Host) -> u64) -> Row {
        Row { shared: Some(time), ..self }
    }

    pub const fn peers(self, peers: fn(usize) -> usize) -> Row {
        Row { peers, ..self }
    }

    pub const fn over_hosts(self, time: fn(Network) -> u64) -> Row {
        Row { over_hosts: Some(time), ..self }
    }

    pub const fn pinned(self, pinned: fn(Shape, &Tuning) -> Option<bool>) -> Row {
        Row { pinned, ..self }
    }

    /// Whether it is correct for this call.
    pub fn applies(&self, shape: Shape) -> bool {
        (self.over_hosts.is_none() || shape.hosts().is_some())
            && (self.needs)(shape)
            && (self.shared.is_none() || !shape.needs_messages && shape.team.seating().is_some())
    }
}

/// What a row that works in shared memory reckons with.
#[derive(Clone, Copy)]
pub struct Host<'a> {
    pub ranks: u64,
    pub bytes: u64,
    /// How many of the ranks have nothing to post.
    pub idle: u64,
    pub tiers: &'a [Tier],
    /// How many ranks take turns on a processor. Times are each one's share of it, so the busiest counts for less.
    pub sharing: u64,
    /// The time until a post is seen, and the time that each of its readers then takes for it.
    hop: u64,
    read: u64,
}

impl Host<'_> {
    /// Returns the time of `hops` posts one after another, of which the busiest rank handles `reads`.
    pub fn latency(self, hops: u64, reads: u64) -> u64 {
        hops * self.hop + reads * self.read
    }

    pub fn depth(self) -> u64 {
        self.tiers.len() as u64
    }

    /// Returns how many children the root of the machine's tree has.
    pub fn children(self) -> u64 {
        self.tiers.iter().map(|tier| tier.width as u64 - 1).sum()
    }
}

/// What a row that works over hosts reckons with.
#[derive(Clone, Copy)]
pub struct Network {
    pub hosts: u64,
    /// The most and the fewest ranks that a host has.
    pub widest: u64,
    pub narrowest: u64,
    pub ranks: u64,
    pub bytes: u64,
    /// The time of a short message between hosts, and of a short collective within one.
    pub step: u64,
    pub host_step: u64,
}

impl Network {
    /// Returns the time of so many steps between hosts, and so many short collectives within one.
    pub fn latency(self, steps: u64, within: u64) -> u64 {
        steps * self.step + within * self.host_step
    }

    /// Returns the time in which these bytes enter a host, or leave it, through so many of its ranks.
    pub fn link(self, bytes: u64, ranks: u64) -> u64 {
        bytes / ranks.clamp(1, ADAPTERS)
    }

    /// Returns the time that a rank loses by reaching so many ranks of other hosts.
    pub fn connections(self, peers: u64) -> u64 {
        if peers > FEW_PEERS.into() { peers * STEPS_A_CONNECTION * self.step } else { 0 }
    }

    /// Returns the time of an algorithm that knows nothing of hosts, whose ranks all use their host's adapters at once.
    fn flat(self, steps: u64, bytes: u64, peers: u64) -> u64 {
        let connections = self.connections(peers.saturating_sub(self.narrowest));
        if self.widest == 1 {
            return steps * self.step + bytes + connections;
        }
        let shared = self.link(bytes / self.hosts * (self.hosts - 1) * self.widest, self.widest);
        2 * steps * self.step + shared.max(2 * bytes) + connections
    }
}

impl<'a> Shape<'a> {
    /// Returns the team's hosts, if it has levels.
    pub fn hosts(self) -> Option<&'a Hosts> {
        let is_seated = !self.needs_messages && self.team.seating().is_some();
        if is_seated { None } else { self.team.levels().map(|levels| &*levels.hosts) }
    }

    /// Whether the team has several hosts, and some host has several of its ranks.
    pub fn shares_hosts(self) -> bool {
        self.hosts().is_some_and(|hosts| hosts.widest > 1)
    }

    /// Returns the choice among the `rows` of the operation that has this number.
    #[inline(always)]
    pub fn choose(self, operation: usize, rows: &[Row]) -> Choice {
        let last = &self.team.group.plans().choices[operation];
        if last.get().0 != self.key() {
            last.set((self.key(), self.choose_anew(rows)));
        }
        last.get().1
    }

    #[inline(never)]
    fn choose_anew(self, rows: &[Row]) -> Choice {
        let (call, group) = (self.team.call, self.team.group);
        let tuning = self.team.tuning();
        let seating = if self.needs_messages { None } else { self.team.seating() };
        let is_local = seating.is_some()
            || group.peers().all(|peer| call.engine.neighbours.binary_search(&peer).is_ok());
        let step = if is_local { tuning.host_step } else { tuning.network_step } as u64;
        // Other hosts do not know whether this one is oversubscribed.
        let turn = if call.is_oversubscribed && is_local { STEPS_A_TURN * step } else { step };
        // Between GPUs, messages are copied and reduced without the host. All ranks must agree on what is long,
        // and the order of a sum must not depend on where its operands lie.
        let has_gpus = seating.is_some_and(|it| it.has_gpus);
        let shape = if has_gpus && (!self.has_one_length || self.reduces && self.bytes > LONGEST_STAGED) {
            self.by_messages()
        } else {
            self
        };
        let host = seating.map(|seating| {
            let (hop, read) = if call.is_in_order() { (step / 2, step / 32) } else { (step, step / 2) };
            let (ranks, bytes) = (self.ranks() as u64, self.modelled_bytes() as u64);
            let sharing = if call.is_oversubscribed { ranks.div_ceil(seating.processors.into()) } else { 1 };
            Host {
                ranks,
                bytes,
                idle: self.idle.into(),
                sharing,
                tiers: seating.tiers(call.is_oversubscribed),
                hop: hop + turn - step,
                read,
            }
        });
        let network = self.hosts().map(|hosts| Network {
            hosts: hosts.count().into(),
            widest: hosts.widest.into(),
            narrowest: hosts.narrowest.into(),
            ranks: self.ranks() as u64,
            bytes: self.modelled_bytes() as u64,
            step,
            host_step: tuning.host_step as u64,
        });
        let usable = || rows.iter().zip(0..).filter(|(row, _)| row.applies(shape));
        let by_messages = usable().filter_map(|(row, place)| {
            let (steps, bytes) = row.cost?(self.ranks(), self.modelled_bytes());
            // On a host a message is copied twice, by a path that knows nothing of the caches.
            let bytes = if seating.is_some() { bytes + bytes / 2 } else { bytes };
            let work = (row.work)(self.ranks(), self.modelled_bytes());
            let standing = (row.pinned)(self, tuning).map_or(1, |is_wanted| if is_wanted { 0 } else { 2 });
            let (steps, bytes, peers) = (steps as u64, bytes as u64, (row.peers)(self.ranks()) as u64);
            let time = network.map_or(steps * turn + bytes, |it| it.flat(steps, bytes, peers));
            Some((standing, time + work as u64, place))
        });
        let in_memory = usable().filter_map(|(row, place)| Some((row.shared?(host?), place)));
        let over_hosts = usable().filter_map(|(row, place)| Some((row.over_hosts?(network?), place)));
        let cheapest =
            in_memory.chain(over_hosts).chain(by_messages.min().map(|(_, time, place)| (time, place))).min();
        let forced = usable().find(|(row, _)| tuning.forced.iter().any(|name| name == row.name));
        let row = forced.map(|(_, place)| place).or(cheapest.map(|(_, place)| place));
        let row = row.expect("every call has a row that applies");
        Choice {
            row,
            #[cfg(test)]
            time: cheapest.map_or(0, |(time, _)| time),
            asks_about_gpus: has_gpus
                && rows[usize::from(row)].shared.is_some()
                && self.bytes > LONGEST_STAGED,
        }
    }

    /// Returns the length, within a bound beyond which no choice changes, so that no cost overflows.
    fn modelled_bytes(self) -> usize {
        self.bytes.min((1 << 56) / self.ranks().pow(2))
    }

    /// Whether each rank's share of the data reaches a threshold, if the site has set one.
    pub fn share_reaches(self, threshold: Option<usize>) -> Option<bool> {
        threshold.map(|threshold| self.bytes / self.ranks() >= threshold)
    }
}
