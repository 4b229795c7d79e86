//! Exchanging two paths on a file system that has no call for it, such as NFS or Lustre.
//!
//! A rename can replace a file in one step, but not a folder. So the live folder stays where it is, and its
//! contents change behind one symbolic link. A reader finds all of the old files or all of the new ones.
//!
//! ```text
//! 1. old = hard links to the live files          live/FILE               (old)
//! 2. each live file becomes a forwarding link    live/FILE -> current/FILE,  current -> old
//! 3. one rename moves `current`                  live/FILE -> current/FILE,  current -> kept
//! 4. each link becomes the new file              live/FILE               (new)
//! 5. kept becomes `spent`, and old becomes kept
//! ```
//!
//! The work folder shows how far an exchange has come, and each stage is safe to repeat.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

/// The exchange of one path between a prefix and a change's tree.
pub struct Exchange {
    live: PathBuf,
    kept: PathBuf,
    work: PathBuf,
    /// The place that keeps the live files meanwhile. It is as deep in `work` as `live` is in the prefix, because
    /// `mpivars.sh` counts the folders above itself.
    old: PathBuf,
}

impl Exchange {
    /// Prepares to exchange `path` between `prefix` and `tree`. The folder `work` must last as long as the change's
    /// journal.
    pub fn new(prefix: &Path, tree: &Path, path: &Path, work: PathBuf) -> Exchange {
        Exchange { live: prefix.join(path), kept: tree.join(path), old: work.join("old").join(path), work }
    }

    pub fn has_begun(&self) -> bool {
        self.work.exists()
    }

    /// Carries out the exchange, or what is left of it. `kept_has_moved` says that the new file is already live.
    pub fn run(&self, kept_has_moved: bool) -> io::Result<()> {
        if !kept_has_moved && !exists(&self.work.join("spent")) {
            fs::create_dir_all(self.old.parent().unwrap_or(&self.work))?;
            match (is_folder(&self.live), is_folder(&self.kept)) {
                (true, true) => self.refill_folder()?,
                (false, false) if exists(&self.live) => {
                    self.place(&self.old, |new| duplicate(&self.live, new))?;
                    fs::rename(&self.kept, &self.live)?;
                }
                // Only someone's own hand puts a file where Weft has a folder, or the reverse.
                _ => {
                    fs::rename(&self.live, &self.old).or_else(ignore_absence)?;
                    fs::rename(&self.kept, &self.live)?;
                }
            }
        }
        fs::rename(&self.old, &self.kept).or_else(ignore_absence)
    }

    fn refill_folder(&self) -> io::Result<()> {
        let current = self.work.join("current");
        let point_at = |folder: &Path| {
            let target = route(&self.work, folder)?;
            self.place(&current, |new| symlink(target, new))
        };
        if !exists(&current) {
            self.fill(&self.old, &self.live)?;
            point_at(&self.old)?;
        }
        let (old, new) = (Listing::of(&self.old)?, Listing::of(&self.kept)?);
        if current.canonicalize()? == self.old.canonicalize()? {
            self.forward(&old, &new)?;
            point_at(&self.kept)?;
        }
        self.fill(&self.live, &self.kept)?;
        // Below a folder that has become a link, an old name would lead to one of the new files.
        let is_gone = |path: &&PathBuf| !new.folders.contains(*path) && !new.covers(path);
        for file in old.files.iter().filter(is_gone) {
            fs::remove_file(self.live.join(file)).or_else(ignore_absence)?;
        }
        for folder in old.folders.iter().rev().filter(is_gone) {
            // NFS keeps a file that is open under a hidden name, and with it the folder.
            let _ = fs::remove_dir(self.live.join(folder));
        }
        fs::rename(&self.kept, self.work.join("spent"))
    }

    /// Makes every name that either version has lead through `current`.
    fn forward(&self, old: &Listing, new: &Listing) -> io::Result<()> {
        let added = new.files.iter().filter(|file| !old.folders.contains(*file) && !old.covers(file));
        for file in old.files.iter().chain(added) {
            let link = self.live.join(file);
            let folder = link.parent().unwrap_or(&self.live);
            fs::create_dir_all(folder)?;
            let target = route(folder, &self.work)?.join("current").join(file);
            self.place(&link, |new| symlink(target, new))?;
        }
        Ok(())
    }

    /// Gives `folder` all that `source` has. No rename turns a folder into a file or the reverse, so a name that
    /// changes its kind is removed first.
    fn fill(&self, folder: &Path, source: &Path) -> io::Result<()> {
        let listing = Listing::of(source)?;
        for path in &listing.folders {
            let (to, from) = (folder.join(path), source.join(path));
            if !is_folder(&to) {
                fs::remove_file(&to).or_else(ignore_absence)?;
                fs::create_dir(&to)?;
            }
            let permissions = from.metadata()?.permissions();
            if to.metadata()?.permissions() != permissions {
                match fs::set_permissions(&to, permissions) {
                    // A colleague's folder keeps its mode, which only its owner may change.
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    result => result?,
                }
            }
        }
        // Links come last, so that none leads to a file that is yet to come.
        let (links, files): (Vec<_>, Vec<_>) =
            listing.files.iter().partition(|path| source.join(path).is_symlink());
        for path in files.into_iter().chain(links) {
            let to = folder.join(path);
            if is_folder(&to) {
                fs::remove_dir_all(&to)?;
            }
            self.place(&to, |new| duplicate(&source.join(path), new))?;
        }
        Ok(())
    }

    /// Has `make` create a file or link, which then replaces `path` in one step.
    fn place(&self, path: &Path, make: impl FnOnce(&Path) -> io::Result<()>) -> io::Result<()> {
        let new = self.work.join("new");
        fs::remove_file(&new).or_else(ignore_absence)?;
        make(&new)?;
        fs::rename(new, path)
    }
}

/// What is in a folder, relative to it. Links count as files.
#[derive(Default)]
struct Listing {
    files: BTreeSet<PathBuf>,
    folders: BTreeSet<PathBuf>,
}

impl Listing {
    fn of(root: &Path) -> io::Result<Listing> {
        let mut listing = Listing::default();
        for entry in WalkDir::new(root) {
            let entry = entry?;
            let path = entry.path().strip_prefix(root).unwrap_or(entry.path()).into();
            if entry.file_type().is_dir() {
                listing.folders.insert(path);
            } else if !is_removed_but_open(entry.file_name()) {
                listing.files.insert(path);
            }
        }
        Ok(listing)
    }

    /// Whether `path` is one of the files, or lies below one.
    fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|above| self.files.contains(above))
    }
}

/// Whether `name` is that of a file which is already removed. NFS gives such a name to a removed file for as long as it
/// is open.
pub fn is_removed_but_open(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".nfs")
}

/// Shares the file where it can, so that a job on another host keeps the one that it has open.
pub fn duplicate(from: &Path, to: &Path) -> io::Result<()> {
    if from.is_symlink() {
        return symlink(from.read_link()?, to);
    }
    // Some file systems have no hard links, and Linux refuses one to another user's file.
    fs::hard_link(from, to).or_else(|_| {
        fs::copy(from, to)?;
        // Lmod judges its cache by the times of its files.
        let copy = File::open(to)?;
        copy.set_modified(from.metadata()?.modified()?)?;
        copy.sync_data()
    })
}

/// Returns the relative path between two folders, which holds wherever a host mounts the prefix.
fn route(from: &Path, to: &Path) -> io::Result<PathBuf> {
    let (from, to) = (from.canonicalize()?, to.canonicalize()?);
    let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
    Ok(from.iter().skip(shared).map(|_| "..".as_ref()).chain(to.iter().skip(shared)).collect())
}

fn exists(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

fn is_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn ignore_absence(error: io::Error) -> io::Result<()> {
    if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) }
}
