//! A variant of an MPI that is already installed: nothing is built, but each wrapper is tried with the
//! variant's compiler.

use std::path::Path;

use weft_modules::Value;

use super::Site;
use crate::error::{Error, Result};
use crate::manifest::{Built, Family};
use crate::probe::mpi;
use crate::shell::{self, Shell};
use crate::{files, generated};

const C_TRIAL: &str = "#include <mpi.h>\nint main(void) { return MPI_Init(0, 0); }\n";
const FORTRAN_TRIAL: &str = "program trial\nuse mpi\ninteger :: status\ncall MPI_Init(status)\nend program\n";

pub(super) fn build(site: &Site, home: &Path, features: &[String]) -> Result<Built> {
    let (variant, library_folder) = (&site.job.variant, mpi::library_folder(home));
    let libraries = home.join(&library_folder);
    let mut built = Built {
        abis: mpi::abis(variant.family, &libraries),
        features: features.to_vec(),
        stamp: mpi::stamp(home),
        library_folder,
        ..Built::default()
    };
    let mut shell = site.job.compiler.shell.clone();
    shell.set("HOME", site.work);
    for (name, value) in
        generated::family_variables(variant, &Value::literal(home.to_string_lossy()), |_| true)
    {
        shell.set(name, value.text);
    }

    let compiler = &variant.compiler;
    for (language, wrapper, program, file, text) in [
        ("c", "mpicc", Some(&compiler.cc), "trial.c", C_TRIAL),
        ("cxx", "mpicxx", compiler.cxx.as_ref(), "trial.cpp", C_TRIAL),
        ("fortran", "mpif90", compiler.fc.as_ref(), "trial.f90", FORTRAN_TRIAL),
    ] {
        let Some(program) = program else { continue };
        files::write(&site.work.join(file), text)?;
        let result =
            site.log.run(shell.command(home.join("bin").join(wrapper)).arg(file).current_dir(site.work));
        let problem = format!("{wrapper} does not work with {}", program.display());
        match result {
            Ok(()) => built.languages.push(language.into()),
            Err(error) if language == "c" => return Err(Error::failed(format!("{problem}: {error}"))),
            Err(_) => {
                built.remarks.push(format!("{problem}, so the module leaves it on the MPI's own compiler."))
            }
        }
    }
    find_libraries(&mut built, &shell, home);
    if variant.family == Family::Intel {
        find_libfabric(&mut built, home);
    }
    Ok(built)
}

/// An MPI may share its folder with other software, as in a conda environment. On `LD_LIBRARY_PATH`,
/// that folder would break the system's programs, so the linker records it in MPI programs instead.
fn find_libraries(built: &mut Built, shell: &Shell, home: &Path) {
    let libraries = home.join(&built.library_folder);
    let belongs_to_mpi =
        |name: &str| ["mpi", "open-", "mca", "pmi", "shmem"].iter().any(|part| name.contains(part));
    let hides_one = |name: &String| !belongs_to_mpi(name) && mpi::system_has(name);
    built.hides_system_libraries = mpi::libraries(&libraries).iter().any(hides_one);
    let flags = shell::capture_text(shell.command(home.join("bin/mpicc")).arg("-show")).unwrap_or_default();
    let is_system = mpi::SYSTEM_LIBRARY_FOLDERS.iter().any(|folder| libraries == Path::new(folder));
    if built.hides_system_libraries && !flags.contains("-rpath") && !is_system {
        built.paths.push(("LD_RUN_PATH".into(), libraries));
    }
}

/// Intel MPI loads libfabric at run time, from a place that varies with its release.
fn find_libfabric(built: &mut Built, home: &Path) {
    let places =
        ["opt/mpi/libfabric/lib", "libfabric/lib", "lib/libfabric", "lib"].map(|place| home.join(place));
    match places.into_iter().find(|folder| folder.join("libfabric.so.1").exists()) {
        Some(folder) => {
            let providers = Some(folder.join("prov")).filter(|providers| providers.is_dir());
            built.paths.extend(providers.map(|providers| ("FI_PROVIDER_PATH".into(), providers)));
            if folder != home.join("lib") {
                built.paths.push(("LD_LIBRARY_PATH".into(), folder));
            }
        }
        None => {
            built.defaults.insert("I_MPI_FABRICS".into(), "shm".into());
            let remark =
                "It has no libfabric of its own, so I_MPI_FABRICS defaults to shm, which serves one host.";
            built.remarks.push(remark.into());
        }
    }
}
