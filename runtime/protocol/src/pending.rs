//! The operations that wait for room on the link to each peer. The queues are used again, so a long message allocates
//! nothing.

use std::collections::{BTreeMap, VecDeque};

use rustc_hash::FxHashMap;
use weft_transport::{Peer, RemoteKey};

use crate::wire::{ActiveHeader, Head};

const SPARE_QUEUES: usize = 16;
const LONGEST_SPARE: usize = 256;

/// Work towards one peer that waits for room, or for a poll of the links to end.
pub enum Operation {
    /// Starts a queued send. If its stage has another serial number by then, it was cancelled.
    Start { send: u32, serial: u64 },
    /// Takes the next step of this transfer's stage.
    Advance(u32),
    /// Withdraws a buffer that its receiver will not read.
    Withdraw(RemoteKey),
    /// Sends a message that has no payload.
    Control(Head),
    /// Tells the peer of a revocation, and has it tell these others.
    Revoke { name: u64, others: Vec<Peer> },
    /// Sends an active message, of whose payload `sent` bytes have left.
    Active { handler: u32, header: ActiveHeader, payload: Vec<u8>, sent: usize },
}

/// One peer's pending operations.
#[derive(Default)]
pub struct PeerQueue {
    /// Answers to the peer go first. They must not wait behind a long message, or behind one that waits for credit.
    pub answers: VecDeque<Operation>,
    /// The program's messages keep the order in which it made them.
    pub ordered: VecDeque<Operation>,
    /// The pieces of cleared sends go last. A new message must not wait for them, since its rank may then leave MPI.
    pub streams: VecDeque<Operation>,
}

impl PeerQueue {
    pub fn is_empty(&self) -> bool {
        self.answers.is_empty() && self.ordered.is_empty() && self.streams.is_empty()
    }
}

/// The queues of the peers that have pending operations.
#[derive(Default)]
pub struct PendingOperations {
    /// The queues that are tried after each poll.
    queues: Vec<(Peer, PeerQueue)>,
    places: FxHashMap<Peer, usize>,
    /// The queues that wait for a message from their peer, and cost nothing until it comes.
    blocked: BTreeMap<Peer, PeerQueue>,
    spares: Vec<PeerQueue>,
}

impl PendingOperations {
    /// Whether any queue is worth trying.
    #[inline(always)]
    pub fn has_work(&self) -> bool {
        !self.queues.is_empty()
    }

    pub fn is_empty(&self) -> bool {
        self.queues.is_empty() && self.blocked.is_empty()
    }

    pub fn blocked_peers(&self) -> Vec<Peer> {
        self.blocked.keys().copied().collect()
    }

    /// Has the queue of `peer` tried again, if it is blocked.
    pub fn unblock(&mut self, peer: Peer) {
        if self.blocked.contains_key(&peer) {
            self.of(peer);
        }
    }

    /// Returns the queue of `peer`, which will be tried after the next poll.
    pub fn of(&mut self, peer: Peer) -> &mut PeerQueue {
        let place = *self.places.entry(peer).or_insert_with(|| {
            let queue = self.blocked.remove(&peer).or_else(|| self.spares.pop());
            self.queues.push((peer, queue.unwrap_or_default()));
            self.queues.len() - 1
        });
        &mut self.queues[place].1
    }

    /// Has `work` do what it can of each peer's operations. It returns whether the rest are blocked.
    pub fn work_off(&mut self, mut work: impl FnMut(Peer, &mut PeerQueue) -> bool) {
        for place in (0..self.queues.len()).rev() {
            let (peer, queue) = &mut self.queues[place];
            if work(*peer, queue) || queue.is_empty() {
                self.set_aside(place);
            }
        }
    }

    fn set_aside(&mut self, place: usize) {
        let (peer, queue) = self.queues.swap_remove(place);
        self.places.remove(&peer);
        if let Some((moved, _)) = self.queues.get(place) {
            self.places.insert(*moved, place);
        }
        let capacity = queue.answers.capacity() + queue.ordered.capacity() + queue.streams.capacity();
        if !queue.is_empty() {
            self.blocked.insert(peer, queue);
        } else if self.spares.len() < SPARE_QUEUES && capacity <= LONGEST_SPARE {
            self.spares.push(queue);
        }
    }
}
