//! A library as one compiler and CUDA toolkit get it. The variants that agree on those share one build.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};

use serde::Serialize;

use super::inputs;
use super::uses::{Catalog, Declared};
use crate::config::{Config, SiteModule};
use crate::error::{Error, Result};
use crate::manifest::{Cuda, Library, Origin};
use crate::probe;
use crate::probe::compiler::Compiler;
use crate::shell::Shell;

/// All that building or finding one library takes. Serialised, it is the library's [inputs].
#[derive(Serialize)]
pub struct LibraryJob {
    pub record: Library,
    #[serde(serialize_with = "probe::shared")]
    pub declared: Arc<Declared>,
    /// All that it needs, each after its own needs.
    #[serde(serialize_with = "inputs::by_hash")]
    pub needs: Vec<Arc<LibraryJob>>,
    /// The shell in which its module is loaded.
    #[serde(skip)]
    pub shell: Option<Shell>,
    /// The compiler of the variants that share this build.
    #[serde(serialize_with = "probe::shared")]
    compiler: Arc<Compiler>,
    /// The folder below which configure is told that it will be.
    pub install_root: PathBuf,
    /// The hash of all that goes into its build.
    #[serde(skip)]
    pub inputs: String,
    /// The result of its build, which is set by the first variant that builds it.
    #[serde(skip)]
    pub outcome: OnceLock<Result<()>>,
}

/// The declared libraries, and the jobs that have been made for them so far.
pub struct Libraries<'a> {
    pub catalog: Catalog<'a>,
    config: &'a Config,
    by_cell: HashMap<(String, String, Option<String>), Arc<LibraryJob>>,
    by_inputs: HashMap<String, Arc<LibraryJob>>,
}

/// What tells one origin of a library from another.
struct Found {
    origin: Origin,
    version: String,
    library_folder: PathBuf,
    shell: Option<Shell>,
}

impl<'a> Libraries<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        Ok(Libraries {
            catalog: Catalog::new(config)?,
            config,
            by_cell: HashMap::new(),
            by_inputs: HashMap::new(),
        })
    }

    /// Returns the names of the declared libraries that no variant has asked for.
    pub fn unused(&self) -> Vec<String> {
        let is_used = |name: &String| self.by_cell.keys().any(|(used, ..)| used == name);
        self.config.library.keys().filter(|name| !is_used(name)).cloned().collect()
    }

    /// Returns the job of each `chosen` library, for one compiler and toolkit.
    pub fn jobs(
        &mut self,
        chosen: &[Arc<Declared>],
        compiler: &Arc<Compiler>,
        cuda: Option<&Cuda>,
    ) -> Result<Vec<Arc<LibraryJob>>> {
        chosen.iter().map(|declared| self.job(declared, compiler, cuda)).collect()
    }

    fn job(
        &mut self,
        declared: &Arc<Declared>,
        compiler: &Arc<Compiler>,
        cuda: Option<&Cuda>,
    ) -> Result<Arc<LibraryJob>> {
        let Declared { name, recipe, tarball } = &**declared;
        let cell = (name.clone(), compiler.record.name.clone(), cuda.map(|cuda| cuda.name.clone()));
        if let Some(known) = self.by_cell.get(&cell) {
            return Ok(known.clone());
        }
        let uses = self.catalog.needs(name).to_vec();
        let needs = self.jobs(&self.catalog.with_needs(uses.clone())?, compiler, cuda)?;
        let Found { origin, version, library_folder, shell } = match tarball {
            Some(tarball) => Found {
                origin: tarball.origin(recipe.options(cuda, &records(&needs))),
                version: tarball.version.clone(),
                library_folder: "lib".into(),
                shell: None,
            },
            None => self.find(declared, compiler)?,
        };
        let module = self.config.library[name].module.clone().zip(shell.as_ref());
        let record = Library {
            name: name.clone(),
            kind: recipe.kind.clone(),
            title: recipe.title.clone().unwrap_or_else(|| recipe.kind.clone()),
            version,
            license: recipe.license.clone(),
            origin,
            module: module.map(|(module, shell)| shell.loaded_as(&SiteModule(vec![module])).name().into()),
            library_folder,
            sonames: recipe.sonames.clone(),
            uses: uses.into_iter().map(String::from).collect(),
            root_variables: recipe.root_variables.iter().filter(|_| tarball.is_some()).cloned().collect(),
        };
        let mut job = LibraryJob {
            record,
            declared: declared.clone(),
            needs,
            shell,
            compiler: compiler.clone(),
            install_root: self.config.distribution.install_root(),
            inputs: String::new(),
            outcome: OnceLock::new(),
        };
        job.inputs = inputs::hash(name, &job)?;
        let job = self.by_inputs.entry(job.inputs.clone()).or_insert_with(|| Arc::new(job));
        self.by_cell.insert(cell, job.clone());
        Ok(job.clone())
    }

    /// Looks at a library that has `prefix` or `module`.
    fn find(&self, Declared { name, recipe, .. }: &Declared, compiler: &Compiler) -> Result<Found> {
        let config = self.config;
        let start = &recipe.sonames[0];
        let table = &config.library[name];
        let key = if table.module.is_some() { "module" } else { "prefix" };
        let blame = |error| config.source.blame(&["library", name, key], error);
        let (home, shell) = match &table.module {
            Some(module) => {
                // In a hierarchy, only the compiler's module reveals the library's.
                let modules =
                    [SiteModule::chain(&compiler.record.module), std::slice::from_ref(module)].concat();
                let shell = Shell::with_site_modules(&config.site_path(), &modules).map_err(blame)?;
                // The compiler's modules may have loaded it already.
                let befores = [&compiler.shell, &Shell::clean()];
                let home =
                    befores.iter().find_map(|before| probe::library::home_of_module(before, &shell, start));
                let home = home.ok_or_else(|| {
                    let error = Error::usage(format!("the module {module} leads to no {start} library"));
                    blame(error.help("name the module that does, or give the library's folder as `prefix`"))
                })?;
                (home, Some(shell))
            }
            None => (config.source.path(table.prefix.as_deref().unwrap_or(Path::new(""))), None),
        };
        let is_awkward = |c: char| ":,$".contains(c) || c.is_whitespace() || c.is_control();
        if home.to_str().is_none_or(|text| text.contains(is_awkward)) {
            let error = Error::usage(format!("{home:?} cannot go in linker options"));
            return Err(blame(error.help("link to it from a name with no space, colon, comma or `$`")));
        }
        let library_folder = probe::library::library_folder(&home, start).ok_or_else(|| {
            let error = Error::usage(format!("{} has no {start} library", home.display()));
            blame(error.help("give the folder that it was installed into, the one above its lib"))
        })?;
        let package = recipe.pkg_config.as_ref().unwrap_or(&recipe.kind);
        let version =
            table.version.clone().or_else(|| probe::library::version(&home.join(&library_folder), package));
        let version = version.ok_or_else(|| {
            let error = Error::usage(format!("{} has no {package}.pc to tell its version", home.display()));
            blame(error.help("install its development files, or set `version`"))
        })?;
        Ok(Found { origin: Origin::Adopted { prefix: home }, version, library_folder, shell })
    }
}

pub fn records(jobs: &[Arc<LibraryJob>]) -> Vec<Library> {
    jobs.iter().map(|job| job.record.clone()).collect()
}
