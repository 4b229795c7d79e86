//! The files that a host's ranks had open at a checkpoint, and how they have changed since. The inventory is one of
//! the host's images, from format 2 on. Its structures never change, as the record's do not.

use std::collections::{BTreeSet, VecDeque};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};

use crate::folder::{create_file, is_own_name};
use crate::{Host, OpenFile, Result, cannot};

const NAME: &str = "weft-files";
/// A checksum covers this much of each end of a file, so that a large one does not slow every checkpoint.
const SUMMED_END: u64 = 2 << 20;
/// How many entries of the working folders a restart looks at.
pub const MOST_SEARCHED: usize = 10_000;
/// The clock that stamps files is at most this far behind.
const CLOCK_TICK: Duration = Duration::from_millis(10);

/// How a job had a file open. Of several uses of one file, the greatest counts.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Usage {
    Read,
    /// It was mapped shared and writable.
    Mapped,
    /// It was open only to append.
    Appended,
    Written,
}

/// What has happened to a file since the checkpoint.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Change {
    /// It has been appended to, which is undone.
    Appended,
    /// It was open to append, but is another user's or no longer holds what it did.
    NotCut,
    Overwritten,
    PerhapsOverwritten,
    /// It was not open, but lies in a working folder.
    Nearby,
    /// A working folder that was not searched to its end.
    TooLarge,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    path: OsString,
    usage: Usage,
    len: u64,
    modified: (i64, i64),
    crc32: Option<u32>,
}

/// The files that one host's ranks had open, and the folders that they worked in.
#[derive(Serialize, Deserialize)]
pub struct Inventory {
    /// When it was taken, counted from 1970.
    taken: Duration,
    working_folders: Vec<OsString>,
    /// The open files, in the order of their paths.
    files: Vec<Entry>,
}

fn checksum(file: &File, len: u64) -> io::Result<u32> {
    let start = len.min(SUMMED_END);
    let end = (len - start).min(SUMMED_END);
    let mut bytes = vec![0; (start + end) as usize];
    let (first, last) = bytes.split_at_mut(start as usize);
    file.read_exact_at(first, 0)?;
    file.read_exact_at(last, len - end)?;
    Ok(crc32fast::hash(&bytes))
}

/// Opens a file if it can, and returns its metadata. On NFS, only opening shows what other hosts have written.
pub(crate) fn look_at(path: &OsString) -> io::Result<(Option<File>, fs::Metadata)> {
    let file = fs::metadata(path)?.is_file().then(|| File::open(path).ok()).flatten();
    let facts = file.as_ref().map_or_else(|| fs::metadata(path), File::metadata)?;
    Ok((file, facts))
}

impl Entry {
    fn new(path: OsString, usage: Usage) -> Option<Entry> {
        let (file, facts) = look_at(&path).ok()?;
        let crc32 = file.filter(|_| usage != Usage::Read).and_then(|file| checksum(&file, facts.len()).ok());
        Some(Entry { path, usage, len: facts.len(), modified: (facts.mtime(), facts.mtime_nsec()), crc32 })
    }

    /// Says how the file has changed. One that has gone is left for the restart to refuse.
    fn change(&self) -> Option<Change> {
        let (file, now) = look_at(&self.path).ok()?;
        let is_untouched = (now.len(), (now.mtime(), now.mtime_nsec())) == (self.len, self.modified);
        // A store into a mapping need not change the file's time.
        if is_untouched && self.usage != Usage::Mapped {
            return None;
        }
        let sums = self.crc32.zip(file.and_then(|file| checksum(&file, self.len).ok()));
        let differs = now.len() < self.len || sums.is_some_and(|(then, now)| then != now);
        let is_ours = now.uid() == rustix::process::geteuid().as_raw();
        match self.usage {
            Usage::Appended if !differs && now.len() == self.len => None,
            Usage::Appended if !differs && sums.is_some() && is_ours => Some(Change::Appended),
            Usage::Appended => Some(Change::NotCut),
            _ if differs => Some(Change::Overwritten),
            _ if sums.is_some() && self.len <= 2 * SUMMED_END => None,
            _ => Some(Change::PerhapsOverwritten),
        }
    }
}

impl Inventory {
    /// Measures these files. The ranks must be stopped.
    pub fn take(
        files: impl IntoIterator<Item = (OsString, Usage)>,
        working_folders: Vec<OsString>,
    ) -> Inventory {
        let taken = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let mut files = Vec::from_iter(files);
        files.sort_by(|one, other| one.0.cmp(&other.0).then(other.1.cmp(&one.1)));
        files.dedup_by(|later, first| later.0 == first.0);
        let files = files.into_iter().filter_map(|(path, usage)| Entry::new(path, usage)).collect();
        // Whatever the ranks write from now on gets a later time.
        std::thread::sleep(CLOCK_TICK);
        Inventory { taken, working_folders, files }
    }

    /// Returns the files that a restart cuts back.
    pub fn being_written(&self) -> Vec<OpenFile> {
        let written = self.files.iter().filter(|file| file.usage >= Usage::Appended);
        written.map(|file| OpenFile { path: file.path.clone(), len: file.len }).collect()
    }

    pub fn save(&self, images: &Path) -> Result<()> {
        let path = images.join(NAME);
        let bytes = postcard::to_allocvec(self).expect("it has a known length");
        create_file(&path).and_then(|mut file| file.write_all(&bytes)).map_err(cannot("write", &path))
    }

    /// Whether a saved host has an inventory, which one of format 1 does not.
    pub fn is_kept_for(host: &Host) -> bool {
        host.images.iter().any(|image| image.name == NAME)
    }

    /// Reads a host's inventory. It is empty for a checkpoint of format 1.
    pub fn load(images: &Path, host: &Host) -> Result<Inventory> {
        if !Inventory::is_kept_for(host) {
            return Ok(Inventory { taken: Duration::ZERO, working_folders: Vec::new(), files: Vec::new() });
        }
        let path = images.join(NAME);
        let read = fs::read(&path).and_then(|bytes| postcard::from_bytes(&bytes).map_err(io::Error::other));
        read.map_err(cannot("read", &path))
    }

    fn entry(&self, path: &OsString) -> Option<&Entry> {
        self.files.get(self.files.binary_search_by(|file| file.path.cmp(path)).ok()?)
    }

    pub(crate) fn is_appended(&self, path: &OsString) -> bool {
        self.entry(path).is_some_and(|file| file.usage == Usage::Appended)
    }

    pub(crate) fn may_cut(&self, path: &OsString) -> bool {
        !self.is_appended(path) || self.entry(path).and_then(Entry::change) == Some(Change::Appended)
    }

    /// Lists the files that have changed since, whether they were open or only lie in a working folder.
    pub fn changes(&self) -> BTreeSet<(Change, OsString)> {
        let of_open = self.files.iter().filter_map(|file| Some((file.change()?, file.path.clone())));
        of_open.chain(self.search_working_folders()).collect()
    }

    /// Finds other files that have changed. A program may open a file, append a record and close it, and only the
    /// file's time then tells.
    fn search_working_folders(&self) -> Vec<(Change, OsString)> {
        let is_later = |facts: &fs::Metadata| {
            let modified =
                facts.modified().ok().and_then(|it| it.duration_since(SystemTime::UNIX_EPOCH).ok());
            modified.is_some_and(|modified| modified > self.taken)
        };
        let mut folders =
            VecDeque::from_iter(self.working_folders.iter().map(|top| (top, PathBuf::from(top))));
        let mut found = Vec::new();
        let mut searched = 0;
        while let Some((top, folder)) = folders.pop_front() {
            let device = fs::metadata(&folder).map(|facts| facts.dev()).ok();
            for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
                searched += 1;
                if searched > MOST_SEARCHED {
                    found.push((Change::TooLarge, top.clone()));
                    break;
                }
                let facts =
                    entry.metadata().ok().filter(|_| !is_own_name(&entry.file_name().to_string_lossy()));
                let Some(facts) = facts else { continue };
                let path = entry.path().into_os_string();
                if facts.is_dir() && Some(facts.dev()) == device {
                    folders.push_back((top, path.into()));
                } else if facts.is_file() && is_later(&facts) && self.entry(&path).is_none() {
                    found.push((Change::Nearby, path));
                }
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_change_is_told_apart() {
        let scratch = tempfile::tempdir().unwrap();
        let large = "x".repeat(5 << 20);
        let cases = [
            ("grown", Some(Usage::Written), "a", "ab", None),
            ("log", Some(Usage::Appended), "a", "ab", Some(Change::Appended)),
            ("rotated", Some(Usage::Appended), "a", "bc", Some(Change::NotCut)),
            ("emptied", Some(Usage::Appended), "a", "", Some(Change::NotCut)),
            ("header", Some(Usage::Written), "a", "bc", Some(Change::Overwritten)),
            ("mapped", Some(Usage::Mapped), "a", "b", Some(Change::Overwritten)),
            ("input", Some(Usage::Read), "a", "b", Some(Change::PerhapsOverwritten)),
            ("large", Some(Usage::Written), &large, &large, Some(Change::PerhapsOverwritten)),
            ("closed", None, "a", "ab", Some(Change::Nearby)),
        ];
        let path = |name| scratch.path().join(name).into_os_string();
        fs::write(path("untouched"), "a").unwrap();
        cases.iter().for_each(|case| fs::write(path(case.0), case.2).unwrap());
        let open = cases.iter().filter_map(|case| Some((path(case.0), case.1?)));
        let inventory =
            Inventory::take(open.chain([(path("log"), Usage::Read)]), vec![scratch.path().into()]);
        assert_eq!(inventory.changes(), BTreeSet::new());
        cases.iter().for_each(|case| fs::write(path(case.0), case.3).unwrap());
        assert_eq!(
            inventory.changes(),
            cases.iter().filter_map(|case| Some((case.4?, path(case.0)))).collect()
        );
    }
}
