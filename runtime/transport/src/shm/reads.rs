//! Long messages that go straight from one process's memory to another's, copied by both ranks at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::split_read::Read;
use super::{Neighbour, Shm, single_copy, wake};
use crate::{Inbox, Region, valgrind};

/// The length from which the owner's help is worth ending its sleep.
const WAKE_FROM: usize = 1 << 20;

/// The single copies that this rank takes part in.
#[derive(Default)]
pub struct Reads {
    /// Whether each neighbour's memory can be reached, once that has been tried.
    reachable: Vec<Option<bool>>,
    /// The neighbours that may read this rank's memory, each with its number of regions.
    readers: Vec<(usize, usize)>,
    /// The read that this rank has posted, if its owner is still copying.
    shared: Option<Shared>,
    finished: VecDeque<(u32, bool)>,
    pub count: u64,
}

#[derive(Clone, Copy)]
struct Shared {
    token: u32,
    into: Region,
    own_parts_were_copied: bool,
}

impl Reads {
    #[inline(always)]
    pub fn need_attention(&self) -> bool {
        !self.readers.is_empty() || !self.finished.is_empty() || self.shared.is_some()
    }

    pub fn have_finished(&self) -> bool {
        !self.finished.is_empty()
    }

    pub fn expose(&mut self, reader: usize) {
        match self.readers.iter_mut().find(|(known, _)| *known == reader) {
            Some((_, regions)) => *regions += 1,
            None => self.readers.push((reader, 1)),
        }
    }

    pub fn withdraw(&mut self, reader: usize) {
        self.readers.retain_mut(|(known, regions)| {
            *regions -= usize::from(*known == reader);
            *regions > 0
        });
    }
}

impl Shm {
    pub(super) fn can_reach(&mut self, neighbour: usize) -> bool {
        self.reads.reachable.resize(self.ranks.len(), None);
        *self.reads.reachable[neighbour].get_or_insert_with(|| {
            let checked = single_copy::check(self.segment.mailbox(neighbour));
            if let Err(error) = &checked
                && !self.reads_need_tuning
                && self.segment.header().refusal_reported.swap(1, Relaxed) == 0
            {
                self.job.say(format!(
                    "cannot read other ranks' memory ({error}), so large messages are copied twice; \
                     allow process_vm_readv to speed them up"
                ));
            }
            checked.is_ok()
        })
    }

    pub(super) fn read_mapped(&mut self, offset: u64, into: Region, token: u32) -> bool {
        let is_copied = self.mapped.read(offset, into);
        if is_copied {
            self.reads.finished.push_back((token, true));
        }
        is_copied
    }

    pub(super) fn start_read(&mut self, owner: usize, from: usize, into: Region, token: u32) -> bool {
        if !self.can_reach(owner) {
            return false;
        }
        self.settle_shared_read();
        let mailbox = self.segment.mailbox(owner);
        let split_read = &self.segment.mailbox(self.me).split_read;
        let copy = |part: Range<usize>| {
            single_copy::read(mailbox, from + part.start, into.first(part.end).after(part.start)).is_ok()
        };
        if self.reads.shared.is_some() || into.len() > Read::LONGEST {
            self.reads.finished.push_back((token, copy(0..into.len())));
            return true;
        }
        let began = Instant::now();
        let first = split_read.post(owner, Read { from, into: into.start().addr(), len: into.len() });
        if into.len() >= WAKE_FROM && mailbox.sleep_state.is_armed() {
            wake(&self.segment, &self.doorbell, owner);
        }
        let mut own_parts_were_copied = copy(first);
        while let Some(part) = split_read.take_first() {
            own_parts_were_copied = own_parts_were_copied && copy(part);
        }
        // An owner that is running has nearly finished, and the next read would like to be split too.
        let spin_time = 2 * began.elapsed();
        while split_read.outcome().is_none() && !self.is_oversubscribed && began.elapsed() < spin_time {}
        self.reads.shared = Some(Shared { token, into, own_parts_were_copied });
        self.settle_shared_read();
        true
    }

    fn settle_shared_read(&mut self) {
        if let Some(Shared { token, into, own_parts_were_copied }) = self.reads.shared
            && let Some(others_were_copied) = self.segment.mailbox(self.me).split_read.outcome()
        {
            valgrind::mark_defined(into);
            self.reads.shared = None;
            self.reads.finished.push_back((token, own_parts_were_copied && others_were_copied));
        }
    }

    fn help(&mut self, reader: usize) {
        // Valgrind would report a system call that is given a structure's unwritten padding.
        if !self.can_reach(reader) || valgrind::is_watching() {
            return;
        }
        let mailbox = self.segment.mailbox(reader);
        while let Some((Read { from, into, .. }, part)) = mailbox.split_read.take_last(self.me) {
            let start = std::ptr::with_exposed_provenance_mut(from + part.start);
            // SAFETY: it is part of a region that this rank exposed, and withdraws only once the read has finished.
            let data = unsafe { Region::new(start, part.len()) };
            let written = Neighbour::of(mailbox).write([(into + part.start, part.len())].into_iter(), data);
            mailbox.split_read.report(written.is_ok());
            if mailbox.sleep_state.is_armed() {
                wake(&self.segment, &self.doorbell, reader);
            }
        }
    }

    #[inline(never)]
    pub(super) fn attend_to_reads<I: Inbox + ?Sized>(&mut self, inbox: &mut I) {
        self.settle_shared_read();
        // With a read of its own to report, this rank's peer is more likely to be waiting for that.
        if self.reads.finished.is_empty() {
            for index in 0..self.reads.readers.len() {
                self.help(self.reads.readers[index].0);
            }
        }
        while let Some((token, success)) = self.reads.finished.pop_front() {
            self.reads.count += u64::from(success);
            inbox.read_finished(token, success);
        }
    }
}
