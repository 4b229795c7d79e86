//! Reads of a peer's exposed memory, each in as many parts as the provider needs.

use super::Ofi;
use super::endpoint::{Descriptor, Source};
use super::slots::READS;
use super::sys::FI_MR_LOCAL;
use crate::registration::Lease;
use crate::{Inbox, Peer, Region};

const LONGEST_PART: usize = 1 << 30;

pub struct Read {
    pub contact: usize,
    from: Source,
    unfilled: Region,
    descriptor: Descriptor,
    lease: Option<Lease>,
    token: u32,
}

impl Ofi {
    pub(super) fn start_read(&mut self, peer: Peer, place: u64, key: u64, into: Region, token: u32) -> bool {
        let (mut descriptor, mut lease) = (std::ptr::null_mut(), None);
        if self.endpoint.offer().mr_mode & FI_MR_LOCAL != 0 {
            let Some((leased, registration)) = self.leases.acquire(into, true) else { return false };
            (descriptor, lease) = (registration.descriptor(), Some(leased));
        }
        let contact = self.contact(peer);
        let from = Source { peer: self.contacts[contact].address, place, key };
        self.waiting_reads.push_back(Read { contact, from, unfilled: into, descriptor, lease, token });
        self.counters.reads += 1;
        self.post_reads();
        true
    }

    fn next_part(&self, read: &Read) -> Region {
        read.unfilled.first(self.endpoint.offer().longest_transfer.min(LONGEST_PART))
    }

    pub(super) fn post_reads(&mut self) {
        for _ in 0..self.waiting_reads.len().min(READS.len()) {
            let Some(free) = self.reads.iter().position(Option::is_none) else { return };
            let Some(read) = self.waiting_reads.pop_front() else { return };
            let context = self.slots.context(READS.start + free);
            // SAFETY: the region is ours until the read is reported, and the slot is free.
            match unsafe { self.endpoint.read(self.next_part(&read), read.descriptor, read.from, context) } {
                Ok(true) => self.reads[free] = Some(read),
                Ok(false) => self.waiting_reads.push_back(read),
                Err(code) => self.lose(read.contact, code),
            }
        }
    }

    pub(super) fn part_was_read(&mut self, slot: usize, inbox: &mut dyn Inbox) {
        let Some(mut read) = self.reads[slot - READS.start].take() else { return };
        let len = self.next_part(&read).len();
        read.unfilled = read.unfilled.after(len);
        read.from.place += len as u64;
        if read.unfilled.is_empty() {
            read.lease.into_iter().for_each(|lease| self.leases.release(lease));
            inbox.read_finished(read.token, true);
        } else {
            self.waiting_reads.push_front(read);
        }
    }
}
