//! The libraries under a variant's MPI.
//!
//! A variant holds its own copy of each library that was built for it, so the two are installed, packaged,
//! removed and rolled back as one.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Origin;

/// The folder of a variant that holds a folder for each library. It is on no search path.
pub const LIBRARIES: &str = "libraries";

/// A `[library.NAME]` that a variant uses.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Library {
    pub name: String,
    /// The kind of library, such as `ucx` or `pmix`. A variant has at most one library of each kind.
    pub kind: String,
    /// The name for people, such as `UCX` or `PMIx`.
    pub title: String,
    pub version: String,
    /// An SPDX expression.
    pub license: Option<String>,
    pub origin: Origin,
    /// The site's module that provides it.
    pub module: Option<String>,
    /// The folder of its shared libraries, relative to its home.
    pub library_folder: PathBuf,
    /// How the file names of its shared libraries start.
    pub sonames: Vec<String>,
    /// The names of the libraries that it needs.
    pub uses: Vec<String>,
    /// The variables that tell it where its home is now.
    pub root_variables: Vec<String>,
}

/// Other software whose source came inside an MPI's, and was built with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Bundled {
    pub name: String,
    pub version: Option<String>,
    /// An SPDX expression.
    pub license: Option<String>,
}

impl Library {
    /// Where it is installed, given the folder of the variant that uses it.
    pub fn home(&self, variant: &Path) -> PathBuf {
        match &self.origin {
            Origin::Adopted { prefix } => prefix.clone(),
            _ => variant.join(LIBRARIES).join(&self.kind),
        }
    }

    /// Whether Weft compiled it, so that the variant holds a copy.
    pub fn is_built(&self) -> bool {
        matches!(self.origin, Origin::Source { .. })
    }

    /// Whether the compiler and the loader find it unaided.
    pub fn is_system(&self) -> bool {
        ["/", "/usr"].iter().any(|system| self.home(Path::new("")) == Path::new(system))
    }

    /// Whether `soname` is one of its shared libraries.
    pub fn provides(&self, soname: &str) -> bool {
        self.sonames.iter().any(|start| soname.starts_with(start))
    }

    /// Returns its title and version, such as `PMIx 5.0.5`.
    pub fn product(&self) -> String {
        format!("{} {}", self.title, self.version)
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}, ", self.product())?;
        match (&self.module, &self.origin) {
            (Some(module), _) => write!(f, "from the module {module}"),
            (None, Origin::Source { source, patches, .. }) => {
                write!(f, "built from {source}")?;
                patches.iter().try_for_each(|patch| write!(f, " and {}", patch.name))
            }
            (None, _) => write!(f, "as installed in {}", self.home(Path::new("")).display()),
        }
    }
}

impl fmt::Display for Bundled {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.name)?;
        if let Some(version) = &self.version {
            write!(f, " {version}")?;
        }
        Ok(())
    }
}
