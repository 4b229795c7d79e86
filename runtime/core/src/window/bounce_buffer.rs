//! The bounce buffers in which a rank posts a request for a neighbour, and from which it can take that request back.
//!
//! Each rank has one in the host's memory, and a [`BOUNCE_STATE`] word. It fills the buffer, names the target in the
//! word, and rings: it sets the target's [`DOORBELL`] and, if that was clear, sends a message. The target then clears its
//! doorbell and looks at every buffer. Whichever of the two first swaps the target's name out of the word does the work.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::host::{BOUNCE_STATE, DOORBELL, Host};
use crate::Span;

pub const BOUNCE_BUFFER: usize = 128 << 10;

const EMPTY: u64 = 0;
const TAKEN: u64 = 1;
const DONE: u64 = 2;
const REFUSED: u64 = 3;
/// The state of a request for the first neighbour. The states for the others follow.
const POSTED: u64 = 4;

const LENGTH: usize = BOUNCE_STATE + size_of::<u64>();

/// A request in this rank's bounce buffer.
pub struct PostedRequest<'a> {
    state: &'a AtomicU64,
    target: usize,
    buffer: Span,
}

impl Host {
    /// Returns a rank's buffer. The buffers are the last of the host's memory, in a window whose data is not there.
    fn bounce_buffer(&self, neighbour: usize) -> Span {
        let start = self.memory.len() - (self.neighbours - neighbour) * BOUNCE_BUFFER;
        self.memory.slice(start..start + BOUNCE_BUFFER)
    }

    /// Posts a request. Returns `None` if another thread is using the buffer.
    pub fn post(&self, target: usize, request: &[u8]) -> Option<PostedRequest<'_>> {
        let (state, buffer) = (self.word(self.me, BOUNCE_STATE), self.bounce_buffer(self.me));
        (state.load(Relaxed) == EMPTY).then(|| {
            buffer.write(0, request);
            self.word(self.me, LENGTH).store(request.len() as u64, Relaxed);
            state.store(POSTED + target as u64, SeqCst);
            PostedRequest { state, target, buffer }
        })
    }

    /// Rings a neighbour's doorbell, and returns whether a message must follow.
    pub fn ring(&self, target: usize) -> bool {
        self.word(target, DOORBELL).swap(1, SeqCst) == 0
    }

    pub fn is_ringing(&self, target: usize) -> bool {
        self.word(target, DOORBELL).load(Relaxed) != 0
    }

    /// Serves the requests that are posted for this rank. `carry_out` gives what a request fetches, or `None` to refuse it.
    pub fn answer_doorbell(&self, carry_out: impl Fn(&[u8]) -> Option<Vec<u8>>) {
        self.word(self.me, DOORBELL).store(0, SeqCst);
        for origin in 0..self.neighbours {
            let state = self.word(origin, BOUNCE_STATE);
            if state.compare_exchange(POSTED + self.me as u64, TAKEN, SeqCst, SeqCst).is_ok() {
                let (buffer, len) = (self.bounce_buffer(origin), self.word(origin, LENGTH).load(Relaxed));
                let fetched = carry_out(&buffer.slice(0..len as usize).to_vec());
                if let Some(old) = &fetched {
                    buffer.write(0, old);
                }
                state.store(if fetched.is_some() { DONE } else { REFUSED }, SeqCst);
            }
        }
    }
}

impl PostedRequest<'_> {
    /// Whether the target has finished with it, or now never will begin.
    pub fn is_over(&self, take_back: bool) -> bool {
        if take_back {
            let _ = self.state.compare_exchange(POSTED + self.target as u64, REFUSED, SeqCst, SeqCst);
        }
        matches!(self.state.load(SeqCst), DONE | REFUSED)
    }

    /// Frees the buffer, once the request is over. Returns whether the target did the work, and if so fills `fetched`.
    pub fn end(self, fetched: &Span) -> bool {
        let is_done = self.state.load(SeqCst) == DONE;
        if is_done {
            fetched.copy_from(&self.buffer);
        }
        self.state.store(EMPTY, SeqCst);
        is_done
    }
}
