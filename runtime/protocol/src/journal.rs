//! The journal of events for MPI's tool interface. Events are noted only off the short path, and wait in the journal
//! because no callback may run while the engine is borrowed.

use std::sync::LazyLock;
use std::time::Instant;

use crate::lane::Lane;
use crate::wire::Envelope;

/// The most events that are kept. Further ones are only counted until the journal is read.
const JOURNAL_LENGTH: usize = 4096;

/// A kind of event, with what its three values are.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Happening {
    /// A message came before its receive: the source, the tag and the bytes.
    Unexpected,
    /// A send keeps its data until it is received: the receiving process, the tag and the bytes.
    Rendezvous,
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
    /// How many events of each [`Happening`] found no room.
    pub dropped: [u64; 3],
}

/// Reads the clock of events.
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

    /// Notes a message, unless it is one that the library sends for itself.
    #[cold]
    pub(crate) fn note_message(&mut self, what: Happening, other: u32, envelope: Envelope, bytes: usize) {
        if Lane::PointToPoint.has(envelope.context) {
            self.note(what, [other.into(), envelope.tag.into(), bytes as i64]);
        }
    }
}
