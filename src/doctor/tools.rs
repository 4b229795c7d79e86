//! What a build would use: wrappers, launcher, compilers, header, Fortran modules and pkg-config.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Finding, Mpi, folders};
use crate::error::Result;
use crate::files;
use crate::package::chooser;
use crate::probe::mpi::{C_TRIAL, FORTRAN_TRIAL};
use crate::shell::capture_text;

/// Wrappers and launchers on PATH that are not `mpi`'s own.
pub(super) fn programs(mpi: &Mpi) -> Vec<Finding> {
    let mut findings = Vec::new();
    let groups: [(_, &[_]); 2] = [
        ("launcher", &["mpiexec", "mpirun"]),
        ("wrapper", &["mpicxx", "mpic++", "mpifort", "mpif90", "mpif77"]),
    ];
    for (check, names) in groups {
        let mut foreign: BTreeMap<PathBuf, Vec<String>> = BTreeMap::new();
        for path in names.iter().flat_map(which::which).filter(|path| !mpi.owns(path)) {
            foreign
                .entry(path.parent().unwrap_or(&path).into())
                .or_default()
                .push(path.display().to_string());
        }
        let effect = match check {
            "launcher" => "Under another MPI's launcher, each process may run alone as rank 0 of 1.",
            _ => "Objects built by two MPIs do not work together.",
        };
        findings.extend(foreign.into_iter().map(|(folder, paths)| Finding {
            check,
            problem: format!("PATH gives {}, but mpicc belongs to {mpi}. {effect}", paths.join(" and ")),
            fix: format!("Take {} off PATH, or unload the MPI's module and load it again.", folder.display()),
        }));
    }
    match which::which("mpiexec") {
        Err(_) => findings.push(Finding {
            check: "launcher",
            problem: "There is no mpiexec on PATH.".into(),
            fix: format!("Put {}/bin on PATH.", mpi.home.display()),
        }),
        Ok(mpiexec) if mpi.owns(&mpiexec) => findings.extend(alternatives(&mpiexec)),
        Ok(_) => {}
    }
    findings
}

/// Reports a wrapper and a launcher that Debian's alternatives take from different MPIs. A distribution keeps several
/// MPIs in one prefix, and chooses the wrapper and the launcher separately.
fn alternatives(mpiexec: &Path) -> Option<Finding> {
    let is_open_mpi = |program: &Path, query| {
        capture_text(Command::new(program).arg(query))
            .is_ok_and(|said| said.contains("Open MPI") || said.contains("OpenRTE"))
    };
    let is_chosen = mpiexec.read_link().is_ok_and(|target| target.starts_with("/etc/alternatives"));
    (is_chosen && is_open_mpi(mpiexec, "--version") != is_open_mpi(Path::new("mpicc"), "--showme:version"))
        .then(|| Finding {
            check: "launcher",
            problem: format!("Only one of mpicc and {} is Open MPI's.", mpiexec.display()),
            fix: "Choose the same MPI in `update-alternatives --config mpi` and `--config mpirun`.".into(),
        })
}

/// Checks that each wrapper's compiler exists, and finds this MPI's header or module.
pub(super) fn compilers(mpi: &Mpi, scratch: &Path) -> Result<Vec<Finding>> {
    files::write(&scratch.join("trial.c"), C_TRIAL)?;
    files::write(&scratch.join("trial.f90"), FORTRAN_TRIAL)?;
    let mut findings = Vec::new();
    for (name, suffix) in [("mpicc", "CC"), ("mpicxx", "CXX"), ("mpif90", "FC")] {
        let Some(wrapper) = which::which(name).ok().filter(|wrapper| mpi.owns(wrapper)) else { continue };
        let ask =
            |arguments: &[&str]| capture_text(Command::new(&wrapper).args(arguments).current_dir(scratch));
        let overrides = ["WEFT", "OMPI", "MPICH", "I_MPI"].map(|family| format!("{family}_{suffix}"));
        let unset =
            overrides.iter().find(|name| std::env::var_os(name).is_some_and(|value| !value.is_empty()));
        let unset = unset.map(|name| format!("Correct or unset {name}."));
        let compiler =
            ask(&["-show"]).map(|line| shlex::split(&line).into_iter().flatten().next().unwrap_or_default());
        let compiler = compiler.map(|compiler| chooser::resolve(compiler.as_ref()).display().to_string());
        let (check, problem, fix) = match (name, compiler) {
            (_, Err(error)) => {
                ("wrapper", format!("{name} does not run: {error}"), "Install this MPI again.")
            }
            (_, Ok(compiler)) if which::which(&compiler).is_err() => {
                let problem =
                    format!("{name} uses the compiler {compiler}, which is not installed or not on PATH.");
                ("compiler", problem, "Install that compiler, or load its module.")
            }
            ("mpicc", _) => match ask(&["-E", "trial.c"]).map(|text| header(&text)) {
                Ok(Some(header)) if !mpi.owns(&header) => {
                    let problem = format!("mpicc includes {}, which is not part of {mpi}.", header.display());
                    (
                        "header",
                        problem,
                        "Take that folder off CPATH and C_INCLUDE_PATH, or install this MPI again.",
                    )
                }
                Ok(_) => continue,
                Err(error) => {
                    ("header", format!("mpicc cannot include mpi.h: {error}"), "Install this MPI again.")
                }
            },
            ("mpif90", Ok(compiler)) if ask(&["-c", "trial.f90"]).is_err() => {
                let problem = format!("{compiler} cannot read the Fortran module `mpi` of {mpi}.");
                (
                    "fortran",
                    problem,
                    "Load the build of this MPI that was made with that compiler, or use mpif.h.",
                )
            }
            _ => continue,
        };
        findings.push(Finding { check, problem, fix: unset.unwrap_or(fix.into()) });
    }
    Ok(findings)
}

/// Returns the `mpi.h` that a preprocessor's line markers name.
fn header(preprocessed: &str) -> Option<PathBuf> {
    let markers = preprocessed.lines().filter(|line| line.starts_with('#'));
    let mut files = markers.filter_map(|line| line.split('"').nth(1));
    // An escaped name is not the file's own.
    files.find(|file| file.ends_with("/mpi.h") && !file.contains('\\')).map(PathBuf::from)
}

/// Variables that steer builds which do not go through the wrappers.
pub(super) fn variables(mpi: &Mpi) -> Vec<Finding> {
    let mut findings = Vec::new();
    for name in ["MPI_HOME", "MPICC"] {
        let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from) else {
            continue;
        };
        if !mpi.owns(&which::which(&value).unwrap_or(value.clone())) {
            findings.push(Finding {
                check: name,
                problem: format!(
                    "{name} is {}, but mpicc belongs to {mpi}. Build systems prefer {name}.",
                    value.display()
                ),
                fix: format!("Unset {name}, or unload the MPI's module and load it again."),
            });
        }
    }
    for name in ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"] {
        let first = folders(name).into_iter().find(|folder| folder.join("mpi.h").exists());
        findings.extend(first.filter(|folder| !mpi.owns(folder)).map(|folder| Finding {
            check: "header",
            problem: format!("{name} offers the mpi.h in {}, which is not part of {mpi}.", folder.display()),
            fix: format!("Take {} off {name}.", folder.display()),
        }));
    }
    findings
}

/// Reports a pkg-config file that is another MPI's. The system's own MPI packages are harmless unless they hide this
/// MPI's files of the same names.
pub(super) fn pkg_config(mpi: &Mpi) -> Option<Finding> {
    let own = mpi.home.join(crate::probe::mpi::library_folder(&mpi.home)).join("pkgconfig");
    ["mpi-c", "mpi", "ompi-c", "mpich"].into_iter().find_map(|package| {
        let file = format!("{package}.pc");
        let folder = folders("PKG_CONFIG_PATH")
            .into_iter()
            .find(|folder| folder.join(&file).exists())
            .or_else(|| {
                let said =
                    capture_text(Command::new("pkg-config").args(["--variable=pcfiledir", package])).ok()?;
                own.join(&file).exists().then(|| said.trim().into())
            })?;
        (!mpi.owns(&folder)).then(|| Finding {
            check: "pkg-config",
            problem: format!("pkg-config finds {}, which is not part of {mpi}.", folder.join(file).display()),
            fix: format!("Put {} on PKG_CONFIG_PATH, and take other MPIs' folders off it.", own.display()),
        })
    })
}
