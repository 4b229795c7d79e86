//! How a variant's axes become another MPI's configure options. See build-configs/recipes.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::config::{self, Config, Fabric};
use crate::error::{Error, Result};
use crate::files;
use crate::manifest::{Compiler, Cuda, Family};

const EMBEDDED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/recipes.rs"));

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Recipe {
    format: u32,
    pub family: Family,
    #[serde(default)]
    options: Vec<String>,
    #[serde(default)]
    without_cxx: Vec<String>,
    #[serde(default)]
    without_fortran: Vec<String>,
    /// `None` for a stack that cannot be built with CUDA.
    pub with_cuda: Option<Vec<String>>,
    #[serde(default)]
    without_cuda: Vec<String>,
    pub fabrics: BTreeMap<Fabric, FabricRecipe>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FabricRecipe {
    options: Vec<String>,
    pub env: BTreeMap<String, String>,
}

impl Recipe {
    /// The recipe that is `written`, or else the one that the archive or the stack is named after.
    pub fn find(config: &Config, stack: &str, written: Option<&str>, archive: &str) -> Result<Recipe> {
        let blame = |error| config.source.blame(&["stack", stack, "recipe"], error);
        let embedded = || EMBEDDED.iter().map(|&(file, text)| (file.trim_end_matches(".toml"), text));
        let source = match written {
            Some(file) if file.ends_with(".toml") => {
                let path = config.source.path(file);
                config::Source::new(file, &files::read_text(&path).map_err(blame)?, path)
            }
            _ => {
                let named_after = |text: &str| embedded().find(|(name, _)| text.starts_with(name));
                let found = match written {
                    Some(written) => embedded().find(|&(name, _)| name == written),
                    None => named_after(archive).or_else(|| named_after(stack)),
                };
                let (name, text) =
                    found.ok_or_else(|| {
                        let names: Vec<_> = embedded().map(|(name, _)| name).collect();
                        let error = Error::usage(format!("no recipe says how to build {stack}"));
                        blame(error.help(format!(
                            "set `recipe` to {}, or a .toml file of your own",
                            names.join(", ")
                        )))
                    })?;
                config::Source::new(name, text, Default::default())
            }
        };
        let recipe: Recipe = source.parse()?;
        if recipe.format != 1 {
            return Err(source
                .error(&["format"], "this weft cannot read this format")
                .help("use format = 1"));
        }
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
        Ok(recipe)
    }

    pub fn options(&self, compiler: &Compiler, cuda: Option<&Cuda>, fabric: Fabric) -> Vec<String> {
        let mut options = [&self.options[..], &self.fabrics[&fabric].options].concat();
        if compiler.cxx.is_none() {
            options.extend_from_slice(&self.without_cxx);
        }
        if compiler.fc.is_none() {
            options.extend_from_slice(&self.without_fortran);
        }
        match cuda.map(|cuda| cuda.root.to_string_lossy()) {
            Some(root) => options
                .extend(self.with_cuda.iter().flatten().map(|option| option.replace("{cuda_root}", &root))),
            None => options.extend_from_slice(&self.without_cuda),
        }
        options
    }
}
