//! Where verification keeps its results, logs and work: in the prefix, or in the home of a user who only reads it.

use std::fs::File;
use std::path::{Path, PathBuf};

use super::results::{FILE, Record};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::Manifest;
use crate::prefix::is_ours;

/// Returns this user's folder for the results of a prefix. Unlike a temporary folder, a home is one that compute nodes
/// can see. They share it, so each has a folder.
fn in_home(root: &Path, manifest: &Manifest) -> Option<PathBuf> {
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let state = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?;
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let place = files::sha256(root.as_os_str().as_encoded_bytes());
    let distribution = &manifest.distribution;
    Some(state.join("weft").join(format!(
        "{}-{}-{host}-{}",
        distribution.name,
        distribution.version,
        &place[..8]
    )))
}

/// Returns the folder to write in, and its lock where the prefix's does not cover it.
pub(super) fn take(root: &Path, manifest: &Manifest) -> Result<(PathBuf, Option<File>)> {
    if is_ours(root) {
        return Ok((root.into(), None));
    }
    let lock_in = |folder: PathBuf| {
        let path = folder.join("lock");
        files::create_parent(&path)?;
        let lock = File::create(&path).cannot("create", &path)?;
        lock.lock().cannot("lock", &path)?;
        Ok((folder, Some(lock)))
    };
    in_home(root, manifest)
        .ok_or_else(|| Error::failed("you have no home folder"))
        .and_then(lock_in)
        .map_err(|error| error.help("set XDG_STATE_HOME to a folder in which the results can be written"))
}

/// Returns the prefix's results, or this user's own once they have verified one that is not theirs.
pub fn record(root: &Path, manifest: &Manifest) -> Result<Record> {
    let own = in_home(root, manifest).filter(|folder| !is_ours(root) && folder.join(FILE).exists());
    Record::read(own.as_deref().unwrap_or(root))
}
