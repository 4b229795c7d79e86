//! Info objects.

use std::rc::Rc;

use weft_core::{Info, Result, ensure, error};

use crate::constants::*;
use crate::environment;
use crate::handles::Object;

fn checked(key: &[u8]) -> Result<&[u8]> {
    ensure!(
        (1..=MPI_MAX_INFO_KEY as usize).contains(&key.len()),
        InfoKey,
        "key must have 1 to {MPI_MAX_INFO_KEY} characters"
    );
    Ok(key)
}

pub fn info_create() -> Result<Rc<Info>> {
    Ok(Rc::default())
}

pub fn info_create_env() -> Result<Rc<Info>> {
    let info = Rc::default();
    environment::describe_process(&info);
    Ok(info)
}

pub fn info_dup(info: Rc<Info>) -> Result<Rc<Info>> {
    Ok(info.duplicate())
}

pub fn info_free(info: &Rc<Info>) -> Result<()> {
    ensure!(info.predefined_name().is_none(), Info, "MPI_INFO_ENV cannot be freed");
    Ok(())
}

pub fn info_set(info: Rc<Info>, key: &[u8], value: &[u8]) -> Result<()> {
    ensure!(
        value.len() <= MPI_MAX_INFO_VAL as usize,
        InfoValue,
        "value has more than {MPI_MAX_INFO_VAL} characters"
    );
    info.set(checked(key)?, value);
    Ok(())
}

pub fn info_delete(info: Rc<Info>, key: &[u8]) -> Result<()> {
    ensure!(info.delete(checked(key)?), InfoNoKey, "info has no key {:?}", String::from_utf8_lossy(key));
    Ok(())
}

pub fn info_get(info: Rc<Info>, key: &[u8], _room: usize) -> Result<(Option<Vec<u8>>, bool)> {
    let value = info.get(checked(key)?);
    let found = value.is_some();
    Ok((value, found))
}

pub fn info_get_valuelen(info: Rc<Info>, key: &[u8]) -> Result<(Option<usize>, bool)> {
    info_get(info, key, 0).map(|(value, found)| (value.map(|value| value.len()), found))
}

pub fn info_get_string(info: Rc<Info>, key: &[u8], room: usize) -> Result<(usize, Option<Vec<u8>>, bool)> {
    let (value, found) = info_get(info, key, room)?;
    Ok((value.as_ref().map_or(room, |value| value.len() + 1), value, found))
}

pub fn info_get_nkeys(info: Rc<Info>) -> Result<usize> {
    Ok(info.key_count())
}

pub fn info_get_nthkey(info: Rc<Info>, n: usize) -> Result<Vec<u8>> {
    info.key(n).ok_or_else(|| error!(Arg, "n is {n}, but info has {} keys", info.key_count()))
}
