//! Connects without RDMA CM, on InfiniBand and RoCE.
//!
//! Each rank publishes a datagram queue pair through the launcher. A caller sends the number of a new reliable
//! pair to it until the callee answers with the number of its own, which is by then ready to receive.

use std::collections::{BTreeMap, VecDeque};
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use super::Method;
use super::card::{Address, Card, Greeting};
use super::desk::{Desk, Reception};
use crate::verbs::buffer::Buffer;
use crate::verbs::device::{ANY_ACCESS, Device, Memory, Remote};
use crate::verbs::packet::take;
use crate::verbs::port::Link;
use crate::verbs::queues::{EMPTY_BATCH, Pair, Queues, Request, Side};
use crate::verbs::sys::*;
use crate::{Fault, Peer};

const QUEUE_KEY: u32 = 0x7765_6674;
/// The device puts a routing header before each datagram.
const ROUTING_HEADER: usize = 40;
/// No datagram is longer than a packet, so none can overflow a buffer and so stop the queue pair.
const BUFFER: usize = ROUTING_HEADER + 4096;
const SENDS: usize = 16;
const RECEIVES: usize = 64;

/// A greeting, and then the rest: whether it answers a call, its sender's address, and its sender's reliable pair.
struct Datagram {
    greeting: Greeting,
    rest: Vec<u8>,
    is_answer: bool,
    from: Address,
    pair: u32,
}

impl Datagram {
    fn decode(mut bytes: &[u8]) -> Option<Datagram> {
        let bytes = &mut bytes;
        let (greeting, rest) = (Greeting::decode(bytes)?, bytes.to_vec());
        let ([kind], from, pair) = (take(bytes)?, Address::decode(bytes)?, u32::from_le_bytes(take(bytes)?));
        Some(Datagram { greeting, rest, is_answer: kind == 1, from, pair })
    }
}

pub struct Datagrams {
    /// Reliable pairs whose calls are not yet answered.
    calling: BTreeMap<Peer, Pair>,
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
        let (calling, sending) = Default::default();
        Ok(Datagrams { calling, pair, sending, free, _memory: memory, device: device.clone() })
    }

    fn path_to(&self, to: &Address) -> ibv_ah_attr {
        let (port, options) = (&self.device.port, &self.device.options);
        let in_other_subnet = port.gid().gid[..8] != to.gid[..8];
        let is_global =
            port.link == Link::Roce || port.state.flags & IBV_QPF_GRH_REQUIRED != 0 || in_other_subnet;
        let grh = ibv_global_route {
            dgid: to.gid,
            sgid_index: port.gid().gid_index as u8,
            hop_limit: u8::MAX,
            traffic_class: options.traffic_class,
            ..Default::default()
        };
        let (sl, is_global) = (options.service_level, is_global.into());
        ibv_ah_attr { grh, dlid: to.lid, sl, is_global, port_num: port.number, ..Default::default() }
    }

    /// With no buffer free the datagram is as good as lost, and the caller will repeat itself.
    fn send(
        &mut self,
        to: &Address,
        is_answer: bool,
        pair: u32,
        sign: impl Fn(&[u8]) -> Greeting,
    ) -> io::Result<()> {
        let (api, domain) = (self.device.api, self.device.domain.pointer());
        let rest = [&[is_answer.into()], &self.address().encode()[..], &pair.to_le_bytes()].concat();
        let bytes = [sign(&rest).encode(), rest].concat();
        // SAFETY: the domain is live.
        let handle =
            unsafe { Owned::new((api.ibv_create_ah)(domain, &mut self.path_to(to)), api.ibv_destroy_ah) }?;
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

    fn pair_for(&mut self, desk: &Desk, peer: Peer) -> Result<Pair, Fault> {
        let create = || Pair::new(&desk.shared.queues, IBV_QPT_RC, desk.shared.depths());
        self.calling.remove(&peer).map_or_else(create, Ok).map_err(self.device.cannot("create a queue pair"))
    }

    /// Both directions start at a packet number that comes from the callee's secret, which neither a stranger nor
    /// a stray packet of an earlier job has.
    fn join(&self, pair: &Pair, theirs: &Datagram, callee: &Card) -> io::Result<()> {
        let (start_depth, answer_depth) = self.device.read_depths();
        let first = u128::from_le_bytes(callee.secret.sign(b"first packet")) as u32 & 0xff_ffff;
        let step = |qp_state| ibv_qp_attr {
            qp_state,
            port_num: self.device.port.number,
            qp_access_flags: ANY_ACCESS,
            ah_attr: self.path_to(&theirs.from),
            path_mtu: self.address().mtu.min(theirs.from.mtu).into(),
            dest_qp_num: theirs.pair,
            rq_psn: first,
            sq_psn: first,
            max_dest_rd_atomic: answer_depth,
            max_rd_atomic: start_depth.min(theirs.from.reads),
            min_rnr_timer: 12,
            timeout: self.device.options.ack_timeout,
            retry_cnt: 7,
            rnr_retry: 7,
            ..Default::default()
        };
        pair.modify(step(IBV_QPS_INIT), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
        let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
        pair.modify(
            step(IBV_QPS_RTR),
            path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        )?;
        let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
        pair.modify(step(IBV_QPS_RTS), retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
    }

    fn handle(&mut self, desk: &mut Desk, datagram: &Datagram) -> Result<(), Fault> {
        let (greeting, peer) = (&datagram.greeting, datagram.greeting.rank);
        if datagram.is_answer {
            if desk.awaits(greeting, &datagram.rest) {
                let pair = self.pair_for(desk, peer)?;
                let joined = self.join(&pair, datagram, &desk.calls[&peer].card);
                joined
                    .map_err(self.device.cannot(&format!("connect to rank {peer} at {}", datagram.from)))?;
                desk.open(greeting, pair, None)?;
            }
            return Ok(());
        }
        match desk.judge(greeting, &datagram.rest) {
            Reception::Stranger | Reception::Crossed => return Ok(()),
            Reception::Repeated => {}
            Reception::Welcome => {
                let pair = self.pair_for(desk, peer)?;
                let joined = self.join(&pair, datagram, &desk.card);
                joined
                    .map_err(self.device.cannot(&format!("connect to rank {peer} at {}", datagram.from)))?;
                desk.hand_over(greeting, false, (pair, None), |_| Ok(()))?;
            }
        }
        // If the answer does not get there, the caller says so.
        let _ = self.send(&datagram.from, true, desk.connected[&peer].pair.number, |rest| desk.answer(rest));
        Ok(())
    }
}

impl Method for Datagrams {
    fn address(&self) -> Address {
        let (port, (_, reads)) = (&self.device.port, self.device.read_depths());
        let (lid, mtu) = (port.state.lid, port.state.active_mtu as u8);
        Address { gid: port.gid().gid, number: self.pair.number, lid, mtu, reads }
    }

    fn descriptor(&self) -> BorrowedFd<'_> {
        self.pair.queues.descriptor()
    }

    fn dial(&mut self, desk: &mut Desk, peer: Peer) -> Result<(), Fault> {
        let (pair, call) = (self.pair_for(desk, peer)?, &desk.calls[&peer]);
        if let Err(error) =
            self.send(&call.card.address, false, pair.number, |rest| desk.greeting_for(call, rest))
        {
            desk.note_setback(peer, error);
        }
        self.calling.insert(peer, pair);
        Ok(())
    }

    fn serve(&mut self, desk: &mut Desk) -> Result<(), Fault> {
        let (queues, mut batch) = (self.pair.queues.clone(), EMPTY_BATCH);
        queues.silence();
        queues.arm();
        // Connecting is slow, so the buffers are emptied before each call, or a crowd of callers would overrun them.
        let mut waiting = VecDeque::new();
        loop {
            let sent = queues.poll(Side::Send, &mut batch).len();
            self.free.extend(self.sending.drain(..sent).map(|(buffer, _)| buffer));
            let received = queues.poll(Side::Receive, &mut batch);
            for completion in received {
                if completion.status != IBV_WC_SUCCESS {
                    let status = self.device.describe_status(completion.status);
                    return Err(Fault::new(format!(
                        "{} takes no more calls: {status}",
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
                waiting.extend(datagram.filter(|_| waiting.len() < desk.shared.size as usize + RECEIVES));
            }
            if sent == 0 && received.is_empty() {
                let Some(datagram) = waiting.pop_front() else { return Ok(()) };
                self.handle(desk, &datagram)?;
            }
        }
    }
}
