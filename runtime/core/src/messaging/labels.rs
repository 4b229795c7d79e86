//! Labels on the program's own messages, for debuggers and `weft inspect`.

use weft_debugger::Queue;
use weft_debugger::records::{Label, Table, Traffic, address};

use super::transfer::Stage;
use super::{Envelope, Messaging, Pattern, State};
use crate::comm::Lane;

impl State {
    #[inline(always)]
    fn label(&mut self, queue: Queue, pattern: Pattern, bytes: usize) -> Label {
        let (other, tag) = pattern.source_and_tag();
        self.labelled = self.labelled.wrapping_add(1);
        let (queue, order) = (queue as u32, self.labelled);
        Label { queue, order, other, tag, comm: pattern.context, bytes: bytes as u64, buffer: 0 }
    }

    pub(super) fn list_unexpected(&mut self, envelope: Envelope, bytes: usize) -> Option<u32> {
        let Envelope { context, source, tag } = envelope;
        (context % Lane::COUNT == Lane::PointToPoint as u64).then(|| {
            let label = self.label(Queue::Unexpected, Pattern::new(context, Some(source), Some(tag)), bytes);
            self.queued.list(label)
        })
    }

    pub(super) fn delist(&mut self, listing: Option<u32>) {
        listing.map(|listing| self.queued.delist(listing));
    }
}

impl Messaging {
    /// The label goes when the transfer is done. A send's pattern has its destination.
    #[inline(always)]
    pub fn label(&mut self, id: u32, queue: Queue, pattern: Pattern) {
        let transfer = &self.state.transfers[id];
        if !matches!(transfer.stage, Stage::Done) {
            let (buffer, bytes) = (transfer.span.shown_address(), transfer.span.len());
            *self.state.transfers.label(id) = Label { buffer, ..self.state.label(queue, pattern, bytes) };
        }
    }

    pub fn list_probe(&mut self, pattern: Pattern) -> u32 {
        let label = self.state.label(Queue::Probe, pattern, 0);
        self.state.queued.list(label)
    }

    pub fn delist_probe(&mut self, listing: Option<u32>) {
        self.state.delist(listing);
    }

    pub fn traffic(&self) -> Traffic {
        let (sent, arrived) = (self.links.messages_sent_to_each(), &self.state.arrivals);
        Traffic { sent: Table::of(sent), arrived: Table::of(arrived), is_busy: (!self.is_idle()).into() }
    }

    /// Of the count of events, and of the tables of transfers and of queued messages.
    pub fn addresses(&self) -> [u64; 3] {
        [address(&self.state.transfers.events), self.state.transfers.table(), self.state.queued.table()]
    }
}
