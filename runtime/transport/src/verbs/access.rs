//! Writes, reads and atomics on the memory that a peer has shared.
//!
//! Each goes in one or more pieces, straight from or into the program's memory if that is worth registering and
//! can be, and otherwise through packet buffers. A send queue completes in order, so the last piece ends an access.
//! A write or a read whose connection fails starts again on the next. An atomic never does.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use super::buffer::Buffer;
use super::connection::{Connection, Work};
use super::keep_alive::KEY_LEN;
use super::keys::Shared;
use super::memory::{Pinned, Remote};
use super::outbox::{Finished, Outbox};
use super::packet::WORD;
use super::port::Link;
use super::queues::Request;
use super::sys::*;
use crate::registration::Lease;
use crate::{Access, Region};

/// The most pieces under way on a connection. The rest of the send queue is left for packets and for the reads of
/// messages.
const MOST_PIECES: usize = 32;
/// The most keys that a connection remembers.
const MOST_KEYS: usize = 64;

/// One access that has not finished.
pub struct Task {
    pub token: u64,
    pub access: Access,
    pub memory: Shared,
    pub offset: usize,
    /// How many bytes are posted.
    pub posted: usize,
    /// The registration of the program's memory.
    pub pinned: Option<(Lease, Arc<Pinned>)>,
}

/// What is left to do when a piece completes.
enum Staging {
    None,
    Written(Buffer),
    Read(Buffer, Region),
    Fetched(Buffer),
    /// The key for this ticket has been read.
    Key(Buffer, u32),
}

/// A connection's part in accesses.
#[derive(Default)]
pub struct Pieces {
    /// The pieces that are under way. The last one of each access has its task.
    under_way: VecDeque<(Staging, Option<Task>)>,
    /// The keys on the peer's rail, by their tickets. One that is being read is `None`.
    pub keys: BTreeMap<u32, Option<u32>>,
}

impl Pieces {
    pub fn is_empty(&self) -> bool {
        self.under_way.is_empty()
    }

    pub fn finish_piece(&mut self, outbox: &mut Outbox) {
        let Some((staging, task)) = self.under_way.pop_front() else { return };
        let mut fetched = [0; WORD];
        // SAFETY: the device has filled that much of the buffer, and the region is ours until it is reported.
        let buffer = unsafe {
            match staging {
                Staging::None => None,
                Staging::Written(buffer) => Some(buffer),
                Staging::Read(mut buffer, into) => {
                    into.bytes_mut().copy_from_slice(buffer.bytes(into.len()));
                    Some(buffer)
                }
                Staging::Fetched(mut buffer) => {
                    fetched.copy_from_slice(buffer.bytes(WORD));
                    Some(buffer)
                }
                Staging::Key(mut buffer, ticket) => {
                    self.keys
                        .insert(ticket, buffer.bytes(KEY_LEN).first_chunk().copied().map(u32::from_ne_bytes));
                    Some(buffer)
                }
            }
        };
        outbox.free.extend(buffer);
        outbox.finished.extend(task.map(|Task { token, pinned, .. }| Finished::Access {
            token,
            fetched: u64::from_ne_bytes(fetched),
            lease: pinned.map(|(lease, _)| lease),
        }));
    }

    /// Puts what was under way on a connection that is gone back before the tasks that are `waiting`. Returns whether
    /// all of it can be repeated, which an atomic cannot.
    pub fn salvage(self, outbox: &mut Outbox, waiting: &mut VecDeque<Task>) -> bool {
        if let Some(begun) = waiting.front_mut().filter(|_| !self.is_empty()) {
            begun.posted = 0;
        }
        let mut can_repeat = true;
        for (staging, task) in self.under_way.into_iter().rev() {
            match staging {
                Staging::None => {}
                Staging::Written(buffer) | Staging::Read(buffer, _) | Staging::Key(buffer, _) => {
                    outbox.free.push(buffer)
                }
                Staging::Fetched(buffer) => {
                    outbox.free.push(buffer);
                    can_repeat = false;
                    continue;
                }
            }
            if let Some(task) = task {
                waiting.push_front(Task { posted: 0, ..task });
            }
        }
        can_repeat
    }
}

impl Connection {
    pub fn post_accesses(&mut self, outbox: &mut Outbox, waiting: &mut VecDeque<Task>) {
        while self.accesses.under_way.len() < MOST_PIECES
            && self.has_room(outbox)
            && let Some(task) = waiting.front_mut()
            && let Some(memory) = self.look_up(outbox, task.memory)
            && let Some((staging, is_last)) =
                self.post_piece(outbox, task, memory.plus(task.offset + task.posted))
        {
            self.accesses.under_way.push_back((staging, waiting.pop_front_if(|_| is_last)));
        }
    }

    /// Returns how the peer's rail names `memory`, or starts to find out.
    fn look_up(&mut self, outbox: &mut Outbox, memory: Shared) -> Option<Remote> {
        if self.path.theirs == 0 {
            return Some(memory.on_first_rail());
        }
        if let Some(key) = self.accesses.keys.get(&memory.ticket()) {
            return key.map(|key| Remote { key, ..memory.on_first_rail() });
        }
        let buffer = outbox.buffer()?;
        if self.accesses.keys.len() >= MOST_KEYS {
            self.accesses.keys.clear();
        }
        self.accesses.keys.insert(memory.ticket(), None);
        let place = outbox.rails.keep_alive.place_of_key(self.keep_alive, memory.row(), self.path.theirs);
        let request = Request::new(IBV_WR_RDMA_READ, buffer.segment(self.path.ours, KEY_LEN), place);
        // SAFETY: the buffer is kept with its piece.
        unsafe { self.post(outbox, Work::Access, request) };
        self.accesses.under_way.push_back((Staging::Key(buffer, memory.ticket()), None));
        None
    }

    /// Posts the next piece of `task`. Returns its staging and whether it was the last, or `None` if no buffer is
    /// free.
    fn post_piece(
        &mut self,
        outbox: &mut Outbox,
        task: &mut Task,
        remote: Remote,
    ) -> Option<(Staging, bool)> {
        let rail = self.path.ours;
        let (memory, opcode, longest) = match task.access {
            Access::Write(memory) | Access::Read(memory) if task.posted == memory.len() => {
                // SAFETY: the keep-alive target outlives every connection, and is not used through references.
                unsafe {
                    self.post(outbox, Work::Access, outbox.rails.keep_alive.probe(rail, self.keep_alive))
                };
                return Some((Staging::None, true));
            }
            Access::Write(memory) => (memory, IBV_WR_RDMA_WRITE, self.device().longest_write()),
            Access::Read(memory) => (memory, IBV_WR_RDMA_READ, self.device().longest_read()),
            Access::FetchAdd(addend) => {
                return self.post_atomic(outbox, IBV_WR_ATOMIC_FETCH_AND_ADD, remote, [addend, 0]);
            }
            Access::CompareSwap { expected, new } => {
                return self.post_atomic(outbox, IBV_WR_ATOMIC_CMP_AND_SWP, remote, [expected, new]);
            }
        };
        let is_write = opcode == IBV_WR_RDMA_WRITE;
        // On iWARP a write completes before it has arrived. The read that stands for an empty rest does not.
        let needs_proof = is_write && outbox.rails.link == Link::Iwarp;
        let key = task.pinned.as_ref().and_then(|(_, pinned)| Some(pinned.on(rail)?.local_key));
        let part = memory.after(task.posted).first(longest);
        let part = if key.is_some() { part } else { part.first(outbox.rails.options.packet) };
        let (local, staging) =
            if key.is_some() || (is_write && part.len() <= self.endpoint.pair.inline as usize) {
                let addr = part.start().expose_provenance() as u64;
                (ibv_sge { addr, length: part.len() as u32, lkey: key.unwrap_or(0) }, Staging::None)
            } else if is_write {
                let mut buffer = outbox.buffer()?;
                // SAFETY: the part is no longer than a packet, and is ours until it is reported.
                unsafe { buffer.bytes(part.len()).copy_from_slice(part.bytes()) };
                (buffer.segment(rail, part.len()), Staging::Written(buffer))
            } else {
                let buffer = outbox.buffer()?;
                (buffer.segment(rail, part.len()), Staging::Read(buffer, part))
            };
        // SAFETY: the program's memory is ours until it is reported, and a buffer is kept with its piece.
        unsafe { self.post(outbox, Work::Access, Request::new(opcode, local, remote)) };
        task.posted += part.len();
        Some((staging, task.posted == memory.len() && !needs_proof))
    }

    fn post_atomic(
        &mut self,
        outbox: &mut Outbox,
        opcode: u32,
        remote: Remote,
        operands: [u64; 2],
    ) -> Option<(Staging, bool)> {
        let buffer = outbox.buffer()?;
        let request = Request::new(opcode, buffer.segment(self.path.ours, WORD), remote);
        self.book(outbox, Work::Access);
        // SAFETY: the buffer is kept with its piece.
        self.submit(Work::Access, |pair, id| unsafe {
            pair.post_atomic(Request { id, ..request }, operands)
        });
        Some((Staging::Fetched(buffer), true))
    }
}
