//! Puts a set of files into a folder only once all of them have been made.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use crate::error::{Context, Result};
use crate::files;

/// A set of files that wait in a draft folder, which is deleted if they are not published.
pub struct Publication {
    folder: PathBuf,
    draft: TempDir,
}

impl Publication {
    pub fn begin(folder: &Path) -> Result<Publication> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        let draft = TempDir::with_prefix_in(".draft-", folder).cannot("write in", folder)?;
        Ok(Publication { folder: folder.into(), draft })
    }

    pub fn add(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        files::write(&self.draft.path().join(name), bytes)
    }

    /// Reads a file that has been added.
    pub fn read(&self, name: &str) -> Result<Vec<u8>> {
        files::read(&self.draft.path().join(name))
    }

    /// Files of other names stay as they are.
    pub fn finish(self) -> Result<()> {
        let entries = fs::read_dir(&self.draft).and_then(Iterator::collect::<std::io::Result<Vec<_>>>);
        entries.cannot("read", &self.draft)?.iter().try_for_each(|entry| {
            let place = self.folder.join(entry.file_name());
            fs::rename(entry.path(), &place).cannot("write", &place)
        })
    }
}
