//! The state of one connection, and its send queue. Other files add sending, receiving, reading, accesses and health.

use std::collections::VecDeque;
use std::sync::Arc;

use super::access::Accesses;
use super::buffer::Buffer;
use super::credits::Credits;
use super::health::Health;
use super::memory::Remote;
use super::outbox::Outbox;
use super::queues::Request;
use super::read::Reads;
use super::receive::Inbound;
use super::ring;
use super::shared::{Endpoint, Established};
use super::sys::{IBV_WC_SUCCESS, ibv_wc};
use crate::Peer;

/// What a request is for. Its id is its connection's place in the list, and one of these in the low byte.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// A packet whose buffer is the oldest in `lent`.
    Packet = 1,
    InlinePacket,
    Read,
    Access,
    /// A request that concerns only the keep-alive targets.
    Signal,
}

pub struct Connection {
    pub peer: Peer,
    place: u32,
    pub endpoint: Arc<Endpoint>,
    pub keep_alive: Remote,
    pub credits: Credits,
    pub sequence: u16,
    pub ring: Option<ring::Writer>,
    /// Requests that have not completed, a held packet among them, and how many are packets.
    pub under_way: u32,
    pub packets_under_way: u32,
    /// The ids of the buffers of those packets. A send queue completes in order.
    pub lent: VecDeque<u64>,
    /// Whether the endpoint may hold a packet.
    pub is_holding: bool,
    /// Whether it is in the list of connections that each poll attends to.
    pub is_listed: bool,
    pub inbound: Inbound,
    pub reads: Reads,
    pub accesses: Accesses,
    pub health: Health,
}

/// Returns the place of the connection that `completion` belongs to. A first packet, which the connection manager
/// sent, has none.
pub fn place_of(completion: &ibv_wc) -> Option<usize> {
    (completion.wr_id != 0).then_some(completion.wr_id as usize >> 8)
}

impl Connection {
    pub fn new(
        Established { peer, endpoint, keep_alive, is_connector }: Established,
        place: u32,
    ) -> Connection {
        Connection {
            peer,
            place,
            keep_alive,
            credits: Credits::new(endpoint.pair.queues.device.options.first_window, is_connector),
            sequence: is_connector.into(),
            ring: None,
            under_way: 0,
            packets_under_way: 0,
            lent: VecDeque::new(),
            is_holding: false,
            is_listed: false,
            inbound: Inbound::new(&endpoint),
            reads: Reads::default(),
            accesses: Accesses::default(),
            health: Health::new(is_connector),
            endpoint,
        }
    }

    /// Whether another request may be posted. One place in the send queue is the first packet's.
    #[inline]
    pub fn has_room(&self, outbox: &Outbox) -> bool {
        self.under_way + 1 < outbox.shared.depth && outbox.under_way < outbox.shared.most_requests
    }

    /// Counts a request that is about to be posted, and returns its id.
    #[inline]
    pub fn book(&mut self, outbox: &mut Outbox, work: Work) -> u64 {
        self.under_way += 1;
        self.packets_under_way += u32::from(matches!(work, Work::Packet | Work::InlinePacket));
        outbox.under_way += 1;
        u64::from(self.place) << 8 | work as u64
    }

    /// # Safety
    /// As for [`super::queues::Pair::post`].
    #[inline]
    pub unsafe fn post(&mut self, outbox: &mut Outbox, work: Work, request: Request) {
        let id = Some(self.book(outbox, work));
        // SAFETY: the caller's promise.
        let posted = unsafe { self.endpoint.pair.post(Request { id, ..request }) };
        self.health.check(posted);
    }

    /// Posts one of the keep-alive target's requests, if there is room.
    pub fn signal(&mut self, outbox: &mut Outbox, request: Request) -> bool {
        let has_room = self.has_room(outbox);
        if has_room {
            outbox.counters.control += 1;
            // SAFETY: the keep-alive target outlives every connection, and is not used through references.
            unsafe { self.post(outbox, Work::Signal, request) };
        }
        has_room
    }

    #[inline]
    pub fn complete(&mut self, outbox: &mut Outbox, completion: &ibv_wc) {
        let is = |work: Work| completion.wr_id as u8 == work as u8;
        self.under_way -= 1;
        self.packets_under_way -= u32::from(is(Work::Packet) || is(Work::InlinePacket));
        outbox.under_way -= 1;
        if is(Work::Packet) {
            // SAFETY: this completion is that of the oldest buffer.
            outbox.free.extend(self.lent.pop_front().map(|id| unsafe { Buffer::from_id(id) }));
        }
        if completion.status != IBV_WC_SUCCESS {
            return self.health.fail(outbox.shared.device().describe_status(completion.status));
        }
        self.health.hear();
        if is(Work::Read) {
            self.reads.finish_piece();
        } else if is(Work::Access) {
            self.accesses.finish_piece(outbox);
        }
    }
}
