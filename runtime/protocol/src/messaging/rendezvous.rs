//! The rendezvous protocols. The sender announces its message with an RTS, and keeps the data until a receive matches.
//! The receiver then gets the data by the first of these that works:
//!
//! 1. a copy by a GPU, from the sender's own buffer or through its ticket;
//! 2. a read of the sender's exposed buffer, by the kernel or the adapter;
//! 3. a CTS, after which the sender copies the data through the transport in pieces.
//!
//! Within a host, the tuner may choose the third although the second would work. `rescue` then keeps the receiver
//! from waiting for a sender that computes.

use std::sync::atomic::{Ordering, fence};
use std::time::Instant;

use weft_datatype::Span;
use weft_transport::{Links, Peer, RemoteKey};

use super::fragments::{LONGEST_FRAGMENTED, PERMITS};
use super::receive::Body;
use super::{Messaging, State, transmit};
use crate::journal::Happening;
use crate::pending::Operation;
use crate::transfer::{Held, Stage, Transfer};
use crate::tuner::{CopyMethod, Tuner, Workload};
use crate::wire::{Delivery, Envelope, HEADER, Head, Rts};

#[derive(Default)]
pub(super) struct Rendezvous {
    pub tuner: Tuner,
    /// How many receives wait for the transport to read their data.
    pub reads: u32,
    /// How often checkpoints have replaced the links, and with them every key.
    pub rebuilds: u32,
    /// Whether an operation has stopped only to let arrivals in.
    pub wants_another_turn: bool,
    /// Whether a receive that finds its RTS waiting leaves the copy to the next progress, which a thread will make.
    pub defers_copies: bool,
}

fn workload(receive: &Transfer) -> Workload {
    Workload { len: receive.outcome.kept, is_folded: receive.fold.is_some(), is_mapped: receive.is_mapped }
}

fn expose(links: &mut Links, peer: Peer, span: &Span) -> Option<RemoteKey> {
    match span.region(span.len()) {
        Some(memory) => links.to(peer).expose(peer, memory),
        None => links.to(peer).expose_gpu(span.gpu_region(span.len())?),
    }
}

/// The steps that send something. Each returns whether its transfer has nothing more to send for now.
impl Messaging {
    /// Announces a queued send.
    pub(super) fn send_rts(&mut self, peer: Peer, id: u32, envelope: Envelope) -> bool {
        let links = &mut self.links;
        let transfer = &mut self.state.transfers[id];
        let len = transfer.span.len();
        let is_worth_reading = len > 0 && len >= links.limits(peer).read_from;
        if is_worth_reading && !links.to(peer).has_room(peer) {
            return false;
        }
        let key = if is_worth_reading { expose(links, peer, &transfer.span) } else { None };
        let is_for_gpu_copy = transfer.span.is_on_device() && links.is_neighbour(peer);
        let ticket = if is_for_gpu_copy { transfer.span.ticket() } else { None };
        let ticket = ticket.map_or(Span::EMPTY, |ticket| Span::from_bytes(&ticket));
        if !transmit(links, peer, Head::Rts(envelope, Rts { send: id, len, key }), &ticket) {
            if let Some(key) = key {
                links.to(peer).withdraw(key);
            }
            return false;
        }
        transfer.stage = Stage::Unmatched { peer, holds: key.map_or(Held::Nothing, Held::Exposure) };
        if let Some(journal) = &mut self.state.journal {
            journal.note_message(Happening::Rendezvous, peer, envelope, len);
        }
        true
    }

    /// Chooses how a matched receive gets its data, and takes the first step.
    pub(super) fn fetch(&mut self, peer: Peer, id: u32, Rts { send, key, .. }: Rts) -> bool {
        let is_copied = self.copy_on_gpu(peer, id, send);
        let transfer = &mut self.state.transfers[id];
        transfer.is_mapped = key.is_some_and(|key| self.links.to(peer).is_mapped(key));
        let workload = workload(transfer);
        if is_copied || workload.len == 0 {
            self.state.transfers[id].stage = Stage::Acknowledging { send };
            return self.send_ack(peer, id, send);
        }
        let is_tuned =
            key.is_some() && transfer.span.is_contiguous() && self.links.to(peer).reads_need_tuning();
        // Where ranks share processors, the time of a stream is mostly other ranks' turns. Pieces take less of the
        // processor than the kernel's read does, and a mapped read less than either.
        let is_timed = is_tuned && !self.links.is_oversubscribed();
        let method = match is_timed {
            true => self.state.rendezvous.tuner.choose(workload),
            false if is_tuned && !workload.is_mapped => CopyMethod::Pieces,
            false => CopyMethod::Read,
        };
        let needs_pieces = method != CopyMethod::Read || !transfer.span.is_contiguous();
        if let Some(key) = key
            && needs_pieces
            && !transfer.span.is_on_device()
            && peer < self.links.size()
        {
            self.state.rescues.watch(id, peer, send, key);
        }
        if method != CopyMethod::Read && is_timed {
            return self.clear_timed(peer, id, send, method);
        }
        if method != CopyMethod::Read {
            let delivery =
                if workload.len <= LONGEST_FRAGMENTED { Delivery::PlainWithPermit } else { Delivery::Plain };
            return self.send_cts(peer, id, send, delivery, None);
        }
        let began = is_timed.then(Instant::now);
        let is_reading = key.is_some_and(|key| self.read(peer, id, send, key));
        match began {
            Some(began) if is_reading => self.state.rendezvous.tuner.note_read(workload, began.elapsed()),
            Some(_) => self.state.rendezvous.tuner.note_refusal(workload),
            None => {}
        }
        is_reading || self.send_cts(peer, id, send, Delivery::Plain, None)
    }

    /// Has a GPU copy the data, and returns whether one did.
    fn copy_on_gpu(&mut self, peer: Peer, id: u32, send: u32) -> bool {
        let ticket = self.state.gpu.take_ticket(peer, send);
        let Transfer { span: into, outcome, .. } = &self.state.transfers[id];
        // A rank reaches its own GPU buffers without a ticket.
        if peer == self.links.rank() {
            let from = &self.state.transfers[send].span;
            if from.is_on_device() || into.is_on_device() {
                into.copy_from(from);
                return true;
            }
        }
        ticket.is_some_and(|ticket| into.redeem(peer, &ticket, outcome.kept))
    }

    /// Has the transport read the sender's buffer, and returns whether it has begun to.
    fn read(&mut self, peer: Peer, id: u32, send: u32, key: RemoteKey) -> bool {
        let transfer = &mut self.state.transfers[id];
        let len = transfer.outcome.kept;
        let transport = self.links.to(peer);
        let has_begun = match transfer.span.region(len) {
            Some(memory) => transport.read(peer, key, memory, id),
            None => transfer
                .span
                .gpu_region(len)
                .is_some_and(|memory| transport.read_to_gpu(peer, key, memory, id)),
        };
        if has_begun {
            transfer.stage = Stage::Reading { peer, send };
            self.state.rendezvous.reads += 1;
            // It may have finished, and its sender must not wait for this rank's next call.
            self.state.rendezvous.wants_another_turn = true;
        }
        has_begun
    }

    /// Asks for the data in pieces, by a method that the tuner has chosen and will time.
    fn clear_timed(&mut self, peer: Peer, id: u32, send: u32, method: CopyMethod) -> bool {
        let workload = workload(&self.state.transfers[id]);
        let tuner = &mut self.state.rendezvous.tuner;
        tuner.begin_stream(Instant::now());
        let delivery = match method {
            CopyMethod::PiecesPastCache => Delivery::PastCache,
            _ if workload.len <= LONGEST_FRAGMENTED && tuner.pieces_lead(workload) => {
                Delivery::PlainWithPermit
            }
            _ => Delivery::Plain,
        };
        self.send_cts(peer, id, send, delivery, Some(method))
    }

    pub(super) fn send_cts(
        &mut self,
        peer: Peer,
        id: u32,
        send: u32,
        delivery: Delivery,
        timed: Option<CopyMethod>,
    ) -> bool {
        let transfer = &mut self.state.transfers[id];
        let cts = Head::Cts { send, receive: id, len: transfer.outcome.kept, delivery };
        let is_done = transmit(&mut self.links, peer, cts, &Span::EMPTY) || self.links.has_left(peer);
        transfer.stage = if is_done {
            Stage::ReceivingData { got: 0, timed }
        } else {
            Stage::Clearing { send, delivery, timed }
        };
        is_done
    }

    /// Sends the next piece of a cleared send.
    pub(super) fn send_data(&mut self, peer: Peer, id: u32) -> bool {
        let State { transfers, gpu, rendezvous, .. } = &mut self.state;
        let Transfer { span, stage: Stage::SendingData { receive, sent, len, is_past_cache, .. }, .. } =
            &mut transfers[id]
        else {
            return true;
        };
        let piece = (self.links.limits(peer).fragment - HEADER).min(*len - *sent);
        let fill = |room: &mut [u8]| {
            let into = Head::Data { send: id, receive: *receive }.write(room);
            if *is_past_cache && span.is_contiguous() {
                span.read_past_cache(*sent, into);
            } else {
                gpu.read(id, span, *sent, *len, into);
            }
        };
        if !self.links.send(peer, HEADER + piece, fill) {
            return false;
        }
        *sent += piece;
        if sent == len {
            // A rescue that reads what the program writes next must also see this piece.
            fence(Ordering::Release);
            transfers.finish(id);
            return true;
        }
        transfers.events += 1;
        // In an exchange, the peer would be idle while this rank only sent.
        rendezvous.wants_another_turn = true;
        false
    }

    /// Tells the sender that this receive has its data, and ends the receive.
    pub(super) fn send_ack(&mut self, peer: Peer, id: u32, send: u32) -> bool {
        let is_sent = transmit(&mut self.links, peer, Head::Ack { send }, &Span::EMPTY);
        if is_sent {
            self.state.transfers.finish(id);
        }
        is_sent
    }
}

/// The steps that an arrival causes.
impl State {
    pub(super) fn arrive_rts(&mut self, peer: Peer, envelope: Envelope, rts: Rts, ticket: &[u8]) {
        self.rescues.note_rts(peer, rts.send);
        self.gpu.keep_ticket(peer, rts.send, ticket);
        match self.matching.queues(envelope.context).posted.take(&envelope) {
            Some(id) => self.match_rts(id, peer, envelope, rts),
            None => self.hold(peer, envelope, Body::Rts(rts, self.rendezvous.rebuilds)),
        }
    }

    pub(super) fn match_rts(&mut self, id: u32, peer: Peer, envelope: Envelope, rts: Rts) {
        self.transfers[id].matched(envelope, rts.len);
        self.answer_from(peer, id, Stage::Matched(rts));
    }

    pub(super) fn arrive_cts(
        &mut self,
        peer: Peer,
        send: u32,
        receive: u32,
        len: usize,
        delivery: Delivery,
    ) -> Option<()> {
        let transfer = self.transfers.get_mut(send).filter(|transfer| len <= transfer.span.len())?;
        let key = match transfer.stage {
            Stage::Unmatched { peer: to, holds: Held::Nothing } if to == peer => None,
            Stage::Unmatched { peer: to, holds: Held::Exposure(key) } if to == peer => Some(key),
            _ => return None,
        };
        let is_past_cache = delivery == Delivery::PastCache;
        transfer.stage = Stage::SendingData { peer, receive, sent: 0, len, is_past_cache };
        if let Some(key) = key {
            self.answer(peer, Operation::Withdraw(key));
        }
        if delivery == Delivery::PlainWithPermit {
            self.peers[peer].fragment_permits = PERMITS;
        }
        self.cancellations.forget(peer, send);
        self.pending.of(peer).streams.push_back(Operation::Advance(send));
        Some(())
    }

    pub(super) fn arrive_data(&mut self, receive: u32, piece: &[u8]) -> Option<()> {
        let transfer = self.transfers.get_mut(receive)?;
        let Stage::ReceivingData { got, timed } = transfer.stage else { return None };
        let len = transfer.outcome.kept;
        let got_now = Some(got + piece.len()).filter(|got_now| *got_now <= len)?;
        match &transfer.fold {
            Some(fold) => fold.absorb(got, piece, timed == Some(CopyMethod::PiecesPastCache)),
            None => self.gpu.write(receive, &transfer.span, got, len, piece),
        }
        transfer.stage = Stage::ReceivingData { got: got_now, timed };
        self.rendezvous.tuner.note_piece(piece.len());
        if got_now == len {
            self.end_stream(receive);
            self.transfers.finish(receive);
        }
        Some(())
    }

    /// Notes that a receive that asked for pieces has all its data. After a rescue the tuner learns the whole time, wait
    /// and read, since that is what choosing pieces has cost.
    pub(super) fn end_stream(&mut self, receive: u32) {
        self.rescues.forget(receive);
        let transfer = &self.transfers[receive];
        if let Stage::ReceivingData { got, timed: Some(method) } = transfer.stage {
            self.rendezvous.tuner.note_piece(transfer.outcome.kept - got);
            self.rendezvous.tuner.end_stream(workload(transfer), method, Instant::now());
        }
    }

    /// Takes the end of a read. After a refusal the data is asked for in pieces.
    pub(super) fn finish_read(&mut self, receive: u32, success: bool) {
        let transfer = &self.transfers[receive];
        let Stage::Reading { peer, send } = transfer.stage else { return };
        self.rendezvous.reads -= 1;
        let without_key = Rts { send, len: transfer.outcome.sent, key: None };
        self.answer_from(
            peer,
            receive,
            if success { Stage::Acknowledging { send } } else { Stage::Matched(without_key) },
        );
    }
}
