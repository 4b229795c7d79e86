//! Addresses a peer and joins a queue pair to it without RDMA CM.

use std::io;

use weft_job::Secret;
use weft_job::packing::pack;

use super::address::{FabricAddress, Greeting};
use crate::verbs::device::Device;
use crate::verbs::port::Link;
use crate::verbs::queues::Pair;
use crate::verbs::sys::*;

/// Returns the address of this rank's queue pair `number`.
pub fn address(device: &Device, number: u32) -> FabricAddress {
    let port = &device.port;
    let (_, reads) = device.read_depths();
    FabricAddress { gid: port.gid().gid, number, lid: port.state.lid, mtu: device.mtu() as u8, reads }
}

/// Returns the path to a peer.
pub fn to(device: &Device, to: &FabricAddress) -> ibv_ah_attr {
    let port = &device.port;
    let options = &device.options;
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
    let sl = options.service_level;
    let is_global = is_global.into();
    ibv_ah_attr { grh, dlid: to.lid, sl, is_global, port_num: port.number, ..Default::default() }
}

/// Returns the number at which both directions of a connection start. It comes from the acceptor's secret, which an
/// unauthenticated peer lacks, and differs from that of any stray packet of an earlier connection or job.
pub fn first_packet(acceptor: &Secret, request: &Greeting) -> u32 {
    acceptor.digest(&pack(&("first packet", request.rank, request.generation))) as u32 & 0xff_ffff
}

/// Joins `pair` to the peer's.
pub fn join(pair: &Pair, theirs: &FabricAddress, their_pair: u32, first: u32) -> io::Result<()> {
    let device = &pair.queues.device;
    let (start_depth, answer_depth) = device.read_depths();
    let step = |qp_state| ibv_qp_attr {
        qp_state,
        port_num: device.port.number,
        pkey_index: device.port.partition().index,
        qp_access_flags: device.full_access(),
        ah_attr: to(device, theirs),
        path_mtu: address(device, 0).mtu.min(theirs.mtu).into(),
        dest_qp_num: their_pair,
        rq_psn: first,
        sq_psn: first,
        max_dest_rd_atomic: answer_depth,
        max_rd_atomic: start_depth.min(theirs.reads),
        min_rnr_timer: 12,
        timeout: device.options.ack_timeout,
        retry_cnt: 7,
        rnr_retry: 7,
        ..Default::default()
    };
    pair.modify(step(IBV_QPS_INIT), IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS)?;
    let path = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN;
    pair.modify(step(IBV_QPS_RTR), path | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER)?;
    let retries = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY;
    pair.modify(step(IBV_QPS_RTS), retries | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC)
}
