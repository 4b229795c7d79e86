//! CUDA toolkits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use crate::config::Config;
use crate::error::Result;
use crate::manifest::Cuda;
use crate::shell::{self, Shell};

/// Returns the toolkit that `config` declares under `name`.
pub fn probe(config: &Config, name: &str) -> Result<Cuda> {
    let declared = &config.cuda[name];
    let root = config.source.path(&declared.root);
    let version = version(&root).ok_or_else(|| {
        let error =
            config.source.error(&["cuda", name, "root"], format!("no CUDA toolkit is in {}", root.display()));
        error.help("give the folder that holds include/cuda.h and bin/nvcc")
    })?;
    // A toolkit's module may need a compiler's before it, and no build loads it.
    let module = declared.module.as_ref().map(|module| {
        let shell = Shell::with_site_modules(&config.site_path(), &module.0);
        shell.map_or_else(|_| module.clone(), |shell| shell.loaded_as(module))
    });
    Ok(Cuda { name: name.into(), version, root, module })
}

/// Returns the version of the toolkit at `root`, if there is one.
pub fn version(root: &Path) -> Option<String> {
    let from_header = || {
        let header = std::fs::read_to_string(root.join("include/cuda.h")).ok()?;
        let number: u32 = super::macro_value(&header, "CUDA_VERSION")?.parse().ok()?;
        Some(format!("{}.{}", number / 1000, number % 1000 / 10))
    };
    // Some packagings keep the headers elsewhere.
    from_header().or_else(|| {
        let banner =
            shell::capture_text(Shell::clean().command(root.join("bin/nvcc")).arg("--version")).ok()?;
        super::first_version(banner.split_once("release")?.1)
    })
}

/// Returns the root and version of each toolkit in a usual place.
pub fn installed() -> Vec<(PathBuf, String)> {
    let local = std::fs::read_dir("/usr/local").into_iter().flatten().flatten();
    let local = local
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("cuda"))
        .map(|entry| entry.path());
    let on_path = which::which("nvcc").ok().and_then(|nvcc| Some(nvcc.parent()?.parent()?.into()));
    let roots = local.chain(on_path).chain(std::env::var_os("CUDA_HOME").map(PathBuf::from));
    let roots: BTreeSet<PathBuf> = roots.flat_map(|root| root.canonicalize()).collect();
    roots.into_iter().filter_map(|root| version(&root).map(|version| (root, version))).collect()
}
