//! The record of what a prefix holds. Modulefiles, packages and notes are functions of it.
//!
//! Every later release must read every earlier manifest: give each new field a default.

mod library;
mod module_record;
mod variant;

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use weft_modules::selector::SYSTEM_CHOICE;

use crate::config::{self, Config, Distribution, Modules};
use crate::error::{Context, Error, Result};
use crate::templates::{self, Replacements};
use crate::{files, packaged};
pub use library::{Bundled, LIBRARIES, Library};
pub use module_record::ModuleRecord;
pub use variant::{Built, Compiler, Cuda, Family, Installed, Jdk, Origin, Patch, Variant};

/// The newest format of manifest that this release reads, and the one that it writes.
pub const FORMAT: u32 = 1;
/// The manifest's place in a prefix.
pub const FILE: &str = "manifest.json";

/// A prefix's variants, and the settings that commands without a configuration need.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub format: u32,
    pub distribution: Distribution,
    pub modules: Modules,
    pub verify: config::Verify,
    pub package: config::Package,
    pub notes: config::Notes,
    /// The site's templates, kept here so that commands without a configuration use them too.
    pub templates: Replacements,
    /// The variant, or registered MPI, that `weft select --system` chose.
    pub default: Option<String>,
    /// MPIs given to `mpi-selector --register`, and the folders of their `mpivars` scripts.
    pub registered: BTreeMap<String, PathBuf>,
    /// The versions that are to be removed, by STACK/VERSION.
    pub deprecated: BTreeMap<String, config::Deprecation>,
    /// The installed variants, in the order in which they were built.
    pub variants: Vec<Variant>,
    /// In a package, the names of the release's variants in that order. See `packaged`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub released: Vec<String>,
    pub module_record: ModuleRecord,
    /// The files that `generated::files` last gave, relative to the prefix.
    pub generated: BTreeSet<PathBuf>,
}

impl Manifest {
    /// Reads the manifest of the prefix at `root`. Returns `None` where nothing has been installed.
    pub fn read(root: &Path) -> Result<Option<Manifest>> {
        let path = root.join(FILE);
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            result => match Manifest::parse(&result.cannot("read", &path)?, &path)? {
                common if packaged::is_packaged(root) => complete(common, root).map(Some),
                whole => Ok(Some(whole)),
            },
        }
    }

    /// Parses and checks `text`, which is that of the file at `path`.
    pub fn parse(text: &str, path: &Path) -> Result<Manifest> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |error: Error| error.help("restore it from a backup, or build into a new prefix");
        let format = serde_json::from_str::<Versioned>(text).cannot("read", path).map_err(damaged)?.format;
        if format > FORMAT {
            let error = Error::failed(format!("{} has format {format}, from a newer weft", path.display()));
            return Err(error.help("use that release of weft on this prefix"));
        }
        let manifest: Manifest = serde_json::from_str(text).cannot("read", path).map_err(damaged)?;
        files::check_inside(manifest.paths()).cannot("read", path).map_err(damaged)?;
        Ok(manifest)
    }

    /// Returns all that becomes a path, or part of one, in the prefix or among the packages.
    fn paths(&self) -> impl Iterator<Item = &Path> {
        let names = [&self.distribution.name, &self.distribution.version].into_iter();
        let names = names.chain(self.registered.keys()).chain(self.deprecated.keys()).map(Path::new);
        names
            .chain(self.generated.iter().map(PathBuf::as_path))
            .chain(self.variants.iter().chain(&self.module_record.removed).flat_map(Variant::paths))
    }

    /// Copies in the parts of a configuration that later commands need.
    pub fn take_settings(&mut self, config: &Config) -> Result<()> {
        self.distribution = config.distribution.clone();
        self.deprecated = config.deprecated.clone();
        self.verify = config::Verify::resolved(config);
        self.package = config.package.clone();
        self.notes = config.notes.clone();
        self.modules = Modules { site_path: config.site_path(), ..config.modules.clone() };
        self.templates = match &config.distribution.templates {
            Some(folder) => templates::read_replacements(&config.source.path(folder))
                .map_err(|error| config.source.blame(&["distribution", "templates"], error))?,
            None => Replacements::new(),
        };
        Ok(())
    }

    /// Takes out a variant, unless it is the system's default.
    pub fn remove(&mut self, name: &str) -> Result<Variant> {
        let variant = self.variant(name)?.clone();
        if self.default.as_deref() == Some(name) {
            return Err(Error::failed(format!("{name} is the system's default, so it cannot be removed"))
                .help(
                    "first choose another with `weft select --system NAME`, or none with `--system --unset`",
                ));
        }
        self.module_record.note_installed(&self.variants);
        self.module_record.note_removal(&variant);
        self.variants.retain(|other| other.name != name);
        Ok(variant)
    }

    /// Returns the installed variant of this name.
    pub fn variant(&self, name: &str) -> Result<&Variant> {
        self.variants.iter().find(|variant| variant.name == name).ok_or_else(|| {
            Error::usage(format!("no variant {name} is installed"))
                .choices(name, self.variants.iter().map(|variant| &variant.name))
        })
    }
}

/// Adds to the common package's `manifest` what is installed and selected at `root`.
fn complete(mut manifest: Manifest, root: &Path) -> Result<Manifest> {
    let folder = root.join(packaged::RECORDS);
    for entry in walkdir::WalkDir::new(&folder).min_depth(1).max_depth(1).sort_by_file_name() {
        let path = entry.cannot("read", &folder)?.into_path();
        // A package manager's unfinished files have other endings.
        if path.extension().is_some_and(|ending| ending == "json") {
            manifest.variants.extend(Manifest::parse(&files::read_text(&path)?, &path)?.variants);
        }
    }
    // Those that remain from earlier releases come first.
    manifest.variants.sort_by_key(|variant| manifest.released.iter().position(|name| *name == variant.name));
    let choice = std::fs::read_to_string(root.join(SYSTEM_CHOICE)).unwrap_or_default();
    manifest.default = choice.split_whitespace().next().map(String::from);
    Ok(manifest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_that_leads_out_of_its_prefix_is_refused() {
        let text = include_str!("../../tests/toolchain/manifest-format-1.json");
        assert!(Manifest::parse(text, FILE.as_ref()).is_ok());
        let paths = ["weft/0.1.0/gcc12-nocuda-tcp", "bin/mpicc", "gcc/12.2.0"];
        for right in paths.into_iter().chain(["acme-hpc", "gcc12", "cuda13", "13.2", "5.0.11"]) {
            for wrong in ["/home", "../other", "a/../..", ".", ""] {
                let text = text.replace(&format!("{right:?}"), &format!("{wrong:?}"));
                let error = Manifest::parse(&text, FILE.as_ref()).unwrap_err().to_string();
                assert!(error.starts_with(&format!("cannot read manifest.json: {wrong:?} is no")), "{error}");
            }
        }
    }
}
