//! The start and end of `MPI_T`, its enumerations and its categories.

use std::ffi::c_int;

use weft_core::Result;
use weft_settings::Kind;

use super::{control_variables, events, performance_variables};
use crate::constants::*;
use crate::decode::{Text, refusal};
use crate::gate::INITIALIZED;
use crate::process::process;
use crate::tools::{self, NULL, index_of, item, tools};

/// Returns each category's name and description. A variable is in the one that its name starts with, or else in the last.
fn categories() -> impl Iterator<Item = (&'static str, &'static str)> {
    let transports = weft_settings::transports::ALL.iter();
    transports.map(|it| (it.name, it.description.unwrap_or(it.title))).chain([
        ("queues", "Receives and messages that wait for each other"),
        ("general", "Whatever belongs to no one transport"),
    ])
}

pub fn t_init_thread(required: c_int) -> Result<c_int> {
    tools().users.update(|users| users + 1);
    match process().engine.get() {
        // It is too late to give the engine a lock: another thread may be inside it.
        Some(engine) if !engine.threaded.get() => {
            Ok(required.min(*INITIALIZED.get().unwrap_or(&MPI_THREAD_SERIALIZED)))
        }
        _ => {
            tools().threaded.update(|threaded| threaded || required != MPI_THREAD_SINGLE);
            Ok(required)
        }
    }
}

pub fn t_finalize() -> Result<()> {
    if tools().users.get() == 1 {
        tools::events::unregister_all();
        tools().settings.take();
        tools().sessions.take();
    }
    tools().users.update(|users| users.saturating_sub(1));
    Ok(())
}

/// Returns a setting's enumeration, or the null one. Each setting with a choice of words has one, whose handle follows
/// from the setting's place.
pub fn enumeration_of(setting: usize) -> usize {
    if matches!(weft_settings::ALL[setting].kind, Kind::Choice(_)) { setting + 1 } else { NULL }
}

fn enumeration(handle: usize) -> Result<(&'static str, &'static [&'static str])> {
    match weft_settings::ALL.get(handle.wrapping_sub(1)).map(|setting| (setting.name, setting.kind)) {
        Some((name, Kind::Choice(choices))) => Ok((name, choices)),
        _ => Err(refusal(MPI_T_ERR_INVALID_HANDLE)),
    }
}

pub fn t_enum_get_info(handle: usize, name: Text) -> Result<usize> {
    let (title, choices) = enumeration(handle)?;
    name.set(title);
    Ok(choices.len())
}

pub fn t_enum_get_item(handle: usize, index: c_int, name: Text) -> Result<usize> {
    name.set(item(enumeration(handle)?.1, index)?);
    Ok(index as usize)
}

/// Returns a constant, since nothing is added once the library is loaded.
pub fn t_category_changed() -> Result<c_int> {
    Ok(1)
}

pub fn t_category_get_num() -> Result<usize> {
    Ok(categories().count())
}

pub fn t_category_get_index(name: &[u8]) -> Result<usize> {
    index_of(categories(), |(known, _)| known.as_bytes() == name)
}

pub fn t_category_get_info(index: c_int, name: Text, description: Text) -> Result<(usize, usize, usize)> {
    let (title, help) = item(categories(), index)?;
    name.set(title);
    description.set(help);
    Ok((t_category_get_cvars(index)?.len(), t_category_get_pvars(index)?.len(), 0))
}

fn members(category: c_int, names: impl Iterator<Item = impl AsRef<str>>) -> Result<Vec<usize>> {
    item(categories(), category)?;
    let category_of = |name: &str| {
        let name = name.trim_start_matches("WEFT_").to_lowercase();
        categories().position(|(title, _)| name.starts_with(title)).unwrap_or(categories().count() - 1)
    };
    let inside = names.enumerate().filter(|(_, name)| category_of(name.as_ref()) == category as usize);
    Ok(inside.map(|(index, _)| index).collect())
}

pub fn t_category_get_cvars(index: c_int) -> Result<Vec<usize>> {
    members(index, control_variables::names())
}

pub fn t_category_get_pvars(index: c_int) -> Result<Vec<usize>> {
    members(index, performance_variables::names())
}

pub fn t_category_get_events(index: c_int) -> Result<Vec<usize>> {
    members(index, events::names())
}

pub fn t_category_get_num_events(index: c_int) -> Result<usize> {
    Ok(t_category_get_events(index)?.len())
}

pub fn t_category_get_categories(index: c_int) -> Result<Vec<usize>> {
    item(categories(), index).map(|_| Vec::new())
}
