//! The changes that a prefix has been through, each in a numbered folder of `.weft/history`.
//!
//! ```text
//! N/change.json   who made change N, when, and what it did
//! N/journal.json  the paths that it swapped; it goes first when the change expires
//! N/tree/         what those paths were before
//! keep            how many changes keep their journal and tree
//! ```
//!
//! The prefix can go back to how it was after change N while every later change has its journal.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::Prefix;
use super::journal::{self, JOURNAL, PENDING, UNDO};
use super::record::{self, Record};
use crate::config::History;
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::Manifest;

pub(super) const FOLDER: &str = "history";
const KEEP: &str = "history/keep";
/// How many changes are still listed once their files have gone.
const RECORDS: usize = 1000;

/// One change in the history.
pub struct Entry {
    pub number: u64,
    pub record: Record,
    /// Whether it was cut short. The next command that takes the lock finishes it.
    pub is_unfinished: bool,
    /// Whether what it replaced is still there.
    pub is_kept: bool,
    pub(super) folder: PathBuf,
}

impl Entry {
    /// Holds what the change replaced, laid out like the prefix.
    pub(super) fn tree(&self) -> PathBuf {
        self.folder.join("tree")
    }
}

fn folder(prefix: &Prefix, number: u64) -> PathBuf {
    prefix.state(FOLDER).join(number.to_string())
}

/// Returns the numbers of the changes, oldest first.
fn numbers(prefix: &Prefix) -> Result<Vec<u64>> {
    let path = prefix.state(FOLDER);
    let entries = match fs::read_dir(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.and_then(Iterator::collect::<std::io::Result<Vec<_>>>).cannot("read", &path)?,
    };
    let number = |entry: &fs::DirEntry| entry.file_name().to_str()?.parse::<u32>().ok().map(u64::from);
    let mut numbers: Vec<u64> = entries.iter().filter_map(number).filter(|&number| number > 0).collect();
    numbers.sort();
    Ok(numbers)
}

fn next_number(prefix: &Prefix) -> Result<u64> {
    Ok(numbers(prefix)?.last().map_or(1, |last| last + 1))
}

/// Returns the changes, oldest first. It needs no lock, and writes nothing.
pub fn entries(prefix: &Prefix) -> Result<Vec<Entry>> {
    let mut entries = Vec::new();
    for number in numbers(prefix)? {
        let folder = folder(prefix, number);
        if let Some(record) = Record::read(&folder)? {
            let is_kept = folder.join(JOURNAL).exists();
            entries.push(Entry { number, record, is_unfinished: false, is_kept, folder });
        }
    }
    let unnumbered = [PENDING, UNDO].into_iter().find(|name| prefix.state(name).join(JOURNAL).exists());
    if let Some(name) = unnumbered {
        let folder = prefix.state(name);
        let record = match Record::read(&folder)? {
            Some(record) => record,
            None => {
                entries.iter_mut().for_each(|entry| entry.is_kept = false);
                journal::reconstruct_record(prefix, &folder)?
            }
        };
        let number = next_number(prefix)?;
        let is_unfinished = name == PENDING;
        entries.push(Entry { number, record, is_unfinished, is_kept: true, folder });
    }
    Ok(entries)
}

/// Returns the last changes that can all be undone, oldest first.
pub fn undoable(entries: &[Entry]) -> &[Entry] {
    let last = entries.last().map_or(0, |entry| entry.number);
    let expected = entries.iter().rev().zip((1..=last).rev());
    let count = expected.take_while(|(entry, number)| entry.is_kept && entry.number == *number).count();
    &entries[entries.len() - count..]
}

/// What the prefix at `root` held before it was upgraded to `release`, while the history has it.
pub fn superseded(root: &Path, release: &str) -> Option<Manifest> {
    let entries = entries(&Prefix::new(root).ok()?).ok()?;
    let is_upgrade = |entry: &&Entry| {
        entry.record.title == "build" && entry.record.changes.release.as_deref() == Some(release)
    };
    Manifest::read(&entries.iter().rfind(is_upgrade)?.tree()).ok()?
}

/// Gives the next number to the finished change in `change`, and lets the oldest expire.
pub(super) fn append(prefix: &Prefix, change: &Path) -> Result<()> {
    let place = folder(prefix, next_number(prefix)?);
    files::create_parent(&place)?;
    fs::rename(change, &place).cannot("create", &place)?;
    // An open file can hold this back on NFS. It then goes when the change expires.
    let _ = files::remove(&place.join(journal::EXCHANGES));
    let _ = keep(prefix).and_then(|keep| expire(prefix, keep));
    Ok(())
}

/// Removes the files of all but the last `keep` changes.
pub(super) fn expire(prefix: &Prefix, keep: usize) -> Result<()> {
    let numbers = numbers(prefix)?;
    let old = &numbers[..numbers.len().saturating_sub(keep)];
    for (index, &number) in old.iter().enumerate() {
        let folder = folder(prefix, number);
        files::remove(&folder.join(JOURNAL))?;
        // What cannot be removed now, such as a file that is open on NFS, is tried again with each change.
        if old.len() - index > RECORDS {
            let _ = files::remove(&folder);
        }
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if entry.file_name() != record::FILE {
                let _ = files::remove(&entry.path());
            }
        }
    }
    Ok(())
}

/// Returns how many changes can be undone. The setting is no part of the manifest, so that a rollback cannot shorten
/// the history.
fn keep(prefix: &Prefix) -> Result<usize> {
    let path = prefix.state(KEEP);
    if !path.exists() {
        return Ok(History::default().keep);
    }
    let keep = files::read_text(&path)?.trim().parse().ok().filter(|&keep| keep > 0);
    keep.ok_or_else(|| Error::failed(format!("{} is damaged", path.display())))
}

/// Sets how many changes can be undone, and lets the older ones expire.
pub(super) fn set_keep(prefix: &Prefix, wanted: usize) -> Result<()> {
    if keep(prefix).ok() == Some(wanted) {
        return Ok(());
    }
    files::replace(&prefix.state(KEEP), format!("{wanted}\n"))?;
    expire(prefix, wanted)
}
