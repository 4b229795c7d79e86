//! Sends and receives that are under way, and the one state machine that they follow.
//!
//! A short message on the short path needs no transfer at its sender. Every other message takes one of three protocols:
//! eager (`messaging/send.rs`), eager fragments (`messaging/fragments.rs`) or rendezvous (`messaging/rendezvous.rs`).
//! Below, `!X` sends the message X and `?X` receives it. A stage in [brackets] has work to do here, and waits among the
//! pending operations while the link has no room. The others wait for the peer or for the transport.
//!
//! ```text
//! [Queued] ─┬─ !Eager ──────────────────────────────────────────────────────────────────────► Done
//!           ├─ !Fragmented ─► [SendingFragments] ─ !Fragment… ─┬─ the Ack has come ─────────► Done
//!           │                                                  ▼
//!           └─ !Synchronous or !Rts ─────────────────────► Unmatched
//!                                                              ├─ ?Cts ─► [SendingData] ─ !Data… ─► Done
//!                                                              │               └─ ?Stop ─────────► Done
//!                                      ?Ack or ?Cancelled ─────┼─ if exposed ─► [Withdrawing] ────► Done
//!                                                              └─ otherwise ──────────────────────► Done
//!
//! Posted ───┬─ ?Eager ──────────────────────────────────────────────────────────────────────► Done
//!           ├─ ?Fragmented ─► ReceivingFragments ─ ?Fragment… ─┬─ the Ack has left ─────────► Done
//!           │                                                  ▼
//!           ├─ ?Synchronous ───────────────────────────► [Acknowledging] ─ !Ack ────────────► Done
//!           │                                                  ▲
//!           └─ ?Rts ─► [Matched] ─┬─ a GPU copy, or no bytes ──┤
//!                          ▲      ├─► Reading ─┬─ done ────────┘
//!                          └──────│────────────┘ refused
//!                                 └─► [Clearing] ─ !Cts ─► ReceivingData ─ ?Data… ──────────► Done
//!                                                            └─ rescued ─► [Stopping] ─ !Stop ─► Done
//! ```
//!
//! Cancelling ends a transfer at once in `Queued` and `Posted`. An unmatched send asks its receiver, with `Cancel`.
//! A receive ends only after its `Ack` or `Stop` has left, since its owner may not call MPI again for a long time.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::{Index, IndexMut};
use std::rc::Rc;
use std::task::Waker;

use weft_datatype::op::Fold;
use weft_datatype::{Error, Span, error};
use weft_debugger::records::Label;
use weft_transport::{Peer, RemoteKey};

use crate::slab::Slab;
use crate::status::{Completion, Rank, Status, revoked};
use crate::tuner::CopyMethod;
use crate::wire::{Delivery, Envelope, Rts};

/// Where a transfer is in the state machine above.
#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub enum Stage {
    /// Nothing of the send has left. `serial` is its place in the order of all queued sends.
    Queued {
        peer: Peer,
        envelope: Envelope,
        is_synchronous: bool,
        serial: u64,
    },
    /// The send has put `sent` bytes in eager fragments.
    SendingFragments {
        peer: Peer,
        sent: usize,
        is_matched: bool,
    },
    /// The send waits for a receive to match it.
    Unmatched {
        peer: Peer,
        holds: Held,
    },
    /// The send has been cleared to send `len` bytes, and has sent `sent` of them.
    SendingData {
        peer: Peer,
        receive: u32,
        sent: usize,
        len: usize,
        is_past_cache: bool,
    },
    /// The send's buffer has been read, and is still exposed.
    Withdrawing(RemoteKey),

    /// The receive has no message yet.
    Posted,
    /// The receive takes eager fragments. Its `Ack` travels meanwhile, so that the sender need not wait for it.
    ReceivingFragments {
        send: u32,
        is_acknowledged: bool,
    },
    /// The receive has matched this request, and has yet to choose how the data comes.
    Matched(Rts),
    /// The transport reads the sender's buffer.
    Reading {
        peer: Peer,
        send: u32,
    },
    /// The receive has yet to send its CTS. `timed` is the copy method that the tuner times, if any.
    Clearing {
        send: u32,
        delivery: Delivery,
        timed: Option<CopyMethod>,
    },
    /// The receive has got this many bytes of its data.
    ReceivingData {
        got: usize,
        timed: Option<CopyMethod>,
    },
    /// The receive has its data, and has yet to tell the sender.
    Acknowledging {
        send: u32,
    },
    /// The receive has read the data that it had asked for, and has yet to tell the sender.
    Stopping {
        send: u32,
    },

    Done,
}

/// What an unmatched send holds until its receiver answers.
#[derive(Debug, Clone, Copy)]
pub enum Held {
    Nothing,
    /// Its buffer is exposed under this key.
    Exposure(RemoteKey),
    /// Its bytes count against the receiver's room for eager fragments.
    FragmentRoom,
}

/// How a transfer ended.
#[derive(Debug, Clone, Copy)]
pub struct Outcome {
    pub source: u32,
    pub tag: i32,
    /// How many bytes the message had.
    pub sent: usize,
    /// How many of them the buffer took.
    pub kept: usize,
    pub cancelled: bool,
}

impl Outcome {
    pub const NOTHING: Outcome = Outcome { source: 0, tag: 0, sent: 0, kept: 0, cancelled: false };
    /// The outcome on a revoked communicator. It fails the test for truncation, so that success needs no second test.
    pub const REVOKED: Outcome = Outcome { sent: usize::MAX, ..Outcome::NOTHING };

    #[inline(always)]
    pub fn completion(self) -> Completion {
        let Outcome { source, tag, sent, kept, cancelled } = self;
        #[cold]
        #[inline(never)]
        fn truncated(source: u32, tag: i32, sent: usize, kept: usize) -> Error {
            if sent == Outcome::REVOKED.sent {
                return revoked();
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

/// What is to be done when a transfer ends.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Interest {
    /// Its owner will look.
    Polled,
    /// Its owner has left a waker.
    Subscribed,
    /// It has no owner any more, and is forgotten.
    Released,
}

/// Why the program has no request for a transfer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Unattended {
    Freed,
    Buffered,
}

/// A send or a receive.
pub struct Transfer {
    pub span: Span,
    pub stage: Stage,
    pub outcome: Outcome,
    /// The reduction that takes a receive's pieces in place of the span.
    pub fold: Option<Rc<Fold>>,
    /// Whether a receive's data is in memory that this rank can map.
    pub is_mapped: bool,
    interest: Interest,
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

/// The table of transfers.
#[derive(Default)]
pub struct Transfers {
    slab: Slab<Transfer, Label>,
    /// The count of events. It changes whenever something happens that someone may be waiting for.
    pub events: u64,
    /// The wakers by transfer. They are kept apart so that the short path has none to set up or to drop.
    wakers: Vec<Option<Waker>>,
    /// The transfers that the program has freed or buffered, by the communicator on their labels.
    unattended: BTreeMap<(u64, u32), Unattended>,
    /// The places in the table by the communicator on their labels. It is kept only from the first revocation on.
    #[expect(clippy::box_collection, reason = "the short path then tests one word")]
    by_comm: Option<Box<BTreeSet<(u64, u32)>>>,
    /// While this is set, unfinished transfers are put here in place of being released.
    pub recalled: Option<Vec<u32>>,
}

impl Transfers {
    #[inline(always)]
    pub fn begin(&mut self, span: Span, stage: Stage) -> u32 {
        self.slab.insert(Transfer {
            span,
            stage,
            outcome: Outcome::NOTHING,
            fold: None,
            is_mapped: false,
            interest: Interest::Polled,
        })
    }

    #[inline(always)]
    pub fn set_label(&mut self, id: u32, label: Label) {
        if self.by_comm.is_some() {
            self.reindex(id, label.comm);
        }
        *self.slab.label(id) = label;
    }

    #[cold]
    #[inline(never)]
    fn reindex(&mut self, id: u32, comm: u64) {
        if let Some(index) = &mut self.by_comm {
            index.remove(&(self.slab.label_of(id).comm, id));
            index.insert((comm, id));
        }
    }

    /// Returns the address at which debuggers find the labels.
    pub fn table(&self) -> u64 {
        self.slab.table()
    }

    pub fn get(&self, id: u32) -> Option<&Transfer> {
        self.slab.get(id)
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut Transfer> {
        self.slab.get_mut(id)
    }

    /// Has `waker` woken when this unfinished transfer ends.
    pub fn subscribe(&mut self, id: u32, waker: &Waker) {
        self.slab[id].interest = Interest::Subscribed;
        if self.wakers.len() <= id as usize {
            self.wakers.resize(id as usize + 1, None);
        }
        let place = &mut self.wakers[id as usize];
        if !place.as_ref().is_some_and(|known| known.will_wake(waker))
            && let Some(displaced) = place.replace(waker.clone())
        {
            // Its owner may still be waiting, and then subscribes again.
            displaced.wake();
        }
    }

    #[inline(always)]
    pub fn finish(&mut self, id: u32) {
        self.events += 1;
        self.slab.label(id).queue = 0;
        let transfer = &mut self.slab[id];
        transfer.stage = Stage::Done;
        if transfer.interest != Interest::Polled {
            self.wake_or_forget(id);
        }
    }

    #[cold]
    #[inline(never)]
    fn wake_or_forget(&mut self, id: u32) {
        if let Some(waker) = self.wakers.get_mut(id as usize).and_then(Option::take) {
            waker.wake();
        }
        self.unattended.remove(&(self.slab.label_of(id).comm, id));
        if self.slab[id].interest == Interest::Released {
            self.slab.remove(id);
        }
    }

    pub fn finish_cancelled(&mut self, id: u32) {
        self.slab[id].outcome.cancelled = true;
        self.finish(id);
    }

    /// Returns the outcome of a transfer that is done, and forgets the transfer.
    #[inline(always)]
    pub fn collect(&mut self, id: u32) -> Option<Outcome> {
        let Transfer { stage: Stage::Done, outcome, .. } = self.slab[id] else { return None };
        self.slab.discard(id);
        Some(outcome)
    }

    /// Gives up a transfer. It goes on if it is not done, and is forgotten when it is.
    pub fn release(&mut self, id: u32) {
        if self.collect(id).is_some() {
            return;
        }
        if let Some(recalled) = &mut self.recalled {
            return recalled.push(id);
        }
        self.slab[id].interest = Interest::Released;
        self.unattended.insert((self.slab.label_of(id).comm, id), Unattended::Freed);
    }

    /// Counts a transfer among the unattended ones until it is done, although a task will collect it.
    pub fn mark_unattended(&mut self, id: u32, why: Unattended) {
        if !matches!(self.slab[id].stage, Stage::Done) {
            self.slab[id].interest = Interest::Subscribed;
            self.unattended.insert((self.slab.label_of(id).comm, id), why);
        }
    }

    pub fn is_unattended(&self, id: u32) -> bool {
        self.unattended.contains_key(&(self.slab.label_of(id).comm, id))
    }

    /// Returns the unfinished transfers that the program has freed or buffered.
    pub fn unattended(&self) -> impl Iterator<Item = (u32, Unattended)> {
        self.unattended.iter().map(|((_, id), why)| (*id, *why))
    }

    /// Whether one of the program's messages on that communicator is unattended.
    pub fn has_unattended_on(&self, comm: u64) -> bool {
        self.unattended
            .range((comm, 0)..=(comm, u32::MAX))
            .any(|((_, id), _)| self.slab.label_of(*id).queue != 0)
    }

    /// Returns the program's own unfinished sends and receives on that communicator. Only the first call reads them all.
    pub fn labelled_on(&mut self, comm: u64) -> Vec<u32> {
        let slab = &self.slab;
        let index = self.by_comm.get_or_insert_with(|| {
            Box::new(slab.iter().map(|(id, _)| (slab.label_of(id).comm, id)).collect())
        });
        let ids = index.range((comm, 0)..=(comm, u32::MAX)).map(|(_, id)| *id);
        ids.filter(|id| slab.label_of(*id).queue != 0).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.slab.is_empty()
    }

    pub fn all(&self) -> impl Iterator<Item = (u32, &Transfer)> {
        self.slab.iter()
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
