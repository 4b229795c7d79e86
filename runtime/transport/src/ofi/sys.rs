//! libfabric's types and constants, under their C names. A test checks them against its headers.
//!
//! A structure that only the library allocates is declared up to the last field that is used here.
#![allow(non_camel_case_types)]

use std::ffi::{c_char, c_int, c_void};

type Unused = *mut c_void;
type Out<T> = *mut *mut T;
pub type Context = *mut c_void;

/// The union that names a GPU, with CUDA's member.
#[repr(C, align(8))]
pub struct GpuNumber(pub c_int);

/// An option that came after the headers that the test has. Older providers refuse it.
pub const FI_OPT_MAX_MSG_SIZE: c_int = 12;

macro_rules! declare {
    (
        $(const $constant:ident: $kind:ty = $value:expr;)*
        $(#[$extent:ident] struct $name:ident { $($field:ident: $type:ty),* $(,)? })*
    ) => {
        $(pub const $constant: $kind = $value;)*
        $(#[repr(C)] pub struct $name { $(pub $field: $type),* })*

        /// C expressions that hold if these declarations are right.
        #[cfg(test)]
        fn claims() -> Vec<String> {
            let mut claims = vec![$(format!("{} == {}ull", stringify!($constant), $constant)),*];
            $(
                let name = stringify!($name);
                let relation = if stringify!($extent) == "whole" { "==" } else { ">=" };
                claims.push(format!("sizeof(struct {name}) {relation} {}", size_of::<$name>()));
                $(
                    let field = stringify!($field).trim_start_matches("r#");
                    claims.push(format!("offsetof(struct {name}, {field}) == {}", std::mem::offset_of!($name, $field)));
                    claims.push(format!("sizeof(((struct {name} *)0)->{field}) == {}", size_of::<$type>()));
                )*
            )*
            claims
        }
    };
}

declare! {
    const FI_MSG: u64 = 1 << 1;
    const FI_RMA: u64 = 1 << 2;
    const FI_ATOMIC: u64 = 1 << 4;
    const FI_READ: u64 = 1 << 8;
    const FI_WRITE: u64 = 1 << 9;
    const FI_RECV: u64 = 1 << 10;
    const FI_SEND: u64 = 1 << 11;
    const FI_REMOTE_READ: u64 = 1 << 12;
    const FI_REMOTE_WRITE: u64 = 1 << 13;
    const FI_COMPLETION: u64 = 1 << 24;
    const FI_DELIVERY_COMPLETE: u64 = 1 << 28;
    const FI_HMEM: u64 = 1 << 47;
    const FI_CONTEXT: u64 = 1 << 59;
    const FI_CONTEXT2: u64 = 1 << 52;
    const FI_ADDR_UNSPEC: u64 = u64::MAX;
    const FI_MR_LOCAL: c_int = 1 << 2;
    const FI_MR_VIRT_ADDR: c_int = 1 << 4;
    const FI_MR_ALLOCATED: c_int = 1 << 5;
    const FI_MR_PROV_KEY: c_int = 1 << 6;
    const FI_MR_ENDPOINT: c_int = 1 << 9;
    const FI_MR_HMEM: c_int = 1 << 10;
    const FI_HMEM_CUDA: c_int = 1;
    const FI_OPT_ENDPOINT: c_int = 0;
    const FI_OPT_FI_HMEM_P2P: c_int = 8;
    const FI_HMEM_P2P_REQUIRED: c_int = 1;
    const FI_SOCKADDR_IN: u32 = 2;
    const FI_SOCKADDR_IN6: u32 = 3;
    const FI_BUS_PCI: c_int = 1;
    const FI_LINK_DOWN: c_int = 1;
    const FI_PROGRESS_AUTO: c_int = 1;
    const FI_EP_RDM: c_int = 3;
    const FI_THREAD_DOMAIN: c_int = 3;
    const FI_RM_ENABLED: c_int = 2;
    const FI_CQ_FORMAT_MSG: c_int = 2;
    const FI_WAIT_NONE: c_int = 0;
    const FI_WAIT_FD: c_int = 3;
    const FI_GETWAIT: c_int = 5;
    const FI_ENABLE: c_int = 6;
    const FI_UINT64: c_int = 7;
    const FI_SUM: c_int = 2;
    const FI_CSWAP: c_int = 12;
    const FI_EAGAIN: isize = 11;
    const FI_EOPNOTSUPP: isize = 95;
    const FI_EAVAIL: isize = 259;
    const FI_ENOKEY: isize = 266;

    #[whole] struct fi_context2 { internal: [usize; 8] }
    #[partial] struct fi_info {
        next: *mut fi_info, caps: u64, mode: u64, addr_format: u32, src_addrlen: usize, dest_addrlen: usize,
        src_addr: *const u8, dest_addr: Unused, handle: Unused, tx_attr: *mut fi_tx_attr, rx_attr: *mut fi_rx_attr,
        ep_attr: *mut fi_ep_attr, domain_attr: *mut fi_domain_attr, fabric_attr: *mut fi_fabric_attr,
        nic: *const fid_nic,
    }
    #[partial] struct fid_nic {
        fid: fid, device_attr: Unused, bus_attr: *const fi_bus_attr, link_attr: *const fi_link_attr,
    }
    #[whole] struct fi_pci_attr { domain_id: u16, bus_id: u8, device_id: u8, function_id: u8 }
    #[partial] struct fi_bus_attr { bus_type: c_int, attr: fi_pci_attr }
    #[partial] struct fi_link_attr {
        address: Unused, mtu: usize, speed: usize, state: c_int, network_type: *const c_char,
    }
    #[partial] struct fi_tx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, inject_size: usize, size: usize,
    }
    #[partial] struct fi_rx_attr {
        caps: u64, mode: u64, op_flags: u64, msg_order: u64, comp_order: u64, total_buffered_recv: usize, size: usize,
    }
    #[partial] struct fi_ep_attr { r#type: c_int, protocol: u32, protocol_version: u32, max_msg_size: usize }
    #[partial] struct fi_domain_attr {
        domain: Unused, name: *mut c_char, threading: c_int, control_progress: c_int, data_progress: c_int,
        resource_mgmt: c_int, av_type: c_int, mr_mode: c_int, mr_key_size: usize,
    }
    #[partial] struct fi_fabric_attr { fabric: Unused, name: *mut c_char, prov_name: *mut c_char }
    #[whole] struct fi_av_attr {
        r#type: c_int, rx_ctx_bits: c_int, count: usize, ep_per_node: usize, name: usize, map_addr: usize, flags: u64,
    }
    #[whole] struct fi_cq_attr {
        size: usize, flags: u64, format: c_int, wait_obj: c_int, signaling_vector: c_int, wait_cond: c_int,
        wait_set: usize,
    }
    #[partial] struct fi_mr_attr {
        mr_iov: *const libc::iovec, iov_count: usize, access: u64, offset: u64, requested_key: u64, context: usize,
        auth_key_size: usize, auth_key: usize, iface: c_int, device: GpuNumber,
    }
    #[whole] struct fi_cq_msg_entry { op_context: usize, flags: u64, len: usize }
    #[whole] struct fi_rma_iov { addr: u64, len: usize, key: u64 }
    #[whole] struct fi_msg_rma {
        msg_iov: *const libc::iovec, desc: *mut *mut c_void, iov_count: usize, addr: u64, rma_iov: *const fi_rma_iov,
        rma_iov_count: usize, context: Context, data: u64,
    }
    // Later releases add a field, which they fill only for a caller that asked for their interface.
    #[partial] struct fi_cq_err_entry {
        op_context: usize, flags: u64, len: usize, buf: usize, data: u64, tag: u64, olen: usize, err: c_int,
        prov_errno: c_int, err_data: usize, err_data_size: usize,
    }

    #[whole] struct fid { fclass: usize, context: Unused, ops: *const fi_ops }
    #[partial] struct fid_fabric { fid: fid, ops: *const fi_ops_fabric }
    #[partial] struct fid_domain { fid: fid, ops: *const fi_ops_domain, mr: *const fi_ops_mr }
    #[partial] struct fid_av { fid: fid, ops: *const fi_ops_av }
    #[partial] struct fid_cq { fid: fid, ops: *const fi_ops_cq }
    #[partial] struct fid_mr { fid: fid, mem_desc: *mut c_void, key: u64 }
    #[partial] struct fid_ep {
        fid: fid, ops: *const fi_ops_ep, cm: *const fi_ops_cm, msg: *const fi_ops_msg, rma: *const fi_ops_rma,
        tagged: Unused, atomic: *const fi_ops_atomic,
    }

    #[partial] struct fi_ops {
        size: usize,
        close: unsafe extern "C" fn(*mut fid) -> c_int,
        bind: unsafe extern "C" fn(*mut fid, *mut fid, u64) -> c_int,
        control: unsafe extern "C" fn(*mut fid, c_int, *mut c_void) -> c_int,
    }
    #[partial] struct fi_ops_fabric {
        size: usize,
        domain: unsafe extern "C" fn(*mut fid_fabric, *mut fi_info, Out<fid_domain>, Context) -> c_int,
        passive_ep: Unused, eq_open: Unused, wait_open: Unused,
        trywait: unsafe extern "C" fn(*mut fid_fabric, Out<fid>, c_int) -> c_int,
    }
    #[partial] struct fi_ops_domain {
        size: usize,
        av_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_av_attr, Out<fid_av>, Context) -> c_int,
        cq_open: unsafe extern "C" fn(*mut fid_domain, *mut fi_cq_attr, Out<fid_cq>, Context) -> c_int,
        endpoint: unsafe extern "C" fn(*mut fid_domain, *mut fi_info, Out<fid_ep>, Context) -> c_int,
    }
    #[partial] struct fi_ops_ep {
        size: usize, cancel: Unused,
        getopt: unsafe extern "C" fn(*mut fid, c_int, c_int, *mut usize, *mut usize) -> c_int,
        setopt: unsafe extern "C" fn(*mut fid, c_int, c_int, *const c_int, usize) -> c_int,
    }
    #[partial] struct fi_ops_mr {
        size: usize,
        reg: unsafe extern "C" fn(*mut fid, *const u8, usize, u64, u64, u64, u64, Out<fid_mr>, Context) -> c_int,
        regv: Unused,
        regattr: unsafe extern "C" fn(*mut fid, *const fi_mr_attr, u64, Out<fid_mr>) -> c_int,
    }
    #[partial] struct fi_ops_av {
        size: usize,
        insert: unsafe extern "C" fn(*mut fid_av, *const u8, usize, *mut u64, u64, Context) -> c_int,
    }
    #[partial] struct fi_ops_cq {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_msg_entry, usize) -> isize,
        readfrom: Unused,
        readerr: unsafe extern "C" fn(*mut fid_cq, *mut fi_cq_err_entry, u64) -> isize,
        sread: Unused, sreadfrom: Unused, signal: Unused,
        strerror: Option<unsafe extern "C" fn(*mut fid_cq, c_int, usize, *mut c_char, usize) -> *const c_char>,
    }
    #[partial] struct fi_ops_cm {
        size: usize,
        setname: Unused,
        getname: unsafe extern "C" fn(*mut fid, *mut u8, *mut usize) -> c_int,
    }
    #[partial] struct fi_ops_msg {
        size: usize,
        recv: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, *mut c_void, u64, Context) -> isize,
        recvv: Unused, recvmsg: Unused,
        send: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, *mut c_void, u64, Context) -> isize,
        sendv: Unused, sendmsg: Unused,
        inject: unsafe extern "C" fn(*mut fid_ep, *const u8, usize, u64) -> isize,
    }
    #[partial] struct fi_ops_rma {
        size: usize,
        read: unsafe extern "C" fn(*mut fid_ep, *mut u8, usize, *mut c_void, u64, u64, u64, Context) -> isize,
        readv: Unused, readmsg: Unused, write: Unused, writev: Unused,
        writemsg: unsafe extern "C" fn(*mut fid_ep, *const fi_msg_rma, u64) -> isize,
    }
    #[partial] struct fi_ops_atomic {
        size: usize, write: Unused, writev: Unused, writemsg: Unused, inject: Unused,
        readwrite: unsafe extern "C" fn(
            *mut fid_ep, *const u64, usize, *mut c_void, *mut u64, *mut c_void, u64, u64, u64, c_int, c_int, Context,
        ) -> isize,
        readwritev: Unused, readwritemsg: Unused,
        compwrite: unsafe extern "C" fn(
            *mut fid_ep, *const u64, usize, *mut c_void, *const u64, *mut c_void, *mut u64, *mut c_void,
            u64, u64, u64, c_int, c_int, Context,
        ) -> isize,
        compwritev: Unused, compwritemsg: Unused, writevalid: Unused,
        readwritevalid: unsafe extern "C" fn(*mut fid_ep, c_int, c_int, *mut usize) -> c_int,
        compwritevalid: unsafe extern "C" fn(*mut fid_ep, c_int, c_int, *mut usize) -> c_int,
    }
}

/// A structure that the caller fills. All of them hold only numbers, so they can start as zeros.
pub trait Zeroed: Sized {
    fn zeroed() -> Self {
        // SAFETY: zero is a valid number.
        unsafe { std::mem::zeroed() }
    }
}

impl Zeroed for fi_av_attr {}
impl Zeroed for fi_cq_attr {}
impl Zeroed for fi_cq_msg_entry {}
impl Zeroed for fi_cq_err_entry {}
impl Zeroed for fi_context2 {}
impl Zeroed for fi_mr_attr {}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    #[test]
    fn the_declarations_agree_with_the_installed_headers() {
        let headers = ["fi_atomic", "fi_cm", "fi_domain", "fi_endpoint", "fi_errno", "fi_rma"];
        let mut source: String = headers.map(|name| format!("#include <rdma/{name}.h>\n")).concat();
        source.extend(super::claims().iter().map(|claim| format!("_Static_assert({claim}, \"{claim}\");\n")));
        let mut compiler = Command::new("cc");
        let mut compiler =
            compiler.args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
        compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
        assert!(compiler.wait().unwrap().success(), "this test needs libfabric-dev");
    }
}
