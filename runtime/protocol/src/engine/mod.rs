//! The progress engine: it moves messages, runs tasks, and is what every blocking call waits in.

mod async_progress;
mod checkpoint;
mod debugger_state;
mod progress_thread;
mod task;
#[cfg(test)]
mod tests;
mod threads;
mod wait;
mod watching;

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use weft_job::Sleep;
use weft_settings::{SPIN_MICROSECONDS, UNEXPECTED_LIMIT};
use weft_transport::{Fault, Links, Peer, valgrind};

use crate::journal::Journal;
use crate::messaging::Messaging;
use crate::signal::Signal;
use crate::tasks::Tasks;
use crate::transfer::Outcome;
use crate::wire::Envelope;
pub use async_progress::Summons;
use debugger_state::DebuggerState;
pub use debugger_state::note_call;
pub use task::TaskResult;
use task::{Revocable, Task};
use threads::Threads;

/// How long [`ProgressEngine::close`] polls without a pause.
const CLOSING_AT_ONCE: Duration = Duration::from_millis(100);

/// One process's progress engine. It is a plain value, so tests can run a thousand in one process.
pub struct ProgressEngine {
    pub rank: Peer,
    pub size: u32,
    /// Whether several threads may be in a call at once.
    pub threaded: Cell<bool>,
    /// How many threads of the runtime's own use the engine: those that make progress, serve windows and take checkpoints.
    pub progress_threads: Cell<u32>,
    pub messaging: RefCell<Messaging>,
    tasks: Tasks<Task>,
    revocable: RefCell<Option<Revocable>>,
    threads: Threads,
    debugger: DebuggerState,
    /// How long a wait polls before it sleeps.
    spin_time: Duration,
    /// How often a wait polls before it first yields its processor.
    spins: Cell<u32>,
    /// How many calls of [`ProgressEngine::look`] in a row have found nothing.
    misses: Cell<u32>,
    /// The count of calls that times periodic progress.
    calls: Cell<u32>,
}

/// Polls a future once, and returns its output if it has ended.
#[inline(always)]
pub fn poll<F: Future + ?Sized>(future: Pin<&mut F>, waker: &Waker) -> Option<F::Output> {
    match future.poll(&mut Context::from_waker(waker)) {
        Poll::Ready(value) => Some(value),
        Poll::Pending => None,
    }
}

impl ProgressEngine {
    pub fn new(links: Links) -> Result<ProgressEngine, Fault> {
        ProgressEngine::with_limit(links, UNEXPECTED_LIMIT.number()?.unwrap_or_default())
    }

    /// `unexpected_limit` bounds the bytes held for messages that have not been received.
    pub fn with_limit(links: Links, unexpected_limit: usize) -> Result<ProgressEngine, Fault> {
        let tasks = Tasks::default();
        Ok(ProgressEngine {
            rank: links.rank(),
            size: links.size(),
            threaded: Cell::new(false),
            progress_threads: Cell::new(0),
            messaging: RefCell::new(Messaging::new(links, unexpected_limit, tasks.owners_waker())),
            tasks,
            revocable: RefCell::new(None),
            threads: Threads::default(),
            debugger: DebuggerState::default(),
            spin_time: Duration::from_micros(SPIN_MICROSECONDS.number()?.unwrap_or_default() as u64),
            spins: Cell::new(0),
            misses: Cell::new(0),
            calls: Cell::new(0),
        })
    }

    /// Whether every call must take the [`Gate`](crate::Gate).
    #[inline(always)]
    pub fn is_shared(&self) -> bool {
        self.threaded.get() || self.progress_threads.get() > 0
    }

    /// Returns the source to put in an envelope that `to` matches by [`Peer`].
    #[inline(always)]
    pub fn source_for(&self, to: Peer) -> u32 {
        if to < self.size { self.rank } else { Envelope::SENDER }
    }

    #[inline(always)]
    fn events(&self) -> u64 {
        self.messaging.borrow().events()
    }

    /// Has every [`ProgressEngine::wait_until`] look again, after a change that the engine cannot see.
    pub fn note_event(&self) {
        self.messaging.borrow_mut().note_event();
    }

    /// Wakes whoever waits for `signal`, with a waker or without one.
    pub fn notify(&self, signal: &Signal) {
        signal.notify();
        self.note_event();
    }

    /// Moves messages and polls the tasks that they have woken. Returns the count of events.
    #[inline(never)]
    pub fn progress(&self) -> u64 {
        self.progress_inline()
    }

    #[inline(always)]
    fn progress_inline(&self) -> u64 {
        let events = self.move_messages();
        if self.tasks.needs_attention() { self.run_tasks() } else { events }
    }

    /// Makes progress without the tasks, so none of the program's callbacks runs. Returns the count of events.
    #[inline(always)]
    pub fn move_messages(&self) -> u64 {
        let mut messaging = self.messaging.borrow_mut();
        messaging.progress();
        messaging.events()
    }

    /// Returns the outcome of a transfer that is done, and forgets the transfer. Otherwise `waker` is woken when it is.
    #[inline(always)]
    pub fn collect(&self, transfer: u32, waker: &Waker) -> Option<Outcome> {
        self.messaging.borrow_mut().collect(transfer, waker)
    }

    /// Makes a future of a transfer. `None` stands for a send that has gone already.
    #[inline(always)]
    pub fn pending(&self, transfer: Option<u32>) -> Pending<'_> {
        Pending { engine: self, transfer }
    }

    /// Finishes what peers may still need from this process, apart from receives that it has yet to post.
    pub fn flush(&self) {
        self.flush_transfers(true);
    }

    /// Does what [`ProgressEngine::flush`] does, but leaves buffered sends alone, whose receivers may be waiting for
    /// something that this process has yet to do.
    pub fn flush_freed(&self) {
        self.flush_transfers(false);
    }

    fn flush_transfers(&self, with_buffered: bool) {
        // Pending operations may be buffered sends too. A whole flush always follows a partial one.
        let has_unsent = |messaging: &Messaging| with_buffered && messaging.has_pending();
        loop {
            let mut unflushed = self.messaging.borrow().unflushed(with_buffered);
            if unflushed.is_empty() && !has_unsent(&self.messaging.borrow()) {
                return;
            }
            self.wait_until(|| {
                let messaging = self.messaging.borrow();
                while unflushed.pop_if(|id| !messaging.is_unflushed(*id)).is_some() {}
                (unflushed.is_empty() && !has_unsent(&messaging)).then_some(())
            });
        }
    }

    /// Closes the links. It returns once all that this process has sent will arrive without it.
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

    /// Has `reopen` open the links again, after [`ProgressEngine::close`] on every rank.
    pub fn reopen(&self, reopen: impl FnOnce(&mut Links) -> Result<(), Fault>) -> Result<(), Fault> {
        let mut messaging = self.messaging.borrow_mut();
        messaging.forget_peers();
        reopen(&mut messaging.links)
    }

    /// Hands over what has happened since the last call, and keeps a new journal if one is wanted.
    pub fn turn_journal(&self, is_wanted: bool) -> Option<Box<Journal>> {
        std::mem::replace(self.messaging.borrow_mut().journal(), is_wanted.then(Box::default))
    }

    /// Returns the counter of that name in `WEFT_REPORT=transports`, or of the queues. One that is not kept yet is zero.
    pub fn counter(&self, part: &str, name: &str) -> u64 {
        let messaging = self.messaging.borrow();
        let (posted, unexpected) = messaging.queue_lengths();
        match (part, name) {
            ("queues", "posted") => posted as u64,
            ("queues", "unexpected") => unexpected as u64,
            _ => messaging.links.counter(part, name).unwrap_or_default(),
        }
    }
}

/// A transfer that has begun, as a future. If it is dropped, the transfer goes on with no owner.
#[must_use]
pub struct Pending<'a> {
    engine: &'a ProgressEngine,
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
    fn poll(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<Outcome> {
        let Some(transfer) = self.transfer else { return Poll::Ready(Outcome::NOTHING) };
        let Some(outcome) = self.engine.collect(transfer, context.waker()) else { return Poll::Pending };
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
