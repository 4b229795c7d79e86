//! Changing many paths as one, by renames alone.
//!
//! A change is a folder that holds a `tree` laid out like the prefix, and a journal. Applying it swaps
//! each listed path between the tree and the prefix, so that afterwards the same folder undoes it.
//!
//! 1. `.weft/pending/tree` is filled. Nothing refers to it, and after a crash it is thrown away.
//! 2. The journal is written: from here on, whoever next takes the lock finishes the change.
//! 3. Each path is swapped. The journal has the inode that is to end up in the prefix, which makes a
//!    swap safe to repeat. Paths that go away are swapped last, once nothing refers to them.
//! 4. `pending` becomes `.weft/undo`.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};

use super::Prefix;
use crate::error::{Context, Error, Result};
use crate::{files, output};

pub const PENDING: &str = "pending";
const UNDO: &str = "undo";
const JOURNAL: &str = "journal.json";
/// Present while `undo` is itself being applied.
const UNDOING: &str = "undoing.json";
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
    /// `None` for a path that goes away.
    inode: Option<u64>,
}

/// Swaps `paths` between `.weft/pending/tree` and the prefix.
pub fn commit(prefix: &Prefix, title: &str, paths: Vec<PathBuf>) -> Result<()> {
    write(prefix, &prefix.state(PENDING), JOURNAL, title, paths)?;
    recover(prefix).map(drop)
}

pub fn roll_back(prefix: &Prefix) -> Result<String> {
    let undo = prefix.state(UNDO);
    let Some(last) = read(&undo.join(JOURNAL))? else {
        return Err(Error::usage(format!("{} has no change to undo", prefix.root().display())));
    };
    let paths = last.steps.into_iter().map(|step| step.path).collect();
    write(prefix, &undo, UNDOING, "rollback", paths)?;
    recover(prefix)?;
    Ok(last.title)
}

/// Finishes a change that has its journal, and throws away one that has not.
/// If it was a rollback, returns what that undid.
pub fn recover(prefix: &Prefix) -> Result<Option<String>> {
    let (pending, undo) = (prefix.state(PENDING), prefix.state(UNDO));
    let mut undone = None;
    if let Some(journal) = read(&undo.join(UNDOING))? {
        undone = read(&undo.join(JOURNAL))?.map(|last| last.title);
        apply(prefix, &undo, &journal)?;
        fs::rename(undo.join(UNDOING), undo.join(JOURNAL)).cannot("update", &undo)?;
    }
    match read(&pending.join(JOURNAL))? {
        Some(journal) => {
            apply(prefix, &pending, &journal)?;
            files::remove(&undo)?;
            fs::rename(&pending, &undo).cannot("create", &undo)?;
        }
        // A killed build's compilers may still be creating files there.
        None => files::remove(&pending).or_else(|_| files::remove(&pending))?,
    }
    Ok(undone)
}

/// Whether a change was cut short after its journal was written.
pub fn is_unfinished(prefix: &Prefix) -> bool {
    prefix.state(PENDING).join(JOURNAL).exists()
}

fn read(path: &Path) -> Result<Option<Journal>> {
    if !path.exists() {
        return Ok(None);
    }
    let journal: Journal = serde_json::from_str(&files::read_text(path)?).cannot("read", path)?;
    if journal.format > FORMAT {
        return Err(
            Error::failed(format!("{} is from a newer weft", path.display())).help("use that release")
        );
    }
    files::check_inside(journal.steps.iter().map(|step| step.path.as_path()))
        .cannot("read", path)
        .map_err(|error| error.help("restore it from a backup, or remove it"))?;
    Ok(Some(journal))
}

fn write(prefix: &Prefix, change: &Path, name: &str, title: &str, paths: Vec<PathBuf>) -> Result<()> {
    let tree = change.join("tree");
    let mut steps: Vec<Step> =
        paths.into_iter().map(|path| Step { inode: inode(&tree.join(&path)), path }).collect();
    steps.sort_by_key(|step| step.inode.is_none());
    // Every folder is made first, so that a full disk stops the change before it starts.
    let prepare = || {
        for step in &steps {
            files::create_parent(&tree.join(&step.path))?;
            files::create_parent(&prefix.root().join(&step.path))?;
        }
        let journal = serde_json::json!({ "format": FORMAT, "title": title, "steps": &steps });
        files::replace(&change.join(name), output::to_json(&journal)?)
    };
    prepare().inspect_err(|_| prune(prefix, &steps))
}

fn apply(prefix: &Prefix, change: &Path, journal: &Journal) -> Result<()> {
    for step in &journal.steps {
        let (live, kept) = (prefix.root().join(&step.path), change.join("tree").join(&step.path));
        swap(&live, &kept, &change.join("aside"), step.inode).cannot("replace", &live).map_err(|error| {
            error.help("mend that; the next weft command on this prefix finishes the change")
        })?;
    }
    prune(prefix, &journal.steps);
    Ok(())
}

fn swap(live: &Path, kept: &Path, aside: &Path, wanted: Option<u64>) -> io::Result<()> {
    match (inode(live), wanted) {
        (found, _) if found == wanted => {}
        (None, _) => fs::rename(kept, live)?,
        (Some(_), None) => fs::rename(live, kept)?,
        (Some(_), Some(_)) => match renameat_with(CWD, kept, CWD, live, RenameFlags::EXCHANGE) {
            // NFS and Lustre cannot exchange, so there the path is missing between two renames.
            Err(Errno::INVAL | Errno::NOSYS | Errno::OPNOTSUPP) => {
                fs::rename(live, aside)?;
                fs::rename(kept, live)?;
            }
            result => result?,
        },
    }
    if inode(aside).is_some() { fs::rename(aside, kept) } else { Ok(()) }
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
