//! Building the libraries that a variant uses. Each build is kept, and copied into every variant that uses it.

use std::fs;
use std::path::{Path, PathBuf};

use super::autotools::{self, Autotools};
use super::{Builder, unasked};
use crate::error::{Context, Error, Result};
use crate::manifest::Library;
use crate::plan::Plan;
use crate::plan::library::LibraryJob;
use crate::plan::tarball::Tarball;
use crate::prefix::Prefix;
use crate::{files, probe};

const KEPT: &str = "libraries";
/// The lines that the build of a library had to say, beside its files.
const REMARKS: &str = "remarks";
const FILES: &str = "files";

/// Returns the folder with the files of a finished build.
pub(super) fn kept(prefix: &Prefix, job: &LibraryJob) -> PathBuf {
    prefix.state(KEPT).join(&job.inputs).join(FILES)
}

/// Builds those of the variant's libraries that no earlier variant has, and returns the remarks on all.
pub(super) fn build_all(builder: &Builder) -> Result<Vec<String>> {
    let mut remarks = Vec::new();
    for job in &builder.job.libraries {
        let Some(tarball) = &job.declared.tarball else { continue };
        let folder = kept(builder.prefix, job);
        let name = &job.record.name;
        (builder.progress)(&format!("waiting for {}", job.record.title));
        let once = || match folder.is_dir() {
            true => Ok(()),
            false => build(builder, job, tarball).context(|| format!("cannot build the library {name}")),
        };
        job.outcome.get_or_init(once).clone()?;
        remarks.extend(files::read_text(&folder.with_file_name(REMARKS))?.lines().map(String::from));
    }
    Ok(remarks)
}

fn build(builder: &Builder, job: &LibraryJob, tarball: &Tarball) -> Result<()> {
    let record = &job.record;
    let recipe = &job.declared.recipe;
    let build = Autotools {
        builder,
        title: &record.title,
        tarball,
        origin: &record.origin,
        configured: &record.home(&job.install_root),
        place: &record.home(Path::new("")),
        libraries: &job.needs,
    };
    let installed = build.install()?;
    let start = &record.sonames[0];
    if probe::library::library_folder(&installed.home, start).as_ref() != Some(&record.library_folder) {
        let error = Error::failed(format!("`make install` put no shared {start} library in lib"));
        return Err(error.help("check that `source` is this library's, and leave --libdir out of `options`"));
    }
    let needed = build.relocate(&installed)?;
    let mut surprises = unasked::links(&build, recipe.links.as_deref(), &needed);
    for file in recipe.installs.iter().filter(|file| !installed.home.join(file).exists()) {
        surprises
            .push(format!("{} was built without {file}, for want of headers on this host", record.title));
    }
    let remarks = unasked::judge(&build, surprises)?;

    // Renamed into place, so that a killed build leaves all of it or none.
    let draft = builder.work.join(&job.inputs);
    autotools::copy(builder, &installed.home, &draft.join(FILES))?;
    files::write(&draft.join(REMARKS), remarks.join("\n"))?;
    builder.prefix.share(&draft);
    let finished = builder.prefix.state(KEPT).join(&job.inputs);
    files::remove(&finished)?;
    files::create_parent(&finished)?;
    fs::rename(&draft, &finished).cannot("create", &finished)
}

/// Copies the built libraries into a variant of the bundled runtime.
pub(super) fn install(builder: &Builder) -> Result<()> {
    let mut built = builder.job.libraries.iter().filter(|job| job.record.is_built());
    built.try_for_each(|job| {
        autotools::copy(builder, &kept(builder.prefix, job), &job.record.home(builder.folder))
    })
}

/// Returns the linker options by which a library in a variant's `lib` finds `libraries` when it opens them by name.
pub(super) fn linker_options(libraries: &[Library]) -> Vec<String> {
    let folder = |library: &Library| library.home("$ORIGIN/..".as_ref()).join(&library.library_folder);
    let apart = libraries.iter().filter(|library| !library.is_system());
    apart.map(|library| format!("-Wl,--enable-new-dtags,-rpath,{}", folder(library).display())).collect()
}

/// Deletes the kept builds that `plan` has no use for. Variants have their own copies.
pub(super) fn forget_others(prefix: &Prefix, plan: &Plan) -> Result<()> {
    let jobs = || plan.cells.iter().flat_map(|cell| &cell.job).flat_map(|job| &job.libraries);
    for entry in prefix.state(KEPT).read_dir().into_iter().flatten().flatten() {
        if !jobs().any(|job| entry.file_name() == *job.inputs) {
            // The files go first and at once, so that no half of them passes for a finished build.
            let _ = fs::rename(entry.path().join(FILES), entry.path().join("stale"));
            files::remove(&entry.path())?;
        }
    }
    Ok(())
}
