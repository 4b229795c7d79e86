//! Using a prefix without changing what is installed, which anyone who can read it may do.

use rustix::fs::{Access, access};

use super::{Lock, Prefix};
use crate::error::Result;
use crate::manifest::Manifest;
use crate::packaged::is_packaged;

/// Whether this user is to write in the prefix at `root`: it is not read-only, somebody else's or a package manager's.
pub fn is_ours(root: &std::path::Path) -> bool {
    access(root, Access::WRITE_OK).is_ok() && !is_packaged(root)
}

impl Prefix {
    /// Returns the manifest, and the lock if the prefix is ours. Other users must not keep its administrator waiting.
    pub fn open(&self) -> Result<(Option<Lock<'_>>, Manifest)> {
        let lock = is_ours(self.root()).then(|| self.lock_existing()).transpose()?;
        Ok((lock, self.manifest()?))
    }
}
