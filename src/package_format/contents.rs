//! A package as every format sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::tar_gz::Packed;
use crate::elf::Linkage;

/// A file, folder or link in a package.
#[derive(Clone)]
pub enum Entry {
    Folder,
    File {
        bytes: Vec<u8>,
        executable: bool,
    },
    /// An executable file that many packages hold.
    Program(Arc<Packed>),
    Link(PathBuf),
}

impl Entry {
    pub fn text(text: impl Into<Vec<u8>>) -> Self {
        Self::File { bytes: text.into(), executable: false }
    }

    /// Returns the entry's permissions. The builder's umask never reaches a package.
    pub fn mode(&self) -> u16 {
        match self {
            Self::Folder | Self::Program(_) | Self::File { executable: true, .. } => 0o755,
            Self::File { .. } => 0o644,
            Self::Link(_) => 0o777,
        }
    }

    pub fn bytes(&self) -> &[u8] {
        match self {
            Self::File { bytes, .. } => bytes,
            Self::Program(packed) => &packed.bytes,
            Self::Folder | Self::Link(_) => &[],
        }
    }

    pub fn is_file(&self) -> bool {
        matches!(self, Self::File { .. } | Self::Program(_))
    }
}

/// Entries by their path below the distribution's root. An absolute path is one in the system.
pub type Tree = BTreeMap<PathBuf, Entry>;

/// Returns the same entries with every folder that leads to them, parents first.
pub fn with_folders<'a>(
    entries: impl IntoIterator<Item = (PathBuf, &'a Entry)>,
) -> BTreeMap<PathBuf, &'a Entry> {
    let mut all = BTreeMap::new();
    for (path, entry) in entries {
        for folder in path.ancestors().skip(1).filter(|folder| folder.file_name().is_some()) {
            all.entry(folder.to_owned()).or_insert(&Entry::Folder);
        }
        all.insert(path, entry);
    }
    all
}

/// Returns the entries of `tree`, placed below `root`.
pub fn below<'a>(root: &'a Path, tree: &'a Tree) -> impl Iterator<Item = (PathBuf, &'a Entry)> {
    tree.iter().map(move |(path, entry)| (root.join(path), entry))
}

/// What all the packages of one release share.
pub struct Edition {
    pub distribution: String,
    pub version: crate::version::Version,
    pub install_root: PathBuf,
    pub maintainer: String,
    pub homepage: Option<String>,
    /// The only time that a package holds, in seconds since 1970.
    pub time: u32,
}

impl Edition {
    pub fn date(&self) -> jiff::Timestamp {
        jiff::Timestamp::UNIX_EPOCH + jiff::SignedDuration::from_secs(self.time.into())
    }
}

/// Relations to packages outside the distribution, in one format's own names.
#[derive(Default)]
pub struct Relations {
    pub requires: BTreeSet<String>,
    pub recommends: BTreeSet<String>,
}

/// One package's files, description and relations to others.
#[derive(Default)]
pub struct Package {
    pub name: String,
    pub summary: String,
    pub description: String,
    pub license: String,
    pub tree: Tree,
    /// Entries that only a deb has.
    pub debian: Tree,
    pub linkage: Linkage,
    /// The GCC whose run-time libraries it requires of the system.
    pub runtime: Option<u32>,
    /// Packages of this distribution, needed at this version or a later one.
    pub siblings: Vec<String>,
    /// Packages of this distribution, needed at exactly this version, so that they go back when this one does.
    pub members: Vec<String>,
    /// Packages of this distribution whose earlier versions must go, since this one has taken their files.
    pub displaced: BTreeSet<String>,
    pub deb: Relations,
    pub rpm: Relations,
    /// Shell commands to run before it is removed for good, but not before an upgrade.
    pub before_removal: Option<String>,
}

/// A variant of the bundled runtime, apart from its distribution.
pub struct Runtime<'a> {
    /// The package's name, as lower-case words with dashes between them.
    pub name: &'a str,
    /// The files that the build installed, by their path below the distribution's root.
    pub tree: Tree,
    /// The variant's folder in `tree`.
    pub home: &'a Path,
    pub summary: String,
    pub description: &'a str,
    /// The command of the Fortran compiler that reads its modules.
    pub fortran: &'a str,
}

impl Package {
    /// Returns the start of the error for a package that cannot be written.
    pub fn failure(&self) -> String {
        format!("cannot make the package {}", self.name)
    }

    /// Returns the text of its copyright file.
    pub fn copyright(&self, edition: &Edition) -> String {
        let notices = self.tree.keys().filter(|path| path.ends_with(super::notices::FILE));
        let notices = notices.map(|path| {
            format!(
                "\nThe notices of the software inside are in\n{}\n",
                edition.install_root.join(path).display()
            )
        });
        let own = format!(
            "{} is part of {} {}, packaged by {}.\n\nCopyright: the authors of the software that it holds.\nLicense: {}\n",
            self.name, edition.distribution, edition.version, edition.maintainer, self.license
        );
        own + &String::from_iter(notices)
    }

    /// Returns the description in lines short enough for both formats' tools.
    pub fn description_lines(&self) -> Vec<String> {
        crate::text::wrap(&self.description, 76)
    }
}

/// What the programs and libraries in `tree` provide, and what they need from outside it.
pub fn linkage(tree: &Tree) -> Linkage {
    let mut linkage = Linkage::default();
    for entry in tree.values() {
        // What does not parse as ELF is data, and needs nothing.
        let _ = linkage.read(entry.bytes());
    }
    let own: BTreeSet<_> = tree.keys().filter_map(|path| path.file_name()?.to_str()).collect();
    // A stub names its library by a path from `$ORIGIN`.
    linkage.needs.retain(|soname, _| !own.contains(soname.trim_start_matches("$ORIGIN/../")));
    linkage
}
