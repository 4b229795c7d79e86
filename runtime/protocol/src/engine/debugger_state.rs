//! What the engine keeps only so that debuggers and `weft inspect` can read it.

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use weft_debugger::records::{self, Root, Text, Traffic, VERSION, Waiter, address};

use super::ProgressEngine;
use crate::slab::Slab;

static LATEST_CALL: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static THREAD: u64 = rustix::thread::gettid().as_raw_pid() as u64;
}

/// Notes the MPI procedure that the program has just called.
#[inline(always)]
pub fn note_call(name: &'static CStr) {
    LATEST_CALL.store(address(name), Relaxed);
}

#[derive(Default)]
pub(super) struct DebuggerState {
    comms: RefCell<Slab<(), u64>>,
    waiters: RefCell<Slab<(), Waiter>>,
    polls: Cell<u64>,
    traffic: Cell<Traffic>,
}

/// A thread's entry in the list of waiters, which lasts until this is dropped.
pub(super) struct Waiting<'a>(&'a DebuggerState, u32);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let waiter = self.0.waiters.borrow_mut().delist(self.1);
        // Other threads may have made calls meanwhile.
        LATEST_CALL.store(waiter.call, Relaxed);
    }
}

impl DebuggerState {
    pub(super) fn waiting(&self) -> Waiting<'_> {
        let serial = self.polls.get() + 1;
        let call = LATEST_CALL.load(Relaxed);
        Waiting(self, self.waiters.borrow_mut().list(Waiter { serial, call, thread: THREAD.with(|id| *id) }))
    }
}

impl ProgressEngine {
    /// Lists a communicator for debuggers. Its record must stay where it is until it is hidden.
    pub fn show_comm(&self, comm: &records::Comm) -> u32 {
        self.debugger.comms.borrow_mut().list(address(comm))
    }

    pub fn hide_comm(&self, listing: Option<u32>) {
        if let Some(listing) = listing {
            self.debugger.comms.borrow_mut().delist(listing);
        }
    }

    pub(super) fn show_poll(&self) {
        self.debugger.polls.update(|polls| polls + 1);
        self.debugger.traffic.set(self.messaging.borrow().traffic());
    }

    /// Returns the record from which debuggers reach all the others. It is right for as long as the engine lives.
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
            polls: address(&self.debugger.polls),
            traffic: address(&self.debugger.traffic),
            transfers,
            queued,
            comms: self.debugger.comms.borrow().table(),
            waiters: self.debugger.waiters.borrow().table(),
        }
    }
}
