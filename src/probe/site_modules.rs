//! Finding the compilers, CUDA toolkits and MPIs among a site's own modules.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::dialect;
use crate::config::{self, SiteModule};
use crate::parallel;
use crate::shell::{ModuleTool, Shell};

// Loading every module of a site would take minutes, so only those with these names are tried.
// Case and a number at the end, as in `gnu13`, do not count.
const COMPILERS: &[&str] = &[
    "gnu",
    "llvm",
    "oneapi",
    "compiler",
    "gcc-toolset",
    "intel-compilers",
    "intel-oneapi-compilers",
    "nvidia-compilers",
];
const TOOLKITS: &[&str] = &["cuda", "cudatoolkit", "cuda-toolkit"];
const MPIS: &[&str] = &[
    "mpi",
    "openmpi",
    "mpich",
    "mvapich",
    "impi",
    "intelmpi",
    "intel-mpi",
    "intel-oneapi-mpi",
    "psmpi",
    "hpcx",
    "cray-mpich",
];
/// Modules that reveal the others. Those that the administrator has loaded are tried too.
const ENVIRONMENTS: &[&str] = &["stdenv", "stages", "releases"];

/// What a site's modules provide.
#[derive(Default)]
pub struct Site {
    /// MODULEPATH, as it is with nothing loaded.
    pub path: Vec<PathBuf>,
    /// What wrote the compilers' modules: EasyBuild, Spack or OpenHPC.
    pub layout: Option<&'static str>,
    pub compilers: BTreeMap<String, config::Compiler>,
    pub toolkits: BTreeMap<String, config::Cuda>,
    /// The names of MPI modules that are in no family.
    pub mpis: BTreeSet<String>,
}

/// A shell, and the modules that it has loaded.
struct Level {
    chain: Vec<String>,
    shell: Shell,
}

/// What this shell's module tool offers. Modules that fail to load are passed over.
pub fn find() -> Site {
    let Some(tool) = ModuleTool::find() else { return Site::default() };
    let is_wefts = |folder: &PathBuf| {
        folder.ends_with(tool.format.modulepath()) && folder.join("../../../manifest.json").exists()
    };
    let path = Vec::from_iter(tool.base_path().into_iter().filter(|folder| !is_wefts(folder)));
    let mut site = Site { path, ..Site::default() };
    if site.path.is_empty() {
        return site;
    }
    let Ok(shell) = Shell::load(&tool, &site.path, &[]) else { return site };
    let top = Level { chain: Vec::new(), shell };
    let listed = top.available(&tool);

    let loaded = std::env::var("LOADEDMODULES").unwrap_or_default();
    let in_use = loaded.split(':').filter(|name| listed.iter().any(|listed| listed == name));
    let in_use = in_use.filter(|name| !is_compiler(name) && !is_one_of(name, &[TOOLKITS, MPIS].concat()));
    let by_name = listed.iter().rev().map(String::as_str).filter(|name| is_one_of(name, ENVIRONMENTS));
    let mut levels = top.each_loaded(&tool, in_use.chain(by_name));
    levels.retain(|level| level.shell.get("MODULEPATH") != top.shell.get("MODULEPATH"));
    levels.insert(0, top);

    let mut seen = BTreeSet::new();
    for level in &levels {
        for compiler in site.search(&tool, level, &level.chain, &mut seen) {
            // A toolkit or an MPI may be revealed by a compiler. It is then loaded after whichever is in use.
            if compiler.shell.get("MODULEPATH") != level.shell.get("MODULEPATH") {
                site.search(&tool, &compiler, &level.chain, &mut seen);
            }
        }
    }
    site
}

impl Site {
    /// Adds what `level` offers and is not yet `seen`, to be loaded after `before`. Returns its compilers.
    fn search(
        &mut self,
        tool: &ModuleTool,
        level: &Level,
        before: &[String],
        seen: &mut BTreeSet<String>,
    ) -> Vec<Level> {
        let mut available = level.available(tool);
        available.retain(|name| {
            let is_base = is_compiler(name) && level.chain == before || is_one_of(name, TOOLKITS);
            match name.rsplit_once('/') {
                _ if name.split('/').any(|part| config::check_name(part).is_err()) => false,
                Some((short, _)) if is_one_of(name, MPIS) => seen.insert(short.into()),
                Some(_) => is_base && seen.insert(name.clone()),
                None => false,
            }
        });
        let mut compilers = Vec::new();
        for loaded in level.each_loaded(tool, available.iter().map(String::as_str)) {
            let name = &loaded.chain[level.chain.len()];
            let shell = &loaded.shell;
            let module = Some(SiteModule([before, std::slice::from_ref(name)].concat()));
            if is_one_of(name, MPIS) {
                if shell.get("LMOD_FAMILY_MPI").or(shell.get("MODULES_FAMILY_MPI")).is_none() {
                    self.mpis.extend(name.rsplit_once('/').map(|(short, _)| short.into()));
                }
            } else if is_one_of(name, TOOLKITS) {
                if let Some((root, version)) = toolkit(shell) {
                    self.toolkits.entry(format!("cuda{version}")).or_insert(config::Cuda { root, module });
                }
            } else if self.add_compiler(shell, module).is_some() {
                compilers.push(loaded);
            }
        }
        compilers
    }

    fn add_compiler(&mut self, shell: &Shell, module: Option<SiteModule>) -> Option<()> {
        // A module's own folder comes before those of what it loads, as Intel's does before GCCcore's.
        let system = Shell::clean();
        let folders = Vec::from_iter(std::env::split_paths(shell.get("PATH")?));
        let programs = dialect::embedded().iter().flat_map(|dialect| &dialect.cc);
        let programs = programs
            .filter_map(|cc| shell.which(cc).filter(|found| system.which(cc).as_ref() != Some(found)));
        let first =
            programs.min_by_key(|found| folders.iter().position(|folder| found.parent() == Some(folder)));
        // The module of a compiler that came with the system may only set variables.
        let by_variable = first.is_none();
        let cc = first.or_else(|| shell.which(shell.get("CC")?))?;
        let found = super::compiler::identify(dialect::embedded(), shell, &cc, false).ok()?;

        let companion = |variable: &str, names: &[String]| match by_variable {
            true => Some(shell.get(variable)?.to_str()?.to_string()),
            false => names.iter().find(|name| cc.with_file_name(name).exists()).cloned(),
        };
        let compiler = config::Compiler {
            cc: if by_variable { cc.to_str()? } else { cc.file_name()?.to_str()? }.into(),
            cxx: companion("CXX", found.dialect.cxx.as_slice()),
            fc: companion("FC", &found.dialect.fc),
            module,
            ..Default::default()
        };
        let names = [found.major().to_string(), found.version.clone()]
            .map(|number| format!("{}{number}", found.dialect.name));
        let name = names.into_iter().find(|name| !self.compilers.contains_key(name))?;
        self.compilers.insert(name, compiler);
        self.layout = self.layout.or(layout(shell, &cc));
        Some(())
    }
}

impl Level {
    fn available(&self, tool: &ModuleTool) -> Vec<String> {
        let listing = self.shell.command(&tool.program).args(["sh", "-t", "avail"]).output();
        let listing = listing.map(|output| output.stderr).unwrap_or_default();
        // A line is a folder, an alias, or a module that may be followed by its marks.
        let lines = String::from_utf8_lossy(&listing).into_owned();
        let modules = lines.lines().filter(|line| !line.ends_with([':', '/']) && !line.contains("(@"));
        modules.filter_map(|line| line.split(['(', ' ']).next()).map(String::from).collect()
    }

    /// Returns, for each of `names` that loads, this level with that one added.
    fn each_loaded<'a>(&self, tool: &ModuleTool, names: impl Iterator<Item = &'a str>) -> Vec<Level> {
        let loaded = parallel::map(&Vec::from_iter(names), parallel::cores(), |&name| {
            let shell = self.shell.clone().with_modules(tool, &[name.into()]).ok()?;
            Some(Level { chain: [&self.chain[..], &[name.into()]].concat(), shell })
        });
        loaded.into_iter().flatten().collect()
    }
}

/// Whether any folder in a module's name, such as `gnu13` in `compilers/gnu13/13.2.0`, is among `names`.
fn is_one_of(module: &str, names: &[&str]) -> bool {
    let short = module.rsplit_once('/').map_or(module, |(short, _)| short).to_lowercase();
    short.split('/').any(|part| names.contains(&part.trim_end_matches(|c: char| c.is_ascii_digit())))
}

fn is_compiler(module: &str) -> bool {
    let families = dialect::embedded().iter().map(|dialect| dialect.name.as_str());
    let names = Vec::from_iter(families.chain(COMPILERS.iter().copied()));
    is_one_of(module, &names) && !is_one_of(module, MPIS)
}

fn toolkit(shell: &Shell) -> Option<(PathBuf, String)> {
    let named =
        ["CUDA_HOME", "EBROOTCUDA", "CUDA_ROOT", "CUDA_PATH"].map(|name| shell.get(name).map(PathBuf::from));
    let of_nvcc = shell.which("nvcc").and_then(|nvcc| Some(nvcc.parent()?.parent()?.into()));
    named
        .into_iter()
        .chain([of_nvcc])
        .flatten()
        .find_map(|root| Some((root.clone(), super::cuda::version(&root)?)))
}

fn layout(shell: &Shell, cc: &Path) -> Option<&'static str> {
    let mut folders = std::env::split_paths(shell.get("MODULEPATH")?);
    if shell.variables.keys().any(|name| name.as_encoded_bytes().starts_with(b"EBROOT")) {
        Some("EasyBuild")
    } else if folders.any(|folder| folder.parent().is_some_and(|above| above.ends_with("moduledeps"))) {
        Some("OpenHPC")
    } else {
        cc.ancestors()
            .skip(1)
            .take(4)
            .any(|folder| folder.join(".spack/spec.json").exists())
            .then_some("Spack")
    }
}
