//! The performance variables. The engine's counters only ever run, so starting, stopping and resetting are kept in
//! each handle.

use std::ffi::c_int;

use weft_settings::transports::{self, Counter, CounterClass};

use crate::constants::*;
use crate::process::process;

/// The counters of the queues in which messages are matched. The transports' counters are in their table.
const QUEUES: &[Counter] = &[
    Counter { name: "posted", class: CounterClass::Level, help: "Receives that wait for a message" },
    Counter { name: "unexpected", class: CounterClass::Level, help: "Messages that wait for a receive" },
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
        let of_queues = QUEUES.iter().map(|counter| Variable::new("queues", counter));
        let of_transports = transports::ALL.iter().flat_map(|transport| {
            transport.all_counters().map(|counter| Variable::new(transport.name, counter))
        });
        of_queues.chain(of_transports)
    }

    fn new(part: &'static str, counter: &Counter) -> Variable {
        let class = match counter.class {
            CounterClass::Count => MPI_T_PVAR_CLASS_COUNTER,
            CounterClass::Sum => MPI_T_PVAR_CLASS_AGGREGATE,
            CounterClass::Level => MPI_T_PVAR_CLASS_LEVEL,
        };
        Variable { part, counter: counter.name, class, help: counter.help }
    }

    pub fn name(self) -> String {
        format!("{}_{}", self.part, self.counter)
    }

    /// Returns whether this is a level. Such a variable is always running, and cannot be changed.
    pub fn is_level(self) -> bool {
        self.class == MPI_T_PVAR_CLASS_LEVEL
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
