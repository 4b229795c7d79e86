//! Which MPI would run a program under the loaded `mpiexec`, and why. The program is read, never run.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use serde::Serialize;
use weft_api::Abi;
use weft_api::kit::is_absent;
use weft_loading::choice::{Choice, Lack, Own, Reason};
use weft_loading::environment::{Variables, with_variant_first};
use weft_loading::program::{Program, holds_open_mpi, loader, plan};
use weft_loading::tree::{Source, Tree, View, mpi_name};
use weft_loading::variant::{Variant, is_core};
use weft_loading::{STAY, files, notice, text};

use super::{Finding, Mpi, linkage};

/// Which MPI would run a program, and why.
#[derive(Serialize)]
pub(super) struct Summary {
    path: PathBuf,
    /// The MPI library that it would load.
    library: Option<String>,
    /// A sentence that says which MPI runs it.
    why: String,
    /// What it binds and the variant only pretends to have.
    absent_extensions: BTreeSet<String>,
    /// Whether `why` says what the user would expect, or what a finding says too.
    #[serde(skip)]
    is_expected: bool,
}

impl Summary {
    /// What is worth knowing, though no problem. Only with `all` does it include the expected.
    pub(super) fn notes(&self, all: bool) -> Vec<String> {
        let mut notes = Vec::from_iter((all || !self.is_expected).then(|| self.why.clone()));
        if !self.absent_extensions.is_empty() {
            let names = Vec::from_iter(self.absent_extensions.iter().map(String::as_str)).join(", ");
            notes.push(format!(
                "{} binds extensions that Weft does not have: {names}. It loads, but a call to one fails with \
                 MPI_ERR_UNSUPPORTED_OPERATION; if it makes one, {STAY} leaves it on its own MPI.",
                self.path.display()
            ));
        }
        notes
    }
}

/// Reads the program at `path`, and adds its problems to `findings`.
pub(super) fn examine(mpi: &Mpi, path: &Path, findings: &mut Vec<Finding>) -> Summary {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let file = path.as_os_str().as_bytes();
    let name = path.display();
    let plain = |why: String| Summary {
        path: path.clone(),
        library: None,
        why,
        absent_extensions: BTreeSet::new(),
        is_expected: false,
    };
    let program = Program::at(file, b"");
    match &program {
        Program::Other(reason) => {
            return plain(format!("{name} is not examined, and mpiexec leaves it alone: {reason}."));
        }
        Program::Dynamic(object) | Program::Static(object) if object.path() != file => {
            let interpreter = text(object.path());
            return plain(format!(
                "{name} is a script for {interpreter}; examine the program or extension that it runs."
            ));
        }
        Program::Dynamic(object) | Program::Static(object)
            if holds_open_mpi(object) && object.is_program() =>
        {
            findings.push(Finding {
                check: "program",
                problem: format!(
                    "{name} has Open MPI linked into it, so only Open MPI's mpiexec makes it one job."
                ),
                fix: "Start it with that, or link it to a shared MPI library.".into(),
            });
            return Summary {
                is_expected: true,
                ..plain(format!("{name} runs on the Open MPI that is linked into it."))
            };
        }
        Program::Static(_) => {
            return plain(format!("{name} is static, so it runs on whatever MPI was linked into it."));
        }
        Program::Dynamic(_) => {}
    }

    let environment =
        BTreeMap::from_iter(std::env::vars_os().map(|(name, value)| (name.into_vec(), value.into_vec())));
    let mut variables = Variables::read(|name| environment.get(name).map(Vec::as_slice));
    let variant = Variant { libraries: mpi.home.join("lib").into_os_string().into_vec() };
    let as_launched = with_variant_first(&variant, variables.library_path);
    let choice = files::is_readable(&variant.hooks()).then(|| {
        variables.library_path = &as_launched;
        plan(&variant, &program, &variables, b"").choice
    });
    let view = match &choice {
        Some(Choice::Own(..)) => View::Without(&variant),
        Some(Choice::Variant { stubs, .. }) if !stubs.is_empty() => View::With(&variant),
        _ => View::AsIs,
    };
    let tree = loader(&variables, b"").tree(file, view, true);
    let library =
        tree.mpi().find(|member| is_core(&member.object)).map(|core| text(core.object.path()).into_owned());

    let mut summary = Summary { library: library.clone(), is_expected: true, ..plain(String::new()) };
    summary.why = match (&choice, library) {
        (Some(Choice::Own(own, reason)), _) => {
            findings.push(left_on_its_own(mpi, &path, own, reason));
            format!("{name} runs on its own MPI, {}, because {}.", text(&own.path), notice::because(reason))
        }
        (Some(Choice::Variant { replaced: Some(own), .. }), _) if !own.is_weft => {
            summary.is_expected = false;
            let source = through(own.source);
            let own = text(&own.path);
            format!(
                "Under mpiexec, {name} runs on {mpi}, and not on {own}, which it finds {source}. {STAY} leaves it there."
            )
        }
        (_, Some(library)) => format!("{name} runs on {library}."),
        (_, None) => format!("{name} loads no MPI library, though it may open one later."),
    };
    match &choice {
        None => findings.extend(on_another(mpi, &path, &tree)),
        Some(Choice::Variant { lacks, .. }) => {
            summary.absent_extensions = absent_extensions(&tree);
            findings.extend(mixed(&path, lacks));
        }
        Some(_) => {}
    }
    findings.extend(linkage::check(mpi, &tree));
    summary
}

fn through(source: Source) -> &'static str {
    match source {
        Source::Rpath => "through DT_RPATH",
        Source::Runpath => "through DT_RUNPATH",
        Source::LibraryPath => "through LD_LIBRARY_PATH",
        Source::Preload => "through LD_PRELOAD",
        Source::System => "in the system's folders",
        Source::Path | Source::Variant => "by its path",
    }
}

fn left_on_its_own(mpi: &Mpi, program: &Path, own: &Own, reason: &Reason) -> Finding {
    let because = match reason {
        Reason::Lacks(lacks) => format!("it needs {}", notice::needs(lacks, usize::MAX)),
        _ => notice::because(reason),
    };
    let program = program.display();
    let path = text(&own.path);
    let mut problem = format!(
        "{program} was linked to another MPI: it would load {path}, and not {mpi}, because {because}."
    );
    let mut fix = format!("To run it on this MPI, {}.", notice::fix(own, reason));
    if own.is_open_mpi {
        problem += " Under this mpiexec each rank would be a world of one.";
        fix += " Otherwise unload this module, and start it with Open MPI's mpiexec.";
    }
    Finding { check: "program", problem, fix }
}

/// Reports a program that has no whole MPI of its own to stay on. What is missing outright has findings of its own.
fn mixed(program: &Path, lacks: &[Lack]) -> Option<Finding> {
    lacks.iter().any(|lack| !matches!(lack, Lack::Symbol(_))).then(|| Finding {
        check: "program",
        problem: format!(
            "{} needs {}, and has no whole MPI of its own.",
            program.display(),
            notice::needs(lacks, usize::MAX)
        ),
        fix: "Build it and its libraries with one MPI.".into(),
    })
}

/// Reports the first MPI library that the program would not get from `mpi`, whose launcher leaves all to the loader.
fn on_another(mpi: &Mpi, program: &Path, tree: &Tree) -> Option<Finding> {
    let mut libraries = tree.mpi().map(|member| (member, PathBuf::from(&*text(member.object.path()))));
    let (member, found) = libraries.find(|(_, found)| !mpi.owns(found))?;
    let program = program.display();
    let library = found.display();
    let (problem, fix) = match member.source {
        Source::LibraryPath => (
            format!("{program} would load {library} through LD_LIBRARY_PATH, and not {mpi}."),
            format!("Take {} off LD_LIBRARY_PATH.", found.parent()?.display()),
        ),
        _ => (
            format!("{program} was linked to another MPI: it would load {library}, and not {mpi}."),
            "Build it again with this mpicc, or load the MPI that it was built with.".into(),
        ),
    };
    Some(Finding { check: "program", problem, fix })
}

fn absent_extensions(tree: &Tree) -> BTreeSet<String> {
    let abi = match tree.mpi().find(|member| is_core(&member.object)).and_then(|core| core.object.soname()) {
        Some(b"libmpi.so.40") => Abi::OpenMpi,
        Some(b"libmpi_abi.so.1") => Abi::Standard,
        _ => Abi::Mpich,
    };
    let users = tree.members.iter().filter(|member| mpi_name(member).is_none());
    let imports = users.flat_map(|member| member.object.imports()).map(text);
    imports
        .filter(|name| name.to_lowercase().contains("mpi") && is_absent(abi, name))
        .map(Into::into)
        .collect()
}
