//! This host's processes, as `/proc` shows them. The kernel decides whose the caller may look at.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;

use super::channel;
use crate::records::MARKER;
use crate::{Snapshot, Unreadable, transcript};

/// A process, or one of its threads.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Process(pub u32);

impl Process {
    fn file(self, name: &str) -> Option<String> {
        Some(String::from_utf8_lossy(&fs::read(format!("/proc/{}/{name}", self.0)).ok()?).into())
    }

    /// Returns a field of `stat`, counted from after the name: 0 is the state and 1 the parent.
    fn stat(self, field: usize) -> Option<String> {
        Some(self.file("stat")?.rsplit_once(") ")?.1.split(' ').nth(field)?.into())
    }

    /// Returns the kernel's letter for the state, such as `T` for stopped.
    pub fn state(self) -> Option<char> {
        self.stat(0)?.chars().next()
    }

    pub fn name(self) -> String {
        self.file("comm").unwrap_or_default().trim_end().replace(char::is_control, "?")
    }

    pub fn owner(self) -> Option<u32> {
        Some(fs::metadata(format!("/proc/{}", self.0)).ok()?.uid())
    }

    /// Returns a variable as the process had it when it started.
    pub fn variable(self, name: &str) -> Option<String> {
        let all = self.file("environ")?;
        all.split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    /// Returns the process itself, then its parent, and so on.
    pub fn lineage(self) -> impl Iterator<Item = Process> {
        std::iter::successors(Some(self), |it| it.stat(1)?.parse().ok().filter(|pid| *pid > 0).map(Process))
    }

    pub fn threads(self) -> Vec<Process> {
        numbered(&format!("/proc/{}/task", self.0))
    }

    /// Returns the process itself and its descendants.
    pub fn tree(self) -> Vec<Process> {
        numbered("/proc").into_iter().filter(|other| other.lineage().any(|above| above == self)).collect()
    }

    pub fn is_stopped(self) -> bool {
        matches!(self.state(), Some('T' | 't'))
    }

    /// Returns what follows [`MARKER`] in the name of a rank's memory file.
    fn marker(self) -> Option<String> {
        let maps = self.file("maps")?;
        let (_, rest) = maps.split_once(&format!(" /memfd:{MARKER}"))?;
        Some(rest.lines().next()?.trim_end_matches(" (deleted)").replace(char::is_control, "?"))
    }

    fn root(self) -> Option<u64> {
        u64::from_str_radix(self.marker()?.split(' ').next()?, 16).ok()
    }

    /// Makes a snapshot that says only which rank of which job this is.
    fn bare_snapshot(self) -> Option<Snapshot> {
        let marker = self.marker()?;
        let [_, rank, size, job] = Vec::from_iter(marker.splitn(4, ' '))[..] else { return None };
        Some(Snapshot {
            job: job.into(),
            rank: rank.parse().ok()?,
            size: size.parse().ok()?,
            ..Snapshot::default()
        })
    }
}

fn numbered(folder: &str) -> Vec<Process> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Process)).collect()
}

/// A process that has started Weft's MPI.
#[derive(Clone, Copy)]
pub struct Rank {
    pub process: Process,
    root: u64,
}

/// Finds the ranks among this host's processes that are wanted.
pub fn ranks_here(is_wanted: impl Fn(Process) -> bool) -> Vec<Rank> {
    let wanted = numbered("/proc").into_iter().filter(|process| is_wanted(*process));
    wanted.filter_map(|process| Some(Rank { process, root: process.root()? })).collect()
}

impl Rank {
    /// Reads the rank's records, or asks it for them where the kernel forbids the read.
    pub fn snapshot(self) -> Result<Snapshot, String> {
        let memory = File::open(format!("/proc/{}/mem", self.process.0));
        // A table may move while it is read.
        for _ in 0..5 {
            let read = match &memory {
                Ok(memory) => Snapshot::read(memory, self.root),
                Err(refusal) => self.ask().ok_or_else(|| {
                    format!("{refusal}; with kernel.yama.ptrace_scope above 1, only root may look")
                })?,
            };
            if read != Err(Unreadable::Memory) {
                return read.map_err(|why| why.to_string());
            }
        }
        Err(Unreadable::Memory.to_string())
    }

    /// Has the rank read its own records. It returns `None` if the rank does not answer.
    fn ask(self) -> Option<Result<Snapshot, Unreadable>> {
        if self.process.is_stopped() {
            return self.process.bare_snapshot().map(Ok);
        }
        let stream = channel::connect_to(&transcript::address(self.process.0).ok()?, self.process).ok()?;
        Some(transcript::replay(&channel::read_all(stream).ok()?))
    }
}
