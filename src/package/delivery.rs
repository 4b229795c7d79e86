//! How the packages reach nodes: the signing key, and the step that publishes them.

use std::path::{Path, PathBuf};

use super::assemble::meta_name;
use super::repository::Draft;
use super::{CHECKSUMS_SIGNATURE, Written};
use crate::config::{self, Config};
use crate::error::Result;
use crate::files;
use crate::manifest::Manifest;
use crate::package_format::index::Publisher;
use crate::package_format::signing::Key;
use crate::package_format::{FORMATS, Format};
use crate::publish::Publication;

/// Opens the key that `settings` name, if they name one, for signing these `formats`.
pub(super) fn key(settings: &config::Package, formats: &[Format]) -> Result<Option<Key>> {
    let signs_packages = formats.iter().any(|format| format.signature.is_some());
    settings.sign.as_ref().map(|name| Key::open(name, signs_packages)).transpose()
}

/// Checks the signing key, so that a release stops before it builds anything, and not at its end.
pub fn check_key(config: &Config) -> Result<()> {
    let key = key(&config.package, &config.package.chosen_formats(&[]));
    key.map(drop).map_err(|error| config.source.blame(&["package", "sign"], error))
}

/// Puts the `written` files in `out`, and those that a package manager installs in its repositories.
/// Gives the files that point a node at those.
pub(super) fn publish(
    manifest: &Manifest,
    publication: Publication,
    written: &[Written],
    out: &Path,
    key: Option<&Key>,
    previous: Option<&Path>,
) -> Result<Vec<PathBuf>> {
    let name = meta_name(manifest);
    let url = manifest.package.repository_url.as_deref();
    let publisher = Publisher { name: &name, version: &manifest.distribution.version, key, url, previous };
    let mut draft = manifest.package.repositories.then(|| Draft::begin(out, publisher)).transpose()?;
    for format in FORMATS {
        let Some(layout) = format.repository else { continue };
        let names = Vec::from_iter(
            written.iter().map(|file| &file.name).filter(|name| name.ends_with(layout.ending)),
        );
        if let Some(draft) = draft.as_mut().filter(|_| !names.is_empty()) {
            let read = |name: &String| Ok((name.clone(), publication.read(name)?));
            draft.add(layout, format.signature, names.into_iter().map(read).collect::<Result<_>>()?)?;
        }
    }
    publication.finish()?;
    if key.is_none() {
        // It would be that of an earlier run's checksums.
        files::remove(&out.join(CHECKSUMS_SIGNATURE))?;
    }
    draft.map_or(Ok(Vec::new()), Draft::publish)
}
