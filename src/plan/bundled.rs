//! What the plan knows of the bundled runtime: what goes into its variants.

use serde::Serialize;

use crate::config::{self, Rpath};
use crate::files;
use crate::templates::{self, Replacements};

/// The folder of the templates that are installed in each variant's `share`.
pub const SHARE: &str = "share/";

/// What all of a stack's variants of the bundled runtime are built from.
#[derive(Serialize)]
pub struct Runtime {
    pub rpath: Rpath,
    pub mvapich_names: bool,
    pub open_mpi_abi: bool,
    /// The hash of all that build.rs embedded, and of the code that installs it.
    embedded: &'static str,
    /// The hash of the templates that are filled in for each variant.
    templates: String,
}

impl Runtime {
    pub fn new(declared: &config::Stack, replacements: &Replacements) -> Runtime {
        let installed =
            templates::embedded().filter(|(name, _)| name.starts_with(SHARE) || *name == "mpi.pc");
        let texts = installed.map(|(name, text)| replacements.get(name).map_or(text, String::as_str));
        Runtime {
            rpath: declared.rpath.unwrap_or_default(),
            mvapich_names: declared.mvapich_names,
            open_mpi_abi: declared.open_mpi_abi.unwrap_or(true),
            embedded: env!("WEFT_EMBEDDED_HASH"),
            templates: files::sha256(texts.collect::<String>()),
        }
    }
}
