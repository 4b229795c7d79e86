//! A variant of an MPI that is already installed: nothing is built, but each wrapper is tried with the
//! variant's compiler.

use std::path::Path;

use weft_modules::{Value, quote};

use super::Builder;
use crate::error::{Context, Result};
use crate::manifest::{Built, Family};
use crate::probe::mpi::{self, C_TRIAL, FORTRAN_TRIAL};
use crate::shell::{self, Shell};
use crate::{files, generated, probe};

/// Tries each wrapper of the MPI in `home`, and records what works.
pub(super) fn build(builder: &Builder, home: &Path, features: &[String]) -> Result<Built> {
    let variant = &builder.job.variant;
    let library_folder = mpi::library_folder(home);
    let libraries = home.join(&library_folder);
    let mut built = Built {
        abis: mpi::abis(variant.family, &libraries),
        features: features.to_vec(),
        stamp: mpi::stamp(home),
        library_folder,
        ..Built::default()
    };
    let shell_for = |points_at_compilers: bool| {
        let mut shell = builder.job.compiler.shell.clone();
        shell.set("HOME", builder.work);
        let home = Value::literal(home.to_string_lossy());
        for (name, value) in generated::family_variables(variant, &home, |_| points_at_compilers) {
            shell.set(name, value.text);
        }
        shell
    };
    let mut shell = shell_for(true);
    let as_installed = shell_for(false);

    find_libraries(&mut built, &shell, home);
    if variant.family == Family::Intel {
        find_libfabric(&mut built, home);
        find_gfortran_modules(&mut built, &shell, home);
    }
    for (name, value) in &built.defaults {
        shell.set(name, value);
    }

    let attempt = |shell: &Shell, wrapper: &str, file: &str, text: &str| {
        files::write(&builder.work.join(file), text)?;
        builder.log.run(shell.command(home.join("bin").join(wrapper)).arg(file).current_dir(builder.work))
    };
    let compiler = &variant.compiler;
    attempt(&shell, "mpicc", "trial.c", C_TRIAL)
        .context(|| format!("mpicc does not work with {}", compiler.cc.display()))?;
    built.languages.push("c".into());
    let left_alone = |wrapper, program: &Path| {
        format!(
            "{wrapper} does not work with {}, so the module leaves it on the MPI's own compiler.",
            program.display()
        )
    };
    if let Some(cxx) = &compiler.cxx {
        match attempt(&shell, "mpicxx", "trial.cpp", C_TRIAL) {
            Ok(()) => built.languages.push("cxx".into()),
            Err(_) => built.remarks.push(left_alone("mpicxx", cxx)),
        }
    }
    if compiler.fc.is_some() && !home.join("bin/mpif90").exists() {
        built.remarks.push("It has no Fortran bindings.".into());
    } else if let Some(fc) = &compiler.fc {
        let works = |shell: &Shell, text: &str| attempt(shell, "mpif90", "trial.f90", text).is_ok();
        let with_header = FORTRAN_TRIAL.replace("use mpi", "include 'mpif.h'");
        if works(&shell, FORTRAN_TRIAL) {
            built.languages.push("fortran".into());
        } else if !works(&as_installed, FORTRAN_TRIAL) && works(&shell, &with_header) {
            built.fortran_header_only = true;
            built
                .remarks
                .push(format!("{} cannot read its Fortran modules, so only mpif.h works.", fc.display()));
        } else {
            built.remarks.push(left_alone("mpif90", fc));
        }
    }
    Ok(built)
}

/// Points Intel MPI's wrapper at gfortran's modules. Intel's wheels keep gfortran's modules one folder away from where
/// their own wrapper looks.
fn find_gfortran_modules(built: &mut Built, shell: &Shell, home: &Path) {
    let flags = shell::capture_text(shell.command(home.join("bin/mpif90")).arg("-show")).unwrap_or_default();
    let version = flags.split_once("/include/gfortran/").and_then(|(_, rest)| probe::first_version(rest));
    let folder = version.map(|version| home.join("include/mpi/gfortran").join(version));
    if let Some(folder) = folder.filter(|folder| folder.is_dir()) {
        built.defaults.insert("I_MPI_FCFLAGS".into(), format!("-I{}", quote::sh(&folder.to_string_lossy())));
    }
}

/// Decides how programs find the MPI's libraries. An MPI may share its folder with other software, as in a conda
/// environment. On `LD_LIBRARY_PATH`, that folder would break the system's programs, so the linker records it in MPI
/// programs instead.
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

/// Puts Intel MPI's own libfabric on the search paths. Intel MPI loads libfabric at run time, from a place that varies
/// with its release.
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
