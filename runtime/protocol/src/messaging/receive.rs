//! Posting receives and probes, and holding the messages that come before them.

use std::rc::Rc;
use std::task::Waker;

use rustc_hash::FxHashMap;
use weft_datatype::Span;
use weft_datatype::op::Fold;
use weft_transport::Peer;

use super::{Messaging, State};
use crate::credit::OVERHEAD;
use crate::journal::Happening;
use crate::lane::Lane;
use crate::matching::{Cancellable, Pattern, Posted, Unexpected};
use crate::pending::Operation;
use crate::signal::is_noop;
use crate::transfer::Stage;
use crate::wire::{Envelope, Flow, Head, Rts};

const SPARE_PAYLOADS: usize = 64;
const LONGEST_SPARE: usize = 32 << 10;
/// How often [`Messaging::intercept`] polls. That takes a microsecond or so, in which nothing else makes progress.
const INTERCEPTING_POLLS: u32 = 2048;

/// A message that came before its receive.
pub struct Message {
    peer: Peer,
    body: Body,
    /// Its entry in the list that debuggers read.
    listing: Option<u32>,
}

pub(super) enum Body {
    /// An eager message's payload, with the send to acknowledge if it is synchronous.
    Eager(Vec<u8>, Option<u32>),
    /// The eager fragments of a whole message, with the send to acknowledge.
    Fragments(Vec<u8>, u32),
    /// A rendezvous request, with the count of rebuilds. Its key is good only until the links are next rebuilt.
    Rts(Rts, u32),
}

impl Message {
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Eager(payload, _) | Body::Fragments(payload, _) => payload.len(),
            Body::Rts(rts, _) => rts.len,
        }
    }
}

impl Cancellable for Message {
    fn waiting_send(&self) -> Option<(Peer, u32)> {
        match self.body {
            Body::Eager(_, send) => Some((self.peer, send?)),
            Body::Fragments(_, send) | Body::Rts(Rts { send, .. }, _) => Some((self.peer, send)),
        }
    }
}

#[derive(Default)]
pub(super) struct Queues {
    pub posted: Posted,
    unexpected: Unexpected<Message>,
}

/// The receives, messages and probes that wait for a match.
#[derive(Default)]
pub(super) struct Matching {
    /// Each lane has its own pair, so that a collective's messages need not pass the receives that the user has posted.
    queues: [Queues; Lane::COUNT as usize],
    spare_payloads: Vec<Vec<u8>>,
    /// The probes that threads are blocked in, named by their entries in the list that debuggers read.
    probes: Posted,
    probe_wakers: FxHashMap<u32, Waker>,
}

impl Matching {
    #[inline(always)]
    pub fn queues(&mut self, context: u64) -> &mut Queues {
        &mut self.queues[(context % Lane::COUNT) as usize]
    }

    pub fn cancel_receive(&mut self, id: u32) {
        self.queues.iter_mut().any(|queues| queues.posted.cancel(id));
    }

    #[cold]
    fn wake_probes(&mut self, envelope: Envelope) {
        while let Some(probe) = self.probes.take(&envelope) {
            self.probe_wakers.remove(&probe).into_iter().for_each(Waker::wake);
        }
    }
}

impl Messaging {
    /// Posts a receive, and returns its transfer.
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, span: Span) -> u32 {
        let id = self.state.transfers.begin(span, Stage::Posted);
        match self.state.matching.queues(pattern.context) {
            Queues { posted, unexpected } if unexpected.is_empty() => posted.push(pattern, id),
            _ => self.receive_after_search(id, pattern),
        }
        id
    }

    /// Receives without posting. It gives `take` the payload if the next thing that `peer` sends is the whole message,
    /// it fits `room`, and it comes at once. Otherwise the receive is still to be posted.
    #[inline(always)]
    pub(crate) fn intercept(
        &mut self,
        peer: Peer,
        pattern: Pattern,
        room: usize,
        take: impl FnOnce(&[u8]),
    ) -> Option<(Envelope, usize)> {
        let Messaging { links, state } = self;
        let Queues { posted, unexpected } = state.matching.queues(pattern.context);
        if !(posted.is_empty()
            && unexpected.is_empty()
            && !state.pending.has_work()
            && state.journal.is_none())
        {
            return None;
        }
        let received = links.next_from(
            peer,
            INTERCEPTING_POLLS,
            #[inline(always)]
            |bytes| {
                let fits = |(it, payload): &(_, &[u8])| pattern.matches(it) && payload.len() <= room;
                let Some((envelope, payload)) = Head::read_eager(bytes).filter(fits) else {
                    state.arrive_out_of_line(peer, bytes);
                    return None;
                };
                take(payload);
                state.arrivals[peer as usize] += 1;
                state.transfers.events += 1;
                state.free_credit(peer, payload.len());
                Some((envelope, payload.len()))
            },
        )?;
        self.work_if_pending();
        received
    }

    #[inline(never)]
    fn receive_after_search(&mut self, id: u32, pattern: Pattern) {
        match self.claim(pattern) {
            Some((envelope, message)) => self.hand_over(id, envelope, message),
            None => self.state.matching.queues(pattern.context).posted.push(pattern, id),
        }
    }

    /// Posts a receive whose data goes through `fold` into its output.
    pub fn receive_folding(&mut self, pattern: Pattern, fold: Rc<Fold>) -> u32 {
        let id = self.state.transfers.begin(fold.output.clone(), Stage::Posted);
        self.state.transfers[id].fold = Some(fold);
        self.receive_after_search(id, pattern);
        id
    }

    /// Returns the envelope and length of the message that `pattern` would receive.
    pub fn probe(&mut self, pattern: Pattern) -> Option<(Envelope, usize)> {
        let (envelope, message) = self.state.matching.queues(pattern.context).unexpected.peek(pattern)?;
        Some((*envelope, message.bytes()))
    }

    /// Has `waker` woken when a message comes for a probe from [`Messaging::begin_probe`].
    pub fn subscribe_probe(&mut self, probe: u32, pattern: Pattern, waker: &Waker) {
        let matching = &mut self.state.matching;
        if !is_noop(waker) && matching.probe_wakers.insert(probe, waker.clone()).is_none() {
            matching.probes.push(pattern, probe);
        }
    }

    pub fn end_probe(&mut self, probe: u32) {
        let matching = &mut self.state.matching;
        if matching.probe_wakers.remove(&probe).is_some() {
            matching.probes.cancel(probe);
        }
        self.state.labels.delist(Some(probe));
    }

    /// Takes the message that `pattern` would receive out of the queue.
    pub fn claim(&mut self, pattern: Pattern) -> Option<(Envelope, Message)> {
        let (envelope, message) = self.state.matching.queues(pattern.context).unexpected.take(pattern)?;
        self.state.labels.delist(message.listing);
        Some((envelope, message))
    }

    /// Receives a message from [`Messaging::claim`], and returns the transfer.
    pub fn receive_claimed(&mut self, envelope: Envelope, message: Message, span: Span) -> u32 {
        let id = self.state.transfers.begin(span, Stage::Posted);
        self.hand_over(id, envelope, message);
        id
    }

    fn hand_over(&mut self, id: u32, envelope: Envelope, Message { peer, body, .. }: Message) {
        let state = &mut self.state;
        match body {
            Body::Eager(payload, send) => {
                state.deliver_eager(id, peer, envelope, &payload, send);
                if state.matching.spare_payloads.len() < SPARE_PAYLOADS && payload.capacity() <= LONGEST_SPARE
                {
                    state.matching.spare_payloads.push(payload);
                }
            }
            Body::Fragments(payload, send) => {
                state.deliver(id, peer, envelope, &payload, Some(send));
                state.fragments.keep(payload);
            }
            Body::Rts(rts, rebuilds) => {
                let key = rts.key.filter(|_| rebuilds == state.rendezvous.rebuilds);
                state.match_rts(id, peer, envelope, Rts { key, ..rts });
                if state.rendezvous.defers_copies {
                    return;
                }
            }
        }
        // The sender may be waiting for the answer, and the caller may not be back for long.
        self.work_if_pending();
    }

    /// Says whether a thread will make progress as soon as the program has left MPI.
    pub(crate) fn defer_long_copies(&mut self, defers: bool) {
        self.state.rendezvous.defers_copies = defers;
    }

    /// Returns how many receives the program has posted, and how many of its messages are unexpected.
    pub fn queue_lengths(&self) -> (usize, usize) {
        let Queues { posted, unexpected } = &self.state.matching.queues[Lane::PointToPoint as usize];
        (posted.len(), unexpected.len())
    }
}

/// What played ranks need to know of the real one.
#[cfg(feature = "simulation")]
impl Messaging {
    pub(crate) fn ledger(&self) -> &crate::credit::Ledger {
        &self.state.ledger
    }

    /// Returns the envelope and the room of each receive that the library has posted for itself.
    pub fn awaited_by_collectives(&self) -> impl Iterator<Item = (Envelope, usize)> {
        let posted = self.state.matching.queues.iter().flat_map(|queues| queues.posted.in_order());
        posted.filter(|(pattern, _)| !Lane::PointToPoint.has(pattern.context)).map(|(pattern, id)| {
            let (source, tag) = pattern.source_and_tag();
            (
                Envelope { context: pattern.context, source, tag: tag as i32 },
                self.state.transfers[id].span.len(),
            )
        })
    }
}

impl State {
    /// Takes an eager message. `waiting` is its send, if that waits for an `Ack`.
    #[inline(always)]
    pub(super) fn arrive_eager(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
        waiting: Option<u32>,
    ) {
        match self.matching.queues(envelope.context).posted.take(&envelope) {
            Some(id) => self.deliver_eager(id, peer, envelope, payload, waiting),
            None => self.hold_eager(peer, envelope, payload, waiting),
        }
    }

    #[inline(always)]
    fn deliver_eager(
        &mut self,
        id: u32,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
        waiting: Option<u32>,
    ) {
        self.deliver(id, peer, envelope, payload, waiting);
        self.free_credit(peer, payload.len());
    }

    /// Fills a receive with a whole message.
    #[inline(always)]
    pub(super) fn deliver(
        &mut self,
        id: u32,
        peer: Peer,
        envelope: Envelope,
        payload: &[u8],
        waiting: Option<u32>,
    ) {
        let transfer = &mut self.transfers[id];
        let kept = transfer.matched(envelope, payload.len());
        transfer.span.write(0, &payload[..kept]);
        match waiting {
            None => self.transfers.finish(id),
            Some(send) => self.answer_from(peer, id, Stage::Acknowledging { send }),
        }
    }

    /// Notes that an eager message of `len` bytes no longer takes memory here.
    #[inline(always)]
    fn free_credit(&mut self, peer: Peer, len: usize) {
        if self.peers[peer].account.free(len) {
            self.return_credit(peer);
        }
    }

    #[cold]
    #[inline(never)]
    fn return_credit(&mut self, peer: Peer) {
        let amount = self.ledger.return_credit(peer, &mut self.peers[peer].account);
        self.answer(peer, Operation::Control(Head::Flow(Flow::Return, amount)));
    }

    #[inline(never)]
    fn hold_eager(&mut self, peer: Peer, envelope: Envelope, payload: &[u8], waiting: Option<u32>) {
        // A buffer far too large would be memory that the sender's credit does not count.
        let fits = |spare: &Vec<u8>| spare.capacity() <= 2 * payload.len() + OVERHEAD / 2;
        let mut copy = self.matching.spare_payloads.pop().filter(fits).unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(payload);
        self.hold(peer, envelope, Body::Eager(copy, waiting));
        self.transfers.events += 1;
    }

    /// Puts a message in the unexpected queue.
    #[inline(always)]
    pub(super) fn hold(&mut self, peer: Peer, envelope: Envelope, body: Body) {
        let mut message = Message { peer, body, listing: None };
        message.listing = self.labels.list_unexpected(envelope, message.bytes());
        if let Some(journal) = &mut self.journal {
            journal.note_message(Happening::Unexpected, envelope.source, envelope, message.bytes());
        }
        self.matching.queues(envelope.context).unexpected.push(envelope, message);
        if !self.matching.probe_wakers.is_empty() {
            self.matching.wake_probes(envelope);
        }
        if !self.watches.is_empty() {
            self.end_watches(envelope.context);
        }
    }

    /// Drops the unexpected message of this send, and returns whether there was one.
    pub(super) fn drop_unexpected(&mut self, peer: Peer, send: u32) -> bool {
        let found = self.matching.queues.iter_mut().find_map(|queues| queues.unexpected.cancel((peer, send)));
        let Some((_, message)) = found else { return false };
        self.labels.delist(message.listing);
        if let Body::Eager(payload, _) = &message.body {
            self.free_credit(peer, payload.len());
        }
        self.gpu.take_ticket(peer, send);
        true
    }
}
