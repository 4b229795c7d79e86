//! Everything that this process receives.

use std::rc::Rc;
use std::time::Instant;

use weft_transport::{Inbox, Peer};

use super::depart::Chore;
use super::push::PUSHES;
use super::transfer::Stage;
use super::trial::{Task, Way};
use super::wire::{Envelope, Head, Offer, Wish};
use super::{Messaging, OVERHEAD, Pattern, Queues, State};
use crate::Span;
use crate::observe::Happening;
use crate::op::Fold;

const SPARE_PAYLOADS: usize = 64;
const LONGEST_SPARE: usize = 32 << 10;
/// A microsecond or so, in which nothing else makes progress.
const INTERCEPTING_POLLS: u32 = 2048;

/// A message that came before its receive.
pub struct Message {
    peer: Peer,
    body: Body,
    listing: Option<u32>,
    /// An offer's key is good only until the links are next rebuilt.
    rebuilds: u32,
}

enum Body {
    /// With the send to acknowledge, if it is synchronous.
    Whole(Vec<u8>, Option<u32>),
    Pushed(Vec<u8>, u32),
    Offered(Offer),
}

impl Message {
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Whole(payload, _) | Body::Pushed(payload, _) => payload.len(),
            Body::Offered(offer) => offer.len,
        }
    }

    fn waiting_send(&self) -> Option<(Peer, u32)> {
        match self.body {
            Body::Whole(_, send) => Some((self.peer, send?)),
            Body::Pushed(_, send) => Some((self.peer, send)),
            Body::Offered(offer) => Some((self.peer, offer.send)),
        }
    }
}

impl Messaging {
    #[inline(always)]
    pub fn receive(&mut self, pattern: Pattern, span: Span) -> u32 {
        let id = self.state.transfers.begin(span, Stage::Posted);
        match self.state.queues(pattern.context) {
            Queues { posted, unexpected } if unexpected.is_empty() => posted.push(pattern, id),
            _ => self.receive_after_search(id, pattern),
        }
        id
    }

    /// Gives `take` the payload, if the next thing that `peer` sends is the whole message, it fits `room`, and it
    /// comes at once. Otherwise the receive is still to be posted.
    #[inline(always)]
    pub fn intercept(
        &mut self,
        peer: Peer,
        pattern: Pattern,
        room: usize,
        take: impl FnOnce(&[u8]),
    ) -> Option<(Envelope, usize)> {
        let Messaging { links, state } = self;
        let Queues { posted, unexpected } = state.queues(pattern.context);
        if !(posted.is_empty() && unexpected.is_empty() && state.chores.is_empty() && state.journal.is_none())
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
                    state.take_other(peer, bytes);
                    return None;
                };
                take(payload);
                state.arrivals[peer as usize] += 1;
                state.transfers.events += 1;
                state.refund(peer, payload.len());
                Some((envelope, payload.len()))
            },
        )?;
        if !self.state.chores.is_empty() {
            self.do_chores();
        }
        received
    }

    #[inline(never)]
    fn receive_after_search(&mut self, id: u32, pattern: Pattern) {
        match self.claim(pattern) {
            Some((envelope, message)) => self.hand_over(id, envelope, message),
            None => self.state.queues(pattern.context).posted.push(pattern, id),
        }
    }

    /// Receives into the fold's output.
    pub(crate) fn receive_folding(&mut self, pattern: Pattern, fold: Rc<Fold>) -> u32 {
        let id = self.state.transfers.begin(fold.output.clone(), Stage::Posted);
        self.state.transfers[id].fold = Some(fold);
        self.receive_after_search(id, pattern);
        id
    }

    /// The envelope and length of the message that `pattern` would receive.
    pub fn probe(&mut self, pattern: Pattern) -> Option<(Envelope, usize)> {
        self.state
            .queues(pattern.context)
            .unexpected
            .peek(pattern)
            .map(|(envelope, message)| (*envelope, message.bytes()))
    }

    pub fn claim(&mut self, pattern: Pattern) -> Option<(Envelope, Message)> {
        let claimed = self.state.queues(pattern.context).unexpected.take(pattern);
        claimed.inspect(|(_, message)| self.state.delist(message.listing))
    }

    pub fn receive_claimed(&mut self, envelope: Envelope, message: Message, span: Span) -> u32 {
        let id = self.state.transfers.begin(span, Stage::Posted);
        self.hand_over(id, envelope, message);
        id
    }

    fn hand_over(&mut self, id: u32, envelope: Envelope, Message { peer, body, rebuilds, .. }: Message) {
        match body {
            Body::Whole(payload, send) => {
                self.state.deliver(id, peer, envelope, &payload, send);
                if self.state.spare_payloads.len() < SPARE_PAYLOADS && payload.capacity() <= LONGEST_SPARE {
                    self.state.spare_payloads.push(payload);
                }
            }
            Body::Pushed(payload, send) => self.state.fill(id, peer, envelope, &payload, Some(send)),
            Body::Offered(offer) => {
                let key = offer.key.filter(|_| rebuilds == self.state.rebuilds);
                self.state.accept(id, peer, envelope, Offer { key, ..offer });
            }
        }
        // The sender may be waiting for the answer, and the caller may not be back for long.
        if !self.state.chores.is_empty() {
            self.do_chores();
        }
    }
}

impl State {
    #[inline(always)]
    fn deliver(&mut self, id: u32, peer: Peer, envelope: Envelope, payload: &[u8], synchronous: Option<u32>) {
        self.fill(id, peer, envelope, payload, synchronous);
        self.refund(peer, payload.len());
    }

    #[inline(always)]
    fn fill(&mut self, id: u32, peer: Peer, envelope: Envelope, payload: &[u8], waiting: Option<u32>) {
        let transfer = &mut self.transfers[id];
        let kept = transfer.matched(envelope, payload.len());
        transfer.span.write(0, &payload[..kept]);
        match waiting {
            None => self.transfers.finish(id),
            Some(send) => self.acknowledge(peer, send, id),
        }
    }

    fn acknowledge(&mut self, peer: Peer, send: u32, receive: u32) {
        self.transfers[receive].stage = Stage::Acknowledging;
        self.queue_first(peer, Chore::Acknowledge { send, receive });
    }

    #[inline(always)]
    fn refund(&mut self, peer: Peer, len: usize) {
        let owed = &mut self.peers[peer as usize].owed;
        *owed += (len + OVERHEAD) as u32;
        if *owed > self.most_owed {
            let amount = std::mem::take(owed);
            self.queue_first(peer, Chore::Tell(Head::Credit(amount)));
        }
    }

    fn accept(&mut self, id: u32, peer: Peer, envelope: Envelope, offer: Offer) {
        let transfer = &mut self.transfers[id];
        transfer.matched(envelope, offer.len);
        transfer.stage = Stage::Filling(0);
        self.queue_first(peer, Chore::Fetch(id, offer));
    }

    #[inline(always)]
    fn arrive_whole(&mut self, peer: Peer, envelope: Envelope, payload: &[u8], synchronous: Option<u32>) {
        match self.queues(envelope.context).posted.take(&envelope) {
            Some(id) => self.deliver(id, peer, envelope, payload, synchronous),
            None => self.hold(peer, envelope, payload, synchronous),
        }
    }

    pub(super) fn arrive_pushed(&mut self, peer: Peer, envelope: Envelope, payload: Vec<u8>, send: u32) {
        match self.queues(envelope.context).posted.take(&envelope) {
            Some(id) => self.fill(id, peer, envelope, &payload, Some(send)),
            None => self.keep_unexpected(envelope, peer, Body::Pushed(payload, send)),
        }
    }

    #[inline(never)]
    fn hold(&mut self, peer: Peer, envelope: Envelope, payload: &[u8], synchronous: Option<u32>) {
        // A buffer far too large would be memory that the sender's budget does not count.
        let fits = |spare: &Vec<u8>| spare.capacity() <= 2 * payload.len() + OVERHEAD / 2;
        let mut copy = self.spare_payloads.pop().filter(fits).unwrap_or_default();
        copy.clear();
        copy.extend_from_slice(payload);
        self.keep_unexpected(envelope, peer, Body::Whole(copy, synchronous));
        self.transfers.events += 1;
    }

    #[inline(always)]
    fn keep_unexpected(&mut self, envelope: Envelope, peer: Peer, body: Body) {
        let mut message = Message { peer, body, listing: None, rebuilds: self.rebuilds };
        message.listing = self.list_unexpected(envelope, message.bytes());
        if let Some(journal) = &mut self.journal {
            journal.note_message(Happening::Unexpected, envelope.source, envelope, message.bytes());
        }
        self.queues(envelope.context).unexpected.push(envelope, message);
    }

    /// `None` if the message makes no sense.
    #[inline(never)]
    fn arrive(&mut self, peer: Peer, message: &[u8]) -> Option<()> {
        self.transfers.events += 1;
        let (mut head, payload) = Head::read(message)?;
        if let Head::Eager(envelope)
        | Head::Synchronous(envelope, _)
        | Head::Offer(envelope, _)
        | Head::Push { to: envelope, .. } = &mut head
            && envelope.source == Envelope::SENDER
        {
            envelope.source = peer;
        }
        match head {
            Head::Eager(envelope) => self.arrive_whole(peer, envelope, payload, None),
            Head::Synchronous(envelope, send) => self.arrive_whole(peer, envelope, payload, Some(send)),
            Head::Offer(envelope, offer) => {
                self.devices.keep_ticket(peer, offer.send, payload);
                match self.queues(envelope.context).posted.take(&envelope) {
                    Some(id) => self.accept(id, peer, envelope, offer),
                    None => self.keep_unexpected(envelope, peer, Body::Offered(offer)),
                }
            }
            Head::Ask { send, receive, len, wish } => {
                self.transfers.get_mut(send).filter(|transfer| len <= transfer.span.len())?;
                self.answered(peer, send, false)?;
                if wish == Wish::Unasked {
                    self.peers[peer as usize].pushes = PUSHES;
                }
                self.queue(
                    peer,
                    Chore::Stream { send, receive, sent: 0, len, past_cache: wish == Wish::PastCache },
                );
            }
            Head::Push { to, send, len } => self.begin_inflow(peer, to, send, len as usize)?,
            Head::Pushed => self.continue_inflow(peer, payload)?,
            Head::Data { receive } => {
                let transfer = self.transfers.get_mut(receive)?;
                let Stage::Filling(got) = transfer.stage else { return None };
                let got_now = Some(got + payload.len()).filter(|it| *it <= transfer.outcome.kept)?;
                match &transfer.fold {
                    Some(fold) => fold.absorb(got, payload, transfer.on_trial == Some(Way::PiecesPastCache)),
                    None => self.devices.write(receive, &transfer.span, got, transfer.outcome.kept, payload),
                }
                transfer.stage = Stage::Filling(got_now);
                self.trial.note_piece(payload.len());
                if got_now == transfer.outcome.kept {
                    if let Some(way) = transfer.on_trial {
                        let task = Task { len: got_now, is_folded: transfer.fold.is_some() };
                        self.trial.end_stream(task, way, Instant::now());
                    }
                    self.transfers.finish(receive);
                }
            }
            Head::Received { send } => self.answered(peer, send, true)?,
            Head::Window(name) => self.arrive_at_window(peer, name, payload)?,
            Head::Revoke(name) => self.revoke(name),
            Head::Credit(amount) => {
                let spent = &mut self.peers[peer as usize].spent;
                *spent = spent.checked_sub(amount)?;
            }
            Head::Withdraw { send } => {
                let is_it = |message: &Message| message.waiting_send() == Some((peer, send));
                if let Some((_, message)) = self.queues.iter_mut().find_map(|it| it.unexpected.take_if(is_it))
                {
                    self.delist(message.listing);
                    if let Body::Whole(payload, _) = &message.body {
                        self.refund(peer, payload.len());
                    }
                    self.devices.take_ticket(peer, send);
                    self.queue_first(peer, Chore::Tell(Head::Withdrawn { send }));
                }
            }
            Head::Withdrawn { send } => self.withdrawn(peer, send)?,
        }
        Some(())
    }

    #[inline(never)]
    fn take_other(&mut self, peer: Peer, bytes: &[u8]) {
        self.message(peer, bytes);
    }

    #[cold]
    fn note_confusion(&mut self, peer: Peer) {
        self.confused = Some(peer);
        // It is reported where the chores are done.
        self.chores.of(peer);
    }

    /// The receiver no longer needs to read this send's memory.
    pub(super) fn answered(&mut self, peer: Peer, send: u32, finished: bool) -> Option<()> {
        let transfer = self.transfers.get_mut(send)?;
        if std::mem::take(&mut transfer.is_pushed) {
            let pushed = &mut self.peers[peer as usize].pushed;
            *pushed = pushed.saturating_sub(transfer.span.len() as u32);
        }
        if let Stage::Pushing(_, _, is_matched @ false) = &mut transfer.stage {
            *is_matched = true;
            return finished.then_some(());
        }
        let Stage::Offered(_, key) = std::mem::replace(&mut transfer.stage, Stage::Answered) else {
            return None;
        };
        match key {
            Some(key) => self.queue_first(peer, Chore::Unexpose(key, finished.then_some(send))),
            None if finished => self.transfers.finish(send),
            None => {}
        }
        Some(())
    }
}

impl Inbox for State {
    #[inline(always)]
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.arrivals[from as usize] += 1;
        if let Some((envelope, payload)) = Head::read_eager(bytes) {
            self.arrive_whole(from, envelope, payload, None);
        } else if self.arrive(from, bytes).is_none() {
            self.note_confusion(from);
        }
    }

    #[inline(always)]
    fn is_impatient(&self) -> bool {
        !self.chores.is_empty()
    }

    fn foreign_message(&mut self, from: Peer, bytes: &[u8]) {
        self.make_room_for(from);
        if self.arrive(from, bytes).is_none() {
            self.note_confusion(from);
        }
    }

    fn connections_changed(&mut self) {
        self.transfers.events += 1;
    }

    fn access_finished(&mut self, token: u64, fetched: u64) {
        self.transfers.events += 1;
        self.windows.access_finished(token, fetched);
    }

    fn read_finished(&mut self, receive: u32, success: bool) {
        let transfer = &mut self.transfers[receive];
        let Stage::Reading(peer, send) = transfer.stage else { return };
        self.reads -= 1;
        if success {
            self.acknowledge(peer, send, receive);
        } else {
            let offer = Offer { send, len: transfer.outcome.sent, key: None };
            self.queue_first(peer, Chore::Fetch(receive, offer));
        }
    }
}
