//! `weft export`: gives the installed variants to a site's other tools.

mod container;
mod easybuild;
mod folder;
mod spack;

use std::fmt::Write;
use std::path::{Path, PathBuf};

use serde::Serialize;
use weft_modules::{Value, quote};

use crate::build::mpich_family;
use crate::config::SiteModule;
use crate::error::{Error, Result};
use crate::generated;
use crate::manifest::{Family, Manifest, Variant};
use crate::output::{self, Output};
use crate::package::chooser;
use crate::prefix::{Prefix, PrefixArg};
use folder::Folder;

#[derive(clap::Args)]
pub struct Args {
    /// What to write the files for
    #[arg(value_enum)]
    tool: Tool,
    #[command(flatten)]
    prefix: PrefixArg,
    /// The folder to write them in, where they must then stay
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Tool {
    /// packages.yaml, with each variant as an external MPI
    Spack,
    /// The modules and toolchain definitions that let `eb` build on each variant
    Easybuild,
    /// Commands that run Apptainer or Podman with a variant in place of the container's own MPI
    Container,
}

/// What every exporter reads.
struct Source<'a> {
    prefix: &'a Prefix,
    manifest: &'a Manifest,
}

/// Adds its files to the folder, and gives an outcome for each variant.
type Exporter = fn(&Source, &[&Variant], &mut Folder) -> Result<Vec<Outcome>>;

/// What became of one variant.
#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Exported {
        /// What the tool calls it.
        name: String,
        /// Shell lines that use it.
        usage: Vec<String>,
    },
    LeftOut {
        reason: String,
    },
}

#[derive(Serialize)]
struct Entry<'a> {
    variant: &'a str,
    #[serde(flatten)]
    outcome: Outcome,
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let mut manifest = prefix.manifest()?;
    // These tools take a compiler's whole prefix from its path.
    for program in manifest.variants.iter_mut().flat_map(|variant| variant.compiler.programs_mut()) {
        *program = chooser::resolve(program);
    }
    let source = Source { prefix: &prefix, manifest: &manifest };
    let (name, export): (_, Exporter) = match args.tool {
        Tool::Spack => ("spack", spack::export),
        Tool::Easybuild => ("easybuild", easybuild::export),
        Tool::Container => ("container", container::export),
    };
    let mut folder = Folder::new(&args.out, name)?;
    let mut variants: Vec<&Variant> = manifest.variants.iter().collect();
    if variants.is_empty() {
        return Err(Error::failed(format!("{} holds no variant", prefix.name().display()))
            .help("install one with `weft build`"));
    }
    // A tool that takes the first of several gets the system's default, or else a stack's.
    let defaults = generated::defaults(&manifest);
    variants.sort_by_key(|variant| {
        (manifest.default.as_ref() != Some(&variant.name), !defaults.contains(&variant.name), &variant.name)
    });
    let outcomes = export(&source, &variants, &mut folder)?;
    let entries: Vec<Entry> = variants
        .iter()
        .zip(outcomes)
        .map(|(variant, outcome)| Entry { variant: &variant.name, outcome })
        .collect();
    folder.save()?;
    output.report(&entries, || describe(&entries))?;
    match entries.iter().any(|entry| matches!(entry.outcome, Outcome::Exported { .. })) {
        true => Ok(()),
        false => Err(Error::failed("no variant could be exported")),
    }
}

fn describe(entries: &[Entry]) -> String {
    let mut rows = vec![vec!["VARIANT".into(), "EXPORTED AS".into()]];
    let mut example = None;
    for Entry { variant, outcome } in entries {
        let cell = match outcome {
            Outcome::Exported { name, usage } => {
                example.get_or_insert_with(|| format!("\nTo use {variant}:\n  {}", usage.join("\n  ")));
                name.clone()
            }
            Outcome::LeftOut { reason } => format!("nothing: {reason}"),
        };
        rows.push(vec![variant.to_string(), cell]);
    }
    output::table(&rows) + &example.unwrap_or_default()
}

/// Names and values.
type Variables = Vec<(String, String)>;

/// What a variant's module does to the environment, with whole paths.
#[derive(Default)]
struct Environment {
    /// The folders for search paths, each of which is put in front of those before it.
    paths: Variables,
    variables: Variables,
    /// The variables that are set only where the user has no value.
    defaults: Variables,
}

impl Source<'_> {
    fn home(&self, variant: &Variant) -> PathBuf {
        variant.home(self.prefix.name())
    }

    fn environment(&self, variant: &Variant) -> Environment {
        let root = text(self.prefix.name());
        let whole = |name: String, value: Value| {
            (name, if value.rooted { format!("{root}{}", value.text) } else { value.text })
        };
        let module = generated::environment(self.manifest, variant);
        let [paths, variables, defaults] = [module.paths, module.variables, module.defaults]
            .map(|list| list.into_iter().map(|variable| whole(variable.name, variable.value)).collect());
        Environment { paths, variables, defaults }
    }

    /// Returns the module's environment less what points the wrappers at compilers, for a tool that has its own.
    fn environment_without_compilers(&self, variant: &Variant) -> Environment {
        let compilers: Vec<String> = programs(variant).into_iter().flatten().map(text).collect();
        let mut environment = self.environment(variant);
        environment.variables.retain(|(_, value)| !compilers.contains(value));
        environment
    }
}

/// Returns the variant's C, C++ and Fortran compilers.
fn programs(variant: &Variant) -> [Option<&Path>; 3] {
    let compiler = &variant.compiler;
    [Some(&compiler.cc), compiler.cxx.as_deref(), compiler.fc.as_deref()]
}

/// Returns the site's modules for the variant's CUDA toolkit and libraries, in the order of loading.
fn site_modules(variant: &Variant) -> Vec<String> {
    let cuda = variant.cuda.iter().flat_map(|cuda| SiteModule::chain(&cuda.module));
    cuda.chain(variant.library_modules()).cloned().collect()
}

/// Returns the folder above a program's `bin`.
fn prefix_of(program: &Path) -> &Path {
    program.ancestors().nth(2).unwrap_or(Path::new("/"))
}

/// Whether every program searches this prefix anyway.
fn is_system(prefix: &Path) -> bool {
    prefix == Path::new("/") || prefix == Path::new("/usr")
}

/// Returns the release, of an MPI that other tools know, that the variant is or stands for.
fn release(variant: &Variant) -> &str {
    if variant.family == Family::Weft { mpich_family::RELEASE } else { &variant.version }
}

/// Returns `text` as part of a version, in the characters that both Spack and EasyBuild accept there.
fn version_text(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_")
}

/// What tells the variant from others of the same [`release`].
fn label(variant: &Variant) -> String {
    let Variant { name, stack, compiler, fabric, .. } = variant;
    version_text(&match variant.family {
        Family::Weft => name.clone(),
        _ => format!(
            "{stack}-{}-{}-{fabric}",
            compiler.name,
            variant.cuda.as_ref().map_or("nocuda", |cuda| &cuda.name)
        ),
    })
}

fn text(path: &Path) -> String {
    path.to_string_lossy().into()
}

/// Returns `path` as one word of a shell.
fn word(path: &Path) -> String {
    quote::sh(&text(path))
}

/// Writes any text as one literal, in ASCII, that YAML and Python both read back.
fn literal(text: &str) -> String {
    let mut literal = String::from('"');
    for c in text.chars() {
        let _ = match c {
            '"' | '\\' => write!(literal, "\\{c}"),
            '\n' => write!(literal, "\\n"),
            ' '..='~' => write!(literal, "{c}"),
            ..='\u{ffff}' => write!(literal, "\\u{:04x}", u32::from(c)),
            _ => write!(literal, "\\U{:08x}", u32::from(c)),
        };
    }
    literal + "\""
}
