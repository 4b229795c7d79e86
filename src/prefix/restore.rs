//! Going back to an earlier state of a prefix, as one new change.
//!
//! A path was then what the first later change to swap it found there. Those files are staged as hard links, so
//! the history stays whole and takes no more room.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::history::{self, Entry};
use super::record::Record;
use super::{Difference, Prefix, Transaction, exchange, journal, spider};
use crate::error::{Context, Error, Result};
use crate::{files, manifest};

/// Goes back to how the prefix was after change `to`, or else before its last change.
pub fn roll_back(prefix: &Prefix, to: Option<u64>) -> Result<Record> {
    let entries = history::entries(prefix)?;
    let later = changes_after(prefix, &entries, to)?;
    let transaction = Transaction::begin(prefix);
    let tree = transaction.staged(Path::new(""));
    let mut paths = stage(prefix, later, &tree)?;
    paths.retain(|path| !is_same(&tree.join(path), &prefix.root().join(path)));
    // Nothing names what is not there yet: folders, then modules, their defaults, and the manifest.
    paths.sort_by_key(|path| {
        let is_marker = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        (
            path == Path::new(spider::FOLDER),
            path == Path::new(manifest::FILE),
            is_marker,
            !tree.join(path).is_dir(),
        )
    });

    let is_needed = paths.iter().any(|path| path != Path::new(spider::FOLDER));
    let changes = match is_needed {
        true => Difference::between(prefix.root(), &tree, &paths),
        false => Difference::default(),
    };
    let record = Record {
        restored: to.or(later.first().map(|entry| entry.number - 1)),
        undone: later.first().filter(|_| to.is_none()).map(|entry| entry.record.title.clone()),
        ..Record::now("rollback", changes)
    };
    if is_needed {
        transaction.install(&record, paths)?;
    }
    Ok(record)
}

fn changes_after<'a>(prefix: &Prefix, entries: &'a [Entry], to: Option<u64>) -> Result<&'a [Entry]> {
    let root = prefix.root().display();
    let undoable = history::undoable(entries);
    let (Some(first), Some(last)) = (undoable.first(), undoable.last()) else {
        return Err(Error::usage(format!("{root} has no change to undo")));
    };
    let earliest = first.number - 1;
    let to = to.unwrap_or(last.number - 1);
    if to > last.number {
        let error = Error::usage(format!("{root} has no change {to}"));
        return Err(error.help(format!("its last is {}; `weft history` lists them", last.number)));
    }
    if to < earliest {
        return Err(Error::usage(format!("{root} no longer has the files to go back to change {to}")).help(
            format!("the earliest is {earliest}; raise `keep` under [history] to keep more from now on"),
        ));
    }
    Ok(&undoable[(to - earliest) as usize..])
}

/// Fills `tree` with what was there before `changes`, and returns the paths to swap.
fn stage(prefix: &Prefix, changes: &[Entry], tree: &Path) -> Result<Vec<PathBuf>> {
    // For each path, the change that has its old contents, and whether Weft last left it absent.
    let mut sources: BTreeMap<PathBuf, &Entry> = BTreeMap::new();
    let mut is_absent: BTreeMap<PathBuf, bool> = BTreeMap::new();
    for change in changes {
        for (path, went_away) in journal::paths(&change.folder)? {
            if !path.ancestors().any(|above| sources.contains_key(above)) {
                sources.insert(path.clone(), change);
            }
            for above in path.ancestors().skip(1).filter(|_| !went_away) {
                is_absent.remove(above);
            }
            is_absent.insert(path, went_away);
        }
    }
    let mut paths = Vec::new();
    // A folder sorts before a file in it, which is from an earlier change and so replaces the folder's own.
    for (path, change) in &sources {
        let kept = change.tree().join(path);
        let staged = tree.join(path);
        files::remove(&staged)?;
        if kept.symlink_metadata().is_ok() {
            files::create_parent(&staged)?;
            duplicate(&kept, &staged).cannot("restore", &kept)?;
        }
        if path.ancestors().skip(1).any(|above| sources.contains_key(above)) {
            continue;
        }
        let live = prefix.root().join(path);
        let is_taken = live.read_dir().map_or(live.symlink_metadata().is_ok(), |mut it| it.next().is_some());
        if is_taken && is_absent.get(path) == Some(&true) && path != Path::new(spider::FOLDER) {
            if staged.symlink_metadata().is_err() {
                continue;
            }
            return Err(Error::failed(format!("{} is in the way", live.display()))
                .help("weft did not write it; move it away"));
        }
        paths.push(path.clone());
    }
    Ok(paths)
}

/// Walks all that is at `path`, which may be a file or a link.
fn walk(path: &Path) -> impl Iterator<Item = walkdir::Result<walkdir::DirEntry>> {
    let entries = WalkDir::new(path).follow_root_links(false).sort_by_file_name().into_iter();
    entries.filter_entry(|entry| !exchange::is_removed_but_open(entry.file_name()))
}

fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    let mut folders = Vec::new();
    for entry in walk(from) {
        let entry = entry?;
        let place: PathBuf =
            to.iter().chain(entry.path().strip_prefix(from).unwrap_or(entry.path())).collect();
        if entry.file_type().is_dir() {
            fs::create_dir(&place)?;
            folders.push((place, entry.metadata()?.permissions()));
        } else {
            exchange::duplicate(entry.path(), &place)?;
        }
    }
    folders.into_iter().rev().try_for_each(|(folder, permissions)| fs::set_permissions(folder, permissions))
}

/// Whether two paths hold the very same files and the same links, or are both absent.
fn is_same(one: &Path, other: &Path) -> bool {
    let identify = |root: &Path| -> io::Result<Vec<_>> {
        if root.symlink_metadata().is_err() {
            return Ok(Vec::new());
        }
        let describe = |entry: walkdir::Result<walkdir::DirEntry>| {
            let entry = entry?;
            let inode = if entry.file_type().is_file() { Some(entry.metadata()?.ino()) } else { None };
            let name = entry.path().strip_prefix(root).unwrap_or(entry.path()).to_owned();
            Ok((name, inode, entry.path().read_link().ok()))
        };
        walk(root).map(describe).collect()
    };
    matches!((identify(one), identify(other)), (Ok(one), Ok(other)) if one == other)
}
