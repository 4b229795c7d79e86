//! What a `[stack.NAME]` table turns out to be.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::recipe::Recipe;
use crate::build::java::Bindings;
use crate::config::{self, Config, Fabric, Rpath, check_name};
use crate::error::{Error, Result};
use crate::manifest::{self, Family, Manifest, Origin, Patch};
use crate::{build, files, probe};

pub struct Stack {
    pub name: String,
    pub version: String,
    pub family: Family,
    pub description: String,
    pub method: Method,
    pub java: Option<Bindings>,
    /// Changes whenever all its variants must be built again.
    pub inputs: String,
}

pub enum Method {
    Bundled { rpath: Rpath, mvapich_names: bool },
    Adopted { home: PathBuf, features: Vec<String> },
    Source(Box<Source>),
}

pub struct Source {
    pub archive: Archive,
    pub sha256: String,
    pub patches: Vec<(PathBuf, Patch)>,
    pub recipe: Recipe,
    pub options: Vec<String>,
    /// The root that configure is told of. The build is then made to work from anywhere.
    pub install_root: PathBuf,
}

pub enum Archive {
    File(PathBuf),
    Url(String),
}

impl Archive {
    pub fn file_name(&self) -> String {
        let path = match self {
            Archive::File(path) => path,
            Archive::Url(url) => Path::new(url.split(['?', '#']).next().unwrap_or(url)),
        };
        path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

impl Stack {
    pub fn resolve(
        config: &Config,
        manifest: &Manifest,
        name: &str,
        declared: &config::Stack,
    ) -> Result<Stack> {
        let (family, version, method, inputs) = if let Some(prefix) = &declared.prefix {
            let home = config.source.path(prefix);
            let stamp = probe::mpi::stamp(&home);
            let (family, version, features) = identify(manifest, &home, &stamp)
                .map_err(|error| config.source.blame(&["stack", name, "prefix"], error))?;
            (family, version, Method::Adopted { home, features }, stamp)
        } else if let Some(source) = &declared.source {
            let (version, source) = resolve_source(config, name, declared, source)?;
            let inputs = format!("{:?} {:?}", source.recipe.family, source.install_root);
            (source.recipe.family, version, Method::Source(Box::new(source)), inputs)
        } else {
            let (rpath, mvapich_names) = (declared.rpath.unwrap_or_default(), declared.mvapich_names);
            let inputs = format!("{} {rpath:?} {mvapich_names}", build::bundled::inputs(&manifest.templates));
            (Family::Weft, env!("CARGO_PKG_VERSION").into(), Method::Bundled { rpath, mvapich_names }, inputs)
        };
        let description =
            declared.description.clone().unwrap_or_else(|| format!("{} {version}", family.title()));
        let jdk = declared.java.as_ref().map(|wanted| probe::jdk::probe(config, name, wanted)).transpose()?;
        let java = jdk.flatten().map(Bindings::new);
        let inputs = inputs + &java.as_ref().map(Bindings::stamp).unwrap_or_default();
        Ok(Stack { name: name.into(), version, family, description, method, java, inputs })
    }

    /// The fabrics that it can be built for.
    pub fn fabrics(&self) -> Vec<Fabric> {
        match &self.method {
            Method::Bundled { .. } => build::bundled::fabrics(),
            Method::Adopted { .. } => vec![Fabric::Native],
            Method::Source(source) => source.recipe.fabrics.keys().copied().collect(),
        }
    }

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

    /// The variables that keep it on `fabric`, unless the site or the user says otherwise.
    pub fn defaults(&self, fabric: Fabric) -> BTreeMap<String, String> {
        match &self.method {
            Method::Source(source) => source.recipe.fabrics[&fabric].env.clone(),
            _ => BTreeMap::new(),
        }
    }

    pub fn origin(
        &self,
        compiler: &manifest::Compiler,
        cuda: Option<&manifest::Cuda>,
        fabric: Fabric,
    ) -> Origin {
        match &self.method {
            Method::Bundled { .. } => Origin::Bundled,
            Method::Adopted { home, .. } => Origin::Adopted { prefix: home.clone() },
            Method::Source(source) => Origin::Source {
                source: match &source.archive {
                    Archive::Url(url) => url.clone(),
                    archive => archive.file_name(),
                },
                sha256: source.sha256.clone(),
                patches: source.patches.iter().map(|(_, patch)| patch.clone()).collect(),
                options: [source.recipe.options(compiler, cuda, fabric), source.options.clone()].concat(),
            },
        }
    }
}

/// Asking takes a tenth of a second, so an MPI that has not changed is taken at its earlier word.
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

fn resolve_source(
    config: &Config,
    name: &str,
    declared: &config::Stack,
    written: &str,
) -> Result<(String, Source)> {
    let blame = |key, error| config.source.blame(&["stack", name, key], error);
    let archive = match written.contains("://") {
        true => Archive::Url(written.into()),
        false => Archive::File(config.source.path(written)),
    };
    let file_name = archive.file_name();
    let stem = build::archive::stem(&file_name).map_err(|error| blame("source", error))?;
    let version = declared.version.clone().or_else(|| probe::first_version(stem.trim_end_matches(".orig")));
    let version = version.ok_or_else(|| {
        blame("source", Error::usage(format!("the name {file_name} holds no version")).help("set `version`"))
    })?;
    check_name(&version).map_err(|error| blame("version", error))?;
    let patches = declared.patches.iter().enumerate().map(|(index, written)| {
        let path = config.source.path(written);
        let sha256 = files::sha256_of_file(&path).map_err(|error| {
            let error = error.help("paths start from the configuration's folder");
            config.source.blame(&["stack", name, "patches", &index.to_string()], error)
        })?;
        let name = path.file_name().unwrap_or_default().to_string_lossy().into();
        Ok((path, Patch { name, sha256 }))
    });
    let source = Source {
        recipe: Recipe::find(config, name, declared.recipe.as_deref(), stem)?,
        archive,
        sha256: declared.sha256.clone().unwrap_or_default().to_lowercase(),
        patches: patches.collect::<Result<_>>()?,
        options: declared.options.clone(),
        install_root: config.distribution.install_root(),
    };
    Ok((version, source))
}
