//! Keeps the libraries under an MPI off the link lines that its pkg-config files give.
//!
//! MPICH names them there. They are on no search path, so a program would fail to link or get the system's copies.

use std::path::Path;

use super::relocate;
use crate::error::Result;
use crate::files;
use crate::manifest::{LIBRARIES, Library};
use crate::probe::mpi;

/// Takes the private libraries out of the pkg-config files in `home`. `home` is a variant that is built on `libraries`,
/// and on whatever it has set apart.
pub(super) fn leave_out(home: &Path, libraries: &[Library]) -> Result<()> {
    let apart = Vec::from_iter(home.join(LIBRARIES).read_dir().into_iter().flatten().flatten());
    let apart = Vec::from_iter(apart.iter().flat_map(|entry| mpi::libraries(&entry.path().join("lib"))));
    let is_private = |word: &&str| {
        word.strip_prefix("-l").map(|name| format!("lib{name}.so")).is_some_and(|file| {
            apart.contains(&file) || libraries.iter().any(|it| !it.is_system() && it.provides(&file))
        })
    };
    let public = |line: &str| match line.starts_with("Libs:") {
        true => Vec::from_iter(line.split(' ').filter(|word| !is_private(word))).join(" ") + "\n",
        false => format!("{line}\n"),
    };
    let folder = home.join(mpi::library_folder(home)).join("pkgconfig");
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let path = entry.path();
        if !path.is_symlink() && path.extension().is_some_and(|extension| extension == "pc") {
            let text: String = files::read_text(&path)?.lines().map(public).collect();
            relocate::overwrite(&path, text.as_bytes())?;
        }
    }
    Ok(())
}
