//! Which of a host's ranks have come or left, and whether they outnumber their processors.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

use rustix::thread::{Timespec, futex};

use super::{FETCHING_AHEAD_PAYS, Shm, setup};
use crate::{Fault, Peer, Wake};

/// The values of a mailbox's `stage`, after zero.
const JOINED: u32 = 1;
const LEFT: u32 = 2;

impl Shm {
    pub(super) fn join(&self, processors: &[u32]) {
        let header = self.segment.header();
        let mailbox = self.segment.mailbox(self.me);
        for processor in processors.iter().copied() {
            for set in [&header.processors, &mailbox.processors] {
                set[processor as usize / 64].fetch_or(1 << (processor % 64), Relaxed);
            }
        }
        mailbox.stage.store(JOINED, Release);
        // A wait that ends early or late is only repeated.
        if header.joined.fetch_add(1, AcqRel) as usize + 1 == self.ranks.len() {
            let _ = futex::wake(&header.joined, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    pub(super) fn leave(&self) {
        self.segment.mailbox(self.me).stage.store(LEFT, Release);
    }

    pub fn has_joined(&self, peer: Peer) -> bool {
        self.segment.mailbox(self.neighbour(peer)).stage.load(Acquire) >= JOINED
    }

    /// Whether `peer` has left, and all that it sent has been taken.
    pub(super) fn is_done_with(&self, peer: Peer) -> bool {
        let neighbour = self.neighbour(peer);
        self.segment.mailbox(neighbour).stage.load(Acquire) == LEFT && !self.receiver.has_any_from(neighbour)
    }

    pub fn have_all_joined(&self) -> bool {
        self.segment.header().joined.load(Acquire) as usize >= self.ranks.len()
    }

    pub fn wait_for_all(&self) -> Result<(), Fault> {
        let joined = &self.segment.header().joined;
        while let Some(seen) = Some(joined.load(Acquire)).filter(|it| (*it as usize) < self.ranks.len()) {
            let _ =
                futex::wait(joined, futex::Flags::empty(), seen, Some(&Timespec { tv_sec: 1, tv_nsec: 0 }));
            setup::wait_for_neighbours(&self.job, |sleep| sleep.until(Wake::Now))?;
        }
        Ok(())
    }

    /// Decides whether the host is oversubscribed, by the ranks that have joined so far.
    pub fn review_oversubscription(&mut self) {
        let header = self.segment.header();
        self.is_oversubscribed = header.joined.load(Acquire) > count_processors(&[&header.processors]);
        // Where ranks share processors, the next one to run would undo it.
        self.warms = !self.is_oversubscribed && *FETCHING_AHEAD_PAYS;
    }

    /// Whether those of `members` that are on this host, and have joined, outnumber their own processors.
    pub fn are_oversubscribed(&self, members: impl Iterator<Item = Peer>) -> bool {
        let mailboxes =
            members.filter(|peer| self.reaches(*peer)).map(|it| self.segment.mailbox(self.neighbour(it)));
        let sets = Vec::from_iter(mailboxes.map(|mailbox| &mailbox.processors));
        sets.len() > count_processors(&sets) as usize
    }
}

/// Counts the processors that are in any of the sets.
fn count_processors<const WORDS: usize>(sets: &[&[AtomicU64; WORDS]]) -> u32 {
    (0..WORDS).map(|word| sets.iter().fold(0, |all, set| all | set[word].load(Relaxed)).count_ones()).sum()
}
