//! The calls on events and their sources.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::journal::{Happening, nanoseconds};
use weft_core::{Info, Result};

use crate::constants::*;
use crate::decode::{DropListener, FreeListener, Listener, Text, Value};
use crate::raw::{Kind, RawHandle};
use crate::tools::events::{self, current, required_safety, with};
use crate::tools::{NULL, index_of, item};
use crate::views::View;

/// The types of event, each with its name, its number of elements and its description. Every element is an `MPI_Count`.
const EVENTS: [(Happening, &str, usize, &str); 3] = [
    (
        Happening::Unexpected,
        "queues_unexpected_message",
        3,
        "A message came before its receive: source, tag, bytes",
    ),
    (
        Happening::Rendezvous,
        "rendezvous",
        3,
        "A send waits for its receive: the receiver's world rank, tag, bytes",
    ),
    (Happening::Slept, "sleep", 1, "A wait gave up its processor: nanoseconds"),
];
const SOURCES: [(&str, &str); 1] = [("engine", "The progress engine, on this process's monotonic clock")];

pub fn names() -> impl Iterator<Item = &'static str> {
    EVENTS.iter().map(|(_, name, ..)| *name)
}

pub fn t_source_get_num() -> Result<usize> {
    Ok(SOURCES.len())
}

pub fn t_source_get_info(index: c_int, name: Text, description: Text) -> Result<(c_int, i64, i64, Rc<Info>)> {
    let (title, help) = item(SOURCES, index)?;
    name.set(title);
    description.set(help);
    Ok((MPI_T_SOURCE_ORDERED, 1_000_000_000, i64::MAX, Rc::default()))
}

pub fn t_source_get_timestamp(index: c_int) -> Result<i64> {
    item(SOURCES, index).map(|_| nanoseconds())
}

pub fn t_event_get_num() -> Result<usize> {
    Ok(EVENTS.len())
}

pub fn t_event_get_index(name: &[u8]) -> Result<usize> {
    index_of(names(), |known| known.as_bytes() == name)
}

pub fn t_event_get_info(
    index: c_int,
    name: Text,
    datatypes: View<RawHandle>,
    offsets: View<i64>,
    count: View<c_int>,
    description: Text,
) -> Result<(c_int, usize, Rc<Info>, c_int)> {
    let (_, title, elements, help) = item(EVENTS, index)?;
    name.set(title);
    description.set(help);
    for element in 0..count.at(0).map_or(0, |room| elements.min(room.raw.max(0) as usize)) {
        datatypes.update(element, |datatype| *datatype = Kind::Datatype.raw(MPI_COUNT));
        offsets.update(element, |offset| *offset = (element * size_of::<i64>()) as i64);
    }
    count.update(0, |count| *count = elements as c_int);
    Ok((MPI_T_VERBOSITY_TUNER_BASIC, NULL, Rc::default(), MPI_T_BIND_NO_OBJECT))
}

pub fn t_event_handle_alloc(index: c_int) -> Result<usize> {
    Ok(events::register(item(EVENTS, index)?.0))
}

/// Only checks the handle, since no hint is used.
pub fn t_event_handle_set_info(handle: usize) -> Result<()> {
    with(handle, |_| ())
}

pub fn t_event_handle_get_info(handle: usize) -> Result<Rc<Info>> {
    with(handle, |_| Rc::default())
}

pub fn t_event_callback_set_info(handle: usize, _safety: c_int) -> Result<()> {
    t_event_handle_set_info(handle)
}

pub fn t_event_callback_get_info(handle: usize, _safety: c_int) -> Result<Rc<Info>> {
    t_event_handle_get_info(handle)
}

pub fn t_event_handle_free(handle: usize, on_free: Option<FreeListener>) -> Result<()> {
    events::unregister(handle)?;
    if let Some(on_free) = on_free {
        on_free(handle, required_safety());
    }
    Ok(())
}

pub fn t_event_register_callback(handle: usize, safety: c_int, listener: Option<Listener>) -> Result<()> {
    with(handle, |registration| {
        match listener {
            Some(listener) => registration.listeners.insert(safety, listener),
            None => registration.listeners.remove(&safety),
        };
    })
}

pub fn t_event_set_dropped_handler(handle: usize, on_drop: Option<DropListener>) -> Result<()> {
    with(handle, |registration| registration.on_drop = on_drop)
}

fn elements(instance: usize) -> Result<Vec<[u8; 8]>> {
    let event = current(instance)?;
    Ok(event.values[..EVENTS[event.what as usize].2].iter().map(|value| value.to_ne_bytes()).collect())
}

pub fn t_event_read(instance: usize, element: c_int, value: Value) -> Result<()> {
    value.set(&item(elements(instance)?, element)?);
    Ok(())
}

pub fn t_event_copy(instance: usize, value: Value) -> Result<()> {
    value.set(elements(instance)?.as_flattened());
    Ok(())
}

pub fn t_event_get_timestamp(instance: usize) -> Result<i64> {
    current(instance).map(|event| event.nanoseconds)
}

pub fn t_event_get_source(instance: usize) -> Result<usize> {
    current(instance).map(|_| 0)
}
