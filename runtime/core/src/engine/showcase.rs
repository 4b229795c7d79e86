//! What the engine keeps only so that debuggers and `weft inspect` can read it.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use weft_debugger::records::{self, Root, Text, Traffic, VERSION, Waiter, address};

use super::Engine;
use crate::Slab;

static LATEST_CALL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD: u64 = rustix::thread::gettid().as_raw_pid() as u64;
}

#[inline(always)]
pub fn note_call(name: &'static CStr) {
    LATEST_CALL.store(address(name), Relaxed);
}

#[derive(Default)]
pub(crate) struct Showcase {
    comms: RefCell<Slab<(), u64>>,
    waiters: RefCell<Slab<(), Waiter>>,
    polls: Cell<u64>,
    traffic: Cell<Traffic>,
}

/// A thread is shown as waiting until this is dropped.
pub(super) struct Waiting<'a>(&'a Showcase, u32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let waiter = self.0.waiters.borrow_mut().delist(self.1);
        // Other threads may have made calls meanwhile.
        LATEST_CALL.store(waiter.call, Relaxed);
    }
}

impl Showcase {
    pub(super) fn waiting(&self) -> Waiting<'_> {
        let (serial, call) = (self.polls.get() + 1, LATEST_CALL.load(Relaxed));
        Waiting(self, self.waiters.borrow_mut().list(Waiter { serial, call, thread: THREAD.with(|id| *id) }))
    }

    /// The record must stay where it is until it is hidden.
    pub(crate) fn show(&self, comm: &records::Comm) -> u32 {
        self.comms.borrow_mut().list(address(comm))
    }

    pub(crate) fn hide(&self, comm: Option<u32>) {
        comm.map(|comm| self.comms.borrow_mut().delist(comm));
    }
}

impl Engine {
    pub(super) fn show_poll(&self) {
        self.showcase.polls.update(|polls| polls + 1);
        self.showcase.traffic.set(self.messaging.borrow().traffic());
    }

    /// It is right for as long as the engine lives.
    pub fn root(&self, job: &str) -> Root {
        let [events, transfers, queued] = self.messaging.borrow().addresses();
        Root {
            version: VERSION,
            rank: self.rank,
            size: self.size,
            job: Text::of(job.as_bytes()),
            call: address(&LATEST_CALL),
            threaded: address(&self.threaded),
            events,
            polls: address(&self.showcase.polls),
            traffic: address(&self.showcase.traffic),
            transfers,
            queued,
            comms: self.showcase.comms.borrow().table(),
            waiters: self.showcase.waiters.borrow().table(),
        }
    }
}
