//! Tools' registrations for events. Events wait in the engine's journal, and reach their callbacks as the next MPI
//! call begins.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::ffi::c_int;

use weft_core::Result;
use weft_core::journal::{Event, Happening};

use super::{Handles, tools};
use crate::constants::*;
use crate::decode::{DropListener, Listener, refusal};
use crate::gate;
use crate::process::process;

/// A tool's interest in one type of event.
pub struct Registration {
    what: Happening,
    /// The callbacks, by safety level.
    pub listeners: BTreeMap<c_int, Listener>,
    pub on_drop: Option<DropListener>,
}

pub struct Events {
    registrations: Handles<Registration>,
    /// Each registration's type of event and handle, so that an event visits only those that it concerns.
    by_type: RefCell<BTreeSet<(usize, usize)>>,
    /// The event whose callback is running, with its handle.
    instance: Cell<Option<(usize, Event)>>,
    is_delivering: Cell<bool>,
}

impl Events {
    pub const fn new() -> Events {
        Events {
            registrations: RefCell::new(BTreeMap::new()),
            by_type: RefCell::new(BTreeSet::new()),
            instance: Cell::new(None),
            is_delivering: Cell::new(false),
        }
    }
}

fn events() -> &'static Events {
    &tools().events
}

/// Returns the safety level that a callback must have to be called now.
pub fn required_safety() -> c_int {
    let has_threads = process().engine.get().is_some_and(|engine| engine.threaded.get());
    if has_threads { MPI_T_CB_REQUIRE_THREAD_SAFE } else { MPI_T_CB_REQUIRE_NONE }
}

/// Adds a registration without callbacks, and returns its handle.
pub fn register(what: Happening) -> usize {
    let handle = tools().new_handle();
    // What happened earlier is not this registration's.
    deliver();
    let registration = Registration { what, listeners: BTreeMap::new(), on_drop: None };
    events().registrations.borrow_mut().insert(handle, registration);
    events().by_type.borrow_mut().insert((what as usize, handle));
    follow_registrations();
    handle
}

/// Delivers the events that are waiting, and then removes a registration.
pub fn unregister(handle: usize) -> Result<()> {
    let what = with(handle, |registration| registration.what)?;
    deliver();
    events().registrations.borrow_mut().remove(&handle);
    events().by_type.borrow_mut().remove(&(what as usize, handle));
    follow_registrations();
    Ok(())
}

/// Delivers the events that are waiting, and then removes every registration.
pub fn unregister_all() {
    deliver();
    events().registrations.take();
    events().by_type.take();
    follow_registrations();
}

/// Has the engine keep a journal, and calls deliver from it, only while there is a registration.
fn follow_registrations() {
    let listens = !events().registrations.borrow().is_empty();
    if process().has_event_listeners.replace(listens) == listens {
        return;
    }
    if let Some(engine) = process().engine.get() {
        engine.turn_journal(listens);
    }
    gate::refresh();
}

/// Runs `work` on a registration. It must not call the program.
pub fn with<T>(handle: usize, work: impl FnOnce(&mut Registration) -> T) -> Result<T> {
    let mut registrations = events().registrations.borrow_mut();
    registrations.get_mut(&handle).map(work).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

/// Returns the event whose callback is running, if `instance` is its handle.
pub fn current(instance: usize) -> Result<Event> {
    let running = events().instance.get().filter(|(handle, _)| *handle == instance);
    running.map(|(_, event)| event).ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

fn handles_for(event_type: usize) -> Vec<usize> {
    let by_type = events().by_type.borrow();
    by_type.range((event_type, 0)..(event_type + 1, 0)).map(|(_, handle)| *handle).collect()
}

/// Returns a registration's least demanding callback that is safe enough, if the registration still exists.
fn listener(handle: usize, safety: c_int) -> Option<Listener> {
    with(handle, |it| Some(it.listeners.range(safety..).next()?.1.clone())).ok()?
}

/// Passes the journal's events to their callbacks, and reports those that were dropped. Callbacks may call MPI and
/// `MPI_T`, so nothing is borrowed while they run.
pub fn deliver() {
    let Some(engine) = process().engine.get().filter(|_| !events().is_delivering.get()) else { return };
    let Some(journal) = engine.turn_journal(process().has_event_listeners.get()) else { return };
    events().is_delivering.set(true);
    let safety = required_safety();
    // A registration that a callback makes gets none of these events.
    let newest = tools().last_handle.get();
    let concerned = |event_type| handles_for(event_type).into_iter().filter(|handle| *handle <= newest);

    let mut dropped = BTreeMap::new();
    for (event_type, &count) in journal.dropped.iter().enumerate().filter(|(_, count)| **count > 0) {
        dropped.extend(concerned(event_type).map(|handle| (handle, count)));
    }
    for event in journal.events {
        for handle in concerned(event.what as usize) {
            let Some(listener) = listener(handle, safety) else {
                *dropped.entry(handle).or_insert(0) += 1;
                continue;
            };
            let instance = tools().new_handle();
            events().instance.set(Some((instance, event)));
            (listener.notify)(instance, handle, safety);
        }
    }
    events().instance.set(None);
    for (handle, count) in dropped {
        if let Ok(Some(on_drop)) = with(handle, |it| it.on_drop.clone()) {
            on_drop(count as i64, handle, safety, listener(handle, safety).map_or(0, |it| it.user_data));
        }
    }
    events().is_delivering.set(false);
}
