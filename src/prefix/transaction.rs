//! Stages one change to a prefix, and commits it.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use super::{Difference, Prefix, Record, journal, spider};
use crate::error::{Context, Error, Result};
use crate::generated::{self, Body};
use crate::manifest::{self, Manifest};
use crate::{files, output};

/// One change to a prefix. Dropped without `commit`, it changes nothing.
pub struct Transaction<'a> {
    prefix: &'a Prefix,
    /// The variants' folders to replace with their staged ones, or to remove where there is none.
    folders: BTreeSet<PathBuf>,
}

impl<'a> Transaction<'a> {
    pub(super) fn begin(prefix: &'a Prefix) -> Self {
        Transaction { prefix, folders: BTreeSet::new() }
    }

    /// Where to prepare what is to be at `path` in the prefix.
    pub fn staged(&self, path: &Path) -> PathBuf {
        self.prefix.state(journal::PENDING).join("tree").join(path)
    }

    /// Returns a place for work that is thrown away, on the same file system as the prefix.
    pub fn scratch(&self) -> PathBuf {
        self.prefix.state(journal::PENDING).join("scratch")
    }

    /// Has the commit replace the folder at `path` with the staged one, or remove it if none is staged.
    pub fn swap_folder(&mut self, path: &Path) {
        self.folders.insert(path.into());
    }

    /// Installs the staged folders, `manifest` and all that is generated from it.
    /// Returns whether anything differed from what was there.
    pub fn commit(self, title: &str, manifest: &mut Manifest) -> Result<bool> {
        let _shared = self.prefix.share_new_files();
        manifest.module_record.note_installed(&manifest.variants);
        let generated = generated::files(manifest)?;
        let paths_now = generated.iter().map(|file| file.path.clone()).collect();
        let paths_before = std::mem::replace(&mut manifest.generated, paths_now);
        manifest.format = manifest::FORMAT;

        let mut paths: Vec<PathBuf> = self.folders.iter().cloned().collect();
        for generated::File { path, body, .. } in &generated {
            if self.is_in_folder(path) {
                self.stage(path, body)?;
                continue;
            }
            match self.live(path) {
                Some(live) if live == *body => continue,
                Some(_) if !paths_before.contains(path) => {
                    let path = self.prefix.root().join(path);
                    let error = Error::failed(format!("{} is in the way", path.display()));
                    return Err(error.help("weft did not write it; move it away, or use another prefix"));
                }
                _ => self.stage(path, body)?,
            }
            paths.push(path.clone());
        }
        let gone = paths_before.difference(&manifest.generated);
        paths.extend(gone.filter(|path| !self.is_in_folder(path)).cloned());

        let path = Path::new(manifest::FILE);
        let record = Body::Text(output::to_json(manifest)?);
        let changed = !paths.is_empty() || self.live(path).as_ref() != Some(&record);
        if changed {
            self.stage(path, &record)?;
            // The old cache leaves with the old modules. Until the new one is made, Lmod reads the tree.
            paths.extend([path, Path::new(spider::FOLDER)].map(PathBuf::from));
            files::remove(&self.scratch())?;
            self.flush()?;
            let changes = Difference::between(self.prefix.root(), &self.staged(Path::new("")), &paths);
            self.install(&Record::now(title, changes), paths)?;
        }
        if let Err(error) = spider::ensure(self.prefix, manifest) {
            output::note(format_args!("warning: Lmod will work without its cache: {error}"));
        }
        Ok(changed)
    }

    /// Swaps `paths` with what is staged for them.
    pub(super) fn install(&self, record: &Record, paths: Vec<PathBuf>) -> Result<()> {
        let pending = self.prefix.state(journal::PENDING);
        files::create_parent(&pending.join("tree"))?;
        self.prefix.share(&pending);
        journal::commit(self.prefix, record, paths)
    }

    fn is_in_folder(&self, path: &Path) -> bool {
        path.ancestors().any(|folder| self.folders.contains(folder))
    }

    fn live(&self, path: &Path) -> Option<Body> {
        let path = self.prefix.root().join(path);
        let text = || Some(Body::Text(String::from_utf8_lossy(&fs::read(&path).ok()?).into()));
        fs::read_link(&path).ok().map(Body::Link).or_else(text)
    }

    fn stage(&self, path: &Path, body: &Body) -> Result<()> {
        match body {
            Body::Text(text) => files::write(&self.staged(path), text),
            Body::Link(target) => files::symlink(target, &self.staged(path)),
        }
    }

    /// Syncs the staged files, so that a power cut after the commit cannot leave empty files in place of the old ones.
    fn flush(&self) -> Result<()> {
        let tree = self.staged(Path::new(""));
        for entry in walkdir::WalkDir::new(&tree) {
            let entry = entry.cannot("read", &tree)?;
            if entry.file_type().is_file() {
                File::open(entry.path()).and_then(|file| file.sync_data()).cannot("write", entry.path())?;
            }
        }
        Ok(())
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        if !journal::is_unfinished(self.prefix) {
            // If this fails, the next holder of the lock tries again.
            let _ = files::remove(&self.prefix.state(journal::PENDING));
        }
    }
}
