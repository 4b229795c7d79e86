//! A variant of an MPI built from its source.

use std::fs;
use std::path::{Path, PathBuf};

use super::autotools::{self, Autotools, Installed};
use super::{Builder, pkg_config, relocate, unasked};
use crate::error::{Context, Error, Result};
use crate::files;
use crate::manifest::{Built, Bundled, LIBRARIES};
use crate::plan::recipe::Bundle;
use crate::plan::stack::Source;
use crate::probe::{self, mpi};
use crate::shell::{self, Shell};

/// Builds an MPI from its source, and makes it work from any folder.
pub(super) fn build(builder: &Builder, source: &Source) -> Result<Built> {
    let variant = &builder.job.variant;
    let build = Autotools {
        builder,
        title: variant.family.title(),
        tarball: &source.tarball,
        origin: &variant.origin,
        configured: &source.install_root.join(&variant.path),
        place: Path::new(""),
        libraries: &builder.job.libraries,
    };
    let installed = build.install()?;
    if !installed.home.join("bin/mpicc").exists() {
        return Err(Error::failed("`make install` did not install bin/mpicc under DESTDIR"));
    }
    let mut bundled = Vec::new();
    for (name, bundle) in &source.recipe.bundled {
        let Some(folder) = compiled(&installed, bundle) else { continue };
        set_apart(&installed.home, name, bundle)?;
        autotools::copy_licenses(&folder, &installed.home.join(autotools::LICENSES).join(name))?;
        bundled.push(Bundled {
            name: name.clone(),
            version: version(&folder),
            license: bundle.license.clone(),
        });
    }
    let needed = build.relocate(&installed)?;
    pkg_config::leave_out(&installed.home, &variant.libraries)?;
    let remarks = unasked::judge(&build, unasked::links(&build, builder.job.links.as_deref(), &needed))?;
    autotools::copy(builder, &installed.home, builder.folder)?;

    let library_folder = mpi::library_folder(builder.folder);
    // Open MPI installs a wrapper even for a language that it was told to leave out.
    let wrappers = [
        ("c", "mpicc", true),
        ("cxx", "mpicxx", variant.compiler.cxx.is_some()),
        ("fortran", "mpif90", variant.compiler.fc.is_some()),
    ];
    let is_installed = |wrapper| builder.folder.join("bin").join(wrapper).exists();
    let present = wrappers.iter().filter(|(_, wrapper, wanted)| *wanted && is_installed(wrapper));
    Ok(Built {
        languages: present.map(|(language, ..)| language.to_string()).collect(),
        abis: mpi::abis(variant.family, &builder.folder.join(&library_folder)),
        features: mpi::features(variant.family, builder.folder),
        library_folder,
        bundled,
        remarks,
        ..Built::default()
    })
}

/// Returns the folder of a bundle's source, if the build compiled anything in it.
fn compiled(installed: &Installed, bundle: &Bundle) -> Option<PathBuf> {
    let start = installed.tree.join(&bundle.source);
    let has_objects = |folder: &PathBuf| {
        let mut files = walkdir::WalkDir::new(folder).into_iter().flatten();
        files.any(|file| file.path().extension().is_some_and(|extension| extension == "o"))
    };
    let beside = start.parent()?.read_dir().ok()?.flatten().map(|entry| entry.path());
    beside.filter(|folder| starts_with(folder, &start)).find(has_objects)
}

/// Whether `path` starts with the bytes of `start`. Unlike `Path::starts_with`, this lets `start` end within a name.
fn starts_with(path: &Path, start: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().starts_with(start.as_os_str().as_encoded_bytes())
}

/// Returns the version of the software that was configured in `folder`.
fn version(folder: &Path) -> Option<String> {
    let said = shell::capture_text(Shell::clean().command(folder.join("config.status")).arg("--version"));
    probe::first_version(said.ok()?.lines().next()?).or_else(|| {
        // PRRTE tells autoconf no number.
        let text = fs::read_to_string(folder.join("VERSION")).ok()?;
        let part = |key| text.lines().find_map(|line| line.strip_prefix(key));
        Some([part("major=")?, part("minor=")?, part("release=")?].join("."))
    })
}

/// Moves a bundle's files off the module's search paths, where they would hide the system's own.
fn set_apart(home: &Path, name: &str, bundle: &Bundle) -> Result<()> {
    for entry in relocate::entries(home)? {
        let path = entry.path().strip_prefix(home).unwrap_or(entry.path());
        if !bundle.private.iter().any(|start| starts_with(path, start.as_ref()))
            || path.starts_with(LIBRARIES)
        {
            continue;
        }
        let apart = home.join(LIBRARIES).join(name).join(path);
        files::create_parent(&apart)?;
        fs::rename(entry.path(), &apart).cannot("create", &apart)?;
    }
    Ok(())
}
