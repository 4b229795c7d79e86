//! A fair lock for readers and writers that needs only fetch-and-add, so it is the same on every transport.
//!
//! It is two words of the target's header, which count requests and releases: writers' in the low half, readers' in
//! the high. A request's old value is its ticket. A writer waits until all before it have released, and a reader until
//! the writers before it have.
//!
//! `MPI_Win_lock_all` locks a target on another host at its first use, while it holds other locks. If it waited its turn,
//! two such ranks could each be behind a writer that waits for the other. So these *late* readers take no ticket. They
//! count themselves in a third word, the *gate*, where a writer also marks itself as waiting or as holding. Each side
//! adds before it looks, so at least one sees the other, and then the writer steps back. A late reader lets waiting
//! writers go first for a while, so that they do not starve.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::time::{Duration, Instant};

use weft_transport::Access;

use super::{Arbiter, Area};
use crate::Span;
use crate::window::grant::Grant;
use crate::window::host::{EPOCH_LOCK, GATE};
use crate::window::service::Epilogue;

const WORD: usize = size_of::<u64>();
const LONGEST_PAUSE: Duration = Duration::from_millis(10);
/// How long a late reader lets waiting writers go first.
const COURTESY: Duration = Duration::from_millis(100);

/// The units of the gate's three counts.
const HOLDING: u64 = 1;
const WAITING: u64 = 1 << 21;
const LATE_READER: u64 = 1 << 42;

fn step(is_exclusive: bool) -> u64 {
    if is_exclusive { 1 } else { 1 << 32 }
}

impl Area {
    /// Returns a word of a header, if this process may use processor atomics on it.
    #[inline(always)]
    fn near_word(&self, rank: u32, offset: usize) -> Option<&AtomicU64> {
        let neighbour = self.member(rank).neighbour?;
        self.locks_neighbours_directly().then(|| self.host().word(neighbour, offset))
    }

    /// Whether the locks of this host's ranks are taken with processor atomics.
    #[inline(always)]
    pub fn locks_neighbours_directly(&self) -> bool {
        self.arbiter != Arbiter::Device { is_coherent: false }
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

    /// Adds to a word of a header. That may take until the rank is settled.
    #[inline(always)]
    fn add(&self, rank: u32, offset: usize, amount: u64) {
        match self.near_word(rank, offset) {
            Some(word) => _ = word.fetch_add(amount, SeqCst),
            None => self.add_from_afar(rank, offset, amount, Span::EMPTY),
        }
    }

    /// Adds to words of a header in order and in one round trip, and returns their old values.
    fn fetch_and_add_each<const N: usize>(&self, rank: u32, additions: [(usize, u64); N]) -> [u64; N] {
        if let Some(neighbour) = self.member(rank).neighbour.filter(|_| self.locks_neighbours_directly()) {
            return additions
                .map(|(offset, amount)| self.host().word(neighbour, offset).fetch_add(amount, SeqCst));
        }
        let fetched = Span::zeroed(N * WORD);
        for ((offset, amount), position) in additions.into_iter().zip((0..).step_by(WORD)) {
            self.add_from_afar(rank, offset, amount, fetched.slice(position..position + WORD));
        }
        self.settle(rank);
        std::array::from_fn(|word| fetched.word(word * WORD).load(Acquire))
    }

    /// Adds to a word of a header, and waits for its old value.
    pub(super) fn fetch_and_add(&self, rank: u32, offset: usize, amount: u64) -> u64 {
        self.fetch_and_add_each(rank, [(offset, amount)])[0]
    }

    /// Waits until a word of a header suits. One on another host is looked at less often as the wait grows.
    fn await_word(&self, rank: u32, offset: usize, suits: impl Fn(u64) -> bool) {
        if let Some(word) = self.near_word(rank, offset) {
            return self.engine().watch(|| suits(word.load(Acquire)));
        }
        let began = Instant::now();
        while !suits(self.fetch_and_add(rank, offset, 0)) {
            let again = Instant::now() + (began.elapsed() / 4).min(LONGEST_PAUSE);
            self.engine().watch(|| Instant::now() >= again);
        }
    }

    pub(super) fn acquire(&self, rank: u32, lock: usize, is_exclusive: bool) {
        let admits = |ticket: u64, released: u64| {
            if is_exclusive { released == ticket } else { released as u32 == ticket as u32 }
        };
        if let (Some(requests), Some(releases)) =
            (self.near_word(rank, lock), self.near_word(rank, lock + WORD))
        {
            let ticket = requests.fetch_add(step(is_exclusive), SeqCst);
            return self.engine().watch(|| admits(ticket, releases.load(Acquire)));
        }
        let [ticket, released] =
            self.fetch_and_add_each(rank, [(lock, step(is_exclusive)), (lock + WORD, 0)]);
        if !admits(ticket, released) {
            self.await_word(rank, lock + WORD, |released| admits(ticket, released));
        }
    }

    /// Releases a lock. That may take until the rank is settled.
    pub(super) fn release(&self, rank: u32, lock: usize, is_exclusive: bool) {
        self.add(rank, lock + WORD, step(is_exclusive));
    }

    /// Whether any rank may be a late reader, which none is on one host.
    fn has_gate(&self) -> bool {
        self.table.is_some()
    }

    /// Takes the lock of an epoch.
    pub fn lock(&self, rank: u32, wanted: Grant) {
        match wanted {
            Grant::Late => self.read_late(rank),
            Grant::Exclusive if self.has_gate() => self.write_through_gate(rank),
            _ => self.acquire(rank, EPOCH_LOCK, wanted == Grant::Exclusive),
        }
    }

    /// Releases whatever lock `held` stands for. That may take until the rank is settled.
    pub fn unlock(&self, rank: u32, held: Grant) {
        match held {
            Grant::None | Grant::Requested | Grant::Assured => {}
            Grant::Shared => self.release(rank, EPOCH_LOCK, false),
            Grant::Late => self.add(rank, GATE, LATE_READER.wrapping_neg()),
            Grant::Exclusive => {
                if self.has_gate() {
                    self.add(rank, GATE, HOLDING.wrapping_neg());
                }
                self.release(rank, EPOCH_LOCK, true);
            }
        }
    }

    fn write_through_gate(&self, rank: u32) {
        let is_open = |gate: u64| gate < LATE_READER;
        let attempt = [(EPOCH_LOCK, step(true)), (EPOCH_LOCK + WORD, 0), (GATE, HOLDING)];
        let [ticket, released, gate] = self.fetch_and_add_each(rank, attempt);
        let mut is_held = released == ticket && is_open(gate);
        while !is_held {
            self.add(rank, GATE, WAITING - HOLDING);
            self.await_word(rank, EPOCH_LOCK + WORD, |released| released == ticket);
            self.await_word(rank, GATE, is_open);
            is_held = is_open(self.fetch_and_add(rank, GATE, HOLDING.wrapping_sub(WAITING)));
        }
    }

    fn read_late(&self, rank: u32) {
        let has_no_writer = |gate: u64| gate.is_multiple_of(LATE_READER);
        if has_no_writer(self.fetch_and_add(rank, GATE, LATE_READER)) {
            return;
        }
        self.add(rank, GATE, LATE_READER.wrapping_neg());
        let until = Instant::now() + COURTESY;
        self.await_word(rank, GATE, |gate| has_no_writer(gate) || Instant::now() >= until);
        self.add(rank, GATE, LATE_READER);
        self.await_word(rank, GATE, |gate| gate.is_multiple_of(WAITING));
    }
}
