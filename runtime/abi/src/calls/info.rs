use std::os::unix::ffi::OsStrExt;
use std::rc::Rc;

use weft_core::{Info, Result, ensure, error};

use crate::constants::*;
use crate::handles::Object;
use crate::lifecycle::INITIALIZED;
use crate::process::process;

fn checked(key: &[u8]) -> Result<&[u8]> {
    ensure!(
        (1..=MPI_MAX_INFO_KEY as usize).contains(&key.len()),
        InfoKey,
        "key must have 1 to {MPI_MAX_INFO_KEY} characters"
    );
    Ok(key)
}

/// What a process knows by itself, and so can say alike before, during and after MPI.
fn describe_process(info: &Info) {
    let words: Vec<_> = std::env::args_os().collect();
    if let [command, arguments @ ..] = &words[..] {
        info.set(b"command", command.as_bytes());
        if !arguments.is_empty() {
            info.set(b"argv", arguments.join(" ".as_ref()).as_bytes());
        }
    }
    info.set(b"host", weft_transport::host_name().as_bytes());
    info.set(b"arch", std::env::consts::ARCH.as_bytes());
    info.set(b"mpi_memory_alloc_kinds", crate::gpu::memory_kinds().as_bytes());
}

pub fn describe_environment(info: &Info) {
    describe_process(info);
    if let Some(job) = process().job.get() {
        info.set(b"maxprocs", job.size.to_string().as_bytes());
    }
    if let Some(level) = INITIALIZED.get() {
        info.set(b"thread_level", super::sessions::level_name(*level).as_bytes());
    }
}

pub fn info_create() -> Result<Rc<Info>> {
    Ok(Rc::default())
}

pub fn info_create_env() -> Result<Rc<Info>> {
    info_create().inspect(|info| describe_process(info))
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
