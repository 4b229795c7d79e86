//! The progress thread, which lets the provider work while the rank computes.
//!
//! Many providers connect, and answer reads, writes and atomics, only while they are called. One thread at a time may
//! call them, and the rank must not pay for that with a lock:
//!
//! 1. The rank makes `visits` odd before it uses the endpoint, and then looks at `is_taken`.
//! 2. The thread, once `visits` has stayed even and unchanged for a tick, sets `is_taken` and looks at `visits` again.
//!    Between the two it has the kernel run a barrier on all threads, so one of them sees the other's store.
//! 3. The thread works only while it holds the mutex. A rank that finds `is_taken` gets the mutex and clears it.

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, compiler_fence, fence};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rustix::thread::MembarrierCommand::{PrivateExpedited, RegisterPrivateExpedited};
use rustix::thread::{membarrier, membarrier_query};
use weft_job::{Context, Sleep, background};

use super::endpoint::{Descriptor, Endpoint, Failure, empty_batch};
use super::slots::{RECEIVES, Slots};
use super::sys::fi_cq_msg_entry;
use crate::{Fault, Wake};

/// How long the rank must stay out of MPI before the thread takes over.
const TICK: Duration = Duration::from_millis(100);
/// The same time, while peers may be waiting for an access to this rank's memory.
const SHORT_TICK: Duration = Duration::from_millis(2);

/// Returns how long to leave alone a provider that signals nothing, after a pause of `last` has brought no completion.
fn next_pause(last: Duration, is_awaited: bool) -> Duration {
    if is_awaited { Sleep::SOON } else { (2 * last).min(TICK) }
}

/// A completion that waits for the rank.
pub enum Kept {
    /// A copy of a message, whose buffer is posted again, since some providers answer nothing behind a message that
    /// has none. The protocol's flow control bounds how much can come.
    Message(Box<[u8]>),
    Entry(fi_cq_msg_entry),
    Failure(Failure),
}

#[derive(Default)]
struct Handover {
    visits: AtomicU64,
    is_taken: AtomicBool,
    kept: Mutex<Vec<Kept>>,
    shared_regions: AtomicIsize,
    /// How many long messages peers may be reading. Only the rank writes it.
    exposed_regions: AtomicIsize,
    must_stop: AtomicBool,
    /// Whether the kernel's barrier is missing, so that each side needs a fence of its own.
    lacks_barrier: bool,
}

impl Handover {
    fn lock(&self) -> MutexGuard<'_, Vec<Kept>> {
        self.kept.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn tick(&self) -> Duration {
        if self.shared_regions.load(Relaxed) > 0 { SHORT_TICK } else { TICK }
    }

    /// Takes the endpoint for the thread. It succeeds only if the rank has stayed away since it made `seen` visits.
    fn take(&self, seen: u64) -> Option<MutexGuard<'_, Vec<Kept>>> {
        let is_away = || seen.is_multiple_of(2) && self.visits.load(Acquire) == seen;
        let kept = is_away().then(|| self.lock())?;
        if !self.is_taken.swap(true, SeqCst) {
            fence(SeqCst);
            if !((self.lacks_barrier || membarrier(PrivateExpedited).is_ok()) && is_away()) {
                self.is_taken.store(false, Relaxed);
                return None;
            }
        }
        Some(kept)
    }
}

/// What the thread needs to poll the endpoint.
pub struct Poller {
    pub endpoint: Rc<Endpoint>,
    pub slots: Rc<Slots>,
    pub descriptor: Descriptor,
    pub buffer_len: usize,
}

// SAFETY: the handover gives the endpoint to one thread at a time. The thread clones nothing, and returns the poller
// to be dropped by the rank.
unsafe impl Send for Poller {}

impl Poller {
    fn run(self, handover: &Handover) -> Poller {
        // It can take milliseconds, so the rank does not do it. A failure shows at the barrier.
        let _ = membarrier(RegisterPrivateExpedited);
        let needs_calls = self.endpoint.offer().needs_calls_to_answer();
        while !handover.must_stop.load(Relaxed) {
            let seen = handover.visits.load(Relaxed);
            thread::park_timeout(handover.tick());
            let mut pause = Sleep::SOON;
            while let Some(mut kept) = handover.take(seen) {
                let before = kept.len();
                let mut sleep = Sleep::new(None);
                self.work(&mut kept);
                let is_busy = kept.len() > before;
                let wake = if is_busy { Wake::Now } else { self.endpoint.arm() };
                drop(kept);
                // A peer's access leaves no completion here, so only what it may access tells that it may be waiting.
                let regions = handover.shared_regions.load(Relaxed) + handover.exposed_regions.load(Relaxed);
                pause = if is_busy { Sleep::SOON } else { next_pause(pause, needs_calls && regions > 0) };
                match wake {
                    Wake::Now if !is_busy => sleep.until(Wake::Soon),
                    Wake::Soon => {
                        thread::park_timeout(pause.min(handover.tick()));
                        continue;
                    }
                    wake => sleep.until(wake),
                }
                sleep.wait();
            }
        }
        self
    }

    fn work(&self, kept: &mut Vec<Kept>) {
        let mut entries = empty_batch();
        match self.endpoint.complete(&mut entries) {
            Ok(count) => kept.extend(entries.into_iter().take(count).map(|entry| self.keep(entry))),
            Err(failure) => kept.push(Kept::Failure(failure)),
        }
    }

    fn keep(&self, entry: fi_cq_msg_entry) -> Kept {
        let slot = self.slots.slot_of(entry.op_context).filter(|slot| RECEIVES.contains(slot));
        let Some(slot) = slot else { return Kept::Entry(entry) };
        let buffer = self.slots.buffer(slot).first(self.buffer_len);
        // SAFETY: the provider has finished with the slot, and gets it back only after the copy.
        unsafe {
            let message = buffer.first(entry.len).bytes().into();
            let posted = self.endpoint.receive(buffer, self.descriptor, self.slots.context(slot));
            if posted == Ok(true) { Kept::Message(message) } else { Kept::Entry(entry) }
        }
    }
}

/// The rank's handle on the thread. Its visits may nest.
pub struct ProgressThread {
    handover: Arc<Handover>,
    thread: Option<JoinHandle<Poller>>,
    depth: u32,
    /// The completions that came while the rank was away.
    pub kept: Vec<Kept>,
}

impl ProgressThread {
    /// Starts the thread, with the rank on a visit.
    pub fn start(poller: Poller) -> Result<ProgressThread, Fault> {
        let lacks_barrier = !membarrier_query().contains_command(PrivateExpedited);
        let handover = Arc::new(Handover { visits: 1.into(), lacks_barrier, ..Handover::default() });
        let theirs = handover.clone();
        let thread = background::spawn("weft-ofi", move || poller.run(&theirs));
        let thread = Some(thread.cannot("start a thread")?);
        Ok(ProgressThread { handover, thread, depth: 1, kept: Vec::new() })
    }

    #[inline]
    pub fn enter(&mut self) {
        self.depth += 1;
        if self.depth == 1 {
            self.count_visit();
            if self.handover.lacks_barrier {
                fence(SeqCst)
            } else {
                compiler_fence(SeqCst)
            }
            if self.handover.is_taken.load(Relaxed) {
                self.take_back();
            }
        }
    }

    #[inline]
    pub fn leave(&mut self) {
        self.depth -= 1;
        if self.depth == 0 {
            self.count_visit();
        }
    }

    #[inline]
    fn count_visit(&self) {
        self.handover.visits.store(self.handover.visits.load(Relaxed) + 1, Release);
    }

    #[cold]
    fn take_back(&mut self) {
        let mut kept = self.handover.lock();
        self.handover.is_taken.store(false, Relaxed);
        self.kept.append(&mut kept);
    }

    /// Changes the count of long messages that peers may be reading.
    pub fn count_exposed(&self, change: isize) {
        let count = &self.handover.exposed_regions;
        count.store(count.load(Relaxed) + change, Relaxed);
    }

    /// Changes the count of regions that peers may access, which shortens the thread's tick.
    pub fn count_shared(&self, change: isize) {
        if self.handover.shared_regions.fetch_add(change, Relaxed) == 0
            && let Some(thread) = &self.thread
        {
            thread.thread().unpark();
        }
    }
}

impl Drop for ProgressThread {
    fn drop(&mut self) {
        self.enter();
        self.handover.must_stop.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.thread().unpark();
            drop(thread.join());
        }
    }
}
