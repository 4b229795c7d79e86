//! Everything that this process sends.

use std::mem;
use std::time::Instant;

use weft_transport::{Links, Peer, RemoteKey};

use super::push::LONGEST_PUSH;
use super::transfer::Stage;
use super::trial::{Task, Way};
use super::wire::{Envelope, HEADER, Head, Offer, Wish};
use super::{Messaging, OVERHEAD, State};
use crate::Span;
use crate::observe::Happening;
use crate::window::Answer;

/// The most that a head and an eager payload's header take together.
const LONGEST_EAGER_HEAD: usize = HEADER + 8;

/// Work towards one peer that waits for room, or for the links to be free.
pub enum Chore {
    /// Send this transfer's first message.
    Start(u32),
    Stream {
        send: u32,
        receive: u32,
        sent: usize,
        len: usize,
        past_cache: bool,
    },
    /// Get the data of an offer that this receive has matched.
    Fetch(u32, Offer),
    /// Tell the sender that this receive has its data, and finish the receive.
    Acknowledge {
        send: u32,
        receive: u32,
    },
    /// Withdraw a send's exposed memory, and finish the send if one is given.
    Unexpose(RemoteKey, Option<u32>),
    Tell(Head),
    /// Send this request to a window, header and all.
    AskWindow(Vec<u8>),
    AnswerWindow(Answer, Vec<u8>),
}

impl State {
    pub(super) fn queue(&mut self, peer: Peer, chore: Chore) {
        self.peers[peer as usize].backlog = true;
        self.chores.of(peer).push_back(chore);
    }

    /// For answers, which must not wait behind a long stream.
    pub(super) fn queue_first(&mut self, peer: Peer, chore: Chore) {
        self.peers[peer as usize].backlog = true;
        self.chores.of(peer).push_front(chore);
    }
}

fn tell(links: &mut Links, peer: Peer, head: Head, payload: &Span) -> bool {
    links.send(peer, head.len() + payload.len(), |room| payload.read(0, head.write(room)))
}

fn expose(links: &mut Links, peer: Peer, span: &Span) -> Option<RemoteKey> {
    match span.region(span.len()) {
        Some(memory) => links.to(peer).expose(peer, memory),
        None => links.to(peer).expose_gpu(span.gpu_region(span.len())?),
    }
}

fn read(links: &mut Links, peer: Peer, key: RemoteKey, into: &Span, len: usize, receive: u32) -> bool {
    match into.region(len) {
        Some(memory) => links.to(peer).read(peer, key, memory, receive),
        None => {
            into.gpu_region(len).is_some_and(|memory| links.to(peer).read_to_gpu(peer, key, memory, receive))
        }
    }
}

impl Messaging {
    /// Returns the transfer to wait for, unless the message has gone already.
    #[inline(always)]
    pub fn send(&mut self, peer: Peer, envelope: Envelope, span: &Span, synchronous: bool) -> Option<u32> {
        let state = &mut self.state.peers[peer as usize];
        let (len, head) = (span.len(), Head::Eager(envelope));
        if len < state.eager as usize && !state.backlog && !synchronous {
            let spent = state.spent + (len + OVERHEAD) as u32;
            if spent <= self.state.budget
                && self.links.send(
                    peer,
                    HEADER + len,
                    #[inline(always)]
                    |room| span.read(0, head.write(room)),
                )
            {
                state.spent = spent;
                return None;
            }
        }
        Some(self.send_slowly(peer, envelope, span.clone(), synchronous))
    }

    #[inline(never)]
    fn send_slowly(&mut self, peer: Peer, envelope: Envelope, span: Span, synchronous: bool) -> u32 {
        let state = &mut self.state.peers[peer as usize];
        if state.eager == 0 {
            state.eager =
                self.links.limits(peer).eager.saturating_sub(LONGEST_EAGER_HEAD).min(1 << 30) as u32 + 1;
        }
        if span.len() < state.eager as usize && state.spent > self.state.budget / 2 {
            // Credit may be waiting to be read.
            self.progress();
        }
        let id = self.state.transfers.begin(span, Stage::Queued(peer, envelope, synchronous));
        if self.state.peers[peer as usize].backlog || !self.start(id) {
            self.state.queue(peer, Chore::Start(id));
        }
        id
    }

    /// Returns whether there was room.
    fn start(&mut self, id: u32) -> bool {
        let (links, transfer) = (&mut self.links, &mut self.state.transfers[id]);
        let Stage::Queued(peer, envelope, synchronous) = transfer.stage else {
            return !matches!(transfer.stage, Stage::Pushing(..)) || self.push(id);
        };
        let (state, len) = (&mut self.state.peers[peer as usize], transfer.span.len());
        let is_affordable = state.spent as usize + len + OVERHEAD <= self.state.budget as usize;
        if len < state.eager as usize && is_affordable {
            let head = if synchronous { Head::Synchronous(envelope, id) } else { Head::Eager(envelope) };
            if !tell(links, peer, head, &transfer.span) {
                return false;
            }
            state.spent += (len + OVERHEAD) as u32;
            transfer.stage = Stage::Offered(peer, None);
            if !synchronous {
                self.state.transfers.finish(id);
            }
            return true;
        }
        let is_welcome = state.pushes > 0
            && (state.eager as usize..=LONGEST_PUSH).contains(&len)
            && state.pushed + len as u32 <= self.state.room_for_pushes;
        // Without room, later messages would wait behind it, as they do not behind an offer.
        if is_welcome && transfer.span.is_contiguous() && links.to(peer).has_room_for(peer, len) {
            return self.push(id);
        }
        let worth_reading = len > 0 && len >= links.limits(peer).read_from;
        if worth_reading && !links.to(peer).has_room(peer) {
            return false;
        }
        let key = worth_reading.then(|| expose(links, peer, &transfer.span)).flatten();
        let ticket =
            (transfer.span.is_on_device() && links.is_neighbour(peer)).then(|| transfer.span.ticket());
        let ticket = ticket.flatten().map_or(Span::EMPTY, |ticket| Span::from_bytes(&ticket));
        let told = tell(links, peer, Head::Offer(envelope, Offer { send: id, len, key }), &ticket);
        match (told, key) {
            (true, _) => transfer.stage = Stage::Offered(peer, key),
            (false, Some(key)) => links.to(peer).withdraw(key),
            (false, None) => {}
        }
        if told && let Some(journal) = &mut self.state.journal {
            journal.note_message(Happening::Offered, peer, envelope, len);
        }
        told
    }

    #[inline(never)]
    pub(super) fn do_chores(&mut self) {
        self.take_turn();
        while mem::take(&mut self.state.wants_another_turn) {
            self.links.poll(&mut self.state);
            self.take_turn();
        }
    }

    fn take_turn(&mut self) {
        self.check_peers();
        let mut chores = mem::take(&mut self.state.chores);
        chores.work_off(|peer, queue| {
            while queue.front_mut().is_some_and(|chore| self.attempt(peer, chore)) {
                queue.pop_front();
                self.note_event();
            }
            self.state.peers[peer as usize].backlog = !queue.is_empty();
        });
        self.state.chores = chores;
    }

    /// Returns whether the chore is done. It queues no other.
    fn attempt(&mut self, peer: Peer, chore: &mut Chore) -> bool {
        let (links, State { transfers, devices, trial, reads, wants_another_turn, .. }) =
            (&mut self.links, &mut self.state);
        match *chore {
            Chore::Start(id) => self.start(id),
            Chore::Stream { send, receive, ref mut sent, len, past_cache } => {
                let piece = (links.limits(peer).fragment - HEADER).min(len - *sent);
                let (head, span) = (Head::Data { receive }, &transfers[send].span);
                let fill = |room: &mut [u8]| match head.write(room) {
                    into if past_cache && span.is_contiguous() => span.read_past_cache(*sent, into),
                    into => devices.read(send, span, *sent, len, into),
                };
                if !links.send(peer, HEADER + piece, fill) {
                    return false;
                }
                *sent += piece;
                transfers.events += 1;
                if *sent == len {
                    transfers.finish(send);
                }
                // In an exchange, the peer would be idle while this rank only sent.
                *wants_another_turn |= *sent < len;
                *sent == len
            }
            Chore::Fetch(receive, Offer { send, key, .. }) => {
                let (transfer, ticket) = (&transfers[receive], devices.take_ticket(peer, send));
                let len = transfer.outcome.kept;
                // A rank reaches its own GPU buffers without a ticket.
                let own = (peer == links.rank()).then(|| &transfers[send].span);
                let own = own.filter(|own| own.is_on_device() || transfer.span.is_on_device());
                let is_copied = own.inspect(|own| transfer.span.copy_from(own)).is_some()
                    || ticket.is_some_and(|ticket| transfer.span.redeem(peer, &ticket, len));
                let (transfer, len) = (&mut transfers[receive], if is_copied { 0 } else { len });
                let key = key.filter(|_| len > 0);
                let is_on_trial =
                    key.is_some() && transfer.span.is_contiguous() && links.to(peer).reads_need_tuning();
                let task = Task { len, is_folded: transfer.fold.is_some() };
                let timed = is_on_trial.then(|| (trial.choose(task), Instant::now()));
                if let Some((way @ (Way::Pieces | Way::PiecesPastCache), began)) = timed {
                    trial.begin_stream(began);
                    transfer.on_trial = Some(way);
                } else if key.is_some_and(|key| read(links, peer, key, &transfer.span, len, receive)) {
                    timed.inspect(|(_, began)| trial.note_read(task, began.elapsed()));
                    transfer.stage = Stage::Reading(peer, send);
                    *reads += 1;
                    // It may have finished, and its sender must not wait for this rank's next call.
                    *wants_another_turn = true;
                    return true;
                } else if timed.is_some() {
                    trial.note_refusal(task);
                }
                let wish = match transfer.on_trial {
                    Some(Way::PiecesPastCache) => Wish::PastCache,
                    Some(Way::Pieces) if len <= LONGEST_PUSH && trial.pieces_lead(task) => Wish::Unasked,
                    _ => Wish::Plain,
                };
                transfer.stage = Stage::Filling(0);
                *chore = match len {
                    0 => Chore::Acknowledge { send, receive },
                    _ => Chore::Tell(Head::Ask { send, receive, len, wish }),
                };
                self.attempt(peer, chore)
            }
            Chore::Acknowledge { send, receive } => {
                // The receive ends only now, so that its owner cannot leave the sender waiting.
                let told = tell(links, peer, Head::Received { send }, &Span::EMPTY);
                if told {
                    transfers.finish(receive);
                }
                told
            }
            Chore::Unexpose(key, send) => {
                links.to(peer).withdraw(key);
                send.inspect(|send| transfers.finish(*send));
                true
            }
            Chore::Tell(Head::Credit(_) | Head::Revoke(_)) if links.has_left(peer) => true,
            Chore::Tell(head) => tell(links, peer, head, &Span::EMPTY) || links.has_left(peer),
            Chore::AskWindow(ref message) => {
                links.send(peer, message.len(), |room| room.copy_from_slice(message))
            }
            Chore::AnswerWindow(answer, ref mut data) => super::windows::answer(links, peer, answer, data),
        }
    }
}
