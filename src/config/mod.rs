//! `weft.toml`. The comments on these types are also the descriptions in its JSON Schema.

mod check;
pub mod flows;
mod lenient;
mod library;
mod lifetime;
mod mistake;
mod notes;
mod package;
mod site_module;
mod source;
mod syntax;
pub mod systems;
pub mod verify;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weft_modules::Layout;

pub use check::{check_among, check_default, check_name, check_stack};
pub use lenient::loosen;
pub use library::Library;
pub use lifetime::{Deprecation, History};
pub use notes::{KnownIssue, Notes};
pub use package::Package;
pub use site_module::SiteModule;
pub use source::Source;
pub use verify::Verify;

/// The newest format of configuration that this release reads.
pub const FORMAT: u32 = 1;
/// The value of the CUDA axis for a build without CUDA.
pub const NO_CUDA: &str = "none";

/// A distribution of MPI stacks, as Weft builds it.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The version of this file's format. The default is 1.
    pub format: Option<u32>,
    pub distribution: Distribution,
    pub modules: Modules,
    /// The compilers, by the name that variants carry. Without any, those on PATH are used.
    pub compiler: BTreeMap<String, Compiler>,
    /// The CUDA toolkits, by the name that variants carry.
    pub cuda: BTreeMap<String, Cuda>,
    /// The libraries that stacks use, such as UCX, libfabric, PMIx and hwloc, by name.
    pub library: BTreeMap<String, Library>,
    /// The MPIs, by the name that their modules carry. Without any, the bundled runtime is built.
    pub stack: BTreeMap<String, Stack>,
    /// The versions that are to be removed, by STACK/VERSION.
    pub deprecated: BTreeMap<String, Deprecation>,
    pub history: History,
    pub verify: Verify,
    pub package: Package,
    pub notes: Notes,
    #[serde(skip)]
    pub source: Source,
}

/// What the whole is called.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Distribution {
    /// The name of the distribution and its packages.
    pub name: String,
    /// The distribution's own version, such as 1.3, 2025.06 or 2025a.
    pub version: String,
    /// A sentence or two for packages and release notes.
    pub description: Option<String>,
    /// Where packages install. The default is /opt/NAME.
    pub install_root: Option<PathBuf>,
    /// A folder of .tera files that replace the embedded templates of the same names.
    #[serde(skip_serializing)]
    pub templates: Option<PathBuf>,
}

impl Default for Distribution {
    fn default() -> Self {
        let name = "weft".into();
        let version = env!("CARGO_PKG_VERSION").into();
        Distribution { name, version, description: None, install_root: None, templates: None }
    }
}

impl Distribution {
    /// Returns the folder that packages install into.
    pub fn install_root(&self) -> PathBuf {
        self.install_root.clone().unwrap_or_else(|| format!("/opt/{}", self.name).into())
    }
}

/// How modulefiles are written.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Modules {
    pub layout: Layout,
    /// Whether an MPI's module puts its libraries on LD_LIBRARY_PATH.
    pub ld_library_path: bool,
    /// Where the site's own modules are. The default is the MODULEPATH that weft runs with.
    pub site_path: Vec<PathBuf>,
    /// The site's own MPI modules that are in no family, such as OpenMPI. Only one MPI is loaded at a time.
    pub site_mpis: Vec<String>,
}

impl Default for Modules {
    fn default() -> Self {
        Modules {
            layout: Layout::default(),
            ld_library_path: true,
            site_path: Vec::new(),
            site_mpis: Vec::new(),
        }
    }
}

/// One set of compilers.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Compiler {
    /// The C compiler: a name on PATH, or a path.
    pub cc: String,
    /// The C++ compiler.
    pub cxx: Option<String>,
    /// The Fortran compiler. Without it, variants have no Fortran bindings.
    pub fc: Option<String>,
    /// The site's own module for these compilers, as NAME/VERSION, after any that reveal it. Without it, Weft writes one.
    pub module: Option<SiteModule>,
    /// A file that describes families of compiler which Weft does not know.
    pub families: Option<PathBuf>,
    /// Flags for building a stack's C and C++ sources. Users' programs do not get them.
    #[serde(default)]
    pub cflags: Vec<String>,
    /// Flags for building a stack's Fortran sources. Users' programs do not get them.
    #[serde(default)]
    pub fflags: Vec<String>,
}

/// One CUDA toolkit.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Cuda {
    /// The folder that holds the toolkit's bin and include folders.
    pub root: PathBuf,
    /// The site's own module for this toolkit, as NAME/VERSION, after any that reveal it. Without it, Weft writes one.
    pub module: Option<SiteModule>,
}

/// One MPI: the bundled runtime, an installed one (`prefix`), or one to build (`source`).
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stack {
    /// The text that is shown by `module whatis` and `module help`, and in packages.
    pub description: Option<String>,
    /// The compilers to build with. The default is all of them.
    pub compilers: Option<Vec<String>>,
    /// The toolkits to build with, and "none". The default is all that the stack serves.
    pub cuda: Option<Vec<String>>,
    /// The fabrics to build for. The default is all that the bundled runtime serves, or tcp for `source`.
    pub fabrics: Option<Vec<Fabric>>,
    /// Cells to leave out: each entry excludes those that match all of its keys.
    pub exclude: Vec<Exclusion>,
    /// The libraries to use, by name. Those that they need come with them.
    pub uses: Vec<String>,
    /// Site defaults that the module sets. A user's own value wins.
    pub env: BTreeMap<String, String>,
    /// How the bundled runtime's wrappers record its libraries in programs.
    pub rpath: Option<Rpath>,
    /// Whether the bundled runtime also serves programs built for MVAPICH's libmpi.so.0.
    pub mvapich_names: bool,
    /// Whether the bundled runtime also runs programs built with Open MPI 4 and 5. The default is true.
    pub open_mpi_abi: Option<bool>,
    /// Gives the bundled runtime Java bindings: the folder of a JDK, or true for JAVA_HOME's or else the one on PATH.
    pub java: Option<Java>,
    /// The folder of an MPI that is already installed.
    pub prefix: Option<PathBuf>,
    /// The tar archive of an MPI's source: a file or a URL.
    pub source: Option<String>,
    /// The SHA-256 checksum of `source`.
    pub sha256: Option<String>,
    /// The version of `source`. The default is read from the archive's name.
    pub version: Option<String>,
    /// How to build `source`: mpich, mvapich, openmpi or a recipe file. The default is read from its name.
    pub recipe: Option<String>,
    /// Patch files to apply to `source` with `patch -p1`, in order.
    pub patches: Vec<PathBuf>,
    /// Further options for the configure script of `source`.
    pub options: Vec<String>,
}

/// Whether a stack has Java bindings, or the JDK to build them with.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected true, false or the folder of a JDK")]
pub enum Java {
    Wanted(bool),
    Home(PathBuf),
}

/// A rule that leaves cells out of a stack's matrix.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Exclusion {
    pub compiler: Option<String>,
    pub cuda: Option<String>,
    pub fabric: Option<Fabric>,
    /// What `weft plan` says about these cells.
    pub reason: Option<String>,
}

/// Declares [`Fabric`] from the rows of the table of transports.
macro_rules! declare_fabrics {
    ($($(#[$doc:meta])* $Name:ident($name:ident, preference = $preference:literal) $fields:tt)*) => {
        /// What carries messages between hosts. A module's default is the most preferred one.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "lowercase")]
        pub enum Fabric {
            /// Whatever an adopted MPI was built with.
            Native = 0,
            $($(#[$doc])* $Name = $preference,)*
        }

        impl Fabric {
            /// The fabrics that the bundled runtime serves, in the table's order.
            pub const BUNDLED: &[Fabric] = &[$(Fabric::$Name),*];

            pub fn name(self) -> &'static str {
                match self {
                    Fabric::Native => "native",
                    $(Fabric::$Name => stringify!($name),)*
                }
            }
        }
    };
}

weft_settings::network_transports!(declare_fabrics);

impl Fabric {
    /// Returns the fabric's row in the table of transports. [`Fabric::Native`] has none.
    pub fn transport(self) -> Option<&'static weft_settings::transports::Transport> {
        weft_settings::transports::find(self.name())
    }

    /// Returns the names of the transports that a variant of the bundled runtime holds for this fabric.
    pub fn bundled_transports(self) -> impl Iterator<Item = &'static str> {
        let held = weft_settings::transports::ALL.iter();
        held.filter(move |it| it.is_in_every_variant() || it.name == self.name()).map(|it| it.name)
    }
}

impl fmt::Display for Fabric {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.name())
    }
}

/// How the wrappers record the MPI library's folder in programs.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Rpath {
    /// LD_LIBRARY_PATH, and so the loaded module, overrides it.
    #[default]
    Runpath,
    /// Nothing overrides it.
    Rpath,
    /// Programs need a module to run.
    None,
}
