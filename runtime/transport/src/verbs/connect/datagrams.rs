//! Connects without RDMA CM, on InfiniBand and RoCE.
//!
//! Each rank publishes a datagram queue pair through the launcher. A connector sends the number of a new reliable
//! pair to it until the acceptor answers with the number of its own, which is by then ready to receive.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use weft_job::Secret;
use weft_job::packing::{pack, take, unpack};

use super::address::{FabricAddress, Greeting, Signed};
use super::method::{Callee, Handle, Method, Origin, Setback, Signal};
use super::path;
use crate::Fault;
use crate::verbs::buffer::Buffer;
use crate::verbs::connection::Endpoint;
use crate::verbs::memory::{Memory, Remote};
use crate::verbs::queues::{Arming, EMPTY_BATCH, Pair, Queues, Request, Side};
use crate::verbs::rails::Rails;
use crate::verbs::sys::*;

const QUEUE_KEY: u32 = 0x7765_6674;
/// The length of the routing header that the device puts before each datagram.
const ROUTING_HEADER: usize = 40;
/// The length of a buffer. No datagram is longer than a packet, so none can overflow one and so stop the queue pair.
const BUFFER: usize = ROUTING_HEADER + 4096;
const SENDS: usize = 16;
const RECEIVES: usize = 64;
/// The most signals that wait. Beyond that a datagram is as good as lost.
const MOST_SIGNALS: usize = 4096;

pub fn pinned_by_a_port() -> usize {
    (SENDS + RECEIVES) * Buffer::stride(BUFFER)
}

/// Reads a signed greeting, and then the rest: its sender's address and its sender's reliable pair.
fn decode(mut bytes: &[u8]) -> Option<Signal> {
    let signed = take(&mut bytes)?;
    let (address, pair) = unpack(bytes)?;
    Some(Signal::Heard {
        signed,
        rest: bytes.to_vec(),
        origin: Origin { address, pair, ..Origin::default() },
    })
}

pub struct Datagrams {
    /// The reliable pairs whose requests are not yet answered.
    unanswered: BTreeMap<Callee, Pair>,
    pair: Pair,
    /// The datagrams that are under way. A request has its callee.
    sending: VecDeque<(Buffer, Owned<ibv_ah>, Option<Callee>)>,
    signals: VecDeque<Signal>,
    free: Vec<Buffer>,
    _memory: Memory,
    /// What the reliable pairs are made with.
    queues: Arc<Queues>,
    depths: (u32, u32),
}

impl Datagrams {
    pub fn new(rails: &Rails, rail: usize) -> io::Result<Datagrams> {
        let device = &rails.devices[rail];
        let (memory, mut free) = Buffer::allocate(std::slice::from_ref(device), SENDS + RECEIVES, BUFFER)?;
        let depths = (SENDS as u32, RECEIVES as u32);
        let pair = Pair::new(&Queues::new(device, depths.0, depths.1, false)?, IBV_QPT_UD, depths)?;
        let step = |qp_state| ibv_qp_attr {
            qp_state,
            qkey: QUEUE_KEY,
            port_num: device.port.number,
            pkey_index: device.port.partition().index,
            ..Default::default()
        };
        pair.modify(step(IBV_QPS_INIT), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_QKEY)?;
        free.drain(SENDS..).try_for_each(|buffer| pair.expect(buffer, 0, BUFFER))?;
        pair.modify(step(IBV_QPS_RTR), 0)?;
        pair.modify(step(IBV_QPS_RTS), IBV_QP_SQ_PSN)?;
        pair.queues.arm(Arming::Any);
        let (unanswered, sending, signals) = Default::default();
        let (queues, depths) = (rails.queues[rail].clone(), rails.depths());
        Ok(Datagrams { unanswered, pair, sending, signals, free, _memory: memory, queues, depths })
    }

    /// Sends one datagram. With no buffer free it is as good as lost, and the connector will repeat its request.
    fn send(
        &mut self,
        (to, callee): (&FabricAddress, Option<Callee>),
        pair: u32,
        greeting: Greeting,
        secret: &Secret,
    ) -> io::Result<()> {
        let device = &self.queues.device;
        let rest = pack(&(self.address(), pair));
        let bytes = [pack(&Signed::new(greeting, secret, &rest)), rest].concat();
        // SAFETY: the domain is live.
        let handle = unsafe {
            let handle = (device.api.ibv_create_ah)(device.domain.pointer(), &mut path::to(device, to));
            Owned::new(handle, device.api.ibv_destroy_ah)
        }?;
        if self.free.is_empty() {
            // The next signal meets the same fault.
            let _ = self.reap();
        }
        let Some(mut buffer) = self.free.pop() else { return Ok(()) };
        let remote = Remote { address: handle.pointer().expose_provenance() as u64, key: to.number };
        let request = Request::new(IBV_WR_SEND, buffer.segment(0, bytes.len()), remote);
        // SAFETY: a datagram fits in a buffer, which is kept with the handle until the request completes.
        let posted = unsafe {
            buffer.bytes(BUFFER)[..bytes.len()].copy_from_slice(&bytes);
            self.pair.post_with_queue_key(request, QUEUE_KEY)
        };
        match posted {
            Ok(()) => self.sending.push_back((buffer, handle, callee)),
            Err(_) => self.free.push(buffer),
        }
        posted
    }

    /// Takes the completions of sends. A batch has room for all.
    fn reap(&mut self) -> Result<(), Fault> {
        let mut batch = EMPTY_BATCH;
        for completion in self.pair.queues.poll(Side::Send, &mut batch)? {
            let Some((buffer, _, callee)) = self.sending.pop_front() else { break };
            self.free.push(buffer);
            if completion.status != IBV_WC_SUCCESS {
                let setback = Setback::Path(self.queues.device.describe(completion));
                self.signals.extend(callee.map(|callee| Signal::Failed(callee, setback)));
                // A failed send stops a datagram pair's sending until it is told to go on.
                let _ = self.pair.modify(ibv_qp_attr { qp_state: IBV_QPS_RTS, ..Default::default() }, 0);
            }
        }
        Ok(())
    }

    /// Empties the receive buffers.
    fn receive(&mut self) -> Result<(), Fault> {
        let device = &self.queues.device;
        let mut batch = EMPTY_BATCH;
        for _ in 0..=RECEIVES / batch.len() {
            let received = self.pair.queues.poll(Side::Receive, &mut batch)?;
            for completion in received {
                if completion.status != IBV_WC_SUCCESS {
                    let status = device.describe(completion);
                    return Err(device.broken(&format!("it takes no more connection requests: {status}")));
                }
                // SAFETY: the completion returns a buffer, and says how much of it is filled.
                let (signal, buffer) = unsafe {
                    let mut buffer = Buffer::from_id(completion.wr_id);
                    (
                        buffer.bytes(completion.byte_len as usize).get(ROUTING_HEADER..).and_then(decode),
                        buffer,
                    )
                };
                self.pair.expect(buffer, 0, BUFFER).map_err(device.cannot("post a receive"))?;
                self.signals.extend(signal.filter(|_| self.signals.len() < MOST_SIGNALS));
            }
            if received.is_empty() {
                break;
            }
        }
        Ok(())
    }

    fn create_pair(&self) -> Result<Pair, Setback> {
        Pair::new(&self.queues, IBV_QPT_RC, self.depths).map_err(Setback::no_pair(&self.queues.device))
    }
}

/// On RoCE the kernel resolves the neighbour here, so one lost ARP packet makes this fail.
fn join(pair: &Pair, origin: &Origin, first: u32) -> Result<(), Setback> {
    let joined = path::join(pair, &origin.address, origin.pair, first);
    joined.map_err(|error| Setback::Path(format!("cannot join a queue pair to it: {error}")))
}

impl Method for Datagrams {
    fn address(&self) -> FabricAddress {
        path::address(&self.queues.device, self.pair.number)
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.pair.queues.descriptor()
    }

    /// Connecting is slow, so the buffers are emptied before each signal, or many at once would overrun them.
    fn next_signal(&mut self) -> Result<Option<Signal>, Fault> {
        if self.signals.is_empty() {
            self.pair.queues.silence();
            self.pair.queues.arm(Arming::Any);
        }
        self.reap()?;
        self.receive()?;
        Ok(self.signals.pop_front())
    }

    fn call(
        &mut self,
        callee: Callee,
        to: &FabricAddress,
        request: Greeting,
        secret: &Secret,
    ) -> Result<(), Setback> {
        let pair = self.unanswered.remove(&callee).map_or_else(|| self.create_pair(), Ok)?;
        let sent = self.send((to, Some(callee)), pair.number, request, secret);
        self.unanswered.insert(callee, pair);
        sent.map_err(Setback::path)
    }

    fn cancel(&mut self, callee: Callee) {
        self.unanswered.remove(&callee);
    }

    fn complete(&mut self, callee: Callee, answer: &Origin, first: u32) -> Result<Endpoint, Setback> {
        let pair = self.unanswered.remove(&callee).ok_or_else(|| Setback::path("the call has lapsed"))?;
        // The acceptor is joined to this pair, so the repeated request must name it again.
        if let Err(setback) = join(&pair, answer, first) {
            self.unanswered.insert(callee, pair);
            return Err(setback);
        }
        Ok(Endpoint { pair, id: None })
    }

    fn prepare(&mut self, request: &mut Origin, first: u32) -> Result<Endpoint, Setback> {
        let pair = self.create_pair()?;
        join(&pair, request, first).map(|()| Endpoint { pair, id: None })
    }

    fn accept(
        &mut self,
        request: &Origin,
        handle: Handle,
        answer: Greeting,
        secret: &Secret,
    ) -> io::Result<()> {
        // If the answer does not get there, the connector asks again.
        let _ = self.send((&request.address, None), handle.pair, answer, secret);
        Ok(())
    }

    fn refuse(&mut self, request: Origin, answer: Option<(Greeting, &Secret)>) {
        if let Some((answer, secret)) = answer {
            let _ = self.send((&request.address, None), 0, answer, secret);
        }
    }
}
