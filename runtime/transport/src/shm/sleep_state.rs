//! The word by which a rank says that it sleeps.
//!
//! The sleeper arms it, polls for a moment longer, and then sleeps. Whoever gives it work looks at the word afterwards,
//! and rings if it is armed. A fence before that look would stall every send until its line had arrived, so there is
//! none, and the look may overtake the work. The moment of polling is far longer than a store takes to be seen, and
//! should that ever fail, a sleep has a limit.

use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};

use super::{AtomicU32, fence};

const AWAKE: u32 = 0;
const WAITS_FOR_MESSAGE: u32 = 1;
const WAITS_FOR_ROOM_TOO: u32 = 2;

#[derive(Default)]
pub struct SleepState(AtomicU32);

impl SleepState {
    pub fn arm(&self, waits_for_room: bool) {
        self.0.swap(if waits_for_room { WAITS_FOR_ROOM_TOO } else { WAITS_FOR_MESSAGE }, SeqCst);
        fence(SeqCst);
    }

    pub fn disarm(&self) {
        self.0.swap(AWAKE, Relaxed);
    }

    #[inline(always)]
    pub fn is_armed(&self) -> bool {
        self.0.load(Relaxed) != AWAKE
    }

    #[inline(always)]
    pub fn waits_for_room(&self) -> bool {
        self.0.load(Relaxed) == WAITS_FOR_ROOM_TOO
    }

    /// Marks the sleeper as awake. Returns whether the caller is the one that must ring its doorbell.
    pub fn end(&self) -> bool {
        self.0.swap(AWAKE, Acquire) != AWAKE
    }
}
