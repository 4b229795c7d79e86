//! `weft list`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::Serialize;
use weft_modules::{FORMATS, quote};

use crate::config::{Deprecation, Fabric};
use crate::error::Result;
use crate::manifest::{Bundled, Family, Manifest, Origin};
use crate::output::{self, Output};
use crate::prefix::{Prefix, PrefixArg};
use crate::{deprecation, generated};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    prefix: PrefixArg,
}

/// One variant, as outside scripts see it.
#[derive(Serialize)]
pub struct Listed<'a> {
    pub name: &'a str,
    pub stack: &'a str,
    pub version: &'a str,
    pub compiler: &'a str,
    pub cuda: &'a str,
    pub fabric: Fabric,
    pub prefix: PathBuf,
    /// The folder for `module use`, by the name of each format of module.
    pub modulepath: BTreeMap<&'static str, PathBuf>,
    pub modules: Vec<String>,
    pub mpivars: PathBuf,
    pub default: bool,
    pub deprecated: Option<&'a Deprecation>,
    pub family: Family,
    pub origin: &'a Origin,
    pub languages: &'a [String],
    pub abis: &'a [String],
    pub transports: &'a [String],
    pub features: &'a [String],
    pub remarks: &'a [String],
    pub libraries: Vec<ListedLibrary<'a>>,
    pub bundled: &'a [Bundled],
}

#[derive(Serialize)]
pub struct ListedLibrary<'a> {
    pub name: &'a str,
    pub kind: &'a str,
    pub version: &'a str,
    pub prefix: PathBuf,
    pub origin: &'a Origin,
    pub module: Option<&'a str>,
}

impl Listed<'_> {
    /// Returns the shell lines that load this variant, in the first format of module.
    pub fn load_lines(&self) -> String {
        let modulepath = quote::sh(&self.modulepath[FORMATS[0].name].to_string_lossy());
        format!("module use {modulepath}\nmodule load {}", self.modules.join(" "))
    }
}

/// Returns the installed variants, by name.
pub fn variants<'a>(prefix: &Prefix, manifest: &'a Manifest) -> Vec<Listed<'a>> {
    let root = prefix.name();
    let listed =
        manifest.variants.iter().zip(generated::modules(manifest)).map(|(variant, modules)| Listed {
            name: &variant.name,
            stack: &variant.stack,
            version: &variant.version,
            compiler: &variant.compiler.name,
            cuda: variant.cuda_name(),
            fabric: variant.fabric,
            prefix: variant.home(root),
            modulepath: FORMATS.iter().map(|format| (format.name, root.join(format.modulepath()))).collect(),
            modules,
            mpivars: root.join(&variant.path).join("bin/mpivars.sh"),
            default: manifest.default.as_ref() == Some(&variant.name),
            deprecated: deprecation::of(manifest, variant),
            family: variant.family,
            origin: &variant.origin,
            languages: &variant.built.languages,
            abis: &variant.built.abis,
            transports: &variant.built.transports,
            features: &variant.built.features,
            remarks: &variant.built.remarks,
            libraries: Vec::from_iter(variant.libraries.iter().map(|library| ListedLibrary {
                name: &library.name,
                kind: &library.kind,
                version: &library.version,
                prefix: library.home(&root.join(&variant.path)),
                origin: &library.origin,
                module: library.module.as_deref(),
            })),
            bundled: &variant.built.bundled,
        });
    let mut listed: Vec<_> = listed.collect();
    listed.sort_by_key(|variant| variant.name);
    listed
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let manifest = prefix.manifest()?;
    let listed = variants(&prefix, &manifest);
    output.report(&listed, || {
        let mut rows = vec![["VARIANT", "MODULES", "PREFIX"].map(String::from).to_vec()];
        rows.extend(listed.iter().map(|variant| {
            let name = format!("{}{}", variant.name, if variant.default { " (default)" } else { "" });
            let until = variant.deprecated.map(|it| format!(" (deprecated, until {})", it.removal));
            vec![
                name + &until.unwrap_or_default(),
                variant.modules.join(" "),
                variant.prefix.display().to_string(),
            ]
        }));
        if listed.iter().any(|variant| !variant.libraries.is_empty()) {
            rows[0].push("LIBRARIES".into());
            for (row, variant) in rows[1..].iter_mut().zip(&listed) {
                let each =
                    variant.libraries.iter().map(|library| format!("{}/{}", library.name, library.version));
                row.push(Vec::from_iter(each).join(" "));
            }
        }
        output::table(&rows)
    })
}
