//! Completion queues and queue pairs.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::BorrowedFd;
use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::AtomicPtr;

use super::buffer::Buffer;
use super::device::Device;
use super::memory::Remote;
use super::sys::*;
use crate::Fault;

pub type Batch = [MaybeUninit<ibv_wc>; 16];
pub const EMPTY_BATCH: Batch = [MaybeUninit::uninit(); 16];

/// The inline sizes that are tried in turn, since devices do not say how much they take. The first fills a 256-byte
/// request.
const INLINE_SIZES: [u32; 4] = [220, 96, 48, 0];

fn provided<F>(function: Option<F>) -> io::Result<F> {
    function.ok_or_else(|| io::ErrorKind::Unsupported.into())
}

#[derive(Clone, Copy)]
pub enum Side {
    Send,
    Receive,
}

#[derive(Clone, Copy)]
pub enum Arming {
    Any = 0,
    /// A failure, or the arrival of a packet that its sender has marked.
    Solicited = 1,
}

/// What a set of queue pairs shares: a completion queue for each side, and perhaps a receive queue.
pub struct Queues {
    shared: Option<Owned<ibv_srq>>,
    completions: [Owned<ibv_cq>; 2],
    channel: Owned<ibv_comp_channel>,
    descriptor: BorrowedFd<'static>,
    pub device: Arc<Device>,
}

impl Queues {
    pub fn new(device: &Arc<Device>, sends: u32, receives: u32, shared: bool) -> io::Result<Arc<Queues>> {
        let api = device.api;
        let context = device.context;
        // SAFETY: the device is open, and the fields of `Queues` are dropped in the order that it requires.
        unsafe {
            let channel = Owned::new((api.ibv_create_comp_channel)(context), api.ibv_destroy_comp_channel)?;
            let descriptor = without_blocking(channel.fields().fd)?;
            let create = |entries| {
                Owned::new(
                    (api.ibv_create_cq)(context, entries, null_mut(), channel.pointer(), 0),
                    api.ibv_destroy_cq,
                )
            };
            let completions = [create(sends)?, create(receives)?];
            let mut shape = ibv_srq_init_attr { max_wr: receives, max_sge: 1, ..Default::default() };
            let create =
                || Owned::new((api.ibv_create_srq)(device.domain.pointer(), &mut shape), api.ibv_destroy_srq);
            let shared = shared.then(create).transpose()?;
            Ok(Arc::new(Queues { shared, completions, channel, descriptor, device: device.clone() }))
        }
    }

    pub fn has_shared_receives(&self) -> bool {
        self.shared.is_some()
    }

    #[inline]
    pub fn poll<'a>(&self, side: Side, batch: &'a mut Batch) -> Result<&'a [ibv_wc], Fault> {
        let queue = self.completions[side as usize].pointer();
        let into = batch.as_mut_ptr().cast();
        // SAFETY: the queue is live, and the batch has that much room.
        let count =
            self.device.provider.poll_cq.map_or(0, |poll| unsafe { poll(queue, batch.len() as _, into) });
        match usize::try_from(count) {
            // SAFETY: the provider has filled as many entries as it returned.
            Ok(count) => Ok(unsafe { std::slice::from_raw_parts(into, count) }),
            Err(_) => Err(self.device.broken(&format!("polling a completion queue gave {count}"))),
        }
    }

    /// Makes the descriptor readable at the next completion of that kind.
    pub fn arm(&self, on: Arming) {
        for queue in &self.completions {
            if let Some(notify) = self.device.provider.req_notify_cq {
                // SAFETY: the queue is live.
                unsafe { notify(queue.pointer(), on as i32) };
            }
        }
    }

    pub fn descriptor(&self) -> BorrowedFd<'_> {
        self.descriptor
    }

    pub fn silence(&self) {
        let api = self.device.api;
        let mut queue = null_mut();
        let mut own = null_mut();
        // SAFETY: the channel is live, and each event names a live queue.
        unsafe {
            while (api.ibv_get_cq_event)(self.channel.pointer(), &mut queue, &mut own) == 0 {
                (api.ibv_ack_cq_events)(queue, 1);
            }
        }
    }
}

/// One request to the send queue.
#[derive(Clone, Copy)]
pub struct Request {
    pub opcode: u32,
    pub local: ibv_sge,
    pub remote: Remote,
    /// The id that its completion carries.
    pub id: u64,
    pub is_solicited: bool,
}

impl Request {
    pub fn new(opcode: u32, local: ibv_sge, remote: Remote) -> Request {
        Request { opcode, local, remote, id: 0, is_solicited: false }
    }

    pub fn send(local: ibv_sge) -> Request {
        Request::new(IBV_WR_SEND, local, Remote { address: 0, key: 0 })
    }
}

pub struct Pair {
    pair: Owned<ibv_qp>,
    pub number: u32,
    /// The length up to which a request has no more use for its memory once it is posted.
    pub inline: u32,
    pub queues: Arc<Queues>,
}

impl Pair {
    pub fn new(queues: &Arc<Queues>, kind: u32, depths: (u32, u32)) -> io::Result<Pair> {
        let device = &queues.device;
        // SAFETY: the domain and the queues in the shape are live.
        unsafe {
            Pair::with(queues, kind, depths, |shape| {
                (device.api.ibv_create_qp)(device.domain.pointer(), shape)
            })
        }
    }

    /// # Safety
    /// `create` returns a new queue pair of the given shape, or null.
    pub unsafe fn with(
        queues: &Arc<Queues>,
        qp_type: u32,
        (max_send_wr, receives): (u32, u32),
        create: impl Fn(&mut ibv_qp_init_attr) -> *mut ibv_qp,
    ) -> io::Result<Pair> {
        let [send_cq, recv_cq] = queues.completions.each_ref().map(Owned::pointer);
        let srq = queues.shared.as_ref().map_or(null_mut(), Owned::pointer);
        let (max_recv_wr, max_recv_sge) = if srq.is_null() { (receives, 1) } else { (0, 0) };
        let attempt = |max_inline_data| {
            let cap = ibv_qp_cap { max_send_wr, max_recv_wr, max_send_sge: 1, max_recv_sge, max_inline_data };
            let mut shape = ibv_qp_init_attr { send_cq, recv_cq, srq, cap, qp_type, ..Default::default() };
            // SAFETY: the caller's promise.
            let pair = unsafe { Owned::new(create(&mut shape), queues.device.api.ibv_destroy_qp) }?;
            Ok(Pair {
                number: pair.fields().qp_num,
                inline: shape.cap.max_inline_data,
                pair,
                queues: queues.clone(),
            })
        };
        INLINE_SIZES[1..].iter().fold(attempt(INLINE_SIZES[0]), |made, size| made.or_else(|_| attempt(*size)))
    }

    pub fn modify(&self, mut values: ibv_qp_attr, mask: i32) -> io::Result<()> {
        // SAFETY: the pair is live.
        check(unsafe {
            (self.queues.device.api.ibv_modify_qp)(self.pair.pointer(), &mut values, IBV_QP_STATE | mask)
        })
    }

    /// Whether the last byte of a peer's write is also the last to become visible.
    pub fn places_writes_in_order(&self) -> bool {
        // SAFETY: the pair is live.
        DataInOrder::load().is_ok_and(|api| unsafe {
            (api.ibv_query_qp_data_in_order)(self.pair.pointer(), IBV_WR_RDMA_WRITE, 0) == 1
        })
    }

    /// Stops the pair. All that is under way on it then completes as a failure.
    pub fn stop(&self) {
        // If this fails, the device is beyond moving anything.
        let _ = self.modify(ibv_qp_attr { qp_state: IBV_QPS_ERR, ..Default::default() }, 0);
    }

    /// # Safety
    /// The local memory is left to the device until the request completes, unless it goes inline.
    #[inline]
    pub unsafe fn post(&self, request: Request) -> io::Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.post_with_queue_key(request, 0) }
    }

    /// Posts a datagram, whose remote address is an address handle and whose key is a queue pair's number.
    ///
    /// # Safety
    /// As for [`Pair::post`], and the handle lives until the request completes.
    #[inline]
    pub unsafe fn post_with_queue_key(&self, mut request: Request, remote_qkey: u32) -> io::Result<()> {
        let is_inline = request.local.length <= self.inline && request.opcode != IBV_WR_RDMA_READ;
        let mut work = ibv_send_wr {
            wr_id: request.id,
            sg_list: &raw mut request.local,
            num_sge: 1,
            opcode: request.opcode,
            send_flags: IBV_SEND_SIGNALED
                | if request.is_solicited { IBV_SEND_SOLICITED } else { 0 }
                | if is_inline { IBV_SEND_INLINE } else { 0 },
            remote_addr: request.remote.address,
            rkey: request.remote.key,
            remote_qkey,
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        unsafe { self.submit(&mut work) }
    }

    /// Posts an atomic. The operands are the addend, or the expected and the new value.
    ///
    /// # Safety
    /// The local word is left to the device until the request completes.
    pub unsafe fn post_atomic(&self, mut request: Request, [first, swap]: [u64; 2]) -> io::Result<()> {
        let [a, b, c, d, e, f, g, h] = first.to_ne_bytes();
        let mut work = ibv_send_wr {
            wr_id: request.id,
            sg_list: &raw mut request.local,
            num_sge: 1,
            opcode: request.opcode,
            send_flags: IBV_SEND_SIGNALED,
            remote_addr: request.remote.address,
            rkey: u32::from_ne_bytes([a, b, c, d]),
            remote_qkey: u32::from_ne_bytes([e, f, g, h]),
            swap,
            atomic_rkey: request.remote.key,
            ..Default::default()
        };
        // SAFETY: the caller's promise.
        unsafe { self.submit(&mut work) }
    }

    /// # Safety
    /// The memory that `work` names is left to the device until the request completes.
    #[inline(always)]
    unsafe fn submit(&self, work: &mut ibv_send_wr) -> io::Result<()> {
        let post = provided(self.queues.device.provider.post_send)?;
        let pair = AtomicPtr::new(self.pair.pointer());
        let work = AtomicPtr::new(work);
        // SAFETY: the caller's promise. Both pointers are good until the post thread has answered.
        let call = move || unsafe { post(pair.into_inner(), work.into_inner(), &mut null_mut()) };
        check(match &self.queues.device.post_thread {
            None => call(),
            Some(post_thread) => post_thread.call(call),
        })
    }

    /// Gives a buffer of `len` bytes to this pair, or to the queue that it shares. Its completion returns it.
    #[inline]
    pub fn expect(&self, buffer: Buffer, rail: usize, len: usize) -> io::Result<()> {
        let mut segment = buffer.segment(rail, len);
        let provider = &self.queues.device.provider;
        let mut work =
            ibv_recv_wr { wr_id: buffer.id(), sg_list: &raw mut segment, num_sge: 1, ..Default::default() };
        // SAFETY: the buffer has been given up.
        check(unsafe {
            match &self.queues.shared {
                Some(shared) => {
                    provided(provider.post_srq_recv)?(shared.pointer(), &mut work, &mut null_mut())
                }
                None => provided(provider.post_recv)?(self.pair.pointer(), &mut work, &mut null_mut()),
            }
        })
    }
}
