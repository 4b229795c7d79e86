//! Each setting is a control variable: a number is an `MPI_Count`, a choice an enumeration, and the rest text.

use std::ffi::c_int;
use std::rc::Rc;

use weft_core::Result;
use weft_core::datatype::Datatype;
use weft_settings::{ALL, Kind, OF_LAUNCHER, Setting};

use crate::constants::*;
use crate::decode::{Text, Value, refusal};
use crate::handles::Object;
use crate::process::process;
use crate::tools::{NULL, index_of, item, tools};

/// The most characters of a text, with its terminator.
const TEXT_ROOM: usize = 1024;
/// The number that stands for "the runtime decides".
const UNDECIDED: i64 = -1;

pub fn names() -> impl Iterator<Item = &'static str> {
    ALL.iter().map(|setting| setting.name)
}

fn is_the_launchers(setting: &Setting) -> bool {
    OF_LAUNCHER.iter().any(|other| other.name == setting.name)
}

fn find(handle: usize) -> Result<&'static Setting> {
    tools().settings.borrow().get(&handle).copied().ok_or_else(|| refusal(MPI_T_ERR_INVALID_HANDLE))
}

pub fn t_cvar_get_num() -> Result<usize> {
    Ok(ALL.len())
}

pub fn t_cvar_get_index(name: &[u8]) -> Result<usize> {
    index_of(names(), |known| known.as_bytes() == name)
}

type Description = (c_int, Option<Rc<Datatype>>, usize, c_int, c_int);

pub fn t_cvar_get_info(index: c_int, name: Text, description: Text) -> Result<Description> {
    let setting = item(ALL, index)?;
    name.set(setting.name);
    description.set(setting.help);
    let datatype = Datatype::find(match setting.kind {
        Kind::Number(..) => MPI_COUNT,
        Kind::Choice(_) => MPI_INT,
        Kind::List(_) | Kind::Text => MPI_CHAR,
    });
    let scope = if is_the_launchers(setting) { MPI_T_SCOPE_CONSTANT } else { MPI_T_SCOPE_ALL_EQ };
    let enumeration = super::tools::enumeration_of(index as usize);
    Ok((MPI_T_VERBOSITY_USER_BASIC, datatype, enumeration, MPI_T_BIND_NO_OBJECT, scope))
}

pub fn t_cvar_handle_alloc(index: c_int) -> Result<(usize, usize)> {
    let setting = *item(ALL, index)?;
    let handle = tools().new_handle();
    tools().settings.borrow_mut().insert(handle, setting);
    Ok((handle, if matches!(setting.kind, Kind::List(_) | Kind::Text) { TEXT_ROOM } else { 1 }))
}

pub fn t_cvar_handle_free(handle: usize) -> Result<usize> {
    find(handle)?;
    tools().settings.borrow_mut().remove(&handle);
    Ok(NULL)
}

pub fn t_cvar_read(handle: usize, value: Value) -> Result<()> {
    let setting = find(handle)?;
    let text = setting.text().map_err(|_| refusal(MPI_T_ERR_INVALID))?;
    match setting.kind {
        Kind::Number(..) => {
            let number = setting.number().ok().flatten();
            value
                .set(&number.map_or(UNDECIDED, |number| number.try_into().unwrap_or(i64::MAX)).to_ne_bytes());
        }
        Kind::Choice(choices) => value.set(&(index_of(choices, |it| *it == text)? as c_int).to_ne_bytes()),
        Kind::List(_) | Kind::Text => {
            value.set(&text.bytes().take(TEXT_ROOM - 1).chain([0]).collect::<Vec<_>>());
        }
    }
    Ok(())
}

pub fn t_cvar_write(handle: usize, value: Value) -> Result<()> {
    let setting = find(handle)?;
    if is_the_launchers(setting) || process().job.get().is_some() {
        return Err(refusal(MPI_T_ERR_CVAR_SET_NEVER));
    }
    let text = match setting.kind {
        Kind::Number(..) => match i64::from_ne_bytes(value.get()) {
            UNDECIDED => Some(String::new()),
            number => Some(number.to_string()),
        },
        Kind::Choice(choices) => {
            item(choices, c_int::from_ne_bytes(value.get())).ok().map(|it| it.to_string())
        }
        Kind::List(_) | Kind::Text => Some(value.text()),
    };
    text.and_then(|text| setting.choose(&text).ok()).ok_or_else(|| refusal(MPI_T_ERR_INVALID))
}
