//! Reads a peer's exposed memory straight into the user's buffer.

use std::collections::VecDeque;

use super::connection::{Connection, Work};
use super::memory::Remote;
use super::outbox::Outbox;
use super::queues::Request;
use super::sys::{IBV_WR_RDMA_READ, ibv_sge};
use crate::Region;
use crate::registration::Lease;

/// The most pieces under way on a connection. The rest of the send queue is left for packets.
const MOST_PIECES: u32 = 16;

pub struct Read {
    pub token: u32,
    pub lease: Lease,
    from: Remote,
    into: Region,
    local_key: u32,
    posted: usize,
    under_way: u32,
}

impl Read {
    pub fn new(token: u32, from: Remote, into: Region, (lease, local_key): (Lease, u32)) -> Read {
        Read { token, lease, from, into, local_key, posted: 0, under_way: 0 }
    }
}

/// A connection's reads, in the order in which they were started, which is also that of their completions.
#[derive(Default)]
pub struct Reads {
    queue: VecDeque<Read>,
    /// How many at the front are wholly posted.
    posted: usize,
    under_way: u32,
}

impl Reads {
    pub fn push(&mut self, read: Read) {
        self.queue.push_back(read);
    }

    pub fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub fn finish_piece(&mut self) {
        if let Some(read) = self.queue.iter_mut().find(|read| read.under_way > 0) {
            read.under_way -= 1;
            self.under_way -= 1;
        }
    }

    pub fn has_finished(&self) -> bool {
        self.posted > 0 && self.queue[0].under_way == 0
    }

    pub fn pop_finished(&mut self) -> Option<Read> {
        if !self.has_finished() {
            return None;
        }
        self.posted -= 1;
        self.queue.pop_front()
    }
}

impl Connection {
    pub fn post_reads(&mut self, outbox: &mut Outbox) {
        let longest = outbox.shared.device().longest_read();
        while self.reads.under_way < MOST_PIECES && self.has_room(outbox) {
            let Some(read) = self.reads.queue.get_mut(self.reads.posted) else { return };
            let len = longest.min(read.into.len() - read.posted);
            let addr = (read.into.start().addr() + read.posted) as u64;
            let local = ibv_sge { addr, length: len as u32, lkey: read.local_key };
            let request =
                Request { opcode: IBV_WR_RDMA_READ, local, remote: read.from.plus(read.posted), id: None };
            read.posted += len;
            read.under_way += 1;
            self.reads.under_way += 1;
            self.reads.posted += usize::from(read.posted == read.into.len());
            outbox.counters.reads += 1;
            outbox.counters.bytes_read += len as u64;
            // SAFETY: the region is the transport's until its read is reported.
            unsafe { self.post(outbox, Work::Read, request) };
        }
    }
}
