//! The rescue of a receive whose sender has left MPI.
//!
//! Pieces need their sender, which may compute for long after `MPI_Isend`. So a receiver that has the key to the buffer,
//! and has heard nothing for a while, reads the rest by itself. It looks for such receives only when it is idle.
//!
//! The sender may come back during the read, send its last piece, and use the buffer for something else. So the receiver
//! afterwards takes all that the link holds. If the last piece is there, the pieces have overwritten what was read. If
//! it is not, the send was unfinished throughout the read, so the data is right. The receiver then sends `Stop`, and
//! drops the pieces that cross it.

#[cfg(test)]
mod tests;

use std::sync::atomic::{Ordering, fence};
use std::time::{Duration, Instant};

use rustc_hash::{FxHashMap, FxHashSet};
use weft_datatype::Span;
use weft_transport::{Peer, RemoteKey};

use super::{Messaging, State, transmit};
use crate::pending::Operation;
use crate::transfer::Stage;
use crate::wire::Head;

/// How long a sender may be silent. One that sleeps in MPI wakes in less.
const PATIENCE: Duration = Duration::from_micros(200);
/// The same where ranks share processors, so that a sender in MPI may be waiting for its turn.
const OVERSUBSCRIBED_PATIENCE: Duration = Duration::from_millis(20);
/// A buffer with gaps is filled through a copy of this length.
const STAGE: usize = 256 << 10;

/// A receive that has asked for pieces, and could read instead.
#[derive(Clone, Copy)]
struct Stream {
    peer: Peer,
    send: u32,
    key: RemoteKey,
    /// How many messages had come from the peer at the last look.
    heard: Option<u64>,
}

#[derive(Default)]
pub(super) struct Rescues {
    /// The streams, by their receives.
    streams: FxHashMap<u32, Stream>,
    /// The sends whose pieces are dropped. An entry lasts until its number is in an RTS again, which follows them all.
    stopped: FxHashSet<(Peer, u32)>,
    looked_at: Option<Instant>,
}

impl Rescues {
    pub fn watch(&mut self, receive: u32, peer: Peer, send: u32, key: RemoteKey) {
        self.streams.insert(receive, Stream { peer, send, key, heard: None });
    }

    pub fn forget(&mut self, receive: u32) {
        self.streams.remove(&receive);
    }

    pub fn is_stopped(&self, peer: Peer, send: u32) -> bool {
        self.stopped.contains(&(peer, send))
    }

    pub fn note_rts(&mut self, peer: Peer, send: u32) {
        if !self.stopped.is_empty() {
            self.stopped.remove(&(peer, send));
        }
    }
}

impl Messaging {
    /// Returns how soon [`Messaging::rescue_stalled`] should be called again, if any receive may need it.
    #[inline(always)]
    pub(crate) fn rescue_interval(&self) -> Option<Duration> {
        let patience = || if self.links.is_oversubscribed() { OVERSUBSCRIBED_PATIENCE } else { PATIENCE };
        (!self.state.rescues.streams.is_empty()).then(patience)
    }

    /// Rescues the receives whose senders have been silent for too long. It follows a poll.
    #[inline(always)]
    pub(crate) fn rescue_stalled(&mut self) {
        if let Some(interval) = self.rescue_interval()
            && self.state.rescues.looked_at.is_none_or(|then| then.elapsed() >= interval)
        {
            self.rescue_silent();
        }
    }

    /// Rescues the receives whose senders have been silent since the last call.
    #[cold]
    fn rescue_silent(&mut self) {
        let State { rescues, arrivals, .. } = &mut self.state;
        let mut silent = Vec::new();
        for (id, stream) in &mut rescues.streams {
            let heard = arrivals[stream.peer as usize];
            if stream.heard.replace(heard) == Some(heard) {
                silent.push((*id, *stream));
            }
        }
        for (id, stream) in silent {
            // The sender may have come back during an earlier rescue.
            if stream.heard == Some(self.state.arrivals[stream.peer as usize]) {
                self.rescue(id, stream);
            }
        }
        self.state.rescues.looked_at = Some(Instant::now());
    }

    fn rescue(&mut self, id: u32, Stream { peer, send, key, .. }: Stream) {
        let transfer = &self.state.transfers[id];
        let Stage::ReceivingData { got, .. } = transfer.stage else { return };
        let rest = transfer.span.slice(got..transfer.outcome.kept);
        if self.read_now(peer, key, got, &rest).is_none() {
            return self.state.rescues.forget(id);
        }
        // The link must be seen as it is after the read. `send_data` has the other fence.
        fence(Ordering::Acquire);
        self.take_all_from(peer);
        if self.state.rescues.streams.contains_key(&id) {
            self.state.end_stream(id);
            self.state.rescues.stopped.insert((peer, send));
            self.state.answer_from(peer, id, Stage::Stopping { send });
        }
        self.work_if_pending();
    }

    /// Fills `into` from the sender's buffer, from `offset` on. Returns `None` if the transport cannot.
    fn read_now(&mut self, peer: Peer, key: RemoteKey, offset: usize, into: &Span) -> Option<()> {
        if let Some(memory) = into.region(into.len()) {
            return self.links.to(peer).read_now(peer, key, offset, memory).then_some(());
        }
        let stage = Span::zeroed(into.len().min(STAGE));
        for start in (0..into.len()).step_by(STAGE) {
            let part = stage.slice(0..STAGE.min(into.len() - start));
            self.read_now(peer, key, offset + start, &part)?;
            into.slice(start..into.len()).copy_from(&part);
        }
        Some(())
    }

    /// Takes every message that `peer` has committed so far.
    fn take_all_from(&mut self, peer: Peer) {
        while self.links.to(peer).holds_any_from(peer) {
            let heard = self.state.arrivals[peer as usize];
            self.links.poll(&mut self.state);
            // It may be behind a message that a third rank has yet to finish.
            if self.state.arrivals[peer as usize] == heard {
                std::thread::yield_now();
            }
        }
    }

    /// Tells the sender that no more pieces are needed, and ends the receive. Returns whether it has.
    pub(super) fn send_stop(&mut self, peer: Peer, id: u32, send: u32) -> bool {
        let is_done =
            transmit(&mut self.links, peer, Head::Stop { send }, &Span::EMPTY) || self.links.has_left(peer);
        if is_done {
            self.state.transfers.finish(id);
        }
        is_done
    }
}

impl State {
    /// Ends a send whose receiver has read the rest. It may have ended by itself meanwhile. A later send with its number
    /// is then not yet cleared by this peer, whose answers keep their order.
    pub(super) fn arrive_stop(&mut self, peer: Peer, send: u32) {
        let Some(transfer) = self.transfers.get(send) else { return };
        if !matches!(transfer.stage, Stage::SendingData { peer: to, .. } if to == peer) {
            return;
        }
        let streams = &mut self.pending.of(peer).streams;
        if let Some(place) = streams.iter().position(|it| matches!(it, Operation::Advance(id) if *id == send))
        {
            streams.remove(place);
        }
        self.gpu.end_read(send);
        self.transfers.finish(send);
    }
}
