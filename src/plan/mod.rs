//! The plan stage turns a configuration into the matrix of variants: which cells there are, and which need building.

mod axes;
pub mod bundled;
pub mod forecast;
pub mod grid;
mod inputs;
pub mod library;
pub mod namesakes;
pub mod recipe;
pub mod stack;
pub mod tarball;
mod uses;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;
use weft_modules::Layout;
use weft_settings::TRANSPORTS;

use crate::config::{Config, Fabric, NO_CUDA};
use crate::error::{Error, Result};
use crate::manifest::{Built, Family, Installed, Library, Manifest, Variant};
use crate::probe::compiler::Compiler;
use crate::{parallel, probe};
use axes::Axes;
use library::{Libraries, LibraryJob};
use stack::Stack;

const MOST_CELLS: usize = 100_000;

/// One combination of a stack, a compiler, a CUDA toolkit and a fabric.
#[derive(Serialize)]
pub struct Cell {
    /// The name that the variant has, or would have.
    pub name: String,
    pub stack: String,
    pub version: String,
    pub compiler: String,
    pub cuda: String,
    pub fabric: Fabric,
    pub state: State,
    /// Why it is excluded, or why it must be built again.
    pub reason: Option<String>,
    /// The libraries that it uses.
    pub libraries: Vec<Library>,
    /// What builds it, or `None` for an excluded cell.
    #[serde(skip)]
    pub job: Option<Job>,
}

/// What a build would do with a cell.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum State {
    New,
    Changed,
    UpToDate,
    Excluded,
}

/// All that building one variant takes. Serialised, it is the variant's [inputs].
#[derive(Serialize)]
pub struct Job {
    /// Its record, less what only the build can tell.
    #[serde(serialize_with = "inputs::without_module_text")]
    pub variant: Variant,
    #[serde(serialize_with = "probe::shared")]
    pub stack: Arc<Stack>,
    #[serde(serialize_with = "probe::shared")]
    pub compiler: Arc<Compiler>,
    #[serde(serialize_with = "inputs::by_hash")]
    pub libraries: Vec<Arc<LibraryJob>>,
    /// How the names start of the system's libraries that it may link to. `None` allows any.
    pub links: Option<Vec<String>>,
    /// What the bundled runtime without CUDA tells a user who gives it a GPU buffer.
    pub gpu_advice: String,
}

/// The whole matrix of a configuration.
#[derive(Serialize)]
pub struct Plan {
    pub cells: Vec<Cell>,
    /// Installed variants that this configuration does not build. They stay until `weft remove`.
    pub kept: Vec<String>,
    /// Declared libraries that no stack uses.
    pub unused: Vec<String>,
}

impl Plan {
    /// Plans every cell as if nothing were installed. `manifest` has taken the configuration's settings.
    pub fn new(config: &Config, manifest: &Manifest) -> Result<Plan> {
        let bundled = BTreeMap::from([("weft".into(), Default::default())]);
        let declared: Vec<_> =
            if config.stack.is_empty() { &bundled } else { &config.stack }.iter().collect();
        let stacks = parallel::map(&declared, parallel::cores(), |(name, declared)| {
            Stack::resolve(config, manifest, name, declared).map(Arc::new)
        });
        let compilers: BTreeMap<_, _> =
            probe::compiler::all(config)?.into_iter().map(|(name, found)| (name, Arc::new(found))).collect();
        let mut toolkits = HashMap::new();
        let mut libraries = Libraries::new(config)?;
        let mut cells = Vec::new();
        for ((_, declared), stack) in declared.into_iter().zip(stacks) {
            let stack = stack?;
            let axes = Axes::new(config, declared, &stack, &compilers)?;
            if cells.len() + axes.size() > MOST_CELLS {
                let error = config.source.error(&["stack", &stack.name], "the matrix is too large");
                return Err(error.help(format!("a configuration can have {MOST_CELLS} cells; split it")));
            }
            let chosen = libraries.catalog.of_stack(&stack, &declared.uses, &axes.fabrics)?;
            for (compiler, cuda, fabric) in axes.cells() {
                let cell = format!("{compiler}-{}-{fabric}", if cuda == NO_CUDA { "nocuda" } else { cuda });
                let name = format!("{}-{}-{cell}", stack.name, stack.version);
                let reason = axes.why_excluded(compiler, cuda, fabric);
                let mut job = None;
                if reason.is_none() {
                    if cuda != NO_CUDA && !toolkits.contains_key(cuda) {
                        toolkits.insert(cuda.to_string(), probe::cuda::probe(config, cuda)?);
                    }
                    let gpu_advice = match stack.family == Family::Weft && cuda == NO_CUDA {
                        true => {
                            gpu_advice(config, &stack, compiler, axes.nearest_with_cuda(compiler, fabric))
                        }
                        false => String::new(),
                    };
                    let compiler = compilers[compiler].clone();
                    let cuda = toolkits.get(cuda).cloned();
                    if stack.family == Family::Weft {
                        check_transports(&declared.env, &name, fabric).map_err(|error| {
                            config.source.blame(&["stack", &stack.name, "env", TRANSPORTS.name], error)
                        })?;
                    }
                    let used = libraries.jobs(&chosen[&fabric], &compiler, cuda.as_ref())?;
                    let records = library::records(&used);
                    let mut env = stack.defaults(fabric);
                    env.extend(declared.env.clone());
                    let variant = Variant {
                        name: name.clone(),
                        stack: stack.name.clone(),
                        version: stack.version.clone(),
                        description: stack.description.clone(),
                        family: stack.family,
                        origin: stack.origin(&compiler.record, cuda.as_ref(), fabric, &records),
                        compiler: compiler.record.clone(),
                        cuda,
                        fabric,
                        path: [&stack.name, &stack.version, &cell].iter().collect(),
                        env,
                        libraries: records,
                        inputs: String::new(),
                        built: Built::default(),
                    };
                    let links = stack.links(fabric);
                    let mut new =
                        Job { variant, stack: stack.clone(), compiler, libraries: used, links, gpu_advice };
                    new.variant.inputs = inputs::hash(&name, &new)?;
                    job = Some(new);
                }
                cells.push(Cell {
                    name,
                    stack: stack.name.clone(),
                    version: stack.version.clone(),
                    compiler: compiler.into(),
                    cuda: cuda.into(),
                    fabric,
                    state: if job.is_some() { State::New } else { State::Excluded },
                    reason,
                    libraries: job.iter().flat_map(|job| job.variant.libraries.clone()).collect(),
                    job,
                });
            }
        }
        let mut names = HashSet::new();
        if let Some(twin) = cells.iter().find(|cell| !names.insert(&cell.name)) {
            let message = format!("two cells would both be called {}", twin.name);
            return Err(config
                .source
                .error(&["stack", &twin.stack], message)
                .help("take a dash out of a name"));
        }
        if cells.iter().all(|cell| cell.job.is_none()) {
            let error = Error::usage("every cell of the matrix is excluded");
            return Err(config.source.blame(&["stack"], error.help("take an entry out of `exclude`")));
        }
        Ok(Plan { cells, kept: Vec::new(), unused: libraries.unused() })
    }

    /// Marks the cells that the prefix at `root` already has.
    pub fn compare(&mut self, manifest: &Manifest, root: &Path) {
        let mut installed: BTreeMap<_, _> =
            manifest.variants.iter().map(|variant| (&variant.name, variant)).collect();
        for cell in &mut self.cells {
            let Some(Job { variant, .. }) = &cell.job else { continue };
            (cell.state, cell.reason) =
                match installed.remove(&cell.name).map(|old| what_changed(old, variant, root)) {
                    None => (State::New, None),
                    Some(None) => (State::UpToDate, None),
                    Some(reason) => (State::Changed, reason),
                };
        }
        self.kept = installed.into_keys().cloned().collect();
    }

    /// Returns the jobs of the cells that are not up to date.
    pub fn to_build(&self) -> Vec<&Job> {
        self.cells.iter().filter(|cell| cell.state != State::UpToDate).flat_map(|cell| &cell.job).collect()
    }
}

fn gpu_advice(config: &Config, stack: &Stack, compiler: &str, cuda_cell: Option<(&str, Fabric)>) -> String {
    let Stack { name, version, .. } = stack;
    let Some((cuda, fabric)) = cuda_cell else {
        return format!("no CUDA variant was built for {compiler}, so ask the administrator for one");
    };
    let cell = format!("{version}-{compiler}-{cuda}-{fabric}");
    match config.modules.layout {
        Layout::Flat => format!("load the module {name}/{cell}"),
        Layout::Hierarchical => {
            let toolkit = config.cuda[cuda].module.as_ref().map_or(cuda, |module| module.name());
            format!("load the modules {toolkit} and {name}/{version}-{fabric}, which give {name}-{cell}")
        }
    }
}

/// Checks that the variant has every transport that the site's default names. A site default that names a transport
/// which the variant lacks would stop every job.
fn check_transports(env: &BTreeMap<String, String>, variant: &str, fabric: Fabric) -> Result<()> {
    let mut named = env.get(TRANSPORTS.name).into_iter().flat_map(|list| list.split(',')).map(str::trim);
    match named.find(|name| !name.is_empty() && fabric.bundled_transports().all(|held| held != *name)) {
        Some(name) => Err(Error::usage(format!("{variant} has no {name} transport"))
            .help(format!("set fabrics = [\"{name}\"] for this stack, or take {name} out of the list"))),
        None => Ok(()),
    }
}

fn what_changed(old: &Variant, new: &Variant, root: &Path) -> Option<String> {
    if old.inputs != new.inputs {
        let differences = [
            (old.compiler != new.compiler, "its compiler changed"),
            (old.cuda != new.cuda, "its CUDA toolkit changed"),
            (old.libraries != new.libraries, "its libraries changed"),
            (old.origin != new.origin, "its origin changed"),
        ];
        let known = differences.into_iter().find(|&(differs, _)| differs);
        return Some(known.map_or("its inputs changed", |(_, what)| what).into());
    }
    let folder = root.join(&old.path);
    let damaged = old.built.files.iter().find(|(path, installed)| match installed {
        Installed::File { size, .. } => {
            folder.join(path).metadata().map_or(true, |found| found.len() != *size)
        }
        Installed::Link { target } => folder.join(path).read_link().map_or(true, |found| found != *target),
    });
    damaged.map(|(path, _)| format!("{} is missing or altered", path.display()))
}
