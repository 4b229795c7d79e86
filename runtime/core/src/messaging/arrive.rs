//! Everything that this process receives.

use weft_transport::{Inbox, Peer};

use super::depart::Chore;
use super::transfer::Stage;
use super::wire::{Envelope, Head, Offer};
use super::{Messaging, OVERHEAD, Pattern, Queues, State};
use crate::Span;
use crate::observe::Happening;

const SPARE_PAYLOADS: usize = 64;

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
    Offered(Offer),
}

impl Message {
    pub fn bytes(&self) -> usize {
        match &self.body {
            Body::Whole(payload, _) => payload.len(),
            Body::Offered(offer) => offer.len,
        }
    }

    fn waiting_send(&self) -> Option<(Peer, u32)> {
        match self.body {
            Body::Whole(_, send) => Some((self.peer, send?)),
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

    #[inline(never)]
    fn receive_after_search(&mut self, id: u32, pattern: Pattern) {
        match self.claim(pattern) {
            Some((envelope, message)) => self.hand_over(id, envelope, message),
            None => self.state.queues(pattern.context).posted.push(pattern, id),
        }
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
                if self.state.spare_payloads.len() < SPARE_PAYLOADS {
                    self.state.spare_payloads.push(payload);
                }
            }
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
        let transfer = &mut self.transfers[id];
        let kept = transfer.matched(envelope, payload.len());
        transfer.span.write(0, &payload[..kept]);
        match synchronous {
            None => self.transfers.finish(id),
            Some(send) => self.acknowledge(peer, send, id),
        }
        self.refund(peer, payload.len());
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
        if let Head::Eager(envelope) | Head::Synchronous(envelope, _) | Head::Offer(envelope, _) = &mut head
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
            Head::Ask { send, receive, len } => {
                self.transfers.get_mut(send).filter(|transfer| len <= transfer.span.len())?;
                self.answered(peer, send, false)?;
                self.queue(peer, Chore::Stream { send, receive, sent: 0, len });
            }
            Head::Data { receive } => {
                let transfer = self.transfers.get_mut(receive)?;
                let Stage::Filling(got) = transfer.stage else { return None };
                let got_now = Some(got + payload.len()).filter(|it| *it <= transfer.outcome.kept)?;
                self.devices.write(receive, &transfer.span, got, transfer.outcome.kept, payload);
                transfer.stage = Stage::Filling(got_now);
                if got_now == transfer.outcome.kept {
                    self.transfers.finish(receive);
                }
            }
            Head::Received { send } => self.answered(peer, send, true)?,
            Head::Window(name) => self.arrive_at_window(peer, name, payload)?,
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
            Head::Withdrawn { send } => {
                self.transfers.get_mut(send)?.outcome.cancelled = true;
                self.answered(peer, send, true)?;
            }
        }
        Some(())
    }

    #[cold]
    fn note_confusion(&mut self, peer: Peer) {
        self.confused = Some(peer);
        // It is reported where the chores are done.
        self.chores.entry(peer).or_default();
    }

    /// The receiver no longer needs to read this send's memory.
    fn answered(&mut self, peer: Peer, send: u32, finished: bool) -> Option<()> {
        let transfer = self.transfers.get_mut(send)?;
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
        self.arrivals += 1;
        if let Some((envelope, payload)) = Head::read_eager(bytes) {
            self.arrive_whole(from, envelope, payload, None);
        } else if self.arrive(from, bytes).is_none() {
            self.note_confusion(from);
        }
    }

    fn foreign_message(&mut self, from: Peer, bytes: &[u8]) {
        self.make_room_for(from);
        if self.arrive(from, bytes).is_none() {
            self.note_confusion(from);
        }
    }

    fn roster_changed(&mut self) {
        self.transfers.events += 1;
    }

    fn access_finished(&mut self, token: u64, fetched: u64) {
        self.transfers.events += 1;
        self.windows.access_finished(token, fetched);
    }

    fn read_finished(&mut self, receive: u32, success: bool) {
        let transfer = &mut self.transfers[receive];
        let Stage::Reading(peer, send) = transfer.stage else { return };
        if success {
            self.acknowledge(peer, send, receive);
        } else {
            let offer = Offer { send, len: transfer.outcome.sent, key: None };
            self.queue_first(peer, Chore::Fetch(receive, offer));
        }
    }
}
