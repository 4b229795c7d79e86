//! Finding devices, and what an open one can do.

use std::io;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use weft_job::{Context, host_name};

use super::options::Options;
use super::port::{Link, Partition, Port};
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

/// The devices of this host.
pub struct DeviceList {
    api: &'static Ibverbs,
    list: Option<Owned<*mut ibv_device, ()>>,
    count: usize,
}

impl DeviceList {
    pub fn new() -> Result<DeviceList, Fault> {
        let api = Ibverbs::load()?;
        let mut count = 0;
        // SAFETY: the list has `count` entries and is ours to free. It is null if the kernel has no RDMA.
        let list =
            unsafe { Owned::new((api.ibv_get_device_list)(&mut count), api.ibv_free_device_list) }.ok();
        Ok(DeviceList { api, list, count: count as usize })
    }

    fn entries(&self) -> impl Iterator<Item = (String, *mut ibv_device)> {
        // SAFETY: the list has that many entries, which live as long as it does.
        let entry = |list: &Owned<*mut ibv_device, ()>, nth| unsafe {
            let device = list.pointer().add(nth).read();
            (string((*device).name.as_ptr()), device)
        };
        self.list.iter().flat_map(move |list| (0..self.count).map(move |nth| entry(list, nth)))
    }

    pub fn open(&self, name: &str) -> Result<Owned<ibv_context>, Fault> {
        let device = self.entries().find(|(found, _)| found == name).ok_or(io::ErrorKind::NotFound.into());
        // SAFETY: the entry is live, and an open device outlives the list.
        let open = |(_, device)| unsafe {
            Owned::new((self.api.ibv_open_device)(device), self.api.ibv_close_device)
        };
        device
            .and_then(open)
            .map_err(|error| Fault::new(format!("cannot open {name}: {}", explain_refusal(&error))))
    }

    /// Returns every port that offers reliable connections, and why a device could not be asked.
    pub fn survey(&self) -> (Vec<Port>, Option<Fault>) {
        let mut ports = Vec::new();
        let mut refusal = None;
        for (name, _) in self.entries() {
            match self.open(&name).and_then(|context| ports_of(self.api, &context, &name)) {
                Ok(found) => ports.extend(found),
                Err(fault) => refusal = Some(fault),
            }
        }
        (ports, refusal)
    }
}

fn ports_of(api: &Ibverbs, context: &Owned<ibv_context>, name: &str) -> Result<Vec<Port>, Fault> {
    let mut limits = ibv_device_attr::default();
    // SAFETY: the device is open, here and below, and each call fills only what it is given.
    let transport = unsafe {
        check((api.ibv_query_device)(context.pointer(), &mut limits)).cannot(&format!("query {name}"))?;
        (*context.fields().device).transport_type
    };
    let mut ports = Vec::new();
    for number in 1..=limits.phys_port_cnt {
        let mut state = ibv_port_attr::default();
        // SAFETY: see above.
        check(unsafe { (api.ibv_query_port)(context.pointer(), number, &mut state) })
            .cannot(&format!("query {name}:{number}"))?;
        let link = match transport {
            IBV_TRANSPORT_IWARP => Link::Iwarp,
            IBV_TRANSPORT_IB if state.link_layer == IBV_LINK_LAYER_ETHERNET => Link::Roce,
            IBV_TRANSPORT_IB => Link::Infiniband,
            _ => continue,
        };
        let key_at = |index: u16| {
            let mut key = 0;
            // SAFETY: see above.
            let status = unsafe { (api.ibv_query_pkey)(context.pointer(), number, index.into(), &mut key) };
            (status == 0).then_some(Partition { index, key: u16::from_be(key) })
        };
        let partitions = (0..state.pkey_tbl_len).map_while(key_at).filter(|it| it.number() != 0).collect();
        ports.push(Port { device: name.into(), number, link, limits, state, gids: Vec::new(), partitions });
    }
    let room = ports.iter().map(|port| port.state.gid_tbl_len as usize).sum();
    let mut table = vec![ibv_gid_entry::default(); room];
    // SAFETY: see above.
    let filled = unsafe {
        (api._ibv_query_gid_table)(context.pointer(), table.as_mut_ptr(), room, 0, size_of::<ibv_gid_entry>())
    };
    if filled < 0 && transport == IBV_TRANSPORT_IB {
        let error = io::Error::from_raw_os_error(-filled as i32);
        return Err(Fault::new(format!("cannot read the GID table of {name}: {error}")));
    }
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

/// What a device reports of itself.
pub enum Event {
    /// The port of this number has come up or gone down. With no number, all have.
    Port(Option<u8>, bool),
    /// The queue pair of this number has failed.
    Pair(u32),
    /// A queue that all connections share has failed.
    Queue,
    Other,
}

/// An open device, with one of its ports.
pub struct Device {
    pub api: &'static Ibverbs,
    pub port: Port,
    pub options: Arc<Options>,
    pub domain: Owned<ibv_pd>,
    /// A copy of the provider's table of functions, which are not symbols.
    pub provider: ibv_context,
    pub context: *mut ibv_context,
    pub post_thread: Option<PostThread>,
    /// A descriptor that is readable when the device has an event.
    pub events: BorrowedFd<'static>,
    is_up: AtomicBool,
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
        options: Arc<Options>,
        is_restarted: bool,
    ) -> Result<Arc<Device>, Fault> {
        let api = Ibverbs::load()?;
        // SAFETY: the caller's promise.
        let (domain, provider, events) = unsafe {
            let domain = Owned::new((api.ibv_alloc_pd)(context), api.ibv_dealloc_pd);
            (domain, *context, without_blocking((*context).async_fd))
        };
        let domain = domain.map_err(|error| refusal(&port, "create a protection domain", &error))?;
        let events = events.map_err(|error| refusal(&port, "watch for events", &error))?;
        let post_thread = (is_restarted && port.is_emulated()).then(PostThread::start).transpose();
        let post_thread = post_thread.map_err(|error| refusal(&port, "start a thread", &error))?;
        let is_up = true.into();
        Ok(Arc::new(Device {
            api,
            port,
            options,
            domain,
            provider,
            context,
            post_thread,
            events,
            is_up,
            _opened: opened,
        }))
    }

    pub fn is_up(&self) -> bool {
        self.is_up.load(Relaxed)
    }

    pub fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Relaxed);
    }

    /// Takes the next event, with the library's words for it.
    pub fn next_event(&self) -> Option<(Event, String)> {
        let mut event = ibv_async_event::default();
        // SAFETY: the device is open, and what an event names is live until it is acknowledged.
        unsafe {
            check((self.api.ibv_get_async_event)(self.context, &mut event)).ok()?;
            let kind = match event.event_type {
                kind @ (IBV_EVENT_PORT_ACTIVE | IBV_EVENT_PORT_ERR) => {
                    let number = (&raw const event).cast::<i32>().read();
                    Event::Port(Some(number as u8), kind == IBV_EVENT_PORT_ACTIVE)
                }
                IBV_EVENT_DEVICE_FATAL => Event::Port(None, false),
                IBV_EVENT_QP_FATAL | IBV_EVENT_QP_REQ_ERR | IBV_EVENT_QP_ACCESS_ERR => {
                    Event::Pair((*event.element).qp_num)
                }
                IBV_EVENT_CQ_ERR | IBV_EVENT_SRQ_ERR => Event::Queue,
                _ => Event::Other,
            };
            let words = string((self.api.ibv_event_type_str)(event.event_type));
            (self.api.ibv_ack_async_event)(&mut event);
            Some((kind, words))
        }
    }

    /// Returns the fault of a device that can no longer be trusted.
    #[cold]
    pub fn broken(&self, sign: &str) -> Fault {
        let (device, host) = (&self.port.device, host_name());
        Fault::new(format!("{device} on {host} has failed: {sign}; see `dmesg` there"))
    }

    /// Returns the MTU that connections may use, as a code of verbs.
    pub fn mtu(&self) -> u32 {
        self.port.state.active_mtu.min(self.options.mtu)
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
        let usual = if self.port.is_soft_roce() { 128 << self.mtu() } else { LONGEST_PIECE };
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

    /// Returns the device's account of a failed request.
    pub fn describe(&self, completion: &ibv_wc) -> String {
        if completion.status == IBV_WC_WR_FLUSH_ERR {
            return "the connection was closed".into();
        }
        // SAFETY: it returns a constant string for any number.
        let status = unsafe { string((self.api.ibv_wc_status_str)(completion.status)) };
        match completion.vendor_err {
            0 => status,
            syndrome => format!("{status} (vendor error {syndrome:#x})"),
        }
    }
}

fn refusal(port: &Port, action: &str, error: &io::Error) -> Fault {
    Fault::new(format!("cannot {action} on {}: {}", port.device, explain_refusal(error)))
}
