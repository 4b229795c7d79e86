//! Connects without RDMA CM, on InfiniBand and RoCE.
//!
//! Each rank publishes a datagram queue pair through the launcher. A connector sends the number of a new reliable
//! pair to it until the acceptor answers with the number of its own, which is by then ready to receive.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use weft_job::packing::{pack, take, unpack};

use super::address::{FabricAddress, Greeting};
use super::table::{ConnectionTable, Reception};
use super::{Method, path};
use crate::verbs::buffer::Buffer;
use crate::verbs::device::Device;
use crate::verbs::memory::{Memory, Remote};

use crate::verbs::queues::{EMPTY_BATCH, Pair, Queues, Request, Side};
use crate::verbs::sys::*;
use crate::{Fault, Peer};

const QUEUE_KEY: u32 = 0x7765_6674;
/// The length of the routing header that the device puts before each datagram.
const ROUTING_HEADER: usize = 40;
/// The length of a buffer. No datagram is longer than a packet, so none can overflow one and so stop the queue pair.
const BUFFER: usize = ROUTING_HEADER + 4096;
const SENDS: usize = 16;
const RECEIVES: usize = 64;

/// A greeting, and then the rest: whether it is an answer, its sender's address, and its sender's reliable pair.
struct Datagram {
    greeting: Greeting,
    rest: Vec<u8>,
    is_answer: bool,
    from: FabricAddress,
    pair: u32,
}

impl Datagram {
    fn decode(mut bytes: &[u8]) -> Option<Datagram> {
        let greeting = take(&mut bytes)?;
        let (is_answer, from, pair) = unpack(bytes)?;
        Some(Datagram { greeting, rest: bytes.to_vec(), is_answer, from, pair })
    }
}

pub struct Datagrams {
    /// The reliable pairs whose requests are not yet answered.
    unanswered: BTreeMap<Peer, Pair>,
    pair: Pair,
    sending: VecDeque<(Buffer, Owned<ibv_ah>)>,
    free: Vec<Buffer>,
    _memory: Memory,
    device: Arc<Device>,
}

impl Datagrams {
    pub fn new(device: &Arc<Device>) -> io::Result<Datagrams> {
        let (memory, mut free) = Buffer::allocate(device, SENDS + RECEIVES, BUFFER)?;
        let depths = (SENDS as u32, RECEIVES as u32);
        let pair = Pair::new(&Queues::new(device, depths.0, depths.1, false)?, IBV_QPT_UD, depths)?;
        let step = |qp_state| ibv_qp_attr {
            qp_state,
            qkey: QUEUE_KEY,
            port_num: device.port.number,
            ..Default::default()
        };
        pair.modify(step(IBV_QPS_INIT), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        free.drain(SENDS..).try_for_each(|buffer| pair.expect(buffer, BUFFER))?;
        pair.modify(step(IBV_QPS_RTR), 0)?;
        pair.modify(step(IBV_QPS_RTS), IBV_QP_SQ_PSN)?;
        let (unanswered, sending) = Default::default();
        Ok(Datagrams { unanswered, pair, sending, free, _memory: memory, device: device.clone() })
    }

    /// Sends one datagram. With no buffer free it is as good as lost, and the connector will repeat its request.
    fn send(
        &mut self,
        to: &FabricAddress,
        is_answer: bool,
        pair: u32,
        sign: impl Fn(&[u8]) -> Greeting,
    ) -> io::Result<()> {
        let api = self.device.api;
        let domain = self.device.domain.pointer();
        let rest = pack(&(is_answer, self.address(), pair));
        let bytes = [pack(&sign(&rest)), rest].concat();
        // SAFETY: the domain is live.
        let handle = unsafe {
            Owned::new((api.ibv_create_ah)(domain, &mut path::to(&self.device, to)), api.ibv_destroy_ah)
        }?;
        let Some(mut buffer) = self.free.pop() else { return Ok(()) };
        let remote = Remote { address: handle.pointer().expose_provenance() as u64, key: to.number };
        let request = Request { remote, ..Request::send(buffer.segment(bytes.len()), Some(0)) };
        // SAFETY: a datagram fits in a buffer, which is kept with the handle until the request completes.
        let posted = unsafe {
            buffer.bytes(BUFFER)[..bytes.len()].copy_from_slice(&bytes);
            self.pair.post_with_queue_key(request, QUEUE_KEY)
        };
        match posted {
            Ok(()) => self.sending.push_back((buffer, handle)),
            Err(_) => self.free.push(buffer),
        }
        posted
    }

    fn pair_for(&mut self, table: &ConnectionTable, peer: Peer) -> Result<Pair, Fault> {
        let create = || Pair::new(&table.shared.queues, IBV_QPT_RC, table.shared.depths());
        self.unanswered
            .remove(&peer)
            .map_or_else(create, Ok)
            .map_err(self.device.cannot("create a queue pair"))
    }

    fn handle(&mut self, table: &mut ConnectionTable, datagram: &Datagram) -> Result<(), Fault> {
        let greeting = &datagram.greeting;
        let peer = datagram.greeting.rank;
        if datagram.is_answer {
            if table.awaits(greeting, &datagram.rest) {
                let pair = self.pair_for(table, peer)?;
                let established =
                    path::join(&pair, &datagram.from, datagram.pair, &table.attempts[&peer].address.secret);
                established
                    .map_err(self.device.cannot(&format!("connect to rank {peer} at {}", datagram.from)))?;
                table.open(greeting, pair, None)?;
            }
            return Ok(());
        }
        match table.judge(greeting, &datagram.rest) {
            Reception::Unauthenticated | Reception::Crossed => return Ok(()),
            Reception::Repeated => {}
            Reception::Accepted => {
                let pair = self.pair_for(table, peer)?;
                let established = path::join(&pair, &datagram.from, datagram.pair, &table.address.secret);
                established
                    .map_err(self.device.cannot(&format!("connect to rank {peer} at {}", datagram.from)))?;
                table.hand_over(greeting, false, (pair, None), |_| Ok(()))?;
            }
        }
        // If the answer does not get there, the connector says so.
        let _ =
            self.send(&datagram.from, true, table.connected[&peer].pair.number, |rest| table.answer(rest));
        Ok(())
    }
}

impl Method for Datagrams {
    fn address(&self) -> FabricAddress {
        path::address(&self.device, self.pair.number)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.pair.queues.descriptor()
    }

    fn attempt(&mut self, table: &mut ConnectionTable, peer: Peer) -> Result<(), Fault> {
        let pair = self.pair_for(table, peer)?;
        let attempt = &table.attempts[&peer];
        if let Err(error) =
            self.send(&attempt.address.fabric, false, pair.number, |rest| table.greeting_for(attempt, rest))
        {
            table.note_error(peer, error);
        }
        self.unanswered.insert(peer, pair);
        Ok(())
    }

    fn serve(&mut self, table: &mut ConnectionTable) -> Result<(), Fault> {
        let queues = self.pair.queues.clone();
        let mut batch = EMPTY_BATCH;
        queues.silence();
        queues.arm();
        // Connecting is slow, so the buffers are emptied before each request, or many at once would overrun them.
        let mut waiting = VecDeque::new();
        loop {
            let sent = queues.poll(Side::Send, &mut batch).len();
            self.free.extend(self.sending.drain(..sent).map(|(buffer, _)| buffer));
            let received = queues.poll(Side::Receive, &mut batch);
            for completion in received {
                if completion.status != IBV_WC_SUCCESS {
                    let status = self.device.describe_status(completion.status);
                    return Err(Fault::new(format!(
                        "{} takes no more connection requests: {status}",
                        self.device.port.device
                    )));
                }
                // SAFETY: the completion returns a buffer, and says how much of it is filled.
                let (datagram, buffer) = unsafe {
                    let mut buffer = Buffer::from_id(completion.wr_id);
                    (
                        buffer
                            .bytes(completion.byte_len as usize)
                            .get(ROUTING_HEADER..)
                            .and_then(Datagram::decode),
                        buffer,
                    )
                };
                self.pair.expect(buffer, BUFFER).map_err(self.device.cannot("post a receive"))?;
                waiting.extend(datagram.filter(|_| waiting.len() < table.shared.size as usize + RECEIVES));
            }
            if sent == 0 && received.is_empty() {
                let Some(datagram) = waiting.pop_front() else { return Ok(()) };
                self.handle(table, &datagram)?;
            }
        }
    }
}
