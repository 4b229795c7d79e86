//! Finds the files that a host's processes use.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;

use weft_checkpoint::{Inventory, Usage};
use weft_debugger::survey::Process;

/// Lists the files and working folders of these processes, which must be stopped.
pub fn inventory(processes: &[Process]) -> Inventory {
    let files = processes.iter().flat_map(|process| open_files(*process).chain(mapped_files(*process)));
    let folders = processes.iter().filter_map(|Process(pid)| fs::read_link(format!("/proc/{pid}/cwd")).ok());
    // The reaper's working folder is the root.
    let folders = BTreeSet::from_iter(folders.filter(|folder| folder.parent().is_some()));
    Inventory::take(files, folders.into_iter().map(Into::into).collect())
}

/// Lists a process's open regular files. On NFS, asking for their lengths also sends this host's writes to the server.
pub fn open_files(Process(pid): Process) -> impl Iterator<Item = (OsString, Usage)> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries.filter_map(move |entry| {
        fs::metadata(entry.path()).ok().filter(|file| file.is_file() && file.nlink() > 0)?;
        let facts = fs::read_to_string(format!("/proc/{pid}/fdinfo/{}", entry.file_name().display())).ok()?;
        let flags = facts.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let flags = i32::from_str_radix(flags.trim(), 8).ok()?;
        let usage = match flags & libc::O_ACCMODE {
            libc::O_RDONLY => Usage::Read,
            libc::O_WRONLY if flags & libc::O_APPEND != 0 => Usage::Appended,
            _ => Usage::Written,
        };
        // The kernel's files have no lasting length or time.
        let path = fs::read_link(entry.path()).ok();
        Some((path.filter(|path| !path.starts_with("/proc") && !path.starts_with("/sys"))?.into(), usage))
    })
}

fn mapped_files(Process(pid): Process) -> Vec<(OsString, Usage)> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    let shared = |line: &[u8]| {
        line.split(|byte| *byte == b' ').nth(1).filter(|rights| *rights == b"rw-s")?;
        let path = OsStr::from_bytes(&line[line.iter().position(|byte| *byte == b'/')?..]);
        fs::metadata(path).is_ok_and(|file| file.is_file()).then(|| (path.into(), Usage::Mapped))
    };
    maps.split(|byte| *byte == b'\n').filter_map(shared).collect()
}
