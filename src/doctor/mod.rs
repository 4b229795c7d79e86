//! `weft doctor`: is everything that this shell would use one and the same MPI?
//!
//! The MPI is the one whose `mpicc` comes first on PATH. It need not be one that Weft installed.

mod host;
mod libraries;
mod linkage;
mod program;
mod tools;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::checkpoint::CheckpointSupport;
use crate::error::{Context, Error, Result};
use crate::output::{self, Output};

#[derive(clap::Args)]
pub struct Args {
    /// Also check this program or shared library: which MPI would run it, and all that it needs
    program: Option<PathBuf>,
}

#[derive(Serialize)]
struct Report {
    /// The prefix of the MPI that everything was compared with.
    mpi: Option<PathBuf>,
    findings: Vec<Finding>,
    program: Option<program::Summary>,
    /// The notice of a deprecated MPI. It still works, so this is no finding.
    deprecated: Option<String>,
    checkpoint: CheckpointSupport,
}

#[derive(Serialize)]
struct Finding {
    /// What was being checked, such as `launcher`.
    check: &'static str,
    problem: String,
    fix: String,
}

/// The MPI in use.
struct Mpi {
    /// The MPI's prefix, with no symbolic link in it.
    home: PathBuf,
}

impl Mpi {
    /// Returns the prefix that the program at `path` really lives in.
    fn of_program(path: &Path) -> Option<Mpi> {
        Some(Mpi { home: path.canonicalize().ok()?.parent()?.parent()?.into() })
    }

    fn owns(&self, path: &Path) -> bool {
        let Ok(path) = path.canonicalize() else { return false };
        // /usr holds other prefixes, such as /usr/local and OFED's /usr/mpi.
        let is_nested = self.home == Path::new("/usr")
            && ["/usr/local", "/usr/mpi"].iter().any(|other| path.starts_with(other));
        path.starts_with(&self.home) && !is_nested
    }
}

impl std::fmt::Display for Mpi {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "the MPI in {}", self.home.display())
    }
}

/// Returns the folders in a variable such as `CPATH`.
fn folders(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|folder| !folder.as_os_str().is_empty()).collect()
}

pub fn run(args: Args, output: &Output) -> Result<()> {
    let find = |program: &PathBuf| {
        let found =
            Some(program.clone()).filter(|path| path.is_file()).or_else(|| which::which(program).ok());
        found.ok_or_else(|| Error::usage(format!("cannot find the program {}", program.display())))
    };
    let program = args.program.as_ref().map(find).transpose()?;
    let scratch = tempfile::tempdir().cannot("create a folder in", std::env::temp_dir())?;
    let mpi = which::which("mpicc").ok().and_then(|mpicc| Mpi::of_program(&mpicc));
    let mut findings = Vec::new();
    let mut summary = None;
    match &mpi {
        None => findings.push(Finding {
            check: "wrapper",
            problem: "There is no mpicc on PATH, so no MPI is in use.".into(),
            fix: "Load an MPI's module, or source its bin/mpivars.sh.".into(),
        }),
        Some(mpi) => {
            findings.extend(tools::programs(mpi));
            findings.extend(tools::compilers(mpi, scratch.path())?);
            findings.extend(tools::variables(mpi));
            findings.extend(tools::pkg_config(mpi));
            findings.extend(libraries::missing(mpi));
            findings.extend(libraries::named(mpi));
            findings.extend(libraries::search_path(mpi));
            summary = program.map(|program| program::examine(mpi, &program, &mut findings));
            findings.extend(host::limits(mpi));
        }
    }
    findings.extend(host::settings());
    let checkpoint = CheckpointSupport::probe();
    match host::checkpoints(&checkpoint) {
        Some(finding) => findings.push(finding),
        None if std::io::stderr().is_terminal() => output::note(format_args!("{checkpoint}")),
        None => {}
    }

    let deprecated = mpi.as_ref().and_then(|mpi| crate::deprecation::notice_for(&mpi.home));
    if let Some(notice) = &deprecated {
        output::note(notice);
    }
    let report = Report { mpi: mpi.map(|mpi| mpi.home), findings, program: summary, deprecated, checkpoint };
    output.report(&report, || {
        let notes = report.program.iter().flat_map(|program| program.notes(std::io::stdout().is_terminal()));
        let findings = report.findings.iter();
        let findings =
            findings.map(|Finding { check, problem, fix }| format!("{check}: {problem}\n  fix: {fix}\n"));
        notes.map(|note| format!("note: {note}\n")).chain(findings).collect()
    })?;
    match (report.findings.len(), &report.mpi) {
        (0, Some(home)) if std::io::stderr().is_terminal() => {
            output::note(format_args!("All is well with {}.", home.display()))
        }
        (0, _) => {}
        (count, _) => return Err(Error::failed(format!("found {}", output::count(count, "problem")))),
    }
    Ok(())
}
