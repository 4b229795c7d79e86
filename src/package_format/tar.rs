//! Writes a variant as a tarball, which can be unpacked in any folder.

use std::path::Path;

use super::contents::{Edition, Package, with_folders};
use super::{File, Format, Kind, tar_gz};
use crate::error::{Context, Result};

pub const FORMAT: Format = Format {
    name: "tar",
    is_default: true,
    kind: Kind::Standalone(write),
    repository: None,
    signature: None,
    note: Some("A tarball holds one variant with its modules, and can be unpacked in any folder."),
};

fn write(package: &Package, needs: &[&Package], edition: &Edition) -> Result<File> {
    let top = Path::new(edition.install_root.file_name().unwrap_or_default());
    let entries = [&package].into_iter().chain(needs).flat_map(|package| &package.tree);
    let entries = entries.filter(|(path, _)| path.is_relative()).map(|(path, entry)| (top.join(path), entry));
    let bytes = tar_gz::archive(&with_folders(entries), edition.time, |_, entry| entry.mode());
    let name = format!("{}_{}_{}.tar.gz", package.name, edition.version, std::env::consts::ARCH);
    Ok((name, bytes.context(|| package.failure())?))
}
