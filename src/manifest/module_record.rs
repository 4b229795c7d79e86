//! What the modules must remember of a prefix's past.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Variant;

/// How many removed variants keep their modules.
/// A shell that has a variant loaded is long gone when this many more have been removed.
const REMOVED_KEPT: usize = 100;

/// The removed variants and first ABIs that a prefix's modules still depend on.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ModuleRecord {
    /// The variants that were removed, oldest first. Their modulefiles stay, so that users can still unload them.
    pub removed: Vec<Variant>,
    /// The ABI of each stack's first version, whose dependent software has the folder with the stack's plain name.
    first_abis: BTreeMap<String, String>,
}

impl ModuleRecord {
    pub fn note_removal(&mut self, variant: &Variant) {
        let mut variant = variant.clone();
        variant.built.files.clear();
        self.removed.push(variant);
        self.removed.drain(..self.removed.len().saturating_sub(REMOVED_KEPT));
    }

    /// Takes note of the `installed` variants, oldest first.
    pub fn note_installed(&mut self, installed: &[Variant]) {
        self.removed.retain(|removed| installed.iter().all(|variant| variant.name != removed.name));
        for variant in installed {
            self.first_abis.entry(variant.stack.clone()).or_insert_with(|| abi(variant));
        }
    }

    /// Returns the folder of the site's modules for software built on `variant`, which all of its ABI share.
    pub fn downstream(&self, variant: &Variant) -> String {
        let folder = format!("site/modulefiles/{}/{}", variant.compiler.name, variant.stack);
        match (self.first_abis.get(&variant.stack), abi(variant)) {
            (Some(first), abi) if *first != abi => format!("{folder}@{abi}"),
            _ => folder,
        }
    }
}

/// Returns the name of the variant's ABI.
/// Programs that are built on one variant run on every other with the same answer.
fn abi(variant: &Variant) -> String {
    let major = variant.version.split(|c: char| !c.is_ascii_digit()).next().unwrap_or_default();
    match variant.built.abis.first().map(String::as_str) {
        // Open MPI has had one ABI since 3.0.
        Some("openmpi") if matches!(major, "1" | "2") => format!("openmpi{major}"),
        Some(abi) => abi.into(),
        None => major.into(),
    }
}
