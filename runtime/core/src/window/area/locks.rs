//! A fair lock for readers and writers that needs only fetch-and-add, so it is the same on every transport.
//!
//! It is two words of the target's header, which count requests and releases: writers' in the low half, readers' in
//! the high. A request's old value is its ticket. A writer waits until all before it have released, and a reader until
//! the writers before it have.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};

use weft_transport::Access;

use super::{Arbiter, Area};
use crate::Span;
use crate::window::service::Epilogue;

const WORD: usize = size_of::<u64>();
const LONGEST_PAUSE: Duration = Duration::from_millis(10);

fn step(is_exclusive: bool) -> u64 {
    if is_exclusive { 1 } else { 1 << 32 }
}

impl Area {
    /// Returns a word of a header, if this process may use processor atomics on it.
    #[inline(always)]
    fn near_word(&self, rank: u32, offset: usize) -> Option<&AtomicU64> {
        let neighbour = self.member(rank).neighbour?;
        (self.arbiter != Arbiter::Device { is_coherent: false }).then(|| self.host().word(neighbour, offset))
    }

    fn add_from_afar(&self, rank: u32, offset: usize, amount: u64, into: Span) {
        match self.arbiter {
            Arbiter::Device { .. } => {
                self.start(
                    rank,
                    self.member(rank).header_key,
                    offset,
                    Access::FetchAdd(amount),
                    Epilogue::Fetch(into),
                );
            }
            _ => self.request_add(rank, offset, amount, into),
        }
    }

    /// Adds to a word of a header, and waits for its old value.
    pub(super) fn fetch_and_add(&self, rank: u32, offset: usize, amount: u64) -> u64 {
        if let Some(word) = self.near_word(rank, offset) {
            return word.fetch_add(amount, SeqCst);
        }
        let fetched = Span::zeroed(WORD);
        self.add_from_afar(rank, offset, amount, fetched.clone());
        self.settle(rank);
        fetched.word(0).load(Acquire)
    }

    pub fn acquire(&self, rank: u32, lock: usize, is_exclusive: bool) {
        let admits = |ticket: u64, released: u64| {
            if is_exclusive { released == ticket } else { released as u32 == ticket as u32 }
        };
        if let (Some(requests), Some(releases)) =
            (self.near_word(rank, lock), self.near_word(rank, lock + WORD))
        {
            let ticket = requests.fetch_add(step(is_exclusive), SeqCst);
            return self.engine().watch(|| admits(ticket, releases.load(Acquire)));
        }
        let fetched = Span::zeroed(2 * WORD);
        let began = Instant::now();
        self.add_from_afar(rank, lock, step(is_exclusive), fetched.slice(0..WORD));
        loop {
            self.add_from_afar(rank, lock + WORD, 0, fetched.slice(WORD..2 * WORD));
            self.settle(rank);
            if admits(fetched.word(0).load(Acquire), fetched.word(WORD).load(Acquire)) {
                return;
            }
            let again = Instant::now() + (began.elapsed() / 4).min(LONGEST_PAUSE);
            self.engine().watch(|| Instant::now() >= again);
        }
    }

    /// Releases a lock. That may take until the rank is settled.
    pub fn release(&self, rank: u32, lock: usize, is_exclusive: bool) {
        match self.near_word(rank, lock + WORD) {
            Some(releases) => _ = releases.fetch_add(step(is_exclusive), SeqCst),
            None => self.add_from_afar(rank, lock + WORD, step(is_exclusive), Span::EMPTY),
        }
    }
}
