//! The engine's counters only ever run. Starting, stopping and resetting are kept in each handle.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use weft_core::Result;
use weft_core::datatype::Datatype;

use crate::constants::*;
use crate::decode::{Text, Value};
use crate::handles::Object;
use crate::process::process;
use crate::tools::{ALL_HANDLES, NULL, index_of, item, refusal, tools};

const COUNTER: c_int = MPI_T_PVAR_CLASS_COUNTER;
const SUM: c_int = MPI_T_PVAR_CLASS_AGGREGATE;
const LEVEL: c_int = MPI_T_PVAR_CLASS_LEVEL;

const TRANSPORTS: &[&str] = &["shm", "tcp", "verbs", "ofi"];
const RDMA: &[&str] = &["verbs", "ofi"];

/// The parts that have a counter, then its name, its class and what it counts.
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
    (&["ofi"], "rejected", COUNTER, "Packets from strangers that were dropped"),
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
struct Variable {
    part: &'static str,
    counter: &'static str,
    class: c_int,
    help: &'static str,
}

impl Variable {
    fn all() -> impl Iterator<Item = Variable> {
        COUNTERS.iter().flat_map(|&(parts, counter, class, help)| {
            parts.iter().map(move |part| Variable { part, counter, class, help })
        })
    }

    fn name(self) -> String {
        format!("{}_{}", self.part, self.counter)
    }

    /// Such a variable is always running, and cannot be changed.
    fn is_level(self) -> bool {
        self.class == LEVEL
    }

    fn now(self) -> u64 {
        process().engine.get().map_or(0, |engine| engine.counter(self.part, self.counter))
    }
}

pub struct Meter {
    variable: Variable,
    total: u64,
    /// The counter's value when the meter last started, unless it is stopped.
    started_at: Option<u64>,
}

impl Meter {
    fn read(&self) -> u64 {
        self.total.wrapping_add(self.started_at.map_or(0, |start| self.variable.now().saturating_sub(start)))
    }

    fn write(&mut self, total: u64) {
        (self.total, self.started_at) = (total, self.started_at.map(|_| self.variable.now()));
    }
}

pub fn names() -> impl Iterator<Item = String> {
    Variable::all().map(Variable::name)
}

fn in_session<T>(session: usize, work: impl FnOnce(&mut BTreeMap<usize, Meter>) -> Result<T>) -> Result<T> {
    work(tools().sessions.borrow_mut().get_mut(&session).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?)
}

/// A level answers with `refused`.
fn change(session: usize, handle: usize, refused: c_int, work: impl FnOnce(&mut Meter)) -> Result<()> {
    in_session(session, |meters| match meters.get_mut(&handle) {
        None => Err(refusal(MPI_T_ERR_INVALID_HANDLE)),
        Some(meter) if meter.variable.is_level() => Err(refusal(refused)),
        Some(meter) => {
            work(meter);
            Ok(())
        }
    })
}

fn change_one_or_all(session: usize, handle: usize, refused: c_int, work: fn(&mut Meter)) -> Result<()> {
    if handle != ALL_HANDLES {
        return change(session, handle, refused, work);
    }
    in_session(session, |meters| {
        meters.values_mut().filter(|meter| !meter.variable.is_level()).for_each(work);
        Ok(())
    })
}

pub fn t_pvar_get_num() -> Result<usize> {
    Ok(Variable::all().count())
}

pub fn t_pvar_get_index(name: &[u8], class: c_int) -> Result<usize> {
    index_of(Variable::all(), |variable| variable.class == class && variable.name().as_bytes() == name)
}

type Description = (c_int, c_int, Option<Rc<Datatype>>, usize, c_int, bool, bool, bool);

pub fn t_pvar_get_info(index: c_int, name: Text, description: Text) -> Result<Description> {
    let variable = item(Variable::all(), index)?;
    name.set(&variable.name());
    description.set(variable.help);
    let (datatype, is_level) = (Datatype::find(MPI_UNSIGNED_LONG_LONG), variable.is_level());
    let (verbosity, bind) = (MPI_T_VERBOSITY_TUNER_BASIC, MPI_T_BIND_NO_OBJECT);
    Ok((verbosity, variable.class, datatype, NULL, bind, is_level, is_level, !is_level))
}

pub fn t_pvar_session_create() -> Result<usize> {
    let session = tools().new_handle();
    tools().sessions.borrow_mut().insert(session, BTreeMap::new());
    Ok(session)
}

pub fn t_pvar_session_free(session: usize) -> Result<usize> {
    tools()
        .sessions
        .borrow_mut()
        .remove(&session)
        .map(|_| NULL)
        .ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))
}

pub fn t_pvar_handle_alloc(session: usize, index: c_int) -> Result<(usize, usize)> {
    in_session(session, |meters| {
        let (variable, handle) = (item(Variable::all(), index)?, tools().new_handle());
        meters.insert(handle, Meter { variable, total: 0, started_at: variable.is_level().then_some(0) });
        Ok((handle, 1))
    })
}

pub fn t_pvar_handle_free(session: usize, handle: usize) -> Result<usize> {
    in_session(session, |meters| {
        meters.remove(&handle).map(|_| NULL).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
    })
}

pub fn t_pvar_start(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        meter.started_at.get_or_insert_with(|| meter.variable.now());
    })
}

pub fn t_pvar_stop(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, MPI_T_ERR_PVAR_NO_STARTSTOP, |meter| {
        (meter.total, meter.started_at) = (meter.read(), None);
    })
}

pub fn t_pvar_reset(session: usize, handle: usize) -> Result<()> {
    change_one_or_all(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| meter.write(0))
}

pub fn t_pvar_read(session: usize, handle: usize, value: Value) -> Result<()> {
    in_session(session, |meters| {
        let meter = meters.get(&handle).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))?;
        value.set(&meter.read().to_ne_bytes());
        Ok(())
    })
}

pub fn t_pvar_readreset(session: usize, handle: usize, value: Value) -> Result<()> {
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| {
        value.set(&meter.read().to_ne_bytes());
        meter.write(0);
    })
}

pub fn t_pvar_write(session: usize, handle: usize, value: Value) -> Result<()> {
    change(session, handle, MPI_T_ERR_PVAR_NO_WRITE, |meter| meter.write(u64::from_ne_bytes(value.get())))
}
