//! The calls on performance variables.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::rc::Rc;

use weft_core::Result;
use weft_core::datatype::Datatype;

use crate::constants::*;
use crate::decode::{Text, Value, refusal};
use crate::handles::Object;
use crate::tools::counters::{Meter, Variable};
use crate::tools::{ALL_HANDLES, NULL, index_of, item, tools};

pub fn names() -> impl Iterator<Item = String> {
    Variable::all().map(Variable::name)
}

fn in_session<T>(session: usize, work: impl FnOnce(&mut BTreeMap<usize, Meter>) -> Result<T>) -> Result<T> {
    work(tools().sessions.borrow_mut().get_mut(&session).ok_or_else(|| refusal(MPI_T_ERR_INVALID_SESSION))?)
}

/// Changes one handle's state. A level cannot be changed, and fails with the code `refused`.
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
    let datatype = Datatype::find(MPI_UNSIGNED_LONG_LONG);
    let is_level = variable.is_level();
    let verbosity = MPI_T_VERBOSITY_TUNER_BASIC;
    let bind = MPI_T_BIND_NO_OBJECT;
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
        let variable = item(Variable::all(), index)?;
        let handle = tools().new_handle();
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
