//! The state of one connection, and its send queue. Other files add sending, receiving, reading, accesses, health and
//! closing.

use std::collections::VecDeque;
use std::io;
use std::time::Instant;

use super::access::Pieces;
use super::buffer::Buffer;
use super::channel::Tally;
use super::closing::Closing;
use super::connect::address::Greeting;
use super::credits::Credits;
use super::device::Device;
use super::draft::Draft;
use super::health::{Cause, Health};
use super::memory::Remote;
use super::outbox::Outbox;
use super::paths::Path;
use super::queues::{Pair, Request};
use super::receive::Inbound;
use super::ring;
use super::stock::Claim;
use super::sys::{IBV_WC_SUCCESS, Owned, ibv_wc, rdma_cm_id};
use crate::{LastUse, Peer};

/// What a request is for. Its id has this in the low byte, then its connection's place in the list, and in the high
/// half that connection's serial number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Work {
    /// A packet whose buffer is the oldest in `lent`.
    Packet = 1,
    Read,
    Access,
    /// A request that concerns only the keep-alive targets.
    Signal,
}

/// One end of a reliable connection.
pub struct Endpoint {
    pub pair: Pair,
    pub id: Option<Owned<rdma_cm_id>>,
}

/// A new connection, as it is handed to the network.
pub struct Established {
    pub endpoint: Endpoint,
    pub rail: usize,
    /// The peer's request or answer.
    pub greeting: Greeting,
    pub is_connector: bool,
}

pub struct Connection {
    pub peer: Peer,
    id: u64,
    pub endpoint: Endpoint,
    pub path: Path,
    pub generation: u32,
    /// Whether it carries only reads, beside the peer's main connection.
    pub is_stripe: bool,
    pub is_connector: bool,
    /// Whether either side has another port.
    pub has_alternative: bool,
    pub keep_alive: Remote,
    pub credits: Credits,
    pub claim: Claim,
    pub sequence: u16,
    pub tally: Tally,
    pub ring: Option<ring::Writer>,
    /// Requests that have not completed, a held packet among them, and how many are packets.
    pub under_way: u32,
    pub packets_under_way: u32,
    /// The buffers of the posted packets, each with the length of its messages. A send queue completes in order.
    pub lent: VecDeque<(Buffer, usize)>,
    /// A packet that is waiting for more messages.
    pub held: Option<Draft>,
    /// Whether it is in the list of connections that each poll attends to.
    pub is_listed: bool,
    pub inbound: Inbound,
    /// The token of each piece of a read that is under way.
    pub reads: VecDeque<u32>,
    pub accesses: Pieces,
    pub health: Health,
    pub closing: Closing,
    pub opened: Instant,
    pub last_use: LastUse,
}

/// Returns the place of the connection that `completion` belongs to, or belonged to.
pub fn place_of(completion: &ibv_wc) -> usize {
    completion.wr_id as u32 as usize >> 8
}

impl Connection {
    pub fn new(
        established: Established,
        (place, serial): (usize, u32),
        tally: Tally,
        rails: usize,
    ) -> Connection {
        let Established { endpoint, rail, greeting, is_connector } = established;
        Connection {
            peer: greeting.rank,
            id: u64::from(serial) << 32 | (place as u64) << 8,
            path: Path { ours: rail, theirs: greeting.rail.into() },
            generation: greeting.generation,
            is_stripe: greeting.is_stripe,
            is_connector,
            has_alternative: rails > 1 || greeting.rails > 1,
            keep_alive: greeting.keep_alive,
            credits: Credits::new(endpoint.pair.queues.device.options.first_window, is_connector),
            claim: Claim::new(rail),
            sequence: 0,
            tally,
            ring: None,
            under_way: 0,
            packets_under_way: 0,
            lent: VecDeque::new(),
            held: None,
            is_listed: false,
            inbound: Inbound::new(&endpoint.pair),
            reads: VecDeque::new(),
            accesses: Pieces::default(),
            health: Health::new(is_connector),
            closing: Closing::default(),
            opened: Instant::now(),
            last_use: LastUse::default(),
            endpoint,
        }
    }

    pub fn device(&self) -> &Device {
        &self.endpoint.pair.queues.device
    }

    /// Whether new messages, reads and accesses may start on it.
    #[inline]
    pub fn takes_work(&self) -> bool {
        self.closing.is_open() && self.health.may_speak && self.health.failure.is_none()
    }

    #[inline]
    pub fn has_room(&self, outbox: &Outbox) -> bool {
        self.under_way < outbox.rails.depth && outbox.under_way < outbox.rails.most_requests
    }

    /// Counts a request that is going to be posted.
    #[inline]
    pub fn book(&mut self, outbox: &mut Outbox, work: Work) {
        self.under_way += 1;
        self.packets_under_way += u32::from(work == Work::Packet);
        outbox.under_way += 1;
    }

    /// Has `post` post a request that is booked, given its id. After a failure nothing is posted, lest it overtake.
    #[inline]
    pub fn submit(&mut self, work: Work, post: impl FnOnce(&Pair, u64) -> io::Result<()>) {
        if self.health.failure.is_none()
            && let Err(error) = post(&self.endpoint.pair, self.id | work as u64)
        {
            self.health.fail(Cause::Fault, format_args!("the device refused a request: {error}"));
        }
    }

    /// # Safety
    /// As for [`Pair::post`].
    #[inline]
    pub unsafe fn post(&mut self, outbox: &mut Outbox, work: Work, request: Request) {
        self.book(outbox, work);
        // SAFETY: the caller's promise.
        self.submit(work, |pair, id| unsafe { pair.post(Request { id, ..request }) });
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

    pub fn probe(&mut self, outbox: &mut Outbox) -> bool {
        self.signal(outbox, outbox.rails.keep_alive.probe(self.path.ours, self.keep_alive))
    }

    /// Takes a completion, unless it is that of an earlier connection in the same place. What has failed stays
    /// listed as under way, for whoever takes the connection's work over.
    #[inline]
    pub fn complete(&mut self, outbox: &mut Outbox, completion: &ibv_wc) {
        if completion.wr_id >> 8 != self.id >> 8 || self.health.has_lost_a_request {
            return;
        }
        if completion.status != IBV_WC_SUCCESS {
            self.health.has_lost_a_request = true;
            return self.fail_by(completion);
        }
        let is = |work: Work| completion.wr_id as u8 == work as u8;
        self.under_way -= 1;
        outbox.under_way -= 1;
        self.health.hear();
        if is(Work::Packet)
            && let Some((buffer, messages)) = self.lent.pop_front()
        {
            self.packets_under_way -= 1;
            self.tally.acknowledge(messages > 0);
            outbox.free.push(buffer);
        } else if is(Work::Read)
            && let Some(token) = self.reads.pop_front()
        {
            outbox.finish_piece(token, true);
        } else if is(Work::Access) {
            self.accesses.finish_piece(outbox);
        }
    }
}
