//! What the caller says of a distribution: its variants, what they are built on, and the layout that it wants.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::modulefile::Environment;

/// How modules are arranged.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Layout {
    /// A compiler's module reveals the MPIs built with it, and a CUDA module their CUDA builds.
    #[default]
    Hierarchical,
    /// Every variant is visible at once and loads its own compiler.
    Flat,
}

/// A compiler or a CUDA toolkit: what an MPI is built on.
#[derive(Debug, Clone)]
pub struct Base {
    pub name: String,
    pub version: String,
    pub description: String,
    /// The site's own module, which then sets the environment, after any that reveal it.
    pub site_modules: Vec<String>,
    pub environment: Environment,
}

impl Base {
    /// Returns the name of its module: the site's, or else the one that Weft writes.
    pub fn module(&self) -> String {
        self.site_modules.last().cloned().unwrap_or_else(|| format!("{}/{}", self.name, self.version))
    }

    /// What notices its coming and going. One of Weft's own goes by its name, since a node's older variants
    /// outlast its version.
    pub(crate) fn any_version(&self) -> String {
        self.site_modules.last().unwrap_or(&self.name).clone()
    }

    /// Returns the names to load, in order.
    pub fn chain(&self) -> Vec<String> {
        if self.site_modules.is_empty() { vec![self.module()] } else { self.site_modules.clone() }
    }
}

/// One variant of one stack.
#[derive(Debug, Clone)]
pub struct Mpi {
    pub variant: String,
    pub stack: String,
    pub version: String,
    /// The version's rank, which is higher for a later version.
    pub recency: usize,
    pub fabric: String,
    /// The fabric's rank. Among a stack's builds of one version, the highest becomes the default.
    pub preference: usize,
    pub compiler: Base,
    pub cuda: Option<Base>,
    /// The site's modules for the libraries that it uses, which its own module loads.
    pub library_modules: Vec<String>,
    pub description: String,
    /// The variant's own folder, relative to the root.
    pub folder: String,
    /// The folder of the site's modules for software built on it, relative to the root.
    pub downstream: String,
    pub environment: Environment,
}
