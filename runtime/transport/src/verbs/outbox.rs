//! What all connections draw on to send: buffers, room in the completion queue, and the counters.

use std::sync::Arc;

use super::access::Finished;
use super::buffer::Buffer;
use super::draft::Draft;
use super::packet::WORD;
use super::shared::Shared;
use crate::Fault;
use crate::one_sided::AccessCounters;

const BUFFERS_AT_A_TIME: usize = 32;
const MOST_BUFFERS: usize = 512;

#[derive(Default)]
pub struct Counters {
    /// Packets of messages, and how many of those went inline and into a ring.
    pub packets: u64,
    pub inline: u64,
    pub ring_writes: u64,
    /// Messages that joined an earlier one's packet.
    pub coalesced: u64,
    pub reads: u64,
    pub bytes_read: u64,
    /// Credits, announcements of rings, probes and goodbyes.
    pub control: u64,
    pub accesses: AccessCounters,
}

pub struct Outbox {
    pub free: Vec<Buffer>,
    allocated: usize,
    /// The length of the longest packet that this side sends.
    pub longest_packet: usize,
    pub under_way: u32,
    /// Accesses that the next poll reports.
    pub finished: Vec<Finished>,
    pub counters: Counters,
    pub shared: Arc<Shared>,
}

impl Outbox {
    /// Takes the first buffers at once, so that a host that cannot lock them says so at the start.
    pub fn new(shared: &Arc<Shared>) -> Result<Outbox, Fault> {
        let free = shared.allocate(BUFFERS_AT_A_TIME)?;
        let device = shared.device();
        Ok(Outbox {
            allocated: free.len(),
            free,
            longest_packet: device.options.packet.min(device.longest_write() / WORD * WORD),
            under_way: 0,
            finished: Vec::new(),
            counters: Counters::default(),
            shared: shared.clone(),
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
            self.free.extend(self.shared.allocate(BUFFERS_AT_A_TIME).unwrap_or_default());
        }
    }
}
