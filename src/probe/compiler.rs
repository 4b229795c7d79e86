//! Finding compilers and asking them what they are.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use serde::Serialize;

use super::c::Driver;
use super::dialect::{self, Dialect, Identity};
use super::fortran::Conventions;
use crate::config::{self, Config, SiteModule};
use crate::error::{Context, Error, Result};
use crate::shell::Shell;
use crate::{files, manifest, parallel};

/// A set of compilers that is ready to build with. The fields that are serialised are inputs of each build.
#[derive(Debug, Clone, Serialize)]
pub struct Compiler {
    pub record: manifest::Compiler,
    pub c: Identity,
    pub fortran: Option<Identity>,
    pub cflags: Vec<String>,
    pub fflags: Vec<String>,
    /// A clean shell with the site's module loaded. It differs between users, so the module's name stands for it.
    #[serde(skip)]
    pub shell: Shell,
    /// A text that changes when one of the programs is replaced.
    pub stamp: String,
    /// What probes found. They are made only when a variant is built, and once for all of them.
    #[serde(skip)]
    pub c_driver: OnceLock<Result<Driver>>,
    #[serde(skip)]
    pub fortran_conventions: OnceLock<Result<Option<Conventions>>>,
    /// The bundled runtime's modules, which its first variant compiles for all of them.
    #[serde(skip)]
    pub fortran_modules: OnceLock<Result<Modules>>,
    /// The bundled runtime's CUDA kernels, which are compiled once for each toolkit.
    #[serde(skip)]
    pub cuda_kernels: Arc<Mutex<Kernels>>,
}

/// Each toolkit's fat binary, by its name.
pub type Kernels = BTreeMap<String, Result<Vec<u8>>>;

/// The bundled runtime's Fortran modules, compiled.
#[derive(Debug, Clone)]
pub struct Modules {
    /// The name and contents of each object and module file.
    pub files: Vec<(String, Vec<u8>)>,
    /// What they lack with this compiler.
    pub remarks: Vec<String>,
    /// Whether there are none, and programs must include `mpif.h`.
    pub header_only: bool,
}

/// Returns every compiler that `config` declares or, if it declares none, those on PATH.
pub fn all(config: &Config) -> Result<BTreeMap<String, Compiler>> {
    let found;
    let declared = if config.compiler.is_empty() {
        found = usual()?;
        &found
    } else {
        &config.compiler
    };
    // Many entries may name the same programs, and asking those once is enough.
    let mut distinct = BTreeMap::new();
    for (name, compiler) in declared {
        distinct.entry((programs(compiler), &compiler.families)).or_insert((name, compiler));
    }
    let work: Vec<_> = distinct.values().collect();
    let probed = parallel::map(&work, parallel::cores(), |(name, compiler)| probe(config, name, compiler));
    let probed: BTreeMap<_, _> = distinct.keys().zip(probed).collect();
    let each = declared.iter().map(|(name, declared)| {
        let mut compiler = probed[&(programs(declared), &declared.families)].clone()?;
        compiler.record.name = name.clone();
        compiler.cflags = declared.cflags.clone();
        compiler.fflags = declared.fflags.clone();
        Ok((name.clone(), compiler))
    });
    each.collect()
}

fn programs(compiler: &config::Compiler) -> ([Option<&String>; 3], &Option<SiteModule>) {
    ([Some(&compiler.cc), compiler.cxx.as_ref(), compiler.fc.as_ref()], &compiler.module)
}

fn probe(config: &Config, name: &str, declared: &config::Compiler) -> Result<Compiler> {
    let blame = |key, error| config.source.blame(&["compiler", name, key], error);
    let shell = Shell::with_site_modules(&config.site_path(), SiteModule::chain(&declared.module))
        .map_err(|error| blame("module", error))?;
    let find = |key, written: &String| {
        let found = match written.contains('/') {
            true => which::which(config.source.path(written)).ok(),
            false if declared.module.is_some() => shell.which(written),
            false => which::which(written).ok(),
        };
        found.ok_or_else(|| blame(key, not_found(key, written)))
    };
    let cc = find("cc", &declared.cc)?;
    let cxx = declared.cxx.as_ref().map(|written| find("cxx", written)).transpose()?;
    let fc = declared.fc.as_ref().map(|written| find("fc", written)).transpose()?;
    let mut families = Vec::new();
    let mut stamp = String::new();
    if let Some(written) = &declared.families {
        let path = config.source.path(written);
        let text = files::read_text(&path).map_err(|error| blame("families", error))?;
        families = dialect::read(&config::Source::new(&written.to_string_lossy(), &text, path))?;
        stamp = files::sha256(text);
    }
    families.extend_from_slice(dialect::embedded());
    let c = identify(&families, &shell, &cc, false).map_err(|error| blame("cc", error))?;
    let fortran =
        fc.as_ref().map(|fc| identify(&families, &shell, fc, true).map_err(|error| blame("fc", error)));
    let fortran = fortran.transpose()?;
    // The C++ driver prints the same banner, but mangles the names in C sources.
    let program = cc.file_name().unwrap_or_default().to_string_lossy().into_owned();
    if c.dialect.cxx.as_ref().is_some_and(|cxx| program.contains(cxx)) {
        let error = Error::usage(format!("{program} is a C++ compiler"));
        let usual = c.dialect.cc.as_deref().unwrap_or("the C compiler");
        return Err(blame("cc", error.help(format!("name it in `cxx`, and {usual} in `cc`"))));
    }
    stamp.extend([Some(&cc), cxx.as_ref(), fc.as_ref()].into_iter().flatten().map(|path| super::stamp(path)));
    let record = manifest::Compiler {
        name: name.into(),
        family: c.dialect.name.clone(),
        version: c.version.clone(),
        cc,
        cxx,
        fc,
        fortran_family: fortran.as_ref().map(|found| found.dialect.name.clone()),
        fortran_version: fortran.as_ref().map(|found| found.version.clone()),
        module: declared.module.as_ref().map(|module| shell.loaded_as(module)),
    };
    Ok(Compiler {
        record,
        c,
        fortran,
        cflags: Vec::new(),
        fflags: Vec::new(),
        shell,
        stamp,
        c_driver: OnceLock::new(),
        fortran_conventions: OnceLock::new(),
        fortran_modules: OnceLock::new(),
        cuda_kernels: Arc::default(),
    })
}

fn not_found(key: &str, written: &str) -> Error {
    let error = Error::usage(format!("cannot find the compiler {written}"));
    if written.contains(' ') && !written.contains('/') {
        return error.help("name the program alone, and put its flags in `cflags` or `fflags`");
    }
    let here = on_path(true).into_values().filter_map(|found| match key {
        "cc" => Some(found.cc),
        "cxx" => found.cxx,
        _ => found.fc,
    });
    let here: Vec<String> = here.collect();
    let others =
        if here.is_empty() { String::new() } else { format!("; this machine has {}", here.join(", ")) };
    error.help(format!("install it, give its full path, or name the `module` that provides it{others}"))
}

/// Returns the first of `families` whose banner `program` prints.
pub fn identify(families: &[Arc<Dialect>], shell: &Shell, program: &Path, fortran: bool) -> Result<Identity> {
    let mut answers = BTreeMap::new();
    for dialect in families {
        let flag = dialect.version_flag.as_str();
        if !answers.contains_key(flag) {
            let output = shell.command(program).arg(flag).output().cannot("run", program)?;
            // Some print their banner as a diagnostic, and some then fail for want of a source file.
            let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
            answers.insert(flag, (text, output.status));
        }
        if let Some(identity) = Identity::from_banner(dialect, &answers[flag].0, fortran) {
            return Ok(identity);
        }
    }
    let program = program.display();
    let language = if fortran { "Fortran" } else { "C" };
    let problem = match answers.get("--version") {
        Some((said, status)) if !status.success() => {
            format!("{program} --version failed ({status}): {}", said.trim())
        }
        _ => format!("{program} is not a {language} compiler that Weft knows"),
    };
    let known: Vec<_> = families.iter().map(|dialect| dialect.name.as_str()).collect();
    Err(Error::usage(problem).help(format!(
        "use a compiler of {}; or describe its family, with a banner that has its version, in a file that \
         `families` names",
        known.join(", ")
    )))
}

/// What the embedded default builds with: each family's plain name, preferring sets with Fortran.
fn usual() -> Result<BTreeMap<String, config::Compiler>> {
    let mut found = on_path(false);
    if found.is_empty() {
        found = on_path(true);
    }
    if found.values().any(|compiler| compiler.fc.is_some()) {
        found.retain(|_, compiler| compiler.fc.is_some());
    }
    if found.is_empty() {
        return Err(Error::usage("there is no C compiler on PATH")
            .help("install gcc, g++ and gfortran, or name your own under [compiler.NAME] in weft.toml"));
    }
    Ok(found)
}

/// Returns the sets of compilers on PATH, named as `gcc12` is. `numbered` adds those installed as `gcc-11` is.
pub fn on_path(numbered: bool) -> BTreeMap<String, config::Compiler> {
    let mut suffixes = BTreeSet::from([String::new()]);
    if numbered {
        let folders: Vec<PathBuf> =
            std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
        let names =
            folders.iter().flat_map(std::fs::read_dir).flatten().flatten().map(|entry| entry.file_name());
        suffixes.extend(names.filter_map(|name| {
            let (program, number) = name.to_str()?.rsplit_once('-')?;
            let is_compiler =
                dialect::embedded().iter().any(|dialect| dialect.cc.as_deref() == Some(program));
            (is_compiler && number.parse::<u32>().is_ok()).then(|| format!("-{number}"))
        }));
    }
    let names: BTreeSet<&String> = dialect::embedded().iter().flat_map(|dialect| &dialect.cc).collect();
    let candidates: Vec<_> =
        suffixes.iter().flat_map(|suffix| names.iter().map(move |cc| (cc, suffix))).collect();
    let found = parallel::map(&candidates, parallel::cores(), |&(cc, suffix)| {
        let present =
            |name: &String| Some(format!("{name}{suffix}")).filter(|name| which::which(name).is_ok());
        let cc = present(cc)?;
        let found = identify(dialect::embedded(), &Shell::clean(), &which::which(&cc).ok()?, false).ok()?;
        let cxx = found.dialect.cxx.as_ref().and_then(present);
        let fc = found.dialect.fc.iter().find_map(present);
        let name = format!("{}{}", found.dialect.name, found.major());
        Some((name, config::Compiler { cc, cxx, fc, ..Default::default() }))
    });
    // A numbered name comes later and wins, since it keeps its meaning when the system's default moves.
    found.into_iter().flatten().collect()
}
