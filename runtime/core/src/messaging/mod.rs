//! Point-to-point messages between processes.
//!
//! A short message is sent at once, whole. A long one is offered; when a receive matches it, the receiver reads it
//! through the transport or asks for it in pieces, and may let the next be pushed.
//! A sender has a budget of bytes that each receiver may have to
//! hold for it, which the receiver tops up as it matches them. With the budget spent, short messages are offered
//! too: memory stays bounded, and every message can still be matched.

mod arrive;
mod backlog;
mod chains;
mod depart;
mod devices;
mod drain;
#[cfg(feature = "fuzz")]
pub(crate) mod fuzz;
mod labels;
mod leavers;
mod matching;
mod push;
mod revoke;
#[cfg(test)]
mod tests;
mod transfer;
mod trial;
mod windows;
mod wire;

use std::collections::BTreeSet;

use weft_debugger::records::Label;
use weft_transport::{Fault, Links, Peer};

use crate::Slab;
use crate::comm::Lane;
use crate::observe::Journal;
use crate::window::Service;
pub use arrive::Message;
use backlog::Backlog;
use depart::Chore;
use devices::Devices;
pub use drain::Tally;
pub use matching::Pattern;
use matching::{Posted, Unexpected};
use push::Inflow;
pub use transfer::Outcome;
use transfer::{Stage, Transfer, Transfers};
use trial::Trial;
pub use wire::Envelope;
#[cfg(test)]
pub use wire::HEADER;

/// What holding a message costs beyond its payload.
const OVERHEAD: usize = 128;
/// A sender in a larger world has a smaller budget than this one would give it.
const MOST_OWED_BETWEEN_WORLDS: u32 = 16 << 10;

#[derive(Clone, Copy, Default)]
struct PeerState {
    /// The longest payload that goes at once. Zero until the peer is first sent to.
    eager: u32,
    /// Of this process's budget at the peer.
    spent: u32,
    /// Of the peer's budget here, not yet given back.
    owed: u32,
    /// Whether it has chores waiting, which a new message must not overtake.
    backlog: bool,
    /// How many more messages it would have pushed.
    pushes: u8,
    /// The bytes pushed to it that it has not matched.
    pushed: u32,
}

pub struct Messaging {
    pub links: Links,
    state: State,
}

/// Everything but the links, so that it can be their inbox.
struct State {
    peers: Vec<PeerState>,
    budget: u32,
    room_for_pushes: u32,
    /// With more, a peer is given credit.
    most_owed: u32,
    transfers: Transfers,
    /// Messages of any kind from each rank of the job, since the links were opened.
    arrivals: Vec<u64>,
    /// How many receives wait for the transport to read their data.
    reads: u32,
    /// How often checkpoints have replaced the links.
    rebuilds: u32,
    /// A pair for each lane, so that a collective's messages need not pass the receives that the user has posted.
    queues: [Queues; Lane::COUNT as usize],
    /// The labels of the program's unexpected messages and probes.
    queued: Slab<(), Label>,
    labelled: u32,
    spare_payloads: Vec<Vec<u8>>,
    windows: Service,
    chores: Backlog,
    /// A stream has stopped only to let arrivals in.
    wants_another_turn: bool,
    devices: Devices,
    trial: Trial,
    inflows: Vec<Inflow>,
    /// The names of revoked communicators. One may be heard of before it is made, or after it is freed.
    revoked: BTreeSet<u64>,
    /// The sends that their receivers have been asked to drop.
    cancelled: BTreeSet<(Peer, u32)>,
    /// A peer that sent nonsense.
    confused: Option<Peer>,
    /// Kept only while a tool listens.
    journal: Option<Box<Journal>>,
}

#[derive(Default)]
struct Queues {
    posted: Posted,
    unexpected: Unexpected<Message>,
}

impl State {
    #[inline(always)]
    fn queues(&mut self, context: u64) -> &mut Queues {
        &mut self.queues[(context % Lane::COUNT) as usize]
    }

    fn cancel(&mut self, id: u32) {
        match self.transfers[id].stage {
            Stage::Posted => {
                self.queues.iter_mut().for_each(|queues| queues.posted.cancel(id));
                self.transfers.finish_cancelled(id);
            }
            Stage::Queued(peer, ..) => {
                self.chores.of(peer).retain(|chore| !matches!(chore, Chore::Start(it) if *it == id));
                self.transfers.finish_cancelled(id);
            }
            Stage::Offered(peer, _) | Stage::Pushing(peer, ..) => {
                self.queue(peer, Chore::Tell(wire::Head::Withdraw { send: id }));
                self.cancelled.insert((peer, id));
            }
            _ => {}
        }
    }

    fn make_room_for(&mut self, peer: Peer) {
        if peer as usize >= self.peers.len() {
            self.peers.resize(peer as usize + 1, PeerState::default());
            self.most_owed = self.most_owed.min(MOST_OWED_BETWEEN_WORLDS);
        }
    }
}

impl Messaging {
    /// `unexpected_limit` bounds the bytes held for all senders together.
    pub fn new(links: Links, unexpected_limit: usize) -> Messaging {
        let size = links.size() as usize;
        let share = (unexpected_limit / size).min(1 << 30) as u32;
        let room_for_pushes = push::room_within(share);
        let budget = share - room_for_pushes;
        let state = State {
            peers: vec![PeerState::default(); size],
            budget,
            room_for_pushes,
            most_owed: budget / 4,
            transfers: Transfers::default(),
            arrivals: vec![0; size],
            reads: 0,
            rebuilds: 0,
            queues: Default::default(),
            queued: Slab::new(),
            labelled: 0,
            spare_payloads: Vec::new(),
            windows: Service::default(),
            chores: Backlog::default(),
            wants_another_turn: false,
            devices: Devices::default(),
            trial: Trial::default(),
            inflows: Vec::new(),
            revoked: BTreeSet::new(),
            cancelled: BTreeSet::new(),
            confused: None,
            journal: None,
        };
        Messaging { links, state }
    }

    #[inline(always)]
    pub fn progress(&mut self) {
        self.links.poll(&mut self.state);
        if !self.state.chores.is_empty() {
            self.do_chores();
        }
    }

    /// Changes whenever something happens that a waiter may be waiting for.
    #[inline(always)]
    pub fn events(&self) -> u64 {
        self.state.transfers.events
    }

    pub fn note_event(&mut self) {
        self.state.transfers.events += 1;
    }

    #[inline(always)]
    pub fn outcome(&self, transfer: u32) -> Option<Outcome> {
        let transfer = &self.state.transfers[transfer];
        matches!(transfer.stage, Stage::Done).then_some(transfer.outcome)
    }

    /// The transfer goes on if it is not done, and is forgotten when it is.
    #[inline(always)]
    pub fn release(&mut self, transfer: u32) {
        self.state.transfers.release(transfer);
    }

    /// Whether peers need nothing more from this process, apart from receives that it has yet to post.
    pub fn is_flushed(&self) -> bool {
        let is_awaited = |transfer: &Transfer| match transfer.stage {
            Stage::Posted => false,
            Stage::Offered(peer, _) | Stage::Reading(peer, _) => {
                self.links.connection_table().absence(peer).is_none()
            }
            _ => true,
        };
        self.state.chores.is_empty() && !self.state.transfers.released().any(is_awaited)
    }

    /// Whether a send or receive that nobody waits for is still under way in this context.
    pub fn has_released_on(&self, context: u64) -> bool {
        self.state.transfers.has_released_on(context)
    }

    /// For a process of another world, before its first use.
    pub fn make_room_for(&mut self, peer: Peer) {
        self.state.make_room_for(peer);
    }

    /// Has `peer` connected, by a message that means nothing.
    pub fn greet(&mut self, peer: Peer) {
        self.state.queue(peer, Chore::Tell(wire::Head::Credit(0)));
    }

    pub fn forget_peers(&mut self) {
        self.state.chores = Backlog::default();
        self.state.arrivals.fill(0);
        self.state.inflows.clear();
        self.state.peers.fill(PeerState::default());
    }

    /// Cancels the transfer if it is not matched yet. Either way it will be done.
    pub fn cancel(&mut self, id: u32) {
        self.state.cancel(id);
    }

    pub fn journal(&mut self) -> &mut Option<Box<Journal>> {
        &mut self.state.journal
    }

    /// Of the program's posted receives, and of its unexpected messages.
    pub fn queue_lengths(&self) -> (usize, usize) {
        let Queues { posted, unexpected } = &self.state.queues[Lane::PointToPoint as usize];
        (posted.len(), unexpected.len())
    }

    fn check_peers(&self) {
        if let Some(peer) = self.state.confused {
            self.links.fail(Fault::new(format!(
                "rank {peer} sent a message that makes no sense; check that all ranks use one version of Weft"
            )));
        }
    }
}
