//! Which wrapper this process is, and of which prefix.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::{env, fs, iter};

use crate::config::{CONFIG_PATH, Config};
use crate::error::Error;
use crate::names::Wrapper;

/// The most links that are followed, which is the kernel's own limit.
const LONGEST_LINK_CHAIN: usize = 40;
/// The files that identify a prefix. A folder in which these are a prefix's own files is that prefix, under another name.
const LANDMARKS: [&str; 3] = [CONFIG_PATH, "include/mpi.h", "lib/libmpi.so"];

/// The wrapper that is running, and the variant that it belongs to.
pub struct Installation {
    pub wrapper: Wrapper,
    /// The variant's folder, as the caller spells it, links and all, so that programs outlive a move of the storage
    /// behind a link.
    pub prefix: PathBuf,
    pub config: Config,
}

impl Installation {
    pub fn find(called_as: &Path) -> Result<Installation, Error> {
        let executable = env::current_exe().map_err(Error::OwnPath)?;
        let names = names_of(&executable, called_as);
        // A site's own link, `mpiCC -> mpicxx`, is the first wrapper that it leads to.
        let wrapper = named(called_as).or_else(|| names.iter().find_map(|name| named(name)));
        let wrapper = wrapper.ok_or(Error::UnknownName)?;
        let prefix = prefix_of(&executable, &names);
        let path = prefix.join(CONFIG_PATH);
        let config = read_config(&path).map_err(|cause| Error::Config { path, cause })?;
        Ok(Installation { wrapper, prefix, config })
    }

    pub fn include_folder(&self) -> PathBuf {
        self.prefix.join(self.wrapper.include_folder())
    }

    pub fn library_folder(&self) -> PathBuf {
        self.prefix.join("lib")
    }
}

fn read_config(path: &Path) -> Result<Config, Box<dyn std::error::Error>> {
    Ok(fs::read_to_string(path)?.parse()?)
}

fn named(path: &Path) -> Option<Wrapper> {
    Wrapper::named(path.file_name()?.to_str()?)
}

/// Returns the absolute path by which `executable` was called, and then the target of each link in turn.
fn names_of(executable: &Path, called_as: &Path) -> Vec<PathBuf> {
    let places = if called_as.components().count() > 1 {
        vec![called_as.to_owned()]
    } else {
        let path = env::var_os("PATH").unwrap_or_default();
        env::split_paths(&path).map(|folder| folder.join(called_as)).collect()
    };
    // ccache's link of the same name may come earlier on PATH.
    let start = places.into_iter().find(|place| identity(place) == identity(executable));
    let start = start.map(|start| if start.is_absolute() { start } else { working_folder().join(start) });
    iter::successors(start, |link| Some(link.parent()?.join(fs::read_link(link).ok()?)))
        .take(LONGEST_LINK_CHAIN)
        .collect()
}

/// Returns the executable's prefix. The first of `names` that lies in the executable's prefix gives that prefix's name.
fn prefix_of(executable: &Path, names: &[PathBuf]) -> PathBuf {
    let above_bin = |program: &Path| without_dots(&program.join("../.."));
    let resolved = above_bin(executable);
    let landmarks = |prefix: &Path| LANDMARKS.map(|file| identity(&prefix.join(file)));
    // Search paths and linker options are split at these two, and /proc's links last no longer than a process.
    let can_be_recorded = |prefix: &Path| {
        !prefix.starts_with("/proc") && !prefix.as_os_str().as_bytes().iter().any(|byte| b":,".contains(byte))
    };
    let is_alias = |prefix: &PathBuf| can_be_recorded(prefix) && landmarks(prefix) == landmarks(&resolved);
    names.iter().map(|name| above_bin(name)).find(is_alias).unwrap_or(resolved)
}

/// Returns the working folder by the shell's name for it, which keeps the links that the user went through.
fn working_folder() -> PathBuf {
    let is_current = |folder: &PathBuf| folder.is_absolute() && identity(folder) == identity(Path::new("."));
    let named = env::var_os("PWD").map(PathBuf::from).filter(is_current);
    named.or_else(|| env::current_dir().ok()).unwrap_or_default()
}

/// Drops `.` and `..` without following any link.
fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(part);
        }
    }
    plain
}

fn identity(path: &Path) -> Option<(u64, u64)> {
    path.metadata().ok().map(|found| (found.dev(), found.ino()))
}
