//! How a variant's axes and libraries become configure options. See build-configs/recipes for those of
//! MPIs, and build-configs/libraries for those of libraries.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::config::{self, Config, Fabric};
use crate::error::{Error, Result};
use crate::files;
use crate::manifest::{Compiler, Cuda, Family, Library};

const MPIS: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));
const LIBRARIES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/libraries.rs"));

/// Stands for the variant's folder in recorded options, since only the build knows where that is.
pub const VARIANT: &str = "{variant}";

/// How one kind of MPI is built.
///
/// The fields that are not serialised cover every cell. Only what they give for a job's own cell is among its inputs.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    format: u32,
    pub family: Family,
    #[serde(default, skip_serializing)]
    options: Vec<String>,
    #[serde(default, skip_serializing)]
    without_cxx: Vec<String>,
    #[serde(default, skip_serializing)]
    without_fortran: Vec<String>,
    /// The options for a build with CUDA, or `None` for a stack that cannot be built with CUDA.
    #[serde(skip_serializing)]
    pub with_cuda: Option<Vec<String>>,
    #[serde(default, skip_serializing)]
    without_cuda: Vec<String>,
    /// How the names start of the system's libraries that it may link to. `None` allows any.
    #[serde(skip_serializing)]
    links: Option<Vec<String>>,
    #[serde(default, skip_serializing)]
    libraries: BTreeMap<String, Use>,
    #[serde(default)]
    pub bundled: BTreeMap<String, Bundle>,
    #[serde(skip_serializing)]
    pub fabrics: BTreeMap<Fabric, FabricRecipe>,
}

/// What a recipe adds for one fabric.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FabricRecipe {
    options: Vec<String>,
    links: Vec<String>,
    libraries: BTreeMap<String, Use>,
    pub env: BTreeMap<String, String>,
}

/// How configure is told of one kind of library.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Use {
    with: Vec<String>,
    /// Replaces `with` for a library in /usr, whose folders must not come before the others'.
    system: Option<Vec<String>>,
    /// The options for a build without it, or `None` for a library that the build cannot do without.
    pub without: Option<Vec<String>>,
    /// The kinds that must be named along with this one.
    #[serde(default)]
    pub needs: Vec<String>,
}

/// Other software that comes inside an MPI's source.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Bundle {
    /// How the path of its folder in the source starts.
    pub source: String,
    pub license: Option<String>,
    /// How the paths start of what it installs that would hide the system's own copy.
    #[serde(default)]
    pub private: Vec<String>,
}

/// How one kind of library is built or found.
///
/// The fields that are not serialised cover every cell. Only what they give for a job's own cell is among its inputs.
#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LibraryRecipe {
    format: u32,
    /// What other recipes call it.
    pub kind: String,
    pub title: Option<String>,
    pub license: Option<String>,
    /// The name of its pkg-config file. The default is its kind.
    pub pkg_config: Option<String>,
    /// How the file names of its shared libraries start.
    pub sonames: Vec<String>,
    #[serde(default)]
    pub root_variables: Vec<String>,
    #[serde(default, skip_serializing)]
    options: Vec<String>,
    #[serde(skip_serializing)]
    with_cuda: Option<Vec<String>>,
    #[serde(default, skip_serializing)]
    without_cuda: Vec<String>,
    pub links: Option<Vec<String>>,
    /// Files that configure leaves out with a mere warning when the host lacks their headers.
    #[serde(default)]
    pub installs: Vec<String>,
    #[serde(default, skip_serializing)]
    pub libraries: BTreeMap<String, Use>,
}

/// Returns the recipe that is `written` in a table, or else the one that its archive or the table is named after.
fn find(
    config: &Config,
    [table, name]: [&str; 2],
    written: Option<&str>,
    archive: &str,
    embedded: &[(&str, &str)],
) -> Result<config::Source> {
    let blame = |error| config.source.blame(&[table, name, "recipe"], error);
    if let Some(file) = written.filter(|file| file.ends_with(".toml")) {
        let path = config.source.path(file);
        return Ok(config::Source::new(file, &files::read_text(&path).map_err(blame)?, path));
    }
    let embedded = || embedded.iter().map(|&(file, text)| (file.trim_end_matches(".toml"), text));
    let named_after = |text: &str| embedded().find(|(known, _)| text.to_lowercase().starts_with(known));
    let found = match written {
        Some(written) => embedded().find(|&(known, _)| known == written),
        None => named_after(archive).or_else(|| named_after(name)),
    };
    let (known, text) = found.ok_or_else(|| {
        let names: Vec<_> = embedded().map(|(known, _)| known).collect();
        let error = Error::usage(format!("no recipe says how to build {name}"));
        blame(error.help(format!("set `recipe` to {}, or a .toml file of your own", names.join(", "))))
    })?;
    Ok(config::Source::new(known, text, Default::default()))
}

fn check_format(source: &config::Source, format: u32) -> Result<()> {
    match format {
        1 => Ok(()),
        _ => Err(source.error(&["format"], "this weft cannot read this format").help("use format = 1")),
    }
}

fn cuda_options(with: &Option<Vec<String>>, without: &[String], cuda: Option<&Cuda>) -> Vec<String> {
    let Some((with, cuda)) = with.as_ref().zip(cuda) else { return without.to_vec() };
    with.iter().map(|option| option.replace("{cuda_root}", &cuda.root.to_string_lossy())).collect()
}

impl Use {
    fn options(&self, kind: &str, libraries: &[Library]) -> Vec<String> {
        let Some(library) = libraries.iter().find(|library| library.kind == kind) else {
            return self.without.clone().unwrap_or_default();
        };
        let home = library.home(Path::new(VARIANT));
        let folder = home.join(&library.library_folder);
        let fill = |option: &String| {
            option.replace("{root}", &home.to_string_lossy()).replace("{lib}", &folder.to_string_lossy())
        };
        self.system.as_ref().filter(|_| library.is_system()).unwrap_or(&self.with).iter().map(fill).collect()
    }
}

impl Recipe {
    pub fn find(config: &Config, stack: &str, written: Option<&str>, archive: &str) -> Result<Recipe> {
        let source = find(config, ["stack", stack], written, archive, MPIS)?;
        let recipe: Recipe = source.parse()?;
        check_format(&source, recipe.format)?;
        if recipe.fabrics.is_empty() {
            return Err(source
                .error(&["fabrics"], "the recipe has no fabric")
                .help("add a table [fabrics.tcp]"));
        }
        for (fabric, FabricRecipe { env, .. }) in &recipe.fabrics {
            for (name, value) in env {
                let keys = ["fabrics", fabric.name(), "env", name];
                config::check_default(name, value).map_err(|error| source.blame(&keys, error))?;
            }
        }
        for name in recipe.bundled.keys() {
            config::check_name(name).map_err(|error| source.blame(&["bundled", name], error))?;
        }
        Ok(recipe)
    }

    /// Returns the kinds of library that a variant for `fabric` takes.
    pub fn libraries(&self, fabric: Fabric) -> BTreeMap<&str, &Use> {
        let all = self.libraries.iter().chain(&self.fabrics[&fabric].libraries);
        all.map(|(kind, used)| (kind.as_str(), used)).collect()
    }

    /// Returns the system's libraries that a variant for `fabric` may link to. `None` allows any.
    pub fn links(&self, fabric: Fabric) -> Option<Vec<String>> {
        Some([&self.links.as_ref()?[..], &self.fabrics[&fabric].links].concat())
    }

    /// Returns configure's options for one cell.
    pub fn options(
        &self,
        compiler: &Compiler,
        cuda: Option<&Cuda>,
        fabric: Fabric,
        libraries: &[Library],
    ) -> Vec<String> {
        let mut options = [&self.options[..], &self.fabrics[&fabric].options].concat();
        options.extend(self.libraries(fabric).iter().flat_map(|(kind, used)| used.options(kind, libraries)));
        if compiler.cxx.is_none() {
            options.extend_from_slice(&self.without_cxx);
        }
        if compiler.fc.is_none() {
            options.extend_from_slice(&self.without_fortran);
        }
        options.extend(cuda_options(&self.with_cuda, &self.without_cuda, cuda));
        options
    }
}

impl LibraryRecipe {
    pub fn find(config: &Config, library: &str, written: Option<&str>, archive: &str) -> Result<Self> {
        let source = find(config, ["library", library], written, archive, LIBRARIES)?;
        let recipe: LibraryRecipe = source.parse()?;
        check_format(&source, recipe.format)?;
        config::check_name(&recipe.kind).map_err(|error| source.blame(&["kind"], error))?;
        if recipe.sonames.is_empty() {
            let error = source.error(&["sonames"], "the recipe names no shared library");
            return Err(error.help("list how their file names start, such as \"libxpmem\""));
        }
        for name in &recipe.root_variables {
            config::check_default(name, "").map_err(|error| source.blame(&["root_variables"], error))?;
        }
        Ok(recipe)
    }

    pub fn options(&self, cuda: Option<&Cuda>, libraries: &[Library]) -> Vec<String> {
        let mut options = self.options.clone();
        options.extend(self.libraries.iter().flat_map(|(kind, used)| used.options(kind, libraries)));
        options.extend(cuda_options(&self.with_cuda, &self.without_cuda, cuda));
        options
    }
}
