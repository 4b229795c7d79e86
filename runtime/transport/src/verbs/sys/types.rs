//! The structures and numbers of libibverbs and librdmacm that Weft uses. A test checks each against the headers.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

/// A field whose name starts with `_` stands for members that are not used. `_rest` marks a structure that only
/// the library allocates, of which this is the beginning.
macro_rules! structures {
    ($($name:ident { $($field:ident $(as $member:literal)?: $type:ty),* $(,)? })*) => {
        $(#[repr(C)]
        #[derive(Clone, Copy)]
        pub struct $name { $(pub $field: $type),* }

        impl Default for $name {
            fn default() -> $name {
                // SAFETY: it holds only numbers, raw pointers and optional functions.
                unsafe { std::mem::zeroed() }
            }
        })*

        /// Each structure's name and size, with each member's name, offset and size.
        #[cfg(test)]
        pub fn layouts() -> Vec<(&'static str, usize, Vec<(&'static str, usize, usize)>)> {
            vec![$((stringify!($name), size_of::<$name>(), vec![$((
                [$($member,)? stringify!($field)][0],
                std::mem::offset_of!($name, $field),
                size_of::<$type>(),
            )),*])),*]
        }
    };
}

macro_rules! numbers {
    ($($type:ty { $($name:ident = $value:expr),* $(,)? })*) => {
        $($(pub const $name: $type = $value;)*)*

        #[cfg(test)]
        pub const NUMBERS: &[(&str, i64)] = &[$($((stringify!($name), $name as i64)),*),*];
    };
}

type Pointer = *mut c_void;
type PollCq = unsafe extern "C" fn(*mut ibv_cq, c_int, *mut ibv_wc) -> c_int;
type NotifyCq = unsafe extern "C" fn(*mut ibv_cq, c_int) -> c_int;
type Post<Queue, Request> = unsafe extern "C" fn(*mut Queue, *mut Request, *mut *mut Request) -> c_int;

structures! {
    ibv_device { _ops: [Pointer; 2], _node_type: u32, transport_type: i32, name: [c_char; 64], _rest: () }
    ibv_context {
        device: *mut ibv_device,
        _before: [Pointer; 11],
        poll_cq as "ops.poll_cq": Option<PollCq>,
        req_notify_cq as "ops.req_notify_cq": Option<NotifyCq>,
        _between: [Pointer; 7],
        post_srq_recv as "ops.post_srq_recv": Option<Post<ibv_srq, ibv_recv_wr>>,
        _after: [Pointer; 4],
        post_send as "ops.post_send": Option<Post<ibv_qp, ibv_send_wr>>,
        post_recv as "ops.post_recv": Option<Post<ibv_qp, ibv_recv_wr>>,
        _last: [Pointer; 5],
        _commands: c_int,
        async_fd: c_int,
        _rest: (),
    }
    ibv_device_attr {
        _identity: [u64; 12], vendor_id: u32, _parts: [u32; 2], max_qp: u32, max_qp_wr: u32, _segments: [u32; 4],
        max_cqe: u32, _regions: [u32; 2], max_qp_rd_atom: u32, _atomics: [u32; 2], max_qp_init_rd_atom: u32,
        _reliable_datagrams: u32, atomic_cap: u32, _others: [u32; 11],
        max_srq: u32, max_srq_wr: u32, _keys: [u8; 7], phys_port_cnt: u8,
    }
    ibv_port_attr {
        state: u32, _max_mtu: u32, active_mtu: u32, gid_tbl_len: u32, _capabilities: u32, max_msg_sz: u32,
        _counters: [u32; 2], pkey_tbl_len: u16, lid: u16, _subnet: [u8; 7], active_width: u8, active_speed: u8, _physical: u8,
        link_layer: u8, flags: u8, _more: u16,
    }
    ibv_gid_entry { gid: [u8; 16], gid_index: u32, port_num: u32, gid_type: u32, _interface: u32, _align: [u64; 0] }
    ibv_pd { _rest: () }
    ibv_cq { _rest: () }
    ibv_srq { _rest: () }
    ibv_ah { _rest: () }
    ibv_comp_channel { _context: Pointer, fd: c_int, _rest: () }
    ibv_qp { _parents: [Pointer; 6], _handle: u32, qp_num: u32, _rest: () }
    ibv_mr { _parents: [Pointer; 2], _range: [usize; 2], _handle: u32, lkey: u32, rkey: u32 }
    ibv_sge { addr: u64, length: u32, lkey: u32 }
    ibv_wc {
        wr_id: u64, status: u32, _kind: u32, vendor_err: u32, byte_len: u32, _immediate: u32, qp_num: u32,
        _source: [u32; 4],
    }
    // For a port's event, the low half of the element is the port's number.
    ibv_async_event { element as "element.qp": *mut ibv_qp, event_type: u32 }
    ibv_recv_wr { wr_id: u64, _next: Pointer, sg_list: *mut ibv_sge, num_sge: c_int }
    ibv_send_wr {
        wr_id: u64, _next: Pointer, sg_list: *mut ibv_sge, num_sge: c_int, opcode: u32, send_flags: u32,
        _immediate: u32,
        // For a datagram these are the address handle, the queue pair and the queue key. For an atomic the second
        // and third are its first operand.
        remote_addr as "wr.rdma.remote_addr": u64,
        rkey as "wr.rdma.rkey": u32,
        remote_qkey as "wr.ud.remote_qkey": u32,
        swap as "wr.atomic.swap": u64,
        atomic_rkey as "wr.atomic.rkey": u32,
        _others: [u32; 15],
    }
    ibv_srq_init_attr {
        _context: Pointer, max_wr as "attr.max_wr": u32, max_sge as "attr.max_sge": u32, _limit: u32,
    }
    ibv_qp_cap { max_send_wr: u32, max_recv_wr: u32, max_send_sge: u32, max_recv_sge: u32, max_inline_data: u32 }
    ibv_qp_init_attr {
        _context: Pointer, send_cq: *mut ibv_cq, recv_cq: *mut ibv_cq, srq: *mut ibv_srq, cap: ibv_qp_cap,
        qp_type: u32, _signal_all: c_int,
    }
    ibv_global_route {
        dgid: [u8; 16], _flow: u32, sgid_index: u8, hop_limit: u8, traffic_class: u8, _align: [u64; 0],
    }
    ibv_ah_attr { grh: ibv_global_route, dlid: u16, sl: u8, _path: [u8; 2], is_global: u8, port_num: u8 }
    ibv_qp_attr {
        qp_state: u32, _current: u32, path_mtu: u32, _migration: u32, qkey: u32, rq_psn: u32, sq_psn: u32,
        dest_qp_num: u32, qp_access_flags: u32, _cap: ibv_qp_cap, ah_attr: ibv_ah_attr, _alternate: ibv_ah_attr,
        pkey_index: u16, _more: [u16; 2], max_rd_atomic: u8, max_dest_rd_atomic: u8, min_rnr_timer: u8, port_num: u8,
        timeout: u8, retry_cnt: u8, rnr_retry: u8, _others: [u32; 2],
    }
    rdma_event_channel { fd: c_int }
    rdma_cm_id {
        verbs: *mut ibv_context, _channel: Pointer, _context: Pointer, qp: *mut ibv_qp, _route: [u64; 39],
        _space: u32, port_num: u8, _rest: (),
    }
    rdma_conn_param {
        private_data: *const u8, private_data_len: u8, responder_resources: u8, initiator_depth: u8,
        _flow_control: u8, retry_count: u8, rnr_retry_count: u8, _queues: [u32; 2],
    }
    rdma_cm_event {
        id: *mut rdma_cm_id, _listener: Pointer, event: u32, status: c_int,
        conn as "param.conn": rdma_conn_param, _rest: (),
    }
}

numbers! {
    i32 {
        IBV_TRANSPORT_IB = 0, IBV_TRANSPORT_IWARP = 1,
        IBV_QP_STATE = 1, IBV_QP_ACCESS_FLAGS = 1 << 3, IBV_QP_PKEY_INDEX = 1 << 4, IBV_QP_PORT = 1 << 5,
        IBV_QP_QKEY = 1 << 6, IBV_QP_AV = 1 << 7, IBV_QP_PATH_MTU = 1 << 8, IBV_QP_TIMEOUT = 1 << 9,
        IBV_QP_RETRY_CNT = 1 << 10, IBV_QP_RNR_RETRY = 1 << 11, IBV_QP_RQ_PSN = 1 << 12,
        IBV_QP_MAX_QP_RD_ATOMIC = 1 << 13, IBV_QP_MIN_RNR_TIMER = 1 << 15, IBV_QP_SQ_PSN = 1 << 16,
        IBV_QP_MAX_DEST_RD_ATOMIC = 1 << 17, IBV_QP_DEST_QPN = 1 << 20,
        RDMA_OPTION_ID = 0, RDMA_OPTION_ID_TOS = 0, RDMA_OPTION_ID_ACK_TIMEOUT = 3,
    }
    u8 { IBV_LINK_LAYER_ETHERNET = 2, IBV_QPF_GRH_REQUIRED = 1 }
    u32 {
        IBV_PORT_ACTIVE = 4, IBV_GID_TYPE_ROCE_V2 = 2, IBV_QPT_RC = 2, IBV_QPT_UD = 4,
        IBV_QPS_INIT = 1, IBV_QPS_RTR = 2, IBV_QPS_RTS = 3, IBV_WC_SUCCESS = 0, IBV_WC_WR_FLUSH_ERR = 5,
        IBV_ACCESS_LOCAL_WRITE = 1, IBV_ACCESS_REMOTE_WRITE = 2, IBV_ACCESS_REMOTE_READ = 4,
        IBV_WR_RDMA_WRITE = 0, IBV_WR_SEND = 2, IBV_WR_RDMA_READ = 4, IBV_SEND_SIGNALED = 2, IBV_SEND_INLINE = 8,
        IBV_ACCESS_REMOTE_ATOMIC = 8, IBV_ATOMIC_HCA = 1, IBV_ATOMIC_GLOB = 2,
        IBV_WR_ATOMIC_CMP_AND_SWP = 5, IBV_WR_ATOMIC_FETCH_AND_ADD = 6,
        RDMA_PS_TCP = 0x106, RDMA_CM_EVENT_ADDR_RESOLVED = 0, RDMA_CM_EVENT_ROUTE_RESOLVED = 2,
        RDMA_CM_EVENT_CONNECT_REQUEST = 4, RDMA_CM_EVENT_REJECTED = 8, RDMA_CM_EVENT_ESTABLISHED = 9,
        RDMA_CM_EVENT_DISCONNECTED = 10,
        IBV_QPS_ERR = 6, IBV_SEND_SOLICITED = 4, IBV_ACCESS_RELAXED_ORDERING = 1 << 20,
        IBV_FORK_ENABLED = 1, IBV_FORK_UNNEEDED = 2,
        IBV_WC_RETRY_EXC_ERR = 12, IBV_WC_FATAL_ERR = 19, IBV_WC_RESP_TIMEOUT_ERR = 20,
        IBV_EVENT_CQ_ERR = 0, IBV_EVENT_QP_FATAL = 1, IBV_EVENT_QP_REQ_ERR = 2, IBV_EVENT_QP_ACCESS_ERR = 3,
        IBV_EVENT_DEVICE_FATAL = 8, IBV_EVENT_PORT_ACTIVE = 9, IBV_EVENT_PORT_ERR = 10, IBV_EVENT_SRQ_ERR = 14,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn every_structure_and_number_agrees_with_the_headers() {
        let mut claims: Vec<String> =
            NUMBERS.iter().map(|(name, value)| format!("{name} == {value}")).collect();
        for (name, size, members) in layouts() {
            if members.iter().all(|(member, ..)| *member != "_rest") {
                // Later releases add members at the end, which only newer functions than ours fill.
                let relation = if name == "ibv_port_attr" { ">=" } else { "==" };
                claims.push(format!("sizeof(struct {name}) {relation} {size}"));
            }
            for (member, offset, size) in members.iter().filter(|(member, ..)| !member.starts_with('_')) {
                claims.push(format!("offsetof(struct {name}, {member}) == {offset}"));
                claims.push(format!("sizeof(((struct {name} *)0)->{member}) == {size}"));
            }
        }
        let compile = ["-fsyntax-only", "-include", "rdma/rdma_cma.h", "-xc", "-"];
        let mut compiler = Command::new("cc").args(compile).stdin(Stdio::piped()).spawn().unwrap();
        for claim in claims {
            writeln!(compiler.stdin.as_ref().unwrap(), r#"_Static_assert({claim}, "{claim}");"#).unwrap();
        }
        assert!(
            compiler.wait().unwrap().success(),
            "the compiler, which needs librdmacm-dev, says why above"
        );
    }
}
