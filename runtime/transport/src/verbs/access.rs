//! Writes, reads and atomics on the memory that a peer has shared.
//!
//! Each goes in one or more pieces, straight from or into the program's memory if that is worth registering and
//! can be, and otherwise through packet buffers. A send queue completes in order, so the last piece ends an access.

use std::collections::VecDeque;
use std::sync::Arc;

use super::buffer::Buffer;
use super::connection::{Connection, Work};
use super::device::Device;
use super::memory::Remote;
use super::outbox::Outbox;
use super::packet::WORD;
use super::port::Link;
use super::queues::Request;
use super::sys::*;
use super::{Route, Verbs, key_to};
use crate::registration::{Cache, Lease};
use crate::{Access, Atomics, OneSided, Peer, Region, RemoteKey};

/// The most pieces under way on a connection. The rest of the send queue is left for packets and for the reads of
/// messages.
const MOST_PIECES: usize = 32;

/// One access that has not finished.
pub struct Task {
    token: u64,
    /// What is not posted yet, and where that goes.
    rest: Access,
    remote: Remote,
    has_begun: bool,
    /// The registration of the program's memory, with its local key.
    lease: Option<(Lease, u32)>,
}

pub struct Finished {
    pub token: u64,
    pub fetched: u64,
    pub lease: Option<Lease>,
}

/// What is left to do when a piece completes.
enum Staging {
    None,
    Written(Buffer),
    Read(Buffer, Region),
    Fetched(Buffer),
}

#[derive(Default)]
pub struct Accesses {
    pub waiting: VecDeque<Task>,
    /// The pieces that are under way. The last one of each access has its task.
    pieces: VecDeque<(Staging, Option<Task>)>,
}

impl Accesses {
    pub fn finish_piece(&mut self, outbox: &mut Outbox) {
        let Some((staging, task)) = self.pieces.pop_front() else { return };
        let mut fetched = [0; WORD];
        // SAFETY: the device has filled that much of the buffer, and the region is ours until it is reported.
        unsafe {
            match staging {
                Staging::None => {}
                Staging::Written(buffer) => outbox.free.push(buffer),
                Staging::Read(mut buffer, into) => {
                    into.bytes_mut().copy_from_slice(buffer.bytes(into.len()));
                    outbox.free.push(buffer);
                }
                Staging::Fetched(mut buffer) => {
                    fetched.copy_from_slice(buffer.bytes(WORD));
                    outbox.free.push(buffer);
                }
            }
        }
        outbox.finished.extend(task.map(|Task { token, lease, .. }| Finished {
            token,
            fetched: u64::from_ne_bytes(fetched),
            lease: lease.map(|(lease, _)| lease),
        }));
    }
}

impl Task {
    fn begin(&mut self, cache: &mut Cache<Arc<Device>>) {
        if let Access::Write(memory) | Access::Read(memory) = self.rest
            && !std::mem::replace(&mut self.has_begun, true)
            && memory.len() >= cache.read_from().max(1)
        {
            let leased = cache.acquire(memory, matches!(self.rest, Access::Read(_)));
            self.lease = leased.map(|(lease, registration)| (lease, registration.local_key));
        }
    }

    fn in_place(&self, part: Region) -> ibv_sge {
        let lkey = self.lease.map_or(0, |(_, key)| key);
        ibv_sge { addr: part.start().expose_provenance() as u64, length: part.len() as u32, lkey }
    }
}

impl Connection {
    pub fn post_accesses(&mut self, outbox: &mut Outbox, cache: &mut Cache<Arc<Device>>) {
        while self.accesses.pieces.len() < MOST_PIECES && self.has_room(outbox) && self.health.may_speak {
            let Some(mut task) = self.accesses.waiting.pop_front() else { return };
            task.begin(cache);
            match self.post_piece(outbox, &mut task) {
                Some((staging, true)) => self.accesses.pieces.push_back((staging, Some(task))),
                Some((staging, false)) => {
                    self.accesses.pieces.push_back((staging, None));
                    self.accesses.waiting.push_front(task);
                }
                None => return self.accesses.waiting.push_front(task),
            }
        }
    }

    /// Posts the next piece of `task`. Returns its staging and whether it was the last, or `None` if no buffer is
    /// free.
    fn post_piece(&mut self, outbox: &mut Outbox, task: &mut Task) -> Option<(Staging, bool)> {
        let device = outbox.shared.device();
        let (memory, opcode, longest) = match task.rest {
            Access::Write(memory) | Access::Read(memory) if memory.is_empty() => {
                // SAFETY: the keep-alive target outlives every connection, and is not used through references.
                unsafe { self.post(outbox, Work::Access, outbox.shared.keep_alive.probe(self.keep_alive)) };
                return Some((Staging::None, true));
            }
            Access::Write(memory) => (memory, IBV_WR_RDMA_WRITE, device.longest_write()),
            Access::Read(memory) => (memory, IBV_WR_RDMA_READ, device.longest_read()),
            Access::FetchAdd(addend) => {
                return self.post_atomic(outbox, IBV_WR_ATOMIC_FETCH_AND_ADD, task.remote, [addend, 0]);
            }
            Access::CompareSwap { expected, new } => {
                return self.post_atomic(outbox, IBV_WR_ATOMIC_CMP_AND_SWP, task.remote, [expected, new]);
            }
        };
        let is_write = opcode == IBV_WR_RDMA_WRITE;
        // On iWARP a write completes before it has arrived. The read that stands for an empty rest does not.
        let needs_proof = is_write && device.port.link == Link::Iwarp;
        let part = memory.first(longest).first(task.lease.map_or(device.options.packet, |_| usize::MAX));
        let (local, staging) =
            if task.lease.is_some() || (is_write && part.len() <= self.endpoint.pair.inline as usize) {
                (task.in_place(part), Staging::None)
            } else if is_write {
                let mut buffer = outbox.buffer()?;
                // SAFETY: the part is no longer than a packet, and is ours until it is reported.
                unsafe { buffer.bytes(part.len()).copy_from_slice(part.bytes()) };
                (buffer.segment(part.len()), Staging::Written(buffer))
            } else {
                let buffer = outbox.buffer()?;
                (buffer.segment(part.len()), Staging::Read(buffer, part))
            };
        // SAFETY: the program's memory is ours until it is reported, and a buffer is kept with its piece.
        unsafe { self.post(outbox, Work::Access, Request { opcode, local, remote: task.remote, id: None }) };
        let rest = memory.after(part.len());
        task.rest = if is_write { Access::Write(rest) } else { Access::Read(rest) };
        task.remote = task.remote.plus(part.len());
        Some((staging, rest.is_empty() && !needs_proof))
    }

    fn post_atomic(
        &mut self,
        outbox: &mut Outbox,
        opcode: u32,
        remote: Remote,
        operands: [u64; 2],
    ) -> Option<(Staging, bool)> {
        let buffer = outbox.buffer()?;
        let id = Some(self.book(outbox, Work::Access));
        let request = Request { opcode, local: buffer.segment(WORD), remote, id };
        // SAFETY: the buffer is kept with its piece.
        self.health.check(unsafe { self.endpoint.pair.post_atomic(request, operands) });
        Some((Staging::Fetched(buffer), true))
    }
}

impl OneSided for Verbs {
    fn atomics(&self) -> Atomics {
        self.outbox.shared.device().atomics()
    }

    fn share(&mut self, memory: Region) -> Option<RemoteKey> {
        Some(key_to(memory, self.cache.share(memory)?))
    }

    fn unshare(&mut self, [.., lease]: RemoteKey) {
        self.cache.release(Lease(lease as u32));
    }

    fn start(&mut self, peer: Peer, [address, key, _]: RemoteKey, offset: usize, access: Access, token: u64) {
        self.outbox.counters.accesses.count(&access);
        let remote = Remote { address, key: key as u32 }.plus(offset);
        let task = Task { token, rest: access, remote, has_begun: false, lease: None };
        if peer == self.job.rank && matches!(self.routes[peer as usize], Route::Unused) {
            match self.manager.connect_to_self() {
                Ok(established) => self.join(established),
                Err(fault) => return self.fault = Some(fault),
            }
        }
        let Some(place) = self.connection_to(peer) else {
            return self.early_accesses.entry(peer).or_default().push_back(task);
        };
        self.connections[place].accesses.waiting.push_back(task);
        self.connections[place].post_accesses(&mut self.outbox, &mut self.cache);
        self.review(place);
    }
}
