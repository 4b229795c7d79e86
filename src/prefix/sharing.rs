//! Several administrators in one prefix. Where its group may write to the prefix's own folder, all that Weft
//! puts there takes that group and its write bit, whatever each administrator's umask and first group are.

use std::fs::{self, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::{Path, PathBuf};

use rustix::fs::{Access, Mode, access};
use rustix::process::{getegid, geteuid, umask};
use walkdir::WalkDir;
use weft_modules::quote;

use super::record::user_name;
use super::{Prefix, history, spider};
use crate::error::{Error, Result};
use crate::files;
use crate::manifest::{self, Manifest};

const GROUP_WRITE: u32 = 0o020;
const SET_GROUP: u32 = 0o2000;
const STICKY: u32 = 0o1000;
/// What commands write in a prefix outside any transaction.
const RESULTS: [&str; 3] = ["verification", "notes", "packages"];

/// The group that shares a prefix.
#[derive(Clone, Copy)]
pub struct Group {
    id: u32,
    /// Whether folders are to pass the group on to what is made in them.
    is_inherited: bool,
}

/// A guard of the umask. While this lives, new files are writable by the group of a shared prefix. It is held only
/// while all that is written goes into the prefix, since elsewhere a file has another group.
pub struct Umask(Option<Mode>);

impl Drop for Umask {
    fn drop(&mut self) {
        if let Some(before) = self.0 {
            umask(before);
        }
    }
}

impl Prefix {
    /// Returns the group that shares this prefix, if one does.
    pub(super) fn group(&self) -> Option<Group> {
        // A prefix that is yet to be made takes after a folder that passes its group on.
        let above = || {
            self.root().ancestors().find_map(|it| it.metadata().ok()).filter(|it| it.mode() & SET_GROUP != 0)
        };
        let root =
            self.root().metadata().ok().or_else(above).filter(|root| root.mode() & GROUP_WRITE != 0)?;
        let is_inherited = root.mode() & SET_GROUP != 0 || root.gid() != getegid().as_raw();
        // A folder that anyone may write to, such as one in /tmp, is not thereby its group's.
        let is_anyones = root.mode() & 0o002 != 0 && root.mode() & SET_GROUP == 0;
        (!is_anyones).then_some(Group { id: root.gid(), is_inherited })
    }

    /// Gives the prefix's group, if it has one, all that is at `path`.
    pub fn share(&self, path: &Path) {
        if let Some(group) = self.group() {
            group.take_tree(path);
        }
    }

    /// Makes new files writable by the prefix's group, until the guard is dropped.
    pub fn share_new_files(&self) -> Umask {
        Umask(self.group().map(|_| umask(Mode::from_raw_mode(0o002))))
    }
}

impl Group {
    /// Shares `path` if it is this user's. A failure stops nothing: a colleague is told before it matters.
    pub fn take(self, path: &Path) {
        let attempt = || -> io::Result<()> {
            let found = path.symlink_metadata()?;
            if !is_mine(&found) {
                return Ok(());
            }
            if found.gid() != self.id {
                lchown(path, None, Some(self.id))?;
            }
            let inherited = if found.is_dir() && self.is_inherited { SET_GROUP } else { 0 };
            // Linux lets only those who may write to a file make a hard link to it.
            let mode = found.mode() | 0o660 | (found.mode() & 0o100) >> 3 | inherited;
            if mode != found.mode() && !found.is_symlink() {
                fs::set_permissions(path, Permissions::from_mode(mode))?;
            }
            Ok(())
        };
        let _ = attempt();
    }

    pub fn take_tree(self, path: &Path) {
        for entry in WalkDir::new(path).follow_root_links(false).into_iter().flatten() {
            self.take(entry.path());
        }
    }

    /// Shares the folders between the prefix and `path`, which is relative to it.
    pub fn take_parents(self, prefix: &Prefix, path: &Path) {
        for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            self.take(&prefix.root().join(folder));
        }
    }

    /// Shares what commands have written outside any transaction.
    pub fn take_results(self, prefix: &Prefix) {
        RESULTS.iter().for_each(|name| self.take_tree(&prefix.root().join(name)));
        // Logs, downloads and the like. The history was shared when it was made.
        for entry in fs::read_dir(prefix.state("")).into_iter().flatten().flatten() {
            if entry.file_name() != history::FOLDER {
                self.take_tree(&entry.path());
            }
        }
    }

    /// Shares what this user installed before the prefix was shared. That is done once for each user.
    pub fn take_earlier_files(self, prefix: &Prefix) {
        let done = prefix.state("shared").join(format!("{}-{}", geteuid().as_raw(), self.id));
        if done.exists() {
            return;
        }
        // A build writes in these under its own umask, and may be killed.
        for name in ["logs", "downloads", "libraries"] {
            let _ = fs::create_dir(prefix.state(name));
        }
        self.take_tree(&prefix.state(""));
        self.take_results(prefix);
        let manifest = Manifest::read(prefix.root()).ok().flatten().unwrap_or_default();
        let own = [manifest::FILE, spider::FOLDER].map(PathBuf::from);
        for path in
            manifest.variants.iter().map(|variant| &variant.path).chain(&manifest.generated).chain(&own)
        {
            self.take_parents(prefix, path);
            self.take_tree(&prefix.root().join(path));
        }
        let _ = files::write(&done, "");
    }
}

fn is_mine(found: &Metadata) -> bool {
    geteuid().is_root() || found.uid() == geteuid().as_raw()
}

/// Refuses a swap of `path` that this user would not be let finish.
pub fn check_replaceable(prefix: &Prefix, path: &Path) -> Result<()> {
    let live = prefix.root().join(path);
    let parent = live.ancestors().skip(1).find(|folder| folder.exists()).unwrap_or(prefix.root());
    let inside = WalkDir::new(&live).follow_root_links(false).into_iter().flatten();
    let inside = inside.filter(|entry| entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
    for folder in [parent.to_owned()].into_iter().chain(inside) {
        let is_others = folder.metadata().is_ok_and(|found| !is_mine(&found));
        if is_others && access(&folder, Access::WRITE_OK | Access::EXEC_OK).is_err() {
            return Err(not_shared(prefix, &folder));
        }
    }
    let is_guarded = parent.metadata().is_ok_and(|found| found.mode() & STICKY != 0 && !is_mine(&found));
    if is_guarded && live.symlink_metadata().is_ok_and(|found| !is_mine(&found)) {
        let error = Error::failed(format!("only its owner may replace {}", live.display()));
        return Err(error.help(format!("ask for `chmod -t {}`", quote::sh(&parent.to_string_lossy()))));
    }
    Ok(())
}

/// Makes the error for a `path` in the prefix that this user may not write to.
pub fn not_shared(prefix: &Prefix, path: &Path) -> Error {
    let owner = path.ancestors().find_map(|path| path.metadata().ok()).map(|found| user_name(found.uid()));
    let owner = owner.unwrap_or_default();
    let root = quote::sh(&prefix.root().to_string_lossy());
    Error::failed(format!("cannot change {}, which belongs to {owner}: Permission denied", path.display()))
        .help(format!(
            "nothing was changed; to share the prefix, {owner} gives it a group that you are in with \
             `chgrp -R GROUP {root}` and `chmod -R g+w {root}`"
        ))
}
