//! What the rank shares with its connection manager's thread.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weft_job::{Alarm, Context};

use super::buffer::Buffer;
use super::connect::Address;
use super::credits::WIDEST;
use super::device::Device;
use super::draft::Draft;
use super::keep_alive::KeepAliveTarget;
use super::memory::{Memory, Remote};
use super::queues::{Pair, Queues};
use super::sys::{Owned, rdma_cm_id};
use crate::{Fault, Peer};

/// The most requests under way on one connection, and then on all together.
const DEPTH: u32 = 64;
const MOST_REQUESTS: u32 = 2048;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// One end of a reliable connection.
pub struct Endpoint {
    pub pair: Pair,
    /// A packet that is waiting for more messages. Whoever takes it out posts it or puts it back, and the manager's
    /// thread posts it before it unlocks, so that nothing overtakes it.
    pub held: Mutex<Option<Draft>>,
    pub id: Option<Owned<rdma_cm_id>>,
}

/// A new connection, as the manager hands it to the rank.
pub struct Established {
    pub peer: Peer,
    pub endpoint: Arc<Endpoint>,
    pub keep_alive: Remote,
    pub is_connector: bool,
}

/// What the manager's thread tells the rank.
pub enum Event {
    Established(Established),
    /// A peer could not be reached, for this reason.
    Unreachable(Peer, String),
    Failed(Fault),
    /// It is time to look for silent connections.
    Tick,
}

/// What the rank asks of the manager's thread.
pub enum Command {
    Connect(Peer, Address),
    Stop,
}

/// Messages to one thread, with a descriptor for it to sleep on.
pub struct Mailbox<T> {
    items: Mutex<Vec<T>>,
    has_items: AtomicBool,
    pub bell: Alarm,
}

impl<T> Mailbox<T> {
    fn new() -> Result<Mailbox<T>, Fault> {
        let bell = Alarm::new().cannot("create an eventfd")?;
        Ok(Mailbox { items: Mutex::new(Vec::new()), has_items: false.into(), bell })
    }

    /// Posts the item that `make` returns. Nothing is taken while it runs, so whoever sees an effect of `make` will
    /// find its item.
    pub fn put_with(&self, make: impl FnOnce() -> Option<T>) {
        let mut items = lock(&self.items);
        items.extend(make());
        self.has_items.store(true, Relaxed);
        self.bell.ring();
    }

    pub fn put(&self, item: T) {
        self.put_with(|| Some(item));
    }

    #[inline]
    pub fn has_items(&self) -> bool {
        self.has_items.load(Relaxed)
    }

    pub fn take(&self) -> Vec<T> {
        let mut items = lock(&self.items);
        self.has_items.store(false, Relaxed);
        self.bell.silence();
        std::mem::take(&mut items)
    }
}

pub struct Shared {
    pub rank: Peer,
    pub size: u32,
    pub events: Mailbox<Event>,
    pub commands: Mailbox<Command>,
    /// Whether the manager's thread is due to post the packets that are held.
    pub flush_is_due: AtomicBool,
    pub queues: Arc<Queues>,
    pub keep_alive: KeepAliveTarget,
    pub depth: u32,
    pub most_requests: u32,
    /// Receive buffers that the queues have room for, that are posted, and that busy peers have had on top.
    capacity: u32,
    pub posted: AtomicU32,
    lent: AtomicU32,
    buffers: Mutex<Vec<Memory>>,
}

impl Shared {
    pub fn new(device: &Arc<Device>, rank: Peer, size: u32) -> Result<Arc<Shared>, Fault> {
        let limits = &device.port.limits;
        let shares = device.options.shared_receive_queue && limits.max_srq > 0;
        let capacity = device.options.receive_buffers.min(limits.max_cqe);
        let capacity = if shares { capacity.min(limits.max_srq_wr) } else { capacity };
        // The other half is for first packets, which complete only if they fail.
        let most_requests = MOST_REQUESTS.min(limits.max_cqe / 2);
        Ok(Arc::new(Shared {
            rank,
            size,
            events: Mailbox::new()?,
            commands: Mailbox::new()?,
            flush_is_due: false.into(),
            queues: Queues::new(device, 2 * most_requests, capacity, shares)
                .map_err(device.cannot("create queues"))?,
            keep_alive: KeepAliveTarget::new(device, size).map_err(device.cannot("register memory"))?,
            depth: DEPTH.min(limits.max_qp_wr),
            most_requests,
            capacity,
            posted: 0.into(),
            lent: 0.into(),
            buffers: Mutex::new(Vec::new()),
        }))
    }

    pub fn device(&self) -> &Arc<Device> {
        &self.queues.device
    }

    /// Returns the depths of a connection's send queue and, where none is shared, of its receive queue.
    pub fn depths(&self) -> (u32, u32) {
        (self.depth, WIDEST.into())
    }

    /// Registers `count` buffers for a packet each, which last as long as `self`.
    pub fn allocate(&self, count: usize) -> Result<Vec<Buffer>, Fault> {
        let device = self.device();
        let (memory, buffers) = Buffer::allocate(device, count, device.options.packet)
            .map_err(device.cannot("register buffers"))?;
        lock(&self.buffers).push(memory);
        Ok(buffers)
    }

    /// Posts the buffers that back `credits` more credits for the peer of `pair`.
    pub fn stock(&self, pair: &Pair, credits: u8) -> Result<(), Fault> {
        let device = self.device();
        let buffers = self.allocate(credits.into())?;
        if self.posted.fetch_add(credits.into(), Relaxed) + u32::from(credits) > self.capacity {
            return Err(Fault::new(format!(
                "this rank has more connections than {} receive buffers serve; raise WEFT_VERBS_RECEIVE_BUFFERS, \
                 or set WEFT_VERBS_SRQ=off if {} allows no more",
                self.capacity, device.port.device
            )));
        }
        let posted = buffers.into_iter().try_for_each(|buffer| pair.expect(buffer, device.options.packet));
        posted.map_err(device.cannot("post a receive"))
    }

    /// Posts more buffers as [`Shared::stock`] does, from the eighth that is set aside for busy peers.
    pub fn lend(&self, pair: &Pair, credits: u8) -> bool {
        let within = |used: u32, most| used + u32::from(credits) <= most;
        if !within(self.lent.load(Relaxed), self.capacity / 8)
            || !within(self.posted.load(Relaxed), self.capacity)
        {
            return false;
        }
        // Counted even if it fails, so that a host with no memory to lock is not asked for ever.
        self.lent.fetch_add(credits.into(), Relaxed);
        self.stock(pair, credits).is_ok()
    }

    /// Sees to it that a held packet leaves even if the program stays out of MPI.
    pub fn schedule_flush(&self) {
        if !self.flush_is_due.load(SeqCst) && !self.flush_is_due.swap(true, SeqCst) {
            self.commands.bell.ring();
        }
    }
}
