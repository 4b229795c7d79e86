//! What all connections draw on to send: buffers, room in the completion queues, and the counters.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::buffer::Buffer;
use super::draft::Draft;
use super::memory::Memory;
use super::options::MOST_PORTS;
use super::packet::WORD;
use super::rails::Rails;
use super::read::Read;
use super::shared::Summons;
use crate::Fault;
use crate::one_sided::AccessCounters;
use crate::registration::Lease;

const BUFFERS_AT_A_TIME: usize = 32;
pub const MOST_BUFFERS: usize = 512;

#[derive(Default)]
pub struct Counters {
    /// Packets of messages, and how many of those went inline and into a ring.
    pub packets: u64,
    pub inline: u64,
    pub ring_writes: u64,
    /// Messages that joined an earlier one's packet.
    pub coalesced: u64,
    pub reads: u64,
    /// What has been read through each rail.
    pub bytes_read: [u64; MOST_PORTS],
    /// Credits, announcements of rings, probes and goodbyes.
    pub control: u64,
    pub accesses: AccessCounters,
    pub most_connections: u64,
    /// Connections that were closed to make room, here or at the peer.
    pub closed: u64,
    /// Connections that were given up with their path.
    pub failovers: u64,
}

/// What the next poll reports.
pub enum Finished {
    Read { token: u32, success: bool, lease: Lease },
    Access { token: u64, fetched: u64, lease: Option<Lease> },
}

pub struct Outbox {
    pub free: Vec<Buffer>,
    allocated: usize,
    memory: Vec<Memory>,
    /// The length of the longest packet that this side sends.
    pub longest_packet: usize,
    pub under_way: u32,
    /// The reads that have not finished, by their tokens.
    pub reads: BTreeMap<u32, Read>,
    pub finished: Vec<Finished>,
    pub counters: Counters,
    pub summons: Arc<Summons>,
    pub rails: Arc<Rails>,
}

impl Outbox {
    /// Takes the first buffers at once, so that a host that cannot lock them says so at the start.
    pub fn new(rails: &Arc<Rails>, summons: &Arc<Summons>) -> Result<Outbox, Fault> {
        let (memory, free) = rails.allocate(BUFFERS_AT_A_TIME)?;
        let longest_writes = rails.devices.iter().map(|device| device.longest_write() / WORD * WORD);
        Ok(Outbox {
            allocated: free.len(),
            free,
            memory: vec![memory],
            longest_packet: longest_writes.fold(rails.options.packet, usize::min),
            under_way: 0,
            reads: BTreeMap::new(),
            finished: Vec::new(),
            counters: Counters::default(),
            summons: summons.clone(),
            rails: rails.clone(),
        })
    }

    #[inline]
    pub fn buffer(&mut self) -> Option<Buffer> {
        if self.free.is_empty() {
            self.grow();
        }
        self.free.pop()
    }

    #[inline]
    pub fn draft(&mut self) -> Option<Draft> {
        // SAFETY: every buffer here has the length of a packet.
        self.buffer().map(|buffer| unsafe { Draft::new(buffer, self.longest_packet) })
    }

    #[cold]
    fn grow(&mut self) {
        if self.allocated < MOST_BUFFERS {
            // Without more, senders only wait for those that are under way.
            self.allocated += BUFFERS_AT_A_TIME;
            if let Ok((memory, buffers)) = self.rails.allocate(BUFFERS_AT_A_TIME) {
                self.memory.push(memory);
                self.free.extend(buffers);
            }
        }
    }
}
