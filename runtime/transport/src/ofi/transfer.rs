//! Reads, writes and atomics on a peer's memory, each in as many parts as the provider needs.
//!
//! Where the provider wants local memory registered, and the program's is too short for that or cannot be, each part
//! goes through the buffer of its slot.

use super::Ofi;
use super::endpoint::{Code, Descriptor, Remote};
use super::slots::TRANSFERS;
use super::sys::FI_MR_LOCAL;
use crate::registration::Lease;
use crate::{Access, Atomics, GpuRegion, Inbox, OneSided, Peer, Region, RemoteKey};

/// The longest part of a transfer. It keeps completions coming, which are a peer's sign of life.
const LONGEST_PART: usize = 64 << 20;
const WORD: usize = size_of::<u64>();

#[derive(Clone, Copy)]
enum Purpose {
    Message(u32),
    Access(u64),
    Probe,
}

/// The registration of the program's memory, or `None` if the data goes through its slot's buffer.
type InPlace = Option<(Descriptor, Option<Lease>)>;

/// One read, write or atomic that has not finished.
pub struct Transfer {
    pub contact: usize,
    pub was_refused: bool,
    purpose: Purpose,
    /// What is left to do. For an empty region the peer's keep-alive target is read.
    rest: Access,
    remote: Remote,
    in_place: InPlace,
}

impl Ofi {
    fn lease(&mut self, memory: Region) -> InPlace {
        if self.endpoint.offer().mr_mode & FI_MR_LOCAL == 0 {
            return Some((std::ptr::null_mut(), None));
        }
        let (lease, registration) = self.leases.acquire(memory, true)?;
        Some((registration.descriptor(), Some(lease)))
    }

    fn transfer(
        &mut self,
        peer: Peer,
        [place, key, _]: RemoteKey,
        rest: Access,
        purpose: Purpose,
    ) -> Transfer {
        let contact = self.contact(peer);
        let remote = Remote { peer: self.contacts[contact].address, place, key };
        Transfer { contact, was_refused: false, purpose, rest, remote, in_place: None }
    }

    pub(super) fn start_read(&mut self, peer: Peer, key: RemoteKey, into: Region, token: u32) -> bool {
        let in_place = self.lease(into);
        self.read_in_place(peer, key, (into, in_place), token)
    }

    pub(super) fn start_read_to_gpu(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        into: GpuRegion,
        token: u32,
    ) -> bool {
        let in_place = self.leases.acquire_gpu(into).map(|(lease, it)| (it.descriptor(), Some(lease)));
        self.read_in_place(peer, key, (into.region, in_place), token)
    }

    fn read_in_place(
        &mut self,
        peer: Peer,
        key: RemoteKey,
        (into, in_place): (Region, InPlace),
        token: u32,
    ) -> bool {
        if in_place.is_none() {
            return false;
        }
        let transfer = self.transfer(peer, key, Access::Read(into), Purpose::Message(token));
        self.waiting.push_back(Transfer { in_place, ..transfer });
        self.counters.reads += 1;
        self.post_transfers();
        true
    }

    pub(super) fn probe(&mut self, peer: Peer) {
        let nothing = self.slots.buffer(0).first(0);
        let transfer = self.transfer(peer, RemoteKey::default(), Access::Read(nothing), Purpose::Probe);
        self.waiting.push_back(transfer);
    }

    fn next_part(&self, transfer: &Transfer, memory: Region) -> Region {
        let longest = transfer.in_place.map_or(self.buffer_len, |_| LONGEST_PART);
        memory.first(self.endpoint.offer().longest_transfer.min(longest))
    }

    pub(super) fn post_transfers(&mut self) {
        for _ in 0..self.waiting.len().min(TRANSFERS.len()) {
            let Some(free) = self.transfers.iter().position(Option::is_none) else { return };
            let Some(transfer) = self.waiting.pop_front() else { return };
            match self.post_part(&transfer, TRANSFERS.start + free) {
                Ok(true) => self.transfers[free] = Some(Transfer { was_refused: false, ..transfer }),
                Ok(false) => self.waiting.push_back(Transfer { was_refused: true, ..transfer }),
                Err(code) => self.lose(transfer.contact, code),
            }
        }
    }

    fn post_part(&self, transfer: &Transfer, slot: usize) -> Result<bool, Code> {
        let endpoint = &self.endpoint;
        let remote = transfer.remote;
        let buffer = self.slots.buffer(slot);
        let context = self.slots.context(slot);
        let local = |memory| {
            let part = self.next_part(transfer, memory);
            transfer.in_place.map_or((buffer.first(part.len()), self.descriptor), |(key, _)| (part, key))
        };
        let words = (buffer.start().cast::<[u64; 3]>(), self.descriptor);
        // SAFETY: the program's memory is ours until it is reported, and the slot, with its aligned buffer, is free.
        unsafe {
            match transfer.rest {
                Access::Write(memory) | Access::Read(memory) if memory.is_empty() => {
                    let keep_alive = self.contacts[transfer.contact].keep_alive;
                    endpoint.read((buffer.first(WORD), self.descriptor), keep_alive, context)
                }
                Access::Read(memory) => endpoint.read(local(memory), remote, context),
                Access::Write(memory) => {
                    let (from, key) = local(memory);
                    if transfer.in_place.is_none() {
                        from.bytes_mut().copy_from_slice(memory.first(from.len()).bytes());
                    }
                    endpoint.write((from, key), remote, context)
                }
                Access::FetchAdd(addend) => endpoint.atomic(words, (addend, None), remote, context),
                Access::CompareSwap { expected, new } => {
                    endpoint.atomic(words, (new, Some(expected)), remote, context)
                }
            }
        }
    }

    pub(super) fn finish_part(&mut self, slot: usize, inbox: &mut dyn Inbox) {
        let Some(mut transfer) = self.transfers[slot - TRANSFERS.start].take() else { return };
        let buffer = self.slots.buffer(slot);
        let mut fetched = 0;
        self.contacts[transfer.contact].quiet_ticks = 0;
        if let Access::Write(memory) | Access::Read(memory) = transfer.rest {
            let part = self.next_part(&transfer, memory);
            let is_write = matches!(transfer.rest, Access::Write(_));
            if !is_write && transfer.in_place.is_none() {
                // SAFETY: the provider has finished with the slot, and the part is ours until it is reported.
                unsafe { part.bytes_mut().copy_from_slice(buffer.first(part.len()).bytes()) };
            }
            let rest = memory.after(part.len());
            // On iWARP a write completes before it has arrived. The read that stands for an empty rest does not.
            if !rest.is_empty() || (is_write && self.is_iwarp && !part.is_empty()) {
                transfer.rest = if is_write { Access::Write(rest) } else { Access::Read(rest) };
                transfer.remote.place += part.len() as u64;
                return self.waiting.push_front(transfer);
            }
        } else {
            // SAFETY: the provider has finished with the slot, whose buffer is aligned.
            fetched = unsafe { buffer.start().cast::<u64>().read() };
            let contact = &mut self.contacts[transfer.contact];
            let next = contact.later_atomics.pop_front();
            contact.has_atomic = next.is_some();
            self.waiting.extend(next);
        }
        if let Some((_, Some(lease))) = transfer.in_place {
            self.leases.release(lease);
        }
        match transfer.purpose {
            Purpose::Message(token) => inbox.read_finished(token, true),
            Purpose::Access(token) => inbox.access_finished(token, fetched),
            Purpose::Probe => {
                // SAFETY: the provider has finished with the slot, whose buffer is aligned.
                let word = unsafe { buffer.start().cast::<[u32; 2]>().read() };
                self.take_probe(transfer.contact, word);
            }
        }
    }

    fn start_access(&mut self, mut transfer: Transfer) {
        let contact = &mut self.contacts[transfer.contact];
        match transfer.rest {
            Access::Write(memory) | Access::Read(memory) => {
                let needs_lease = self.endpoint.offer().mr_mode & FI_MR_LOCAL != 0;
                if !needs_lease || memory.len() >= self.limits.read_from.max(1) {
                    transfer.in_place = self.lease(memory);
                }
            }
            // Providers differ in what they keep in order, so atomics go to a peer one at a time.
            _ if contact.has_atomic => return contact.later_atomics.push_back(transfer),
            _ => contact.has_atomic = true,
        }
        self.waiting.push_back(transfer);
        self.post_transfers();
    }
}

impl OneSided for Ofi {
    fn atomics(&self) -> Atomics {
        if self.endpoint.has_atomics { Atomics::AmongThemselves } else { Atomics::None }
    }

    fn share(&mut self, memory: Region) -> Option<RemoteKey> {
        let key =
            self.visit(|ofi| ofi.leases.share(memory).map(|(lease, it)| it.remote_key(memory, lease)))?;
        self.progress_thread.count_shared(1);
        Some(key)
    }

    fn unshare(&mut self, [.., lease]: RemoteKey) {
        self.visit(|ofi| ofi.leases.release(Lease(lease as u32)));
        self.progress_thread.count_shared(-1);
    }

    fn start(&mut self, peer: Peer, [place, key, _]: RemoteKey, offset: usize, access: Access, token: u64) {
        self.counters.accesses.count(&access);
        self.visit(|ofi| {
            let key = [place.wrapping_add(offset as u64), key, 0];
            let transfer = ofi.transfer(peer, key, access, Purpose::Access(token));
            ofi.start_access(transfer);
        });
    }
}
