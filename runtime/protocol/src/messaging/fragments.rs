//! The protocol of eager fragments: a message of middling length goes in pieces with no CTS, which saves a round trip.
//!
//! A receiver whose tuner has found pieces to be quickest permits a number of such messages. The one after them is a
//! rendezvous again, so the tuner goes on timing. Nothing else that can be matched comes between a message's fragments.
//!
//! A clock decides on this protocol, so it must not change what a program can see. The send therefore ends only when
//! it is matched, as in a rendezvous, and fragments have room of their own, apart from the eager credit.

use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;
use weft_datatype::Span;
use weft_transport::Peer;

use super::receive::Body;
use super::{Messaging, State, transmit};
use crate::transfer::{Held, Stage};
use crate::wire::{Envelope, HEADER, Head};

/// How many messages one permit is good for.
pub const PERMITS: u8 = 32;
/// The longest such message. Beyond it the round trip hardly counts, and a copy for a late receive would.
pub const LONGEST_FRAGMENTED: usize = 128 << 10;
/// The shortest fragment. The receiver is idle during the first and the sender during the last, so a short message
/// needs short ones.
const SHORT_FRAGMENT: usize = 16 << 10;
const SPARES: usize = 8;

pub(super) struct Fragments {
    /// The bytes of the receiver's limit that are set aside. Only the ranks of its host use this protocol.
    reserved: usize,
    /// One sender's part of that, once it has been worked out for these links.
    room: Option<u32>,
    /// The message that each peer is in the middle of.
    incoming: FxHashMap<Peer, Incoming>,
    /// Buffers of held messages, for the next. The allocator would give their pages back, and fault them in again.
    spares: Vec<Vec<u8>>,
}

struct Incoming {
    send: u32,
    len: usize,
    got: usize,
    destination: Destination,
}

enum Destination {
    Receive(u32),
    /// The message had no receive when it began, and is matched once it is whole.
    Held(Envelope, Vec<u8>),
}

impl Fragments {
    pub fn new(unexpected_limit: usize) -> Fragments {
        Fragments {
            reserved: unexpected_limit / 8,
            room: None,
            incoming: FxHashMap::default(),
            spares: Vec::new(),
        }
    }

    pub fn reserved(&self) -> usize {
        self.reserved
    }

    /// Forgets what belonged to the old links.
    pub fn reset(&mut self) {
        self.room = None;
        self.incoming = FxHashMap::default();
        self.spares = Vec::new();
    }

    /// Returns an empty buffer for `len` bytes, and not much more, since the senders' room counts only that.
    fn buffer(&mut self, len: usize) -> Vec<u8> {
        let fit = self.spares.iter().rposition(|spare| (len..=len + len / 4).contains(&spare.capacity()));
        fit.map_or_else(|| Vec::with_capacity(len), |place| self.spares.remove(place))
    }

    pub fn keep(&mut self, mut buffer: Vec<u8>) {
        if self.spares.len() == SPARES {
            self.spares.remove(0);
        }
        buffer.clear();
        self.spares.push(buffer);
    }
}

impl Messaging {
    /// Whether this queued send, which is too long to be eager, may go as fragments.
    pub(super) fn may_send_fragments(&mut self, peer: Peer, id: u32) -> bool {
        let state = &self.state.peers[peer];
        let span = &self.state.transfers[id].span;
        if state.fragment_permits == 0 || span.len() > LONGEST_FRAGMENTED || !span.is_contiguous() {
            return false;
        }
        let fragments = &mut self.state.fragments;
        let room = *fragments.room.get_or_insert_with(|| {
            let share = fragments.reserved / self.links.neighbours().len().max(1);
            share.min(usize::from(PERMITS) * LONGEST_FRAGMENTED) as u32
        });
        // Without room on the link, later messages would wait behind this one, as they do not behind an RTS.
        state.fragment_bytes + span.len() as u32 <= room && self.links.to(peer).has_room_for(peer, span.len())
    }

    /// Sends the envelope, and then what fragments the link takes. Returns whether all have gone.
    pub(super) fn start_fragments(&mut self, peer: Peer, id: u32, envelope: Envelope) -> bool {
        let transfer = &mut self.state.transfers[id];
        let len = transfer.span.len() as u32;
        if !transmit(&mut self.links, peer, Head::Fragmented { to: envelope, send: id, len }, &Span::EMPTY) {
            return false;
        }
        transfer.stage = Stage::SendingFragments { peer, sent: 0, is_matched: false };
        let state = &mut self.state.peers[peer];
        state.fragment_permits -= 1;
        state.fragment_bytes += len;
        self.send_fragments(peer, id)
    }

    /// Sends what fragments the link takes. Returns whether all have gone.
    pub(super) fn send_fragments(&mut self, peer: Peer, id: u32) -> bool {
        let transfer = &mut self.state.transfers[id];
        let Stage::SendingFragments { sent, is_matched, .. } = &mut transfer.stage else { return true };
        let len = transfer.span.len();
        let suitable = SHORT_FRAGMENT.max((len / 4).next_multiple_of(4096));
        let longest = suitable.min(self.links.limits(peer).fragment - HEADER);
        while *sent < len {
            let piece = longest.min(len - *sent);
            let fill = |room: &mut [u8]| transfer.span.read(*sent, Head::Fragment.write(room));
            if !self.links.send(peer, HEADER + piece, fill) {
                return false;
            }
            *sent += piece;
        }
        if *is_matched {
            self.state.transfers.finish(id);
        } else {
            transfer.stage = Stage::Unmatched { peer, holds: Held::FragmentRoom };
        }
        true
    }

    /// Tells the sender that its message is matched, while the fragments still travel. Returns whether it has.
    pub(super) fn acknowledge_fragments(&mut self, peer: Peer, id: u32, send: u32) -> bool {
        let is_acknowledged =
            transmit(&mut self.links, peer, Head::Ack { send }, &Span::EMPTY) || self.links.has_left(peer);
        self.state.transfers[id].stage = Stage::ReceivingFragments { send, is_acknowledged };
        is_acknowledged
    }
}

impl State {
    /// Notes that `peer` no longer holds `len` bytes of fragments.
    pub(super) fn free_fragment_room(&mut self, peer: Peer, len: usize) {
        let bytes = &mut self.peers[peer].fragment_bytes;
        *bytes = bytes.saturating_sub(len as u32);
    }

    pub(super) fn begin_fragments(
        &mut self,
        peer: Peer,
        envelope: Envelope,
        send: u32,
        len: usize,
    ) -> Option<()> {
        if !(1..=LONGEST_FRAGMENTED).contains(&len) || self.fragments.incoming.contains_key(&peer) {
            return None;
        }
        let receive = self.matching.queues(envelope.context).posted.take(&envelope);
        let destination = match receive {
            Some(id) => {
                self.transfers[id].matched(envelope, len);
                self.answer_from(peer, id, Stage::ReceivingFragments { send, is_acknowledged: false });
                Destination::Receive(id)
            }
            None => Destination::Held(envelope, self.fragments.buffer(len)),
        };
        let is_folded = receive.is_some_and(|id| self.transfers[id].fold.is_some());
        self.rendezvous.tuner.count_fragmented(len, is_folded);
        self.fragments.incoming.insert(peer, Incoming { send, len, got: 0, destination });
        Some(())
    }

    pub(super) fn arrive_fragment(&mut self, peer: Peer, piece: &[u8]) -> Option<()> {
        let Entry::Occupied(mut entry) = self.fragments.incoming.entry(peer) else { return None };
        let incoming = Some(entry.get_mut()).filter(|it| piece.len() <= it.len - it.got)?;
        match &mut incoming.destination {
            Destination::Receive(id) => {
                let transfer = &self.transfers[*id];
                let position = incoming.got.min(transfer.outcome.kept);
                let kept = &piece[..piece.len().min(transfer.outcome.kept - position)];
                match &transfer.fold {
                    Some(fold) => fold.absorb(position, kept, false),
                    None if kept.is_empty() => {}
                    None => self.gpu.write(*id, &transfer.span, position, transfer.outcome.kept, kept),
                }
            }
            Destination::Held(_, payload) => payload.extend_from_slice(piece),
        }
        incoming.got += piece.len();
        self.rendezvous.tuner.note_piece(piece.len());
        if incoming.got == incoming.len {
            let whole = entry.remove();
            self.end_fragments(peer, whole);
        }
        Some(())
    }

    fn end_fragments(&mut self, peer: Peer, Incoming { send, destination, .. }: Incoming) {
        match destination {
            Destination::Receive(id) => match self.transfers[id].stage {
                Stage::ReceivingFragments { is_acknowledged: true, .. } => self.transfers.finish(id),
                // The operation that sends the Ack is still pending, and will end the receive.
                _ => self.transfers[id].stage = Stage::Acknowledging { send },
            },
            Destination::Held(envelope, payload) => {
                match self.matching.queues(envelope.context).posted.take(&envelope) {
                    Some(id) => {
                        self.deliver(id, peer, envelope, &payload, Some(send));
                        self.fragments.keep(payload);
                    }
                    None => self.hold(peer, envelope, Body::Fragments(payload, send)),
                }
            }
        }
    }
}
