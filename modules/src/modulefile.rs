//! The values that the templates of modulefiles and shell scripts are filled with.

use std::collections::BTreeMap;

use serde::Serialize;

/// A variable's value. When `rooted`, the text follows the distribution's root.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Value {
    pub rooted: bool,
    pub text: String,
}

impl Value {
    pub fn literal(text: impl Into<String>) -> Self {
        Value { rooted: false, text: text.into() }
    }

    pub fn under_root(relative: &str) -> Self {
        Value { rooted: true, text: format!("/{relative}") }
    }

    pub fn join(&self, relative: &str) -> Self {
        Value { rooted: self.rooted, text: format!("{}/{relative}", self.text.trim_end_matches('/')) }
    }
}

/// A variable's name and value.
#[derive(Debug, Clone, Serialize)]
pub struct Variable {
    pub name: String,
    #[serde(flatten)]
    pub value: Value,
}

/// What loading does to the environment. Unloading undoes exactly that.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Environment {
    /// The values that are put at the front of a list of folders.
    pub paths: Vec<Variable>,
    /// The variables that are set, whatever the user had.
    pub variables: Vec<Variable>,
    /// The variables that are set only where the user has no value.
    pub defaults: Vec<Variable>,
}

impl Environment {
    pub fn prepend(&mut self, name: &str, value: Value) {
        self.paths.push(Variable { name: name.into(), value });
    }

    pub fn set(&mut self, name: &str, value: Value) {
        self.variables.push(Variable { name: name.into(), value });
    }

    pub fn set_default(&mut self, name: &str, value: Value) {
        self.defaults.push(Variable { name: name.into(), value });
    }
}

/// The variables that a modulefile or shell template sees.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Modulefile {
    /// The module's family: `compiler`, `cuda` or `MPI`; one member of a family is loaded at a time.
    pub family: &'static str,
    /// The name to load it by.
    pub module: String,
    /// The description on one line.
    pub summary: String,
    pub help: String,
    /// Whether the site has a module of the same name, which this one loads and extends.
    pub inherit: bool,
    /// Modules that must already be loaded.
    pub requires: Vec<String>,
    /// The other compilers' modules. With one of those, its name stands for another build.
    pub alternatives: Vec<String>,
    /// Modules that this one loads.
    pub loads: Vec<String>,
    /// The compilers' and toolkits' modules that Weft writes. A node may have a later release's versions of them.
    pub own: Vec<String>,
    /// Modules whose coming or going changes which build this name stands for.
    pub follows: Vec<String>,
    /// The site's own MPI modules, which cannot be loaded beside this one.
    pub conflicts: Vec<String>,
    /// Why loading fails; empty for a module that loads. One with a `family` must still unload.
    pub refusal: String,
    /// The [`base_owner`](crate::base_owner) of a compiler's or a toolkit's module.
    #[serde(skip)]
    pub owner: Option<String>,
    /// Whether it is there only to be unloaded.
    pub removed: bool,
    /// The builds that it stands for, if it is not one itself.
    pub choice: Option<Choice>,
    /// Folders of further modules, relative to this language's tree.
    pub reveals: Vec<String>,
    /// The folder of the site's modules for software built on this MPI, relative to the root.
    pub downstream: String,
    /// The file that an MPI's users are shown if it is there, relative to the root: a notice of deprecation.
    pub notice: String,
    /// What the marker of a stack's default looks among.
    pub lookup: Option<Lookup>,
    #[serde(flatten)]
    pub environment: Environment,
}

/// The builds among which a module chooses.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Choice {
    pub stack: String,
    /// The modules of every compiler in the distribution.
    pub compilers: Vec<String>,
    /// The modules of every toolkit in the distribution.
    pub toolkits: Vec<String>,
    pub builds: Vec<Build>,
    /// The stack's builds, best first. Its bare name stands for the first that fits, of those that a node has installed.
    pub defaults: Vec<Build>,
    /// A sentence that lists `builds`.
    pub offer: String,
    /// The folders that `builds` reveal, relative to the root.
    pub downstream: Vec<String>,
}

/// A modulefile in the hierarchy, and the modules that it is for.
#[derive(Debug, Clone, Serialize)]
pub struct Build {
    pub compiler: String,
    /// The toolkit's module, which is empty for a build without CUDA.
    pub cuda: String,
    pub folder: String,
    pub module: String,
}

/// What a default marker needs to find the build that is most like the system's choice.
#[derive(Debug, Clone, Serialize)]
pub struct Lookup {
    pub(crate) stack: String,
    /// The marker's own folder of the hierarchy.
    pub(crate) folder: String,
    /// What the builds in that folder are called, less their fabric. It is empty in `Core`.
    pub(crate) cell: String,
    /// What the builds are called in each folder that has any.
    pub(crate) cells: BTreeMap<String, String>,
    /// The stack's fabrics, best first, with spaces between.
    pub(crate) fabrics: String,
    pub(crate) is_flat: bool,
}
