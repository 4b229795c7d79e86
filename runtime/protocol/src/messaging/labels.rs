//! Labels on the program's own messages, for debuggers and `weft inspect`.

use weft_debugger::Queue;
use weft_debugger::records::{Label, Table, Traffic, address};

use super::Messaging;
use crate::lane::Lane;
use crate::matching::Pattern;
use crate::slab::Slab;
use crate::transfer::Stage;
use crate::wire::Envelope;

#[derive(Default)]
pub(super) struct Labels {
    /// The labels of the program's unexpected messages and probes. A transfer has its label beside it.
    queued: Slab<(), Label>,
    /// How many labels have been made, which gives their order.
    count: u32,
}

impl Labels {
    #[inline(always)]
    fn make(&mut self, queue: Queue, pattern: Pattern, bytes: usize) -> Label {
        let (other, tag) = pattern.source_and_tag();
        self.count = self.count.wrapping_add(1);
        let comm = pattern.context;
        Label { queue: queue as u32, order: self.count, other, tag, comm, bytes: bytes as u64, buffer: 0 }
    }

    /// Lists an unexpected message, unless it is one that the library sent for itself.
    pub fn list_unexpected(&mut self, envelope: Envelope, bytes: usize) -> Option<u32> {
        let Envelope { context, source, tag } = envelope;
        Lane::PointToPoint.has(context).then(|| {
            let label = self.make(Queue::Unexpected, Pattern::new(context, Some(source), Some(tag)), bytes);
            self.queued.list(label)
        })
    }

    pub fn delist(&mut self, listing: Option<u32>) {
        if let Some(listing) = listing {
            self.queued.delist(listing);
        }
    }
}

impl Messaging {
    /// Labels a transfer until it is done. A send's pattern has its destination.
    #[inline(always)]
    pub fn label(&mut self, id: u32, queue: Queue, pattern: Pattern) {
        let transfer = &self.state.transfers[id];
        if !matches!(transfer.stage, Stage::Done) {
            let buffer = transfer.span.shown_address();
            let label = self.state.labels.make(queue, pattern, transfer.span.len());
            self.state.transfers.set_label(id, Label { buffer, ..label });
        }
    }

    /// Lists a probe that a thread is about to wait in, and returns its number for [`Messaging::end_probe`].
    pub fn begin_probe(&mut self, pattern: Pattern) -> u32 {
        let label = self.state.labels.make(Queue::Probe, pattern, 0);
        self.state.labels.queued.list(label)
    }

    pub(crate) fn traffic(&self) -> Traffic {
        let sent = Table::of(self.links.messages_sent_to_each());
        Traffic { sent, arrived: Table::of(&self.state.arrivals), is_busy: (!self.is_idle()).into() }
    }

    /// Returns the addresses of the count of events, of the table of transfers and of the table of queued messages.
    pub(crate) fn addresses(&self) -> [u64; 3] {
        let state = &self.state;
        [address(&state.transfers.events), state.transfers.table(), state.labels.queued.table()]
    }
}
