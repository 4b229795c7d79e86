//! What tools can see of an engine: its counters, and a journal of events. Events are noted only off the short
//! path, and wait in the journal because no callback may run while the engine is borrowed.

use std::sync::LazyLock;
use std::time::Instant;

use crate::Engine;
use crate::comm::Lane;
use crate::messaging::Envelope;

/// Past this many, events are only counted until the journal is read.
const JOURNAL_LENGTH: usize = 4096;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Happening {
    /// A message came before its receive: the source, the tag and the bytes.
    Unexpected,
    /// A send keeps its data until it is received: the receiving process, the tag and the bytes.
    Offered,
    /// A wait gave up its processor: the nanoseconds.
    Slept,
}

#[derive(Debug, Clone, Copy)]
pub struct Event {
    pub what: Happening,
    pub nanoseconds: i64,
    pub values: [i64; 3],
}

#[derive(Default)]
pub struct Journal {
    pub events: Vec<Event>,
    /// For each [`Happening`].
    pub dropped: [u64; 3],
}

/// The clock of events.
pub fn nanoseconds() -> i64 {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    START.elapsed().as_nanos() as i64
}

impl Journal {
    #[cold]
    pub(crate) fn note(&mut self, what: Happening, values: [i64; 3]) {
        if self.events.len() < JOURNAL_LENGTH {
            self.events.push(Event { what, nanoseconds: nanoseconds(), values });
        } else {
            self.dropped[what as usize] += 1;
        }
    }

    /// Leaves out the messages that the library sends for itself.
    #[cold]
    pub(crate) fn note_message(&mut self, what: Happening, other: u32, envelope: Envelope, bytes: usize) {
        if envelope.context % Lane::COUNT == Lane::PointToPoint as u64 {
            self.note(what, [other.into(), envelope.tag.into(), bytes as i64]);
        }
    }
}

impl Engine {
    /// Hands over what has happened since the last call, and keeps a new journal if it is wanted.
    pub fn turn_journal(&self, is_wanted: bool) -> Option<Box<Journal>> {
        std::mem::replace(self.messaging.borrow_mut().journal(), is_wanted.then(Box::default))
    }

    /// The counter of that name in `WEFT_REPORT=transports`, or of the queues; zero where there is none yet.
    pub fn counter(&self, part: &str, name: &str) -> u64 {
        let messaging = self.messaging.borrow();
        let (posted, unexpected) = messaging.queue_lengths();
        match (part, name) {
            ("queues", "posted") => posted as u64,
            ("queues", "unexpected") => unexpected as u64,
            _ => messaging.links.counter(part, name).unwrap_or_default(),
        }
    }
}
