//! Reads a peer's exposed memory straight into the user's buffer, in pieces that may take several connections.
//!
//! A read that loses a piece with its connection, or for which no connection has a key, is reported as failed. The
//! protocol then has the data copied.

use std::sync::Arc;

use super::connection::{Connection, Work};
use super::keys::Exposed;
use super::memory::Pinned;
use super::network::Network;
use super::outbox::{Finished, Outbox};
use super::queues::Request;
use super::sys::{IBV_WR_RDMA_READ, ibv_sge};
use crate::registration::Lease;
use crate::{Peer, Region};

/// The most pieces under way on a connection. The rest of the send queue is left for packets.
const MOST_PIECES: usize = 16;
/// The longest piece of a striped read. With longer ones a rail that connects late, or is slower, would get no share or
/// too large a one.
const LONGEST_STRIPE: usize = 1 << 20;

pub struct Read {
    from: Exposed,
    /// What is not posted yet.
    rest: Region,
    longest: usize,
    under_way: u32,
    has_failed: bool,
    pinned: Arc<Pinned>,
    lease: Lease,
}

impl Read {
    pub fn new(from: Exposed, into: Region, (lease, pinned): (Lease, Arc<Pinned>), is_striped: bool) -> Read {
        let share = into.len().div_ceil(from.rails().count_ones().max(1) as usize);
        let longest = if is_striped { share.min(LONGEST_STRIPE) } else { usize::MAX };
        Read { from, rest: into, longest, under_way: 0, has_failed: false, pinned, lease }
    }

    fn can_take(&self, connection: &Connection) -> bool {
        connection.takes_work()
            && self.from.on(connection.path.theirs).is_some()
            && self.pinned.on(connection.path.ours).is_some()
    }
}

impl Outbox {
    pub fn finish_piece(&mut self, token: u32, success: bool) {
        if let Some(read) = self.reads.get_mut(&token) {
            read.under_way -= 1;
            read.has_failed |= !success;
            self.report_if_finished(token);
        }
    }

    /// Posts no more of a read that is not wholly posted.
    pub fn give_up_read(&mut self, token: u32) {
        if let Some(read) = self.reads.get_mut(&token) {
            read.rest = read.rest.first(0);
            read.has_failed = true;
            self.report_if_finished(token);
        }
    }

    fn report_if_finished(&mut self, token: u32) {
        let is_finished = |read: &Read| read.under_way == 0 && read.rest.is_empty();
        if self.reads.get(&token).is_some_and(is_finished)
            && let Some(Read { has_failed, lease, .. }) = self.reads.remove(&token)
        {
            self.finished.push(Finished::Read { token, success: !has_failed, lease });
        }
    }
}

impl Connection {
    /// Posts the next piece of a read that it can take. Returns whether that was the last.
    fn post_read(&mut self, outbox: &mut Outbox, token: u32) -> Option<bool> {
        let read = outbox.reads.get_mut(&token)?;
        let part = read.rest.first(read.longest.min(self.device().longest_read()));
        let lkey = read.pinned.on(self.path.ours)?.local_key;
        let local = ibv_sge { addr: part.start().addr() as u64, length: part.len() as u32, lkey };
        let request = Request::new(IBV_WR_RDMA_READ, local, read.from.on(self.path.theirs)?);
        read.from = read.from.plus(part.len());
        read.rest = read.rest.after(part.len());
        read.under_way += 1;
        let is_last = read.rest.is_empty();
        self.reads.push_back(token);
        outbox.counters.reads += 1;
        outbox.counters.bytes_read[self.path.ours] += part.len() as u64;
        // SAFETY: the region is the transport's until its read is reported.
        unsafe { self.post(outbox, Work::Read, request) };
        Some(is_last)
    }
}

impl Network {
    pub fn start_read(&mut self, peer: Peer, token: u32, read: Read) {
        let stripes = if read.longest == usize::MAX { 0 } else { read.from.rails() };
        self.outbox.reads.insert(token, read);
        let channel = self.channel(peer);
        channel.reads.push_back(token);
        channel.wanted_stripes |= stripes;
        self.serve(peer);
    }

    /// Posts each piece that waits to the connection that has the fewest. The peer's main connection takes work.
    pub fn post_reads(&mut self, peer: Peer) {
        let Some(channel) = self.channels.get_mut(&peer) else { return };
        while let Some(&token) = channel.reads.front() {
            let read = &self.outbox.reads[&token];
            let able = channel.places().filter(|place| read.can_take(&self.connections[*place]));
            let posted = match able.min_by_key(|place| self.connections[*place].reads.len()) {
                Some(place) if !read.has_failed => {
                    let connection = &mut self.connections[place];
                    if connection.reads.len() >= MOST_PIECES || !connection.has_room(&self.outbox) {
                        return;
                    }
                    connection.last_use = self.budget.note_use();
                    connection.post_read(&mut self.outbox, token)
                }
                _ => None,
            };
            if posted.is_none() {
                self.outbox.give_up_read(token);
            }
            if posted != Some(false) {
                channel.reads.pop_front();
            }
        }
    }
}
