//! Sessions and their process sets.

use std::ffi::c_int;
use std::ops::Range;
use std::rc::Rc;

use weft_core::errhandler::{Errhandler, Owner};
use weft_core::{Group, Info, Result, Session, error};

pub use super::errors::comm_create_errhandler as session_create_errhandler;
use super::errors::{invoke, suited};
use crate::constants::*;
use crate::environment::{LEVELS, level_name};
use crate::lifecycle;
use crate::process::engine;

const PROCESS_SETS: [&str; 2] = ["mpi://WORLD", "mpi://SELF"];

pub fn session_init(hints: Option<Rc<Info>>, errhandler: Rc<Errhandler>) -> Result<Rc<Session>> {
    let errhandler = suited(errhandler, Owner::Session)?;
    let asked = hints.and_then(|hints| hints.get(b"thread_level")).unwrap_or_default();
    // Sessions are meant for libraries, which cannot know what other threads do.
    lifecycle::start_session(
        LEVELS.iter().find(|(_, name)| name.as_bytes() == asked).map_or(MPI_THREAD_MULTIPLE, |it| it.0),
    )?;
    Ok(Rc::new(Session::new(errhandler)))
}

pub fn session_finalize(_: &Rc<Session>) -> Result<()> {
    lifecycle::end_session();
    Ok(())
}

pub fn session_get_info(_: Rc<Session>) -> Result<Rc<Info>> {
    let level = if engine().threaded.get() { MPI_THREAD_MULTIPLE } else { MPI_THREAD_SERIALIZED };
    Ok(Info::of([
        ("thread_level", level_name(level)),
        ("mpi_memory_alloc_kinds", engine().memory_kinds.get()),
    ]))
}

pub fn session_get_num_psets(_: Rc<Session>) -> Result<usize> {
    Ok(PROCESS_SETS.len())
}

pub fn session_get_nth_pset(_: Rc<Session>, n: usize, room: usize) -> Result<(usize, Option<Vec<u8>>)> {
    let name = PROCESS_SETS
        .get(n)
        .ok_or_else(|| error!(Arg, "n is {n}, but there are {} process sets", PROCESS_SETS.len()))?;
    Ok((name.len() + 1, (room > 0).then(|| name.as_bytes().into())))
}

pub(super) fn members(name: &[u8]) -> Result<Range<u32>> {
    match PROCESS_SETS.iter().position(|known| known.as_bytes().eq_ignore_ascii_case(name)) {
        Some(0) => Ok(0..engine().size),
        Some(_) => Ok(engine().rank..engine().rank + 1),
        None => Err(error!(
            Arg,
            "pset_name is {:?}; it must be one of {PROCESS_SETS:?}",
            String::from_utf8_lossy(name)
        )),
    }
}

pub fn session_get_pset_info(_: Rc<Session>, name: &[u8]) -> Result<Rc<Info>> {
    Ok(Info::of([("mpi_size", members(name)?.len().to_string().as_str())]))
}

pub fn group_from_session_pset(session: Rc<Session>, name: &[u8]) -> Result<Rc<Group>> {
    Ok(Group::consecutive(members(name)?, Some(session)))
}

pub fn session_set_errhandler(session: Rc<Session>, errhandler: Rc<Errhandler>) -> Result<()> {
    session.errhandler.replace(suited(errhandler, Owner::Session)?);
    Ok(())
}

pub fn session_get_errhandler(session: Rc<Session>) -> Result<Rc<Errhandler>> {
    Ok(session.errhandler.borrow().clone())
}

pub fn session_call_errhandler(session: Rc<Session>, code: c_int) -> Result<()> {
    invoke(session_get_errhandler(session.clone())?, &session.handle, code)
}
