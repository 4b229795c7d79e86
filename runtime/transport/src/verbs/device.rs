//! Finding devices, and what an open one can do.

use std::io;
use std::sync::Arc;

use super::options::Options;
use super::port::{Link, Port};
use super::post_thread::PostThread;
use super::sys::*;
use crate::registration::explain_refusal;
use crate::{Atomics, Fault};

pub const ANY_ACCESS: u32 = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ;
/// The longest request, even where the device takes more. It keeps completions coming, which are a connection's sign
/// of life.
const LONGEST_PIECE: usize = 64 << 20;
/// The longest read on Soft-RoCE, which answers a read faster than a kernel takes packets in, and after each loss
/// sends all the rest again.
const SOFT_ROCE_READ: usize = 32 << 10;

/// Returns every port on this host that offers reliable connections, and the open devices.
pub fn survey(api: &Ibverbs) -> Result<(Vec<Port>, Vec<Owned<ibv_context>>), Fault> {
    let mut count = 0;
    // SAFETY: the list has `count` entries and is ours to free. It is null if the kernel has no RDMA.
    let list = unsafe { Owned::new((api.ibv_get_device_list)(&mut count), api.ibv_free_device_list) };
    let mut ports = Vec::new();
    let mut contexts = Vec::new();
    let mut refusal = None;
    for nth in 0..count as usize {
        let Ok(list) = &list else { break };
        // SAFETY: see above. An open device outlives the list.
        let (name, opened) = unsafe {
            let device = list.pointer().add(nth).read();
            (string((*device).name.as_ptr()), Owned::new((api.ibv_open_device)(device), api.ibv_close_device))
        };
        match opened.and_then(|context| Ok((ports_of(api, &context, &name)?, context))) {
            Ok((found, context)) => {
                ports.extend(found);
                contexts.push(context);
            }
            Err(error) => {
                refusal = Some(Fault::new(format!("cannot open {name}: {}", explain_refusal(&error))))
            }
        }
    }
    refusal.filter(|_| ports.is_empty()).map_or(Ok((ports, contexts)), Err)
}

fn ports_of(api: &Ibverbs, context: &Owned<ibv_context>, name: &str) -> io::Result<Vec<Port>> {
    let mut limits = ibv_device_attr::default();
    // SAFETY: the device is open, here and below, and each call fills only what it is given.
    let transport = unsafe {
        check((api.ibv_query_device)(context.pointer(), &mut limits))?;
        (*context.fields().device).transport_type
    };
    let mut ports = Vec::new();
    for number in 1..=limits.phys_port_cnt {
        let mut state = ibv_port_attr::default();
        // SAFETY: see above.
        check(unsafe { (api.ibv_query_port)(context.pointer(), number, &mut state) })?;
        let link = match transport {
            IBV_TRANSPORT_IWARP => Link::Iwarp,
            IBV_TRANSPORT_IB if state.link_layer == IBV_LINK_LAYER_ETHERNET => Link::Roce,
            IBV_TRANSPORT_IB => Link::Infiniband,
            _ => continue,
        };
        ports.push(Port { device: name.into(), number, link, limits, state, gids: Vec::new() });
    }
    let room = ports.iter().map(|port| port.state.gid_tbl_len as usize).sum();
    let mut table = vec![ibv_gid_entry::default(); room];
    // SAFETY: see above.
    let filled = unsafe {
        (api._ibv_query_gid_table)(context.pointer(), table.as_mut_ptr(), room, 0, size_of::<ibv_gid_entry>())
    };
    table.truncate(filled.max(0) as usize);
    for port in &mut ports {
        // A path has one byte for the index.
        port.gids.extend(table.iter().filter(|it| it.port_num == port.number.into() && it.gid_index < 256));
    }
    Ok(ports)
}

/// # Safety
/// `context` is an open device.
pub unsafe fn name_of(context: *mut ibv_context) -> String {
    // SAFETY: the caller's promise.
    unsafe { string((*(*context).device).name.as_ptr()) }
}

/// An open device, with the port that this rank uses.
pub struct Device {
    pub api: &'static Ibverbs,
    pub port: Port,
    pub options: Options,
    pub domain: Owned<ibv_pd>,
    /// A copy of the provider's table of functions, which are not symbols.
    pub provider: ibv_context,
    pub context: *mut ibv_context,
    pub post_thread: Option<PostThread>,
    /// The device's handle, or `None` when librdmacm has opened the device, which it then never closes.
    _opened: Option<Owned<ibv_context>>,
}

// SAFETY: libibverbs may be called from any thread.
unsafe impl Send for Device {}
// SAFETY: as above.
unsafe impl Sync for Device {}

impl Device {
    /// # Safety
    /// `context` is the port's open device, and either `opened` or librdmacm keeps it so.
    pub unsafe fn new(
        (context, opened): (*mut ibv_context, Option<Owned<ibv_context>>),
        port: Port,
        options: Options,
        is_restarted: bool,
    ) -> Result<Arc<Device>, Fault> {
        let api = Ibverbs::load()?;
        // SAFETY: the caller's promise.
        let (domain, provider) =
            unsafe { (Owned::new((api.ibv_alloc_pd)(context), api.ibv_dealloc_pd), *context) };
        let domain = domain.map_err(|error| refusal(&port, "create a protection domain", &error))?;
        let post_thread = (is_restarted && port.is_emulated()).then(PostThread::start).transpose();
        let post_thread = post_thread.map_err(|error| refusal(&port, "start a thread", &error))?;
        Ok(Arc::new(Device { api, port, options, domain, provider, context, post_thread, _opened: opened }))
    }

    /// Returns a function for `map_err` that names `action` and this device.
    pub fn cannot(&self, action: &str) -> impl Fn(io::Error) -> Fault {
        move |error| refusal(&self.port, action, &error)
    }

    /// How many reads the device keeps under way on one connection: those it starts, and those it answers.
    pub fn read_depths(&self) -> (u8, u8) {
        (self.port.limits.max_qp_init_rd_atom.min(16) as u8, self.port.limits.max_qp_rd_atom.min(16) as u8)
    }

    pub fn longest_read(&self) -> usize {
        let usual = if self.port.is_soft_roce() { SOFT_ROCE_READ } else { LONGEST_PIECE };
        self.options.read_size.unwrap_or(usual).min(self.port.state.max_msg_sz as usize)
    }

    /// Returns the length of the longest write or send. After a loss, Soft-RoCE can garble one that takes several
    /// packets: see tests/rdma/resend.c.
    pub fn longest_write(&self) -> usize {
        let usual = if self.port.is_soft_roce() { 128 << self.port.state.active_mtu } else { LONGEST_PIECE };
        self.options.write_size.unwrap_or(usual).min(self.port.state.max_msg_sz as usize)
    }

    /// Returns the atomics that can be used. They take a connection from a rank to itself, which iWARP does not make
    /// from one queue pair.
    pub fn atomics(&self) -> Atomics {
        match self.port.limits.atomic_cap {
            _ if self.port.link == Link::Iwarp => Atomics::None,
            IBV_ATOMIC_HCA => Atomics::AmongThemselves,
            IBV_ATOMIC_GLOB => Atomics::Coherent,
            _ => Atomics::None,
        }
    }

    /// Returns the access flags for everything that a peer can do with this device.
    pub fn full_access(&self) -> u32 {
        ANY_ACCESS | if self.atomics() == Atomics::None { 0 } else { IBV_ACCESS_REMOTE_ATOMIC }
    }

    /// Returns the access flags for memory that is read into. On iWARP the answer to a read arrives as a remote
    /// write.
    pub fn filling_access(&self) -> u32 {
        IBV_ACCESS_LOCAL_WRITE | if self.port.link == Link::Iwarp { IBV_ACCESS_REMOTE_WRITE } else { 0 }
    }

    pub fn describe_status(&self, status: u32) -> String {
        match status {
            IBV_WC_WR_FLUSH_ERR => "the connection was closed".into(),
            // SAFETY: it returns a constant string for any number.
            _ => unsafe { string((self.api.ibv_wc_status_str)(status)) },
        }
    }
}

fn refusal(port: &Port, action: &str, error: &io::Error) -> Fault {
    Fault::new(format!("cannot {action} on {}: {}", port.device, explain_refusal(error)))
}
