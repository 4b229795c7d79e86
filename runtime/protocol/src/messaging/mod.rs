//! Point-to-point and active messages between processes. `transfer.rs` draws the protocols' state machine, and
//! `credit` explains flow control.
//!
//! Messages arrive while the links are being polled, when nothing can be sent. So a handler only changes state and
//! queues a pending operation, and the pending operations are worked off after each poll.

mod active;
mod arrive;
mod cancel;
mod drain;
mod fragments;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod labels;
mod receive;
mod rendezvous;
mod rescue;
mod revoke;
mod send;
#[cfg(test)]
mod tests;
mod watches;

use std::collections::VecDeque;
use std::mem;
use std::task::Waker;

use weft_datatype::Span;
use weft_transport::{Fault, Links, Peer};

use crate::credit::Ledger;
use crate::gpu::GpuMessages;
use crate::journal::Journal;
use crate::peers::Peers;
use crate::pending::{Operation, PendingOperations};
use crate::signal::is_noop;
use crate::transfer::{Outcome, Stage, Transfers, Unattended};
use crate::wire::{Flow, Head};
use active::Handlers;
pub use active::{Handler, Outbox};
use cancel::Cancellations;
pub use drain::Tally;
use fragments::Fragments;
use labels::Labels;
use receive::Matching;
pub use receive::Message;
use rendezvous::Rendezvous;
use rescue::Rescues;
use revoke::Revocations;
use watches::Watches;

/// One process's end of the protocols.
pub struct Messaging {
    pub links: Links,
    state: State,
}

/// Everything but the links, so that it can be their inbox. Each part belongs to the file that defines it.
struct State {
    peers: Peers,
    /// How many messages of any kind have come from each rank of the job, since the links were opened.
    arrivals: Vec<u64>,
    transfers: Transfers,
    pending: PendingOperations,
    /// The serial number of the next send that is queued.
    next_serial: u64,
    ledger: Ledger,
    matching: Matching,
    fragments: Fragments,
    rendezvous: Rendezvous,
    rescues: Rescues,
    gpu: GpuMessages,
    handlers: Handlers,
    cancellations: Cancellations,
    revocations: Revocations,
    labels: Labels,
    watches: Watches,
    /// The journal is kept only while a tool listens.
    journal: Option<Box<Journal>>,
    /// A peer that has sent a malformed message.
    offender: Option<Peer>,
}

impl State {
    /// Queues an operation behind all that the program has asked for so far.
    fn queue(&mut self, peer: Peer, operation: Operation) {
        self.peers[peer].set_pending(true);
        self.pending.of(peer).ordered.push_back(operation);
    }

    /// Queues an answer to `peer`, which goes ahead of this process's own messages.
    fn answer(&mut self, peer: Peer, operation: Operation) {
        self.peers[peer].set_pending(true);
        self.pending.of(peer).answers.push_back(operation);
    }

    /// Moves a transfer to a stage that has an answer to send.
    fn answer_from(&mut self, peer: Peer, id: u32, stage: Stage) {
        self.transfers[id].stage = stage;
        self.answer(peer, Operation::Advance(id));
    }
}

/// Sends `head` with `payload`, and returns whether the link had room.
fn transmit(links: &mut Links, peer: Peer, head: Head, payload: &Span) -> bool {
    links.send(peer, head.len() + payload.len(), |room| payload.read(0, head.write(room)))
}

impl Messaging {
    /// `unexpected_limit` bounds the bytes held for all senders together. `on_revocation` is woken by each revocation.
    pub(crate) fn new(links: Links, unexpected_limit: usize, on_revocation: Waker) -> Messaging {
        let size = links.size();
        let fragments = Fragments::new(unexpected_limit);
        let ledger = Ledger::new(unexpected_limit, fragments.reserved(), size);
        let state = State {
            peers: Peers::new(size, ledger.new_account()),
            arrivals: vec![0; size as usize],
            transfers: Transfers::default(),
            pending: PendingOperations::default(),
            next_serial: 0,
            ledger,
            matching: Matching::default(),
            fragments,
            rendezvous: Rendezvous::default(),
            rescues: Rescues::default(),
            gpu: GpuMessages::default(),
            handlers: Handlers::default(),
            cancellations: Cancellations::default(),
            revocations: Revocations::new(on_revocation),
            labels: Labels::default(),
            watches: Watches::default(),
            journal: None,
            offender: None,
        };
        Messaging { links, state }
    }

    /// Polls the links, and does what the arrivals and any new room allow.
    #[inline(always)]
    pub(crate) fn progress(&mut self) {
        if !self.state.watches.is_empty() {
            self.poll_watches();
        }
        self.links.poll(&mut self.state);
        self.work_if_pending();
    }

    #[inline(always)]
    fn work_if_pending(&mut self) {
        if self.state.pending.has_work() {
            self.work_off_pending();
        }
    }

    #[inline(never)]
    fn work_off_pending(&mut self) {
        self.take_turn();
        while mem::take(&mut self.state.rendezvous.wants_another_turn) {
            self.links.poll(&mut self.state);
            self.take_turn();
        }
    }

    fn take_turn(&mut self) {
        if let Some(peer) = self.state.offender {
            self.links.fail(Fault::new(format!(
                "rank {peer} sent a message that makes no sense; check that all ranks use one version of Weft"
            )));
        }
        let mut pending = mem::take(&mut self.state.pending);
        pending.work_off(|peer, queue| {
            let has_pending =
                !(self.attempt_all(peer, &mut queue.answers) && self.attempt_all(peer, &mut queue.ordered));
            self.state.peers[peer].set_pending(has_pending);
            let lacks_credit = queue.answers.is_empty()
                && queue.ordered.front().is_some_and(|it| self.waits_for_credit(peer, it));
            if !has_pending || lacks_credit {
                self.attempt_all(peer, &mut queue.streams);
            }
            lacks_credit && queue.streams.is_empty()
        });
        self.state.pending = pending;
    }

    /// Does operations until one must wait. Returns whether all are done.
    fn attempt_all(&mut self, peer: Peer, operations: &mut VecDeque<Operation>) -> bool {
        while operations.pop_front_if(|operation| self.attempt(peer, operation)).is_some() {
            self.note_event();
        }
        operations.is_empty()
    }

    /// Returns whether the operation is done. It must queue no other.
    fn attempt(&mut self, peer: Peer, operation: &mut Operation) -> bool {
        let links = &mut self.links;
        match *operation {
            Operation::Start { send, serial } => {
                let stage = self.state.transfers.get(send).map(|transfer| transfer.stage);
                if !matches!(stage, Some(Stage::Queued { serial: queued, .. }) if queued == serial) {
                    return true;
                }
                let is_done = self.advance(peer, send);
                if !matches!(self.state.transfers.get(send).map(|it| it.stage), Some(Stage::Queued { .. })) {
                    *operation = Operation::Advance(send);
                }
                is_done
            }
            Operation::Advance(id) => self.advance(peer, id),
            Operation::Withdraw(key) => {
                links.to(peer).withdraw(key);
                true
            }
            Operation::Control(Head::Flow(..)) if links.has_left(peer) => true,
            Operation::Control(head) => transmit(links, peer, head, &Span::EMPTY) || links.has_left(peer),
            Operation::Revoke { name, ref mut others } => revoke::send_news(links, peer, name, others),
            Operation::Active { handler, header, ref payload, ref mut sent } => {
                active::send_payload(links, peer, Head::Active(handler, header), payload, sent)
            }
        }
    }

    /// Takes the step of a transfer's stage. Returns whether the transfer has nothing more to send for now.
    fn advance(&mut self, peer: Peer, id: u32) -> bool {
        match self.state.transfers[id].stage {
            Stage::Queued { envelope, is_synchronous, serial, .. } => {
                self.start_send(peer, id, envelope, is_synchronous, serial)
            }
            Stage::SendingFragments { .. } => self.send_fragments(peer, id),
            Stage::SendingData { .. } => self.send_data(peer, id),
            Stage::Withdrawing(key) => {
                self.links.to(peer).withdraw(key);
                self.state.transfers.finish(id);
                true
            }
            Stage::ReceivingFragments { send, .. } => self.acknowledge_fragments(peer, id, send),
            Stage::Matched(rts) => self.fetch(peer, id, rts),
            Stage::Clearing { send, delivery, timed } => self.send_cts(peer, id, send, delivery, timed),
            Stage::Acknowledging { send } => self.send_ack(peer, id, send),
            Stage::Stopping { send } => self.send_stop(peer, id, send),
            Stage::Unmatched { .. }
            | Stage::Posted
            | Stage::Reading { .. }
            | Stage::ReceivingData { .. }
            | Stage::Done => true,
        }
    }

    /// Returns the count of events, which changes whenever something happens that someone may be waiting for.
    #[inline(always)]
    pub(crate) fn events(&self) -> u64 {
        self.state.transfers.events
    }

    pub(crate) fn note_event(&mut self) {
        self.state.transfers.events += 1;
    }

    /// Returns the outcome of a transfer that is done.
    #[inline(always)]
    pub fn outcome(&self, transfer: u32) -> Option<Outcome> {
        let transfer = &self.state.transfers[transfer];
        matches!(transfer.stage, Stage::Done).then_some(transfer.outcome)
    }

    /// Returns the outcome of a transfer that is done, and forgets the transfer. Otherwise `waker` is woken when it is.
    #[inline(always)]
    pub fn collect(&mut self, transfer: u32, waker: &Waker) -> Option<Outcome> {
        let outcome = self.state.transfers.collect(transfer);
        if outcome.is_none() {
            self.subscribe(transfer, waker);
        }
        outcome
    }

    /// Has `waker` woken when this unfinished transfer is done.
    #[inline(always)]
    pub fn subscribe(&mut self, transfer: u32, waker: &Waker) {
        if !is_noop(waker) {
            self.state.transfers.subscribe(transfer, waker);
        }
    }

    /// Gives up a transfer. It goes on if it is not done, and is forgotten when it is.
    pub fn release(&mut self, transfer: u32) {
        self.state.transfers.release(transfer);
    }

    /// Has a flush wait for this transfer too, although a task owns it.
    pub fn mark_unattended(&mut self, transfer: u32, why: Unattended) {
        self.state.transfers.mark_unattended(transfer, why);
    }

    /// Whether a send or receive that the program has freed or buffered is still under way in this context.
    pub fn has_unattended_on(&self, context: u64) -> bool {
        self.state.transfers.has_unattended_on(context)
    }

    /// Prepares for a process of a remote world, before its first use.
    pub fn make_room_for(&mut self, peer: Peer) {
        self.state.peers.make_room_for(peer);
    }

    /// Has `peer` connected, by a message that means nothing.
    pub fn connect_to(&mut self, peer: Peer) {
        self.state.queue(peer, Operation::Control(Head::Flow(Flow::Return, 0)));
    }

    pub(crate) fn journal(&mut self) -> &mut Option<Box<Journal>> {
        &mut self.state.journal
    }
}
