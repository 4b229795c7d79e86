//! How each end of a link to another host times the other's silence.

use std::time::{Duration, Instant};

/// A timer that divides the host timeout into beats. Counting beats, not seconds, keeps a process that was itself
/// stopped for a while from blaming the other end.
pub struct Heartbeat {
    interval: Duration,
    pub next: Instant,
}

impl Heartbeat {
    /// How many silent beats make the timeout.
    pub const BEATS: u32 = 4;

    pub fn new(host_timeout: Duration) -> Heartbeat {
        Heartbeat {
            interval: host_timeout / Heartbeat::BEATS,
            next: Instant::now() + host_timeout / Heartbeat::BEATS,
        }
    }

    /// Whether a beat is due. If so, it sets the time of the next.
    pub fn beats(&mut self, now: Instant) -> bool {
        let due = now >= self.next;
        if due {
            self.next = now + self.interval;
        }
        due
    }
}
