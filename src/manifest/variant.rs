//! The record of one variant: what it was built from, and what the build produced.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::library::{Bundled, Library};
use crate::config::verify::Language;
use crate::config::{self, Fabric, KnownIssue, SiteModule};

/// One build of a stack, for one compiler, CUDA toolkit and fabric.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    /// The variant's name, such as `weft-0.1.0-gcc12-nocuda-tcp`.
    pub name: String,
    pub stack: String,
    pub version: String,
    pub description: String,
    pub family: Family,
    pub origin: Origin,
    pub compiler: Compiler,
    pub cuda: Option<Cuda>,
    pub fabric: Fabric,
    /// Its own folder, relative to the prefix. See [`Variant::home`] for where the MPI is.
    pub path: PathBuf,
    /// The site's defaults.
    pub env: BTreeMap<String, String>,
    /// The libraries that it uses, each after those that it needs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub libraries: Vec<Library>,
    /// The hash of all that went into the build.
    pub inputs: String,
    #[serde(flatten)]
    pub built: Built,
}

/// What is known about a variant only once it is built.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Built {
    /// The languages that its wrappers compile, among `c`, `cxx`, `fortran` and `java`.
    pub languages: Vec<String>,
    /// Whether its Fortran modules do not suit the compiler, but `mpif.h` does.
    pub fortran_header_only: bool,
    /// What its Java bindings were built with.
    pub jdk: Option<Jdk>,
    /// The ABIs that its libraries have, among `mpich`, `openmpi` and `standard`.
    pub abis: Vec<String>,
    /// The bundled runtime's transports that this variant holds; empty for other MPIs.
    pub transports: Vec<String>,
    /// What it was built with, such as `cuda`, `ucx` or `ofi`.
    pub features: Vec<String>,
    /// What its source brought with it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub bundled: Vec<Bundled>,
    /// Why a language is missing, and the like.
    pub remarks: Vec<String>,
    /// The folder of its libraries, relative to its home.
    pub library_folder: PathBuf,
    /// Whether that folder also holds other software, and so must stay off `LD_LIBRARY_PATH`.
    pub hides_system_libraries: bool,
    /// Folders that an adopted MPI needs on search paths.
    pub paths: Vec<(String, PathBuf)>,
    /// Variables that an adopted MPI needs, unless the site or the user sets them.
    pub defaults: BTreeMap<String, String>,
    /// A text that changes when an adopted MPI is replaced.
    pub stamp: String,
    /// What the build installed, relative to `path`. Generated files are not among them.
    pub files: BTreeMap<PathBuf, Installed>,
}

/// A file or link that a build installed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Installed {
    File { size: u64, sha256: String },
    Link { target: PathBuf },
}

/// The maker of an MPI, which decides its variables and options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    Weft,
    Mpich,
    Mvapich,
    OpenMpi,
    Intel,
}

impl Family {
    pub fn title(self) -> &'static str {
        match self {
            Family::Weft => "Weft",
            Family::Mpich => "MPICH",
            Family::Mvapich => "MVAPICH",
            Family::OpenMpi => "Open MPI",
            Family::Intel => "Intel MPI",
        }
    }
}

/// Where an MPI or a library came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Origin {
    Bundled,
    Adopted {
        prefix: PathBuf,
    },
    Source {
        /// The archive's file name or URL.
        source: String,
        sha256: String,
        patches: Vec<Patch>,
        /// All that configure was given, less the prefix and compilers.
        options: Vec<String>,
    },
}

/// A patch that was applied to a source.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Patch {
    pub name: String,
    pub sha256: String,
}

/// The compilers that a variant was built with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Compiler {
    pub name: String,
    /// The family of compiler, such as `gcc` or `clang`: a key of build-configs/compilers.toml.
    pub family: String,
    pub version: String,
    pub cc: PathBuf,
    pub cxx: Option<PathBuf>,
    pub fc: Option<PathBuf>,
    pub fortran_family: Option<String>,
    pub fortran_version: Option<String>,
    /// The site's own module.
    #[serde(default, deserialize_with = "SiteModule::recorded")]
    pub module: Option<SiteModule>,
}

/// The CUDA toolkit that a variant was built with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Cuda {
    pub name: String,
    pub version: String,
    pub root: PathBuf,
    /// The site's own module.
    #[serde(default, deserialize_with = "SiteModule::recorded")]
    pub module: Option<SiteModule>,
}

/// The JDK that a variant's Java bindings were built with.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Jdk {
    pub home: PathBuf,
    pub version: String,
}

impl Compiler {
    pub fn programs(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.cc].into_iter().chain(&self.cxx).chain(&self.fc)
    }

    pub fn programs_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        [&mut self.cc].into_iter().chain(&mut self.cxx).chain(&mut self.fc)
    }
}

impl Jdk {
    pub fn javac(&self) -> PathBuf {
        self.home.join("bin/javac")
    }
}

impl Variant {
    /// Returns the folder that holds this MPI's `bin`, `include` and `lib`, in a distribution at `root`.
    pub fn home(&self, root: &Path) -> PathBuf {
        match &self.origin {
            Origin::Adopted { prefix } => prefix.clone(),
            _ => root.join(&self.path),
        }
    }

    /// Returns its value on the CUDA axis.
    pub fn cuda_name(&self) -> &str {
        self.cuda.as_ref().map_or(config::NO_CUDA, |cuda| &cuda.name)
    }

    /// Returns the site's modules that its libraries come from.
    pub fn library_modules(&self) -> impl Iterator<Item = &String> {
        self.libraries.iter().flat_map(|library| &library.module)
    }

    pub fn compiles(&self, language: &str) -> bool {
        self.built.languages.iter().any(|known| known == language)
    }

    /// Returns the languages that it compiles. The notes and the flows both ask here, so that they agree.
    pub fn languages(&self) -> Vec<Language> {
        let header = self.built.fortran_header_only.then_some(Language::FortranHeader);
        Language::ALL.into_iter().filter(|language| self.compiles(language.name())).chain(header).collect()
    }

    /// Whether it matches all the keys of a known `issue`.
    pub fn has_issue(&self, issue: &KnownIssue) -> bool {
        let matches =
            |wanted: &Option<String>, value: &str| wanted.as_ref().is_none_or(|wanted| wanted == value);
        matches(&issue.stack, &self.stack)
            && matches(&issue.compiler, &self.compiler.name)
            && matches(&issue.cuda, self.cuda_name())
            && issue.fabric.is_none_or(|fabric| fabric == self.fabric)
    }

    /// Whether `issue` lets a release go on when `flow` fails on this variant.
    pub fn is_excused_by(&self, issue: &KnownIssue, flow: &str) -> bool {
        issue.flow.as_deref() == Some(flow) && self.has_issue(issue)
    }

    /// Returns every field that becomes a path, or part of one.
    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        let Variant { name, stack, version, compiler, cuda, path, built, .. } = self;
        let cuda = cuda
            .iter()
            .flat_map(|cuda| [&cuda.name, &cuda.version].into_iter().chain(SiteModule::chain(&cuda.module)));
        let names = [name, stack, version, &compiler.name, &compiler.version].into_iter();
        let names = names.chain(SiteModule::chain(&compiler.module)).chain(cuda).map(Path::new);
        names.chain([path].into_iter().chain(built.files.keys()).map(PathBuf::as_path))
    }
}
