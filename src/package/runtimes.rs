//! The variants that are shipped alone, in a format that holds only the bundled runtime, such as a wheel.

use std::collections::BTreeMap;
use std::path::Path;

use super::assemble::{built_files, meta_name};
use crate::config::Fabric;
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Origin, Variant};
use crate::package_format::Format;
use crate::package_format::contents::{Edition, Runtime};
use crate::version::Version;

/// Chooses one variant for each package of `format`, and gives them by the package's name.
///
/// The name leaves out the compiler and the stack's version, so that pip upgrades one wheel to the next.
/// The newest version serves, and of its compilers the one whose Fortran modules most users can read.
pub fn variants(manifest: &Manifest, format: Format) -> Result<BTreeMap<String, &Variant>> {
    let mut bundled = Vec::from_iter(manifest.variants.iter().filter(|it| it.origin == Origin::Bundled));
    if bundled.is_empty() {
        let name = format.name;
        return Err(Error::usage(format!("a {name} holds the bundled runtime, and no variant is of that"))
            .help(format!("add [stack.weft] to the configuration, or take {name:?} out of the formats")));
    }
    let parsed = |version: &str| version.parse::<Version>().ok();
    bundled.sort_by_cached_key(|Variant { version, compiler, built, name, .. }| {
        (
            parsed(version),
            compiler.family == "gcc",
            built.languages.len(),
            parsed(&compiler.version),
            name.clone(),
        )
    });
    Ok(bundled.into_iter().map(|variant| (name(manifest, variant), variant)).collect())
}

/// Returns the package's name, normalised as Python does a project's.
fn name(manifest: &Manifest, variant: &Variant) -> String {
    let distribution = meta_name(manifest);
    let parts = [
        (variant.stack != distribution).then_some(distribution.as_str()),
        Some(&variant.stack),
        variant.cuda.as_ref().map(|cuda| cuda.name.as_str()),
        (variant.fabric != Fabric::Tcp).then_some(variant.fabric.name()),
    ];
    let words = parts.into_iter().flatten().flat_map(|part| part.split(|c: char| !c.is_ascii_alphanumeric()));
    Vec::from_iter(words.filter(|word| !word.is_empty())).join("-").to_lowercase()
}

/// Reads the files of `variant`, whose package is called `name`.
pub fn read<'a>(root: &Path, name: &'a str, variant: &'a Variant, edition: &Edition) -> Result<Runtime<'a>> {
    let compiler = &variant.compiler;
    // Fortran's modules suit one family of compiler, so another family keeps its command's name.
    let other = compiler.fc.as_ref().filter(|_| compiler.fortran_family.as_deref() != Some("gcc"));
    Ok(Runtime {
        name,
        tree: built_files(root, variant)?,
        home: &variant.path,
        summary: format!(
            "The MPI runtime of {} {}: Weft {}, {} fabric",
            edition.distribution, edition.version, variant.version, variant.fabric
        ),
        description: variant.description.trim(),
        fortran: other.and_then(|path| path.file_name()?.to_str()).unwrap_or("gfortran"),
    })
}
