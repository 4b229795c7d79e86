//! Finding an installed library, in a folder or behind one of the site's modules.

use std::path::{Path, PathBuf};

use super::mpi;
use crate::error::{Error, Result};
use crate::manifest::Library;
use crate::shell::Shell;

/// Returns the folder below `home` that holds a shared library whose name has this `start`.
pub fn library_folder(home: &Path, start: &str) -> Option<PathBuf> {
    let multiarch = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let holds_it =
        |folder: &&str| mpi::libraries(&home.join(folder)).iter().any(|name| name.starts_with(start));
    ["lib", "lib64", &multiarch].into_iter().find(holds_it).map(PathBuf::from)
}

/// Fails if this host lacks a `library` of the variant in `home`. The loader would quietly take the system's.
pub fn check_present(library: &Library, home: &Path) -> Result<()> {
    let folder = library.home(home).join(&library.library_folder);
    match library.is_system() || mpi::libraries(&folder).iter().any(|name| library.provides(name)) {
        true => Ok(()),
        false => Err(Error::failed(format!("{} is missing from {}", library.product(), folder.display()))),
    }
}

/// Returns the version in the pkg-config file `name` that lies beside the libraries in `folder`.
pub fn version(folder: &Path, name: &str) -> Option<String> {
    let text = std::fs::read_to_string(folder.join(format!("pkgconfig/{name}.pc"))).ok()?;
    text.lines().find_map(|line| super::first_version(line.strip_prefix("Version:")?))
}

/// Returns the home of the library that a module led to, given the shells `before` and `after` loading it.
///
/// Modules agree on no variable for it, so each folder that the module named is tried, and those above it.
pub fn home_of_module(before: &Shell, after: &Shell, start: &str) -> Option<PathBuf> {
    let named = after.variables.iter().flat_map(|(name, value)| {
        let old = Vec::from_iter(before.variables.get(name).into_iter().flat_map(std::env::split_paths));
        std::env::split_paths(value).filter(move |folder| folder.is_absolute() && !old.contains(folder))
    });
    let named: Vec<PathBuf> = named.collect();
    // The deepest is `lib/ARCH/pkgconfig`. The system's own copy is not what a module stands for.
    let homes = (0..=3).flat_map(|up| named.iter().filter_map(move |folder| folder.ancestors().nth(up)));
    homes
        .filter(|home| !["/", "/usr"].iter().any(|system| *home == Path::new(system)))
        .find(|home| library_folder(home, start).is_some())
        .map(Path::to_path_buf)
}
