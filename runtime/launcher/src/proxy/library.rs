//! Makes a rank load this variant's MPI library.

use std::collections::BTreeMap;
use std::env;
use std::ffi::OsString;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::job::Job;

/// Returns what the user should be told.
pub fn choose(
    job: &Job,
    _program: &Path,
    _folder: &Path,
    environment: &mut BTreeMap<OsString, OsString>,
) -> Vec<String> {
    // The loader cannot be told of a folder with a colon in its name; programs then rely on their RUNPATH.
    if let Some(own) = job.libraries.as_ref().filter(|own| !own.as_os_str().as_bytes().contains(&b':')) {
        let list = environment.entry("LD_LIBRARY_PATH".into()).or_default();
        let others = env::split_paths(list).filter(|other| other != own && !list.is_empty());
        *list = env::join_paths([own.clone()].into_iter().chain(others)).unwrap_or_default();
    }
    Vec::new()
}
