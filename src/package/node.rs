//! What lets a node work with nothing but the packages: the command, the manifest, the notes and the login hook.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::json;
use weft_modules::{FORMATS, Format, selector};

use crate::error::{Context, Result};
use crate::manifest::{self, Installed, Manifest, Variant};
use crate::package_format::contents::{Entry, Tree};
use crate::package_format::notices::{self, Holder};
use crate::package_format::tar_gz::Packed;
use crate::templates::Templates;
use crate::{files, output, packaged};

/// The hook that sets PATH and MODULEPATH, less its extension.
pub const HOOK: &str = "etc/profile.d/weft-login";

/// Returns the files that are the same in every format.
pub fn files(manifest: &Manifest, notes: Vec<(PathBuf, String)>) -> Result<Tree> {
    let command = std::env::current_exe().context(|| "cannot find the weft command itself".into())?;
    let mut tree = Tree::from([
        (packaged::COMMAND.into(), Entry::Program(Arc::new(Packed::new(files::read(&command)?)))),
        (Path::new("bin").join(selector::COMMAND), Entry::Link("weft".into())),
        (notices::FILE.into(), Entry::text(notices::text(Holder::Command))),
        (manifest::FILE.into(), Entry::text(output::to_json(&without_variants(manifest))?)),
        (packaged::RECORDS.into(), Entry::Folder),
    ]);

    let templates = Templates::new(&manifest.templates)?;
    for shell in ["sh", "csh"] {
        let hook = templates.render(&format!("login.{shell}"), &hook_values())?;
        tree.insert(format!("{HOOK}.{shell}").into(), Entry::text(hook));
    }

    tree.extend(notes.into_iter().map(|(path, text)| (path, Entry::text(text))));
    Ok(tree)
}

/// Returns the values for the login hook's templates: the list `tools`, and each tool's folder under its format's name.
fn hook_values() -> serde_json::Value {
    let folder = |format: &Format| format!("/{}", format.modulepath());
    let tool = |format| json!({ "folder": folder(format), "variable": format.program_variable });
    // The hook takes the last tool that is set up, so the preferred one comes last.
    let mut values = json!({ "tools": Vec::from_iter(FORMATS.iter().rev().map(tool)) });
    for format in FORMATS {
        values[format.name] = folder(format).into();
    }
    values
}

/// What was selected, registered or removed on the build host is that host's own business.
pub fn neutral(manifest: &Manifest) -> Manifest {
    let mut neutral = manifest.clone();
    neutral.default = None;
    neutral.registered.clear();
    neutral.module_record.removed.clear();
    neutral
}

/// Returns the distribution's settings, less all that speaks of the build host.
fn without_variants(manifest: &Manifest) -> Manifest {
    let mut common = neutral(manifest);
    common.released = common.variants.drain(..).map(|variant| variant.name).collect();
    common.generated.clear();
    common.distribution.templates = None;
    common.package = manifest.package.of_contents();

    let verify = &mut common.verify;
    verify.suites.clear();
    verify.folder = None;
    for (name, flow) in &verify.flow {
        if flow.needs.iter().chain(&flow.build).chain([&flow.run]).any(|script| script.contains("CONFIG_DIR"))
        {
            let reason = "it needs the configuration's folder, which is not packaged";
            verify.skip.entry(name.clone()).or_insert(reason.into());
        }
    }
    common
}

/// Returns the variant's entry in the manifest of a node that has installed `tree`.
pub fn record(variant: &Variant, tree: &Tree) -> Result<(PathBuf, Entry)> {
    let mut variant = variant.clone();
    // These hold the times of the build host's files.
    variant.inputs.clear();
    variant.built.stamp.clear();
    for (path, installed) in &mut variant.built.files {
        if let Some(Entry::File { bytes, .. }) = tree.get(&variant.path.join(path)) {
            *installed = Installed::File { size: bytes.len() as u64, sha256: files::sha256(bytes) };
        }
    }
    let record = json!({ "format": manifest::FORMAT, "variants": [variant] });
    Ok((packaged::record(&variant.name), Entry::text(output::to_json(&record)?)))
}
