//! The performance variables. The engine's counters only ever run, so starting, stopping and resetting are kept in
//! each handle.

use std::ffi::c_int;

use crate::constants::*;
use crate::process::process;

const COUNTER: c_int = MPI_T_PVAR_CLASS_COUNTER;
const SUM: c_int = MPI_T_PVAR_CLASS_AGGREGATE;
const LEVEL: c_int = MPI_T_PVAR_CLASS_LEVEL;

const TRANSPORTS: &[&str] = &["shm", "tcp", "verbs", "ofi"];
const RDMA: &[&str] = &["verbs", "ofi"];

/// The counters. Each row has the parts of the runtime that keep one, then its name, its class and what it counts.
const COUNTERS: &[(&[&str], &str, c_int, &str)] = &[
    (&["queues"], "posted", LEVEL, "Receives that wait for a message"),
    (&["queues"], "unexpected", LEVEL, "Messages that wait for a receive"),
    (TRANSPORTS, "peers", LEVEL, "Processes that this one has sent to"),
    (TRANSPORTS, "messages", COUNTER, "Messages sent, with the pieces of long ones and the library's own"),
    (TRANSPORTS, "bytes", SUM, "Bytes in those messages, with their headers"),
    (&["shm"], "single_copies", COUNTER, "Messages read straight from another process"),
    (&["tcp", "verbs"], "connections", LEVEL, "Open connections"),
    (&["tcp"], "writes", COUNTER, "System calls that wrote to a socket"),
    (&["tcp"], "direct_reads", COUNTER, "Messages read from a socket straight into their buffer"),
    (&["verbs"], "receive_buffers", LEVEL, "Posted receive buffers"),
    (&["verbs"], "work_requests", COUNTER, "Work requests that carried messages or reads"),
    (&["verbs"], "control_requests", COUNTER, "Work requests that carried only credits or other control"),
    (&["verbs"], "inline", COUNTER, "Packets sent inside their work request"),
    (&["verbs"], "ring_writes", COUNTER, "Packets written into a peer's ring"),
    (&["verbs"], "coalesced", COUNTER, "Messages that shared a packet with an earlier one"),
    (&["verbs"], "bytes_read", SUM, "Bytes fetched by RDMA reads"),
    (&["ofi"], "injected", COUNTER, "Messages that the provider took at once"),
    (&["ofi"], "rejected", COUNTER, "Packets from unauthenticated peers that were dropped"),
    (RDMA, "reads", COUNTER, "RDMA reads"),
    (RDMA, "window_writes", COUNTER, "Writes to a window that went through the device"),
    (RDMA, "window_reads", COUNTER, "Reads of a window that went through the device"),
    (RDMA, "window_atomics", COUNTER, "Atomics on a window that went through the device"),
    (RDMA, "registrations", COUNTER, "Registrations of the program's memory"),
    (RDMA, "gpu_registrations", COUNTER, "Registrations of a GPU's memory"),
    (RDMA, "cache_hits", COUNTER, "Transfers that found their memory registered"),
    (RDMA, "most_pinned", LEVEL, "The most bytes that were registered at one time"),
];

#[derive(Clone, Copy)]
pub struct Variable {
    part: &'static str,
    counter: &'static str,
    pub class: c_int,
    pub help: &'static str,
}

impl Variable {
    pub fn all() -> impl Iterator<Item = Variable> {
        COUNTERS.iter().flat_map(|&(parts, counter, class, help)| {
            parts.iter().map(move |part| Variable { part, counter, class, help })
        })
    }

    pub fn name(self) -> String {
        format!("{}_{}", self.part, self.counter)
    }

    /// Returns whether this is a level. Such a variable is always running, and cannot be changed.
    pub fn is_level(self) -> bool {
        self.class == LEVEL
    }

    pub fn now(self) -> u64 {
        process().engine.get().map_or(0, |engine| engine.counter(self.part, self.counter))
    }
}

/// A tool's handle to a variable.
pub struct Meter {
    pub variable: Variable,
    pub total: u64,
    /// The counter's value when the meter last started, unless it is stopped.
    pub started_at: Option<u64>,
}

impl Meter {
    pub fn read(&self) -> u64 {
        self.total.wrapping_add(self.started_at.map_or(0, |start| self.variable.now().saturating_sub(start)))
    }

    pub fn write(&mut self, total: u64) {
        (self.total, self.started_at) = (total, self.started_at.map(|_| self.variable.now()));
    }
}
