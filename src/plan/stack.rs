//! What a `[stack.NAME]` table turns out to be.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use serde::Serialize;

use super::bundled::Runtime;
use super::recipe::Recipe;
use super::tarball::{Tarball, Written};
use crate::config::{self, Config, Fabric, check_name};
use crate::error::{Error, Result};
use crate::manifest::{self, Family, Jdk, Library, Manifest, Origin};
use crate::probe;

/// A stack, with its archive, recipe and JDK found. It is part of each of its variants' [inputs](super::inputs).
#[derive(Serialize)]
pub struct Stack {
    pub name: String,
    pub version: String,
    pub family: Family,
    /// The description, which is no input, since only generated files show it.
    #[serde(skip)]
    pub description: String,
    pub method: Method,
    pub java: Option<Bindings>,
}

/// How a stack's variants are made.
#[derive(Serialize)]
pub enum Method {
    Bundled(Runtime),
    Adopted {
        home: PathBuf,
        features: Vec<String>,
        /// A text that changes when the MPI is replaced.
        stamp: String,
    },
    Source(Box<Source>),
}

/// The bundled runtime's Java bindings, as one JDK builds them.
#[derive(Serialize)]
pub struct Bindings {
    pub jdk: Jdk,
    /// A text that changes when the JDK's compiler is replaced.
    stamp: String,
    /// The jar, which the first variant compiles for all of them.
    #[serde(skip)]
    pub jar: OnceLock<Result<Vec<u8>>>,
    /// The native library that each compiler has linked, by the compiler's name.
    #[serde(skip)]
    pub libraries: Mutex<BTreeMap<String, Result<Vec<u8>>>>,
}

impl Bindings {
    fn new(jdk: Jdk) -> Self {
        let stamp = probe::stamp(&jdk.javac());
        Bindings { jdk, stamp, jar: OnceLock::new(), libraries: Mutex::default() }
    }
}

/// An MPI that is built from its source.
#[derive(Serialize)]
pub struct Source {
    pub tarball: Tarball,
    pub recipe: Recipe,
    /// The root that configure is told of. The build is then made to work from anywhere.
    pub install_root: PathBuf,
}

impl Stack {
    /// Finds the MPI, source or runtime that the table `declared` names.
    pub fn resolve(
        config: &Config,
        manifest: &Manifest,
        name: &str,
        declared: &config::Stack,
    ) -> Result<Stack> {
        let (family, version, method) = if let Some(prefix) = &declared.prefix {
            let home = config.source.path(prefix);
            let stamp = probe::mpi::stamp(&home);
            let (family, version, features) = identify(manifest, &home, &stamp)
                .map_err(|error| config.source.blame(&["stack", name, "prefix"], error))?;
            (family, version, Method::Adopted { home, features, stamp })
        } else if let Some(source) = &declared.source {
            let source = resolve_source(config, name, declared, source)?;
            let version = source.tarball.version.clone();
            (source.recipe.family, version, Method::Source(Box::new(source)))
        } else {
            let runtime = Runtime::new(declared, &manifest.templates);
            (Family::Weft, env!("CARGO_PKG_VERSION").into(), Method::Bundled(runtime))
        };
        let description =
            declared.description.clone().unwrap_or_else(|| format!("{} {version}", family.title()));
        let jdk = declared.java.as_ref().map(|wanted| probe::jdk::probe(config, name, wanted)).transpose()?;
        let java = jdk.flatten().map(Bindings::new);
        Ok(Stack { name: name.into(), version, family, description, method, java })
    }

    /// Returns the fabrics that it can be built for.
    pub fn fabrics(&self) -> Vec<Fabric> {
        match &self.method {
            Method::Bundled { .. } => Fabric::BUNDLED.to_vec(),
            Method::Adopted { .. } => vec![Fabric::Native],
            Method::Source(source) => source.recipe.fabrics.keys().copied().collect(),
        }
    }

    /// Returns the fabrics to build for when the configuration lists none.
    pub fn default_fabrics(&self) -> Vec<Fabric> {
        let mut fabrics = self.fabrics();
        // Each further fabric is a whole compile, and needs that fabric's libraries here.
        if matches!(self.method, Method::Source(_)) {
            fabrics.truncate(1);
        }
        fabrics
    }

    /// Why it has no CUDA builds, given whether the configuration `lists` its toolkits.
    pub fn why_no_cuda(&self, lists: bool) -> Option<String> {
        let name = &self.name;
        match &self.method {
            Method::Bundled { .. } => None,
            Method::Adopted { features, .. } if !features.iter().any(|feature| feature == "cuda") => {
                Some(format!("{name} was built without CUDA"))
            }
            Method::Adopted { .. } => {
                (!lists).then(|| format!("`cuda` does not say which toolkit {name} was built with"))
            }
            Method::Source(source) => {
                source.recipe.with_cuda.is_none().then(|| format!("the recipe of {name} has no `with_cuda`"))
            }
        }
    }

    /// Returns the system's libraries that its build for `fabric` may link to. `None` allows any.
    pub fn links(&self, fabric: Fabric) -> Option<Vec<String>> {
        match &self.method {
            Method::Source(source) => source.recipe.links(fabric),
            _ => None,
        }
    }

    /// Returns the variables that keep it on `fabric`, unless the site or the user says otherwise.
    pub fn defaults(&self, fabric: Fabric) -> BTreeMap<String, String> {
        match &self.method {
            Method::Source(source) => source.recipe.fabrics[&fabric].env.clone(),
            _ => BTreeMap::new(),
        }
    }

    /// Returns the origin to record for one cell.
    pub fn origin(
        &self,
        compiler: &manifest::Compiler,
        cuda: Option<&manifest::Cuda>,
        fabric: Fabric,
        libraries: &[Library],
    ) -> Origin {
        match &self.method {
            Method::Bundled { .. } => Origin::Bundled,
            Method::Adopted { home, .. } => Origin::Adopted { prefix: home.clone() },
            Method::Source(source) => {
                source.tarball.origin(source.recipe.options(compiler, cuda, fabric, libraries))
            }
        }
    }
}

/// Returns the family, version and features of the MPI in `home`. Asking takes a tenth of a second, so an MPI that has
/// not changed is taken at its earlier word.
fn identify(manifest: &Manifest, home: &Path, stamp: &str) -> Result<(Family, String, Vec<String>)> {
    if home.to_str().is_none_or(|text| text.contains(|c: char| c == ':' || c.is_control())) {
        return Err(
            Error::usage(format!("{home:?} cannot go on PATH")).help("link to it from a plainer name")
        );
    }
    let origin = Origin::Adopted { prefix: home.into() };
    if let Some(known) = manifest.variants.iter().find(|old| old.origin == origin && old.built.stamp == stamp)
    {
        return Ok((known.family, known.version.clone(), known.built.features.clone()));
    }
    let (family, version) = probe::mpi::identify(home)?;
    check_name(&version)?;
    Ok((family, version, probe::mpi::features(family, home)))
}

fn resolve_source(config: &Config, name: &str, declared: &config::Stack, source: &str) -> Result<Source> {
    let written = Written {
        source,
        sha256: declared.sha256.as_deref(),
        version: declared.version.as_deref(),
        patches: &declared.patches,
        options: &declared.options,
    };
    let tarball = Tarball::resolve(config, ["stack", name], written)?;
    let recipe = Recipe::find(config, name, declared.recipe.as_deref(), &tarball.archive.file_name())?;
    Ok(Source { tarball, recipe, install_root: config.distribution.install_root() })
}
