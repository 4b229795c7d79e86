//! Where a rank leaves a request for a neighbour, and from where it can take that request back.
//!
//! Each rank has one tray in the host's memory, and an [`OFFER`] word. It fills the tray, names the target in the word,
//! and rings: it sets the target's [`BELL`] and, if that was clear, sends a message. The target then clears its bell
//! and looks at every offer. Whichever of the two first swaps the target's name out of the word does the work.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::host::{BELL, Host, OFFER};
use crate::Span;

pub const TRAY: usize = 128 << 10;

const EMPTY: u64 = 0;
const TAKEN: u64 = 1;
const DONE: u64 = 2;
const REFUSED: u64 = 3;
/// To the first neighbour. The others follow.
const OFFERED: u64 = 4;

const LENGTH: usize = OFFER + size_of::<u64>();

/// A request in this rank's tray.
pub struct Offer<'a> {
    state: &'a AtomicU64,
    target: usize,
    tray: Span,
}

impl Host {
    /// The trays are the last of the host's memory, in a window whose data is not there.
    fn tray(&self, neighbour: usize) -> Span {
        let start = self.memory.len() - (self.neighbours - neighbour) * TRAY;
        self.memory.slice(start..start + TRAY)
    }

    /// `None` if another thread is using the tray.
    pub fn offer(&self, target: usize, request: &[u8]) -> Option<Offer<'_>> {
        let (state, tray) = (self.word(self.me, OFFER), self.tray(self.me));
        (state.load(Relaxed) == EMPTY).then(|| {
            tray.write(0, request);
            self.word(self.me, LENGTH).store(request.len() as u64, Relaxed);
            state.store(OFFERED + target as u64, SeqCst);
            Offer { state, target, tray }
        })
    }

    /// Says whether a message must follow.
    pub fn ring(&self, target: usize) -> bool {
        self.word(target, BELL).swap(1, SeqCst) == 0
    }

    pub fn is_ringing(&self, target: usize) -> bool {
        self.word(target, BELL).load(Relaxed) != 0
    }

    /// `carry_out` gives what a request fetches, or `None` to refuse it.
    pub fn answer_bell(&self, carry_out: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        self.word(self.me, BELL).store(0, SeqCst);
        for origin in 0..self.neighbours {
            let state = self.word(origin, OFFER);
            if state.compare_exchange(OFFERED + self.me as u64, TAKEN, SeqCst, SeqCst).is_ok() {
                let (tray, len) = (self.tray(origin), self.word(origin, LENGTH).load(Relaxed));
                let fetched = carry_out(&tray.slice(0..len as usize).to_vec());
                state.store(fetched.map(|old| tray.write(0, &old)).map_or(REFUSED, |()| DONE), SeqCst);
            }
        }
    }
}

impl Offer<'_> {
    /// Whether the target has finished with it, or now never will begin.
    pub fn is_over(&self, take_back: bool) -> bool {
        if take_back {
            let _ = self.state.compare_exchange(OFFERED + self.target as u64, REFUSED, SeqCst, SeqCst);
        }
        matches!(self.state.load(SeqCst), DONE | REFUSED)
    }

    /// Comes once it is over. Says whether the target did the work, and if so fills `fetched`.
    pub fn end(self, fetched: &Span) -> bool {
        let is_done = self.state.load(SeqCst) == DONE;
        if is_done {
            fetched.copy_from(&self.tray);
        }
        self.state.store(EMPTY, SeqCst);
        is_done
    }
}
