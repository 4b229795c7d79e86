//! One process's MPI state. It is a plain value, so tests can run a thousand in one process.

mod checkpoint;
mod gate;
mod helper;
mod showcase;
mod wait;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::pin::{Pin, pin};
use std::rc::Rc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use weft_settings::{SPIN_MICROSECONDS, UNEXPECTED_LIMIT};
use weft_transport::{ConnectionTable, Fault, Links, Peer, Sleep, valgrind};

use crate::collective::Thresholds;
use crate::comm::{Comm, Lane, Ports};
use crate::gpu::HOST_MEMORY_KINDS;
use crate::memory::ScratchPool;
use crate::messaging::{Envelope, Messaging, Outcome};
use crate::request::{Request, SendBuffer};
use crate::{Completion, Slab};
pub use gate::Gate;
use showcase::Showcase;
pub use showcase::note_call;

/// An operation of several steps that goes on in the background.
struct Task {
    future: Pin<Box<dyn Future<Output = Completion>>>,
    result: TaskResult,
    /// The communicator whose revocation ends it.
    comm: Option<Rc<Comm>>,
}

pub(crate) type TaskResult = Rc<RefCell<Option<Completion>>>;

/// A task waits for something that comes with no event, so the tasks are polled at every turn.
const WATCHING: u64 = u64::MAX;

const CLOSING_AT_ONCE: Duration = Duration::from_millis(100);

pub struct Engine {
    pub rank: Peer,
    pub size: u32,
    /// For buffered sends on communicators that have none of their own.
    pub send_buffer: SendBuffer,
    /// Whether several threads may be in a call at once.
    pub threaded: Cell<bool>,
    /// The value of `mpi_memory_alloc_kinds`.
    pub memory_kinds: Cell<&'static str>,
    /// How many threads of the runtime's own use the engine: those that serve windows and take checkpoints.
    pub helpers: Cell<u32>,
    pub(crate) messaging: RefCell<Messaging>,
    pub(crate) requests: RefCell<Slab<Request>>,
    pub(crate) scratch: ScratchPool,
    pub(crate) roster: Rc<ConnectionTable>,
    pub(crate) ports: Ports,
    pub(crate) host_of: Box<dyn Fn(Peer) -> u32>,
    pub(crate) showcase: Showcase,
    pub(crate) thresholds: Thresholds,
    /// See [`Links::neighbours`].
    pub(crate) neighbours: Vec<Peer>,
    /// The transports may be about to close, whatever sessions are opened meanwhile.
    pub(crate) is_finalizing: Cell<bool>,
    tasks: RefCell<VecDeque<Task>>,
    /// The count of events when the tasks were last polled, or [`WATCHING`].
    tasks_polled_at: Cell<u64>,
    next_name: Cell<u64>,
    patience: Duration,
    spins: Cell<u32>,
    misses: Cell<u32>,
    breaths: Cell<u32>,
}

pub(crate) fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

impl Engine {
    /// `seed` is random, so that the names that different processes give to communicators do not meet.
    pub fn new(links: Links, host_of: Box<dyn Fn(Peer) -> u32>, seed: u64) -> Result<Rc<Engine>, Fault> {
        let (roster, of_hosts) = (links.connection_table().clone(), links.connection_table().clone());
        Ok(Rc::new(Engine {
            rank: links.rank(),
            size: links.size(),
            neighbours: links.neighbours(),
            is_finalizing: Cell::new(false),
            send_buffer: SendBuffer::default(),
            threaded: Cell::new(false),
            memory_kinds: Cell::new(HOST_MEMORY_KINDS),
            helpers: Cell::new(0),
            messaging: RefCell::new(Messaging::new(links, UNEXPECTED_LIMIT.number()?.unwrap_or_default())),
            requests: RefCell::default(),
            scratch: ScratchPool::default(),
            roster,
            ports: Ports::default(),
            host_of: Box::new(move |peer| of_hosts.host(peer).unwrap_or_else(|| host_of(peer))),
            showcase: Showcase::default(),
            thresholds: Thresholds::from_settings()?,
            tasks: RefCell::default(),
            tasks_polled_at: Cell::new(0),
            next_name: Cell::new(seed),
            patience: Duration::from_micros(SPIN_MICROSECONDS.number()?.unwrap_or_default() as u64),
            spins: Cell::new(0),
            misses: Cell::new(0),
            breaths: Cell::new(0),
        }))
    }

    /// Whether every call must take the [`Gate`].
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.threaded.get() || self.helpers.get() > 0
    }

    pub fn has_met_other_worlds(&self) -> bool {
        self.roster.own().is_some()
    }

    /// A number that no other communicator, or channel within one, has.
    pub(crate) fn fresh_name(&self) -> u64 {
        self.next_name.replace(self.next_name.get().wrapping_add(1)).wrapping_mul(Lane::COUNT)
    }

    /// The source to put in an envelope that `to` matches by [`Peer`].
    #[inline(always)]
    pub(crate) fn source_for(&self, to: Peer) -> u32 {
        if to < self.size { self.rank } else { Envelope::SENDER }
    }

    #[inline(always)]
    fn events(&self) -> u64 {
        self.messaging.borrow().events()
    }

    /// Wakes whoever waits for something that the engine cannot see, such as a generalized request.
    pub fn note_event(&self) {
        self.messaging.borrow_mut().note_event();
    }

    /// Returns the count of events.
    #[inline(never)]
    pub fn progress(&self) -> u64 {
        self.progress_inline()
    }

    #[inline(always)]
    fn progress_inline(&self) -> u64 {
        let events = {
            let mut messaging = self.messaging.borrow_mut();
            messaging.progress();
            messaging.events()
        };
        if self.tasks.borrow().is_empty() || self.tasks_polled_at.replace(events) == events {
            return events;
        }
        self.poll_tasks();
        self.events()
    }

    /// A task is out of the queue while it is polled, since it may run a callback that calls MPI.
    #[inline(never)]
    fn poll_tasks(&self) {
        let count = self.tasks.borrow().len();
        for _ in 0..count {
            let Some(task) = self.tasks.borrow_mut().pop_front() else { break };
            self.advance(task);
        }
    }

    fn advance(&self, mut task: Task) {
        match poll(task.future.as_mut()) {
            Some(completion) => {
                task.result.replace(Some(completion));
                self.note_event();
            }
            None => match task.comm.take_if(|comm| comm.is_revoked()) {
                Some(comm) => self.advance(Task { future: Box::pin(comm.abandon(task.future)), ..task }),
                None => self.tasks.borrow_mut().push_back(task),
            },
        }
    }

    pub(crate) fn spawn(&self, future: impl Future<Output = Completion> + 'static) -> TaskResult {
        self.spawn_on(None, future)
    }

    pub(crate) fn spawn_on(
        &self,
        comm: Option<Rc<Comm>>,
        future: impl Future<Output = Completion> + 'static,
    ) -> TaskResult {
        let result = TaskResult::default();
        self.advance(Task { future: Box::pin(future), result: result.clone(), comm });
        result
    }

    /// For a task that waits for another process to change memory.
    pub(crate) async fn watching<T>(&self, mut ready: impl FnMut() -> Option<T>) -> T {
        let pending = || {
            self.tasks_polled_at.set(WATCHING);
            Poll::Pending
        };
        std::future::poll_fn(|_| ready().map_or_else(pending, Poll::Ready)).await
    }

    #[inline(always)]
    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let mut future = pin!(future);
        self.wait_until(|| poll(future.as_mut()))
    }

    /// The outcome of a transfer that is done, which is then forgotten.
    #[inline(always)]
    pub(crate) fn collect(&self, transfer: u32) -> Option<Outcome> {
        let mut messaging = self.messaging.borrow_mut();
        messaging.outcome(transfer).inspect(|_| messaging.release(transfer))
    }

    #[inline(always)]
    pub(crate) fn pending(&self, transfer: Option<u32>) -> Pending<'_> {
        Pending { engine: self, transfer }
    }

    /// Finishes what peers may still need from this process.
    pub fn flush(&self) {
        self.wait_until(|| self.messaging.borrow().is_flushed().then_some(()));
    }

    /// Ends once all that this process has sent will arrive without it.
    pub fn close(&self) {
        self.flush();
        let began = Instant::now();
        while !self.messaging.borrow_mut().links.close() {
            self.progress();
            // A peer that is not leaving may compute for long before it answers.
            if began.elapsed() < CLOSING_AT_ONCE {
                std::thread::yield_now();
            } else {
                std::thread::sleep(Sleep::SOON);
            }
        }
        let mut messaging = self.messaging.borrow_mut();
        messaging.links.report();
        // Valgrind takes a running thread or a hash table for a possible leak.
        if valgrind::is_watching() {
            messaging.release_links();
            messaging.free_hash_tables();
        }
    }

    /// See [`Comm::finalize`](crate::comm::Comm::finalize).
    pub fn end_finalizing(&self) {
        self.is_finalizing.set(false);
        self.note_event();
    }

    /// Comes after [`Engine::close`] on every rank.
    pub fn reopen(&self, reopen: impl FnOnce(&mut Links) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut messaging = self.messaging.borrow_mut();
        messaging.forget_peers();
        reopen(&mut messaging.links)
    }
}

/// A transfer that has begun, to be awaited.
#[must_use]
pub(crate) struct Pending<'a> {
    engine: &'a Engine,
    transfer: Option<u32>,
}

impl Pending<'_> {
    #[inline(always)]
    pub fn is_done(&self) -> bool {
        self.transfer.is_none()
    }
}

impl Future for Pending<'_> {
    type Output = Outcome;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context) -> Poll<Outcome> {
        let Some(transfer) = self.transfer else { return Poll::Ready(Outcome::NOTHING) };
        let Some(outcome) = self.engine.collect(transfer) else { return Poll::Pending };
        self.transfer = None;
        Poll::Ready(outcome)
    }
}

impl Drop for Pending<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(transfer) = self.transfer {
            self.engine.messaging.borrow_mut().release(transfer);
        }
    }
}

/// Ends when `holds`, which must change only with an event.
pub(crate) async fn until(mut holds: impl FnMut() -> bool) {
    std::future::poll_fn(|_| if holds() { Poll::Ready(()) } else { Poll::Pending }).await;
}
