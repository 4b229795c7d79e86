//! A prefix that packages installed. Its files are the package manager's, and any subset of the variants may be there.
//!
//! The common package has `manifest.json`, with no variant in it. Each variant's package adds its own record.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::error::{Error, Result};

/// Holds a manifest of one variant for each that is installed. Only packages make this folder.
pub const RECORDS: &str = "manifest.d";
/// The place of the `weft` command in a prefix.
pub const COMMAND: &str = "bin/weft";

/// Whether packages installed the prefix at `root`.
pub fn is_packaged(root: &Path) -> bool {
    root.join(RECORDS).is_dir()
}

/// Returns the place of a variant's record in such a prefix.
pub fn record(variant: &str) -> PathBuf {
    Path::new(RECORDS).join(format!("{variant}.json"))
}

/// Returns the prefix that this very command was installed in, if packages brought it.
pub fn own_prefix() -> Option<&'static str> {
    static ROOT: LazyLock<Option<String>> = LazyLock::new(|| {
        let command = std::env::current_exe().ok()?;
        let root = command.parent()?.parent().filter(|root| is_packaged(root))?;
        Some(root.to_str()?.into())
    });
    ROOT.as_deref()
}

/// Refuses a command that would change a prefix which packages installed.
pub fn refuse_change(root: &Path) -> Result<()> {
    if !is_packaged(root) {
        return Ok(());
    }
    Err(Error::usage(format!("{} was installed from packages, so weft does not change it", root.display())).help(
        "add or remove a variant's package with apt, dnf or zypper, and go back by installing the earlier \
         release's packages; to build, give another --prefix",
    ))
}
