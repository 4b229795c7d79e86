//! Sends and receives that are under way.

use std::ops::{Index, IndexMut};
use std::rc::Rc;

use weft_debugger::records::Label;
use weft_transport::{Peer, RemoteKey};

use super::trial::Way;
use super::wire::Envelope;
use crate::op::Fold;
use crate::{Completion, Error, Rank, Slab, Span, Status, error};

#[derive(Debug, Clone, Copy)]
pub enum Stage {
    /// A send that waits for room, and whether it is synchronous.
    Queued(Peer, Envelope, bool),
    /// A send that waits for its receiver, with the key to its memory if that is exposed.
    Offered(Peer, Option<RemoteKey>),
    /// A send that has pushed this many bytes, and whether a receive has matched it.
    Pushing(Peer, usize, bool),
    /// A send that its receiver has answered.
    Answered,
    /// A receive with no message yet.
    Posted,
    /// A receive that reads from this send.
    Reading(Peer, u32),
    /// A receive that has got this many bytes.
    Filling(usize),
    /// A receive whose message is being pushed.
    Pushed,
    /// A receive that has its data and has yet to tell the sender.
    Acknowledging,
    Done,
}

#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    pub source: u32,
    pub tag: i32,
    /// How many bytes the message had, and how many of them the buffer took.
    pub sent: usize,
    pub kept: usize,
    pub cancelled: bool,
}

impl Outcome {
    pub const NOTHING: Outcome = Outcome { source: 0, tag: 0, sent: 0, kept: 0, cancelled: false };
    /// No message is that long. It fails the test for truncation, so that success needs no second test.
    pub const REVOKED: Outcome = Outcome { sent: usize::MAX, ..Outcome::NOTHING };

    #[inline(always)]
    pub fn completion(self) -> Completion {
        let Outcome { source, tag, sent, kept, cancelled } = self;
        #[cold]
        #[inline(never)]
        fn truncated(source: u32, tag: i32, sent: usize, kept: usize) -> Error {
            if sent == Outcome::REVOKED.sent {
                return crate::comm::revoked();
            }
            error!(
                Truncate,
                "rank {source} sent {sent} bytes with tag {tag}, but the buffer has room for {kept}"
            )
        }
        Completion {
            status: Status { source: Rank::Of(source), tag: Some(tag), bytes: kept, cancelled },
            error: (kept < sent).then(|| truncated(source, tag, sent, kept)),
        }
    }
}

pub struct Transfer {
    pub span: Span,
    pub stage: Stage,
    pub outcome: Outcome,
    /// For a receive whose pieces are being timed.
    pub on_trial: Option<Way>,
    /// It takes the pieces in place of the span.
    pub fold: Option<Rc<Fold>>,
    /// For a send that counts against the room for pushes.
    pub is_pushed: bool,
    released: bool,
}

impl Transfer {
    /// Notes the message that a receive has matched, and returns how many of its bytes fit.
    #[inline(always)]
    pub fn matched(&mut self, envelope: Envelope, sent: usize) -> usize {
        let kept = sent.min(self.span.len());
        self.outcome = Outcome { source: envelope.source, tag: envelope.tag, sent, kept, cancelled: false };
        kept
    }
}

#[derive(Default)]
pub struct Transfers {
    slab: Slab<Transfer, Label>,
    pub events: u64,
}

impl Transfers {
    #[inline(always)]
    pub fn begin(&mut self, span: Span, stage: Stage) -> u32 {
        self.slab.insert(Transfer {
            span,
            stage,
            outcome: Outcome::NOTHING,
            on_trial: None,
            fold: None,
            is_pushed: false,
            released: false,
        })
    }

    #[inline(always)]
    pub fn label(&mut self, id: u32) -> &mut Label {
        self.slab.label(id)
    }

    pub fn table(&self) -> u64 {
        self.slab.table()
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut Transfer> {
        self.slab.get_mut(id)
    }

    #[inline(always)]
    pub fn finish(&mut self, id: u32) {
        self.events += 1;
        self.slab.label(id).queue = 0;
        let transfer = &mut self.slab[id];
        transfer.stage = Stage::Done;
        if transfer.released {
            self.forget(id);
        }
    }

    #[cold]
    fn forget(&mut self, id: u32) {
        self.slab.remove(id);
    }

    pub fn finish_cancelled(&mut self, id: u32) {
        self.slab[id].outcome.cancelled = true;
        self.finish(id);
    }

    #[inline(always)]
    pub fn release(&mut self, id: u32) {
        match &mut self.slab[id] {
            Transfer { stage: Stage::Done, .. } => self.slab.discard(id),
            transfer => transfer.released = true,
        }
    }

    /// Whether one of the program's messages on that communicator goes on with nobody waiting for it.
    pub fn has_released_on(&self, comm: u64) -> bool {
        self.slab.iter().any(|(id, transfer)| {
            let label = self.slab.label_of(id);
            transfer.released && label.queue != 0 && label.comm == comm
        })
    }

    /// The program's own sends and receives on that communicator.
    pub fn labelled_on(&self, comm: u64) -> Vec<u32> {
        let is_on = |label: &Label| label.queue != 0 && label.comm == comm;
        self.slab.iter().map(|(id, _)| id).filter(|id| is_on(self.slab.label_of(*id))).collect()
    }

    /// In ascending order.
    pub fn released_ids(&self) -> Vec<u32> {
        self.slab.iter().filter(|(_, transfer)| transfer.released).map(|(id, _)| id).collect()
    }

    /// Takes back the release of a transfer that is not done.
    pub fn retain(&mut self, id: u32) {
        self.slab[id].released = false;
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Transfer)> {
        self.slab.iter()
    }

    /// Those that go on with nobody waiting for them.
    pub fn released(&self) -> impl Iterator<Item = &Transfer> {
        self.slab.iter().map(|(_, transfer)| transfer).filter(|transfer| transfer.released)
    }
}

impl Index<u32> for Transfers {
    type Output = Transfer;

    #[inline(always)]
    fn index(&self, id: u32) -> &Transfer {
        &self.slab[id]
    }
}

impl IndexMut<u32> for Transfers {
    #[inline(always)]
    fn index_mut(&mut self, id: u32) -> &mut Transfer {
        &mut self.slab[id]
    }
}
