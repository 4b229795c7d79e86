//! The folder that an export is written to, which may also hold the site's own files.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::files;
use crate::prefix::Prefix;

enum Content {
    File { bytes: Vec<u8>, executable: bool },
    Link(PathBuf),
}

/// An export's files, which are kept in memory until all have been made.
pub struct Folder {
    root: PathBuf,
    /// Lists the files of the last export, which alone may be replaced or removed.
    record: PathBuf,
    contents: BTreeMap<PathBuf, Content>,
}

impl Folder {
    pub fn new(root: &Path, tool: &str) -> Result<Folder> {
        // It goes in the same kinds of list as a prefix does.
        let root = Prefix::new(root)
            .map_err(|error| {
                error.help("give --out a folder in UTF-8 with no colon, comma or control character")
            })?
            .name()
            .to_owned();
        Ok(Folder { record: root.join(format!(".weft-{tool}.json")), root, contents: BTreeMap::new() })
    }

    /// Returns the folder's path, which is absolute.
    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn add(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) {
        self.contents.insert(path.into(), Content::File { bytes: bytes.into(), executable: false });
    }

    pub fn add_program(&mut self, path: impl Into<PathBuf>, bytes: impl Into<Vec<u8>>) {
        self.contents.insert(path.into(), Content::File { bytes: bytes.into(), executable: true });
    }

    pub fn add_link(&mut self, path: impl Into<PathBuf>, target: &Path) {
        self.contents.insert(path.into(), Content::Link(target.into()));
    }

    /// Writes all that was added, and removes the rest of the last export.
    pub fn save(&self) -> Result<()> {
        let earlier = self.recorded()?;
        let now: BTreeSet<PathBuf> = self.contents.keys().cloned().collect();
        files::check_inside(now.iter().map(PathBuf::as_path))?;
        let mut new = now.difference(&earlier).map(|path| self.root.join(path));
        if let Some(path) = new.find(|path| path.symlink_metadata().is_ok()) {
            return Err(Error::failed(format!("{} is in the way", path.display()))
                .help("weft did not write it; move it away, or give --out another folder"));
        }
        // Recorded first, so that the next export can finish one that was cut short.
        self.write_record(&(&now | &earlier))?;
        for (path, content) in &self.contents {
            write(&self.root.join(path), content)?;
        }
        for path in earlier.difference(&now) {
            files::remove(&self.root.join(path))?;
            // The first folder that still holds something ends this.
            let mut folders = path.ancestors().skip(1).filter(|folder| folder.file_name().is_some());
            let _ = folders.try_for_each(|folder| fs::remove_dir(self.root.join(folder)));
        }
        self.write_record(&now)
    }

    fn recorded(&self) -> Result<BTreeSet<PathBuf>> {
        if !self.record.exists() {
            return Ok(BTreeSet::new());
        }
        let damaged = |error: Error| error.help("export into a new folder");
        let paths: BTreeSet<PathBuf> = serde_json::from_slice(&files::read(&self.record)?)
            .cannot("read", &self.record)
            .map_err(damaged)?;
        files::check_inside(paths.iter().map(PathBuf::as_path))
            .cannot("read", &self.record)
            .map_err(damaged)?;
        Ok(paths)
    }

    fn write_record(&self, paths: &BTreeSet<PathBuf>) -> Result<()> {
        files::replace(&self.record, crate::output::to_json(paths)?)
    }
}

fn write(path: &Path, content: &Content) -> Result<()> {
    match content {
        Content::File { bytes, executable } => {
            files::replace(path, bytes)?;
            if *executable {
                let mode = path.metadata().cannot("read", path)?.permissions().mode();
                // Whoever may read it may run it.
                fs::set_permissions(path, Permissions::from_mode(mode | (mode & 0o444) >> 2))
                    .cannot("write", path)?;
            }
            Ok(())
        }
        Content::Link(target) => {
            files::remove(path)?;
            files::symlink(target, path)
        }
    }
}
