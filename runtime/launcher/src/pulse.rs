//! How each end of a link to another host times the other's silence.

use std::time::{Duration, Instant};

/// Divides the time that silence is borne into beats. Counting beats, not seconds, keeps a process that was
/// itself stopped for a while from blaming the other end.
pub struct Pulse {
    interval: Duration,
    pub next: Instant,
}

impl Pulse {
    pub const BEATS: u32 = 4;

    pub fn new(patience: Duration) -> Pulse {
        Pulse { interval: patience / Pulse::BEATS, next: Instant::now() + patience / Pulse::BEATS }
    }

    pub fn beats(&mut self, now: Instant) -> bool {
        let due = now >= self.next;
        if due {
            self.next = now + self.interval;
        }
        due
    }
}
