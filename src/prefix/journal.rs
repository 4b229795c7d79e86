//! Changing many paths as one, by renames alone.
//!
//! A change is a folder that holds a `tree` laid out like the prefix, and a journal. Applying it swaps
//! each listed path between the tree and the prefix, so that afterwards the tree holds what was replaced.
//!
//! 1. `.weft/pending/tree` is filled. Nothing refers to it, and after a crash it is thrown away.
//! 2. The journal is written: from here on, whoever next takes the lock finishes the change.
//! 3. Each path is swapped. The journal has the inode that is to end up in the prefix, which makes a
//!    swap safe to repeat. Paths that go away are swapped last, once nothing refers to them.
//! 4. `pending` becomes the next folder of the history.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::exchange::Exchange;
use super::record::Record;
use super::{Difference, Prefix, history, sharing};
use crate::error::{Context, Error, Result};
use crate::{files, output};

/// The folder of the change that is under way.
pub const PENDING: &str = "pending";
/// Where weft 0.1.0 kept its last change, which was all its history.
pub const UNDO: &str = "undo";
pub const JOURNAL: &str = "journal.json";
/// A file that is present if weft 0.1.0 was killed while it applied `undo`.
const UNDOING: &str = "undoing.json";
/// Holds a work folder for each step that the file system could not exchange in one call.
pub const EXCHANGES: &str = "exchanges";
/// Where a change that weft 0.1.0 began on such a file system may have left the path that it was replacing.
const ASIDE: &str = "aside";
/// Holds what is to be thrown away, and could not yet be. A number follows.
const DISCARDED: &str = "discarded-";
const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Journal {
    format: u32,
    /// The command that made the change.
    title: String,
    steps: Vec<Step>,
}

#[derive(Serialize, Deserialize)]
struct Step {
    path: PathBuf,
    /// The inode that is to end up in the prefix, or `None` for a path that goes away.
    inode: Option<u64>,
}

/// Swaps `paths` between `.weft/pending/tree` and the prefix.
pub fn commit(prefix: &Prefix, record: &Record, paths: Vec<PathBuf>) -> Result<()> {
    paths.iter().try_for_each(|path| sharing::check_replaceable(prefix, path))?;
    let place = Path::new(".weft").join(history::FOLDER).join("next");
    sharing::check_replaceable(prefix, &place)?;
    files::create_parent(&prefix.root().join(place))?;
    let pending = prefix.state(PENDING);
    record.write(&pending)?;
    write(prefix, &pending, &record.title, paths)?;
    recover(prefix).map(drop)
}

/// Finishes a change that has its journal, and throws away one that has not. Returns the one that it finished.
pub fn recover(prefix: &Prefix) -> Result<Option<Record>> {
    let pending = prefix.state(PENDING);
    let undo = prefix.state(UNDO);
    let mut undone = None;
    if let Some(journal) = read(&undo.join(UNDOING))? {
        undone = read(&undo.join(JOURNAL))?.map(|last| last.title);
        apply(prefix, &undo, &journal)?;
        fs::rename(undo.join(UNDOING), undo.join(JOURNAL)).cannot("update", &undo)?;
    }
    if let Some(journal) = read(&pending.join(JOURNAL))? {
        apply(prefix, &pending, &journal)?;
        // The weft that began this change may have been killed while it removed `undo`.
        discard(prefix, &undo)?;
        return retire(prefix, &pending, None).map(Some);
    }
    discard(prefix, &pending)?;
    if undo.join(JOURNAL).exists() {
        return retire(prefix, &undo, undone).map(Some);
    }
    Ok(None)
}

/// Moves a change that has been applied into the history.
fn retire(prefix: &Prefix, change: &Path, undone: Option<String>) -> Result<Record> {
    let record = match Record::read(change)? {
        Some(record) => record,
        None => {
            // Weft 0.1.0 made it, perhaps after others that left no trace, so nothing before it can be restored.
            history::expire(prefix, 0)?;
            let record = Record { undone, ..reconstruct_record(prefix, change)? };
            record.write(change)?;
            record
        }
    };
    history::append(prefix, change)?;
    Ok(record)
}

/// Returns the record of the last change, where weft 0.1.0 made it.
pub fn reconstruct_record(prefix: &Prefix, change: &Path) -> Result<Record> {
    let path = change.join(JOURNAL);
    let Journal { title, steps, .. } = read_existing(&path)?;
    let is_applied = steps.iter().all(|step| inode(&prefix.root().join(&step.path)) == step.inode);
    let paths: Vec<PathBuf> = steps.into_iter().map(|step| step.path).collect();
    let changes = match is_applied || change.ends_with(UNDO) {
        true => Difference::between(&change.join("tree"), prefix.root(), &paths),
        false => Difference::default(),
    };
    Ok(Record::from_journal(&title, &path.metadata().cannot("read", &path)?, changes))
}

/// Frees the name `folder` in one step. A killed build's compilers may still be creating files there, and a
/// colleague's may be beyond this user, so what cannot be removed now waits for a later command.
fn discard(prefix: &Prefix, folder: &Path) -> Result<()> {
    if let Some(inode) = inode(folder) {
        fs::rename(folder, prefix.state(format!("{DISCARDED}{inode}"))).cannot("remove", folder)?;
    }
    for entry in fs::read_dir(prefix.state("")).into_iter().flatten().flatten() {
        if entry.file_name().as_encoded_bytes().starts_with(DISCARDED.as_bytes()) {
            let _ = files::remove(&entry.path());
        }
    }
    Ok(())
}

/// Returns the paths that a change swapped, and whether each went away.
pub fn paths(change: &Path) -> Result<Vec<(PathBuf, bool)>> {
    let steps = read_existing(&change.join(JOURNAL))?.steps;
    Ok(steps.into_iter().map(|step| (step.path, step.inode.is_none())).collect())
}

/// Whether a change was cut short after its journal was written.
pub fn is_unfinished(prefix: &Prefix) -> bool {
    prefix.state(PENDING).join(JOURNAL).exists()
}

fn read(path: &Path) -> Result<Option<Journal>> {
    path.exists().then(|| read_existing(path)).transpose()
}

fn read_existing(path: &Path) -> Result<Journal> {
    let journal: Journal = serde_json::from_str(&files::read_text(path)?).cannot("read", path)?;
    if journal.format > FORMAT {
        return Err(
            Error::failed(format!("{} is from a newer weft", path.display())).help("use that release")
        );
    }
    files::check_inside(journal.steps.iter().map(|step| step.path.as_path()))
        .cannot("read", path)
        .map_err(|error| error.help("restore it from a backup, or remove it"))?;
    Ok(journal)
}

fn write(prefix: &Prefix, change: &Path, title: &str, paths: Vec<PathBuf>) -> Result<()> {
    let tree = change.join("tree");
    let mut steps: Vec<Step> =
        paths.into_iter().map(|path| Step { inode: inode(&tree.join(&path)), path }).collect();
    steps.sort_by_key(|step| step.inode.is_none());
    // Every folder is made first, so that a full disk stops the change before it starts.
    let prepare = || {
        for step in &steps {
            files::create_parent(&tree.join(&step.path))?;
            files::create_parent(&prefix.root().join(&step.path))?;
            if let Some(group) = prefix.group() {
                group.take_parents(prefix, &step.path);
            }
        }
        let journal = serde_json::json!({ "format": FORMAT, "title": title, "steps": &steps });
        files::replace(&change.join(JOURNAL), output::to_json(&journal)?)
    };
    let prepared = prepare();
    if prepared.is_err() {
        prune(prefix, &steps);
    }
    prepared
}

fn apply(prefix: &Prefix, change: &Path, journal: &Journal) -> Result<()> {
    let root = prefix.root();
    let tree = change.join("tree");
    let set_aside = owner_of_aside(root, change, &journal.steps);
    for (index, step) in journal.steps.iter().enumerate() {
        let (live, kept) = (root.join(&step.path), tree.join(&step.path));
        let exchange = Exchange::new(root, &tree, &step.path, change.join(EXCHANGES).join(index.to_string()));
        let mut result = swap(&live, &kept, &exchange, step.inode);
        if set_aside == Some(index) {
            result = result.and_then(|()| fs::rename(change.join(ASIDE), &kept));
        }
        result.cannot("replace", &live).map_err(|error| {
            error.help("mend that; the next weft command on this prefix finishes the change")
        })?;
    }
    prune(prefix, &journal.steps);
    Ok(())
}

fn swap(live: &Path, kept: &Path, exchange: &Exchange, wanted: Option<u64>) -> io::Result<()> {
    match (inode(live), wanted) {
        (found, _) if exchange.has_begun() => exchange.run(found == wanted),
        (found, _) if found == wanted => Ok(()),
        (None, _) => fs::rename(kept, live),
        (Some(_), None) => fs::rename(live, kept),
        (Some(_), Some(_)) => match renameat_with(CWD, kept, CWD, live, RenameFlags::EXCHANGE) {
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => exchange.run(false),
            result => Ok(result?),
        },
    }
}

/// Returns the step whose old path is in `aside`: the first unfinished one if its path is missing, else the one before.
fn owner_of_aside(root: &Path, change: &Path, steps: &[Step]) -> Option<usize> {
    let is_folder = fs::symlink_metadata(change.join(ASIDE)).ok()?.is_dir();
    let done = steps.iter().take_while(|step| inode(&root.join(&step.path)) == step.inode).count();
    let is_cut_short = |step: &Step| {
        inode(&root.join(&step.path)).is_none() && change.join("tree").join(&step.path).is_dir() == is_folder
    };
    if steps.get(done).is_some_and(is_cut_short) { Some(done) } else { done.checked_sub(1) }
}

/// Removes the folders that the steps have left empty.
fn prune(prefix: &Prefix, steps: &[Step]) {
    for step in steps {
        let mut folders = step.path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
        let _ = folders.try_for_each(|folder| fs::remove_dir(prefix.root().join(folder)));
    }
}

fn inode(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().map(|found| found.ino())
}
