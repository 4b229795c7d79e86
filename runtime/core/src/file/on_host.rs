//! The shared pointer and the locks of atomic mode, in memory that all of a file's ranks map. No call then needs
//! another rank to be in MPI.
//!
//! The locks follow the bakery algorithm. A request takes a slot, writes its range there, draws a ticket, and waits for
//! each earlier ticket whose range overlaps. A lock is asked for, held and released within one call, which meanwhile
//! waits only for the file system. So a rank that computes holds none, and a wait needs no progress.

use std::ops::Range;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use weft_transport::{MemoryOffer, SharedMemory};

use crate::collective::Team;
use crate::{Gate, Span};

/// The places of the words that come before the slots.
const POINTER: usize = 0;
const TICKETS: usize = 1;
const FIRST_SLOT: usize = 2;
/// A slot has its ticket, and the start and end of its range.
const SLOT_WORDS: usize = 3;
/// The slots beyond one a rank, for threads.
const SPARE_SLOTS: usize = 32;
/// What a slot may have in place of a ticket. `DRAWING` is below every ticket, since it may become any.
const FREE: u64 = 0;
const DRAWING: u64 = 1;
const FIRST_TICKET: u64 = 2;

const YIELDING_TIME: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

/// One rank's view of the memory.
pub struct OnHost {
    memory: Span,
    slots: usize,
    rank: usize,
    _mapping: SharedMemory,
}

fn bytes_for(ranks: u32) -> usize {
    (FIRST_SLOT + SLOT_WORDS * (ranks as usize + SPARE_SLOTS)) * size_of::<u64>()
}

/// Waits outside the gate, since the holder of a lock may be another thread of this process.
fn wait_until(mut holds: impl FnMut() -> bool) {
    if holds() {
        return;
    }
    let began = Instant::now();
    while !holds() {
        Gate::opened(|| match began.elapsed() {
            waited if waited < YIELDING_TIME => thread::yield_now(),
            waited => thread::sleep(LONGEST_PAUSE.min(waited / 8)),
        });
    }
}

impl OnHost {
    fn new(mapping: SharedMemory, rank: u32, ranks: u32) -> OnHost {
        let slots = ranks as usize + SPARE_SLOTS;
        OnHost { memory: Span::of_shared(&mapping), slots, rank: rank as usize, _mapping: mapping }
    }

    /// Has the ranks of one host map the memory, with the pointer at `pointer`. It succeeds on all of them or on none.
    pub async fn share(team: Team<'_>, pointer: u64) -> Option<OnHost> {
        let len = bytes_for(team.size);
        let is_near = |peer| team.call.engine.messaging.borrow().links.is_neighbour(peer);
        let is_maker = team.rank == 0 && team.group.peers().skip(1).all(is_near);
        let (made, offer) = is_maker.then(|| MemoryOffer::new(len)).flatten().unzip();
        let address = offer.as_ref().map_or([0; 4], |offer| offer.address);
        let address = team.share_words(0, address.into()).await;
        let address = address.first_chunk().filter(|address| **address != [0; 4])?;
        let mapping = made.or_else(|| MemoryOffer::accept(*address, len));
        let own = mapping.map(|mapping| OnHost::new(mapping, team.rank, team.size));
        if let (Some(own), 0) = (&own, team.rank) {
            own.pointer().store(pointer, SeqCst);
        }
        let have_mapped = team.gather_words(own.is_some().into()).await;
        own.filter(|_| !have_mapped.contains(&0))
    }

    fn word(&self, place: usize) -> &AtomicU64 {
        self.memory.word(place * size_of::<u64>())
    }

    fn slot(&self, slot: usize) -> [&AtomicU64; SLOT_WORDS] {
        std::array::from_fn(|word| self.word(FIRST_SLOT + slot * SLOT_WORDS + word))
    }

    pub fn pointer(&self) -> &AtomicU64 {
        self.word(POINTER)
    }

    /// Moves the pointer, and returns where it was.
    pub fn advance(&self, etypes: u64) -> u64 {
        let moved = self.pointer().fetch_update(SeqCst, SeqCst, |old| Some(old.saturating_add(etypes)));
        moved.unwrap_or_else(|old| old)
    }

    fn take_slot(&self) -> [&AtomicU64; SLOT_WORDS] {
        let mut slot = self.rank;
        wait_until(|| {
            let is_taken = self.slot(slot)[0].compare_exchange(FREE, DRAWING, SeqCst, SeqCst).is_ok();
            slot = if is_taken { slot } else { (slot + self.slots - 1) % self.slots };
            is_taken
        });
        self.slot(slot)
    }

    /// Runs `work` while no other work touches these bytes of the file.
    pub fn holding<T>(&self, bytes: Range<u64>, work: impl FnOnce() -> T) -> T {
        let [own, start, end] = self.take_slot();
        start.store(bytes.start, SeqCst);
        end.store(bytes.end, SeqCst);
        let ticket = FIRST_TICKET + self.word(TICKETS).fetch_add(1, SeqCst);
        own.store(ticket, SeqCst);
        for [theirs, start, end] in (0..self.slots).map(|slot| self.slot(slot)) {
            wait_until(|| match theirs.load(SeqCst) {
                FREE => true,
                DRAWING => false,
                // If the range is already a later request's, the one with this ticket has ended.
                theirs => {
                    theirs >= ticket || end.load(SeqCst) <= bytes.start || bytes.end <= start.load(SeqCst)
                }
            });
        }
        let result = work();
        own.store(FREE, SeqCst);
        result
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RANKS: u32 = 2;

    fn join(offer: &MemoryOffer, rank: u32) -> OnHost {
        OnHost::new(MemoryOffer::accept(offer.address, bytes_for(RANKS)).unwrap(), rank, RANKS)
    }

    #[test]
    fn overlapping_ranges_exclude_each_other_among_ranks_and_their_threads() {
        const ROUNDS: u64 = 100;
        let (_, offer) = &MemoryOffer::new(bytes_for(RANKS)).unwrap();
        let count = &AtomicU64::new(0);
        let add_slowly = || {
            let old = count.load(SeqCst);
            thread::yield_now();
            count.store(old + 1, SeqCst);
        };
        thread::scope(|scope| {
            for thread in 0..4 {
                scope.spawn(move || {
                    let own = join(offer, thread as u32 % RANKS);
                    for _ in 0..ROUNDS {
                        own.holding(thread..thread + 4, add_slowly);
                        own.advance(1);
                    }
                });
            }
        });
        assert_eq!([count.load(SeqCst), join(offer, 0).advance(0)], [4 * ROUNDS; 2]);
    }

    #[test]
    fn ranges_that_only_touch_are_held_together() {
        let (_, offer) = &MemoryOffer::new(bytes_for(RANKS)).unwrap();
        let [first, second] = [0, 1].map(|rank| join(offer, rank));
        first.holding(4..8, || second.holding(0..4, || first.holding(8..9, || ())));
    }
}
