//! Asking this machine about its compilers, CUDA toolkits, JDKs and installed MPIs.

pub mod c;
pub mod compiler;
pub mod cuda;
pub mod dialect;
pub mod fortran;
pub mod jdk;
pub mod library;
pub mod mpi;
pub mod site_modules;

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use serde::{Serialize, Serializer};

use crate::error::Result;

/// A folder in which to try a compiler.
#[derive(Clone, Copy)]
pub struct Workspace<'a> {
    pub compiler: &'a compiler::Compiler,
    pub folder: &'a Path,
    /// Runs a command, and keeps what it says.
    pub run: &'a dyn Fn(&mut Command) -> Result<()>,
}

impl Workspace<'_> {
    /// Returns a tool in the compiler's environment, which leaves nothing outside the folder.
    fn command(&self, program: &Path) -> Command {
        let mut command = self.compiler.shell.command(program);
        command.current_dir(self.folder).env("TMPDIR", self.folder);
        command
    }
}

/// Returns a text that changes when the file behind `path` is replaced.
pub fn stamp(path: &Path) -> String {
    path.metadata().map_or_else(|_| "missing".into(), |found| format!("{}@{}", found.len(), found.mtime()))
}

/// Serialises a finding that several builds share as the value itself.
pub fn shared<T: Serialize, S: Serializer>(
    value: &Arc<T>,
    serializer: S,
) -> std::result::Result<S::Ok, S::Error> {
    T::serialize(value, serializer)
}

pub fn has_rdma_device() -> bool {
    !weft_topology::Sysfs::here().devices(weft_topology::DeviceClass::Rdma).is_empty()
}

/// Returns the first word of `text` that reads like a version, such as `12.2.0` or `4.1rc1`.
pub fn first_version(text: &str) -> Option<String> {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.');
    let is_version = |word: &&str| {
        word.split_once('.').is_some_and(|(major, rest)| {
            major.parse::<u32>().is_ok() && rest.starts_with(|c: char| c.is_ascii_digit())
        })
    };
    words.map(|word| word.trim_end_matches('.')).find(is_version).map(String::from)
}

/// Returns the value of `#define name` in the text of a header.
pub fn macro_value<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    header.lines().find_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["#define", found, value, ..] if found == name => Some(value.trim_matches('"')),
        _ => None,
    })
}
