//! The API table against the standard, the libraries and the docs.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use weft_api::kit::Library;
use weft_api::table::procedures;

use super::source;
use crate::support::{Run, cached, checkout, clean, install, mpich, scratch};

#[test]
fn the_table_agrees_with_the_mpi_forums_description() {
    let folder = cached("pympistandard-0.2.0", |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).succeeds();
        let mut pip = Command::new(folder.join("bin/pip"));
        pip.args(["install", "--no-deps", "pympistandard==0.2.0", "--target"]).arg(folder).succeeds();
    });
    let standard: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.join("pympistandard/data/apis.json")).unwrap()).unwrap();
    for procedure in procedures().iter().filter(|procedure| !procedure.removed && !procedure.extension) {
        // The standard ABI has `_c` names for two procedures whose counts were always large.
        let name = procedure.name.trim_end_matches("_c").to_lowercase();
        let described = standard[format!("mpi_{name}")]["parameters"].as_array();
        let described = described.unwrap_or_else(|| panic!("the standard has no MPI_{}", procedure.name));
        let names = described
            .iter()
            .map(|it| it["name"].as_str().unwrap())
            .filter(|name| !["ierror", "varargs"].contains(name));
        let ours: Vec<_> = procedure.parameters.iter().map(|parameter| parameter.name).collect();
        assert_eq!(ours, names.collect::<Vec<_>>(), "MPI_{}", procedure.name);
        let widens = described.iter().any(|it| it["kind"].as_str().unwrap().starts_with("POLY"));
        assert_eq!(procedure.has_large_form(), widens, "MPI_{}", procedure.name);
    }
}

fn exported(prefix: &Path, library: Library) -> BTreeSet<String> {
    let file = prefix.join("lib").join(library.soname());
    let listed = clean("nm").args(["--dynamic", "--defined-only", "--just-symbols"]).arg(file).succeeds();
    listed.stdout.lines().map(String::from).collect()
}

#[test]
fn each_library_exports_its_list_and_nothing_else() {
    for library in [Library::Mpi, Library::MpiAbi, Library::OpenMpi] {
        assert_eq!(exported(&install().prefix, library), library.exports().into_iter().collect());
    }
}

#[test]
fn each_library_has_every_procedure_that_mpich_has() {
    // MPICH's library for the standard ABI also has calls that MPI 3.0 removed, which that ABI lacks.
    let twins = |library| exported(&mpich(), library).into_iter().filter(|name| name.starts_with("PMPI_"));
    let procedures = exported(&mpich(), Library::Mpi)
        .into_iter()
        .filter(|name| name.starts_with("MPI_") || name.contains("MPIX_"));
    let wanted: [BTreeSet<_>; 2] =
        [twins(Library::Mpi).chain(procedures).collect(), twins(Library::MpiAbi).collect()];
    for (library, wanted) in [Library::Mpi, Library::MpiAbi].into_iter().zip(wanted) {
        let ours = exported(&install().prefix, library);
        assert!(
            wanted.len() > 600 && wanted.is_subset(&ours),
            "{:?}",
            wanted.difference(&ours).collect::<Vec<_>>()
        );
    }
    let standard = exported(&install().prefix, Library::MpiAbi);
    assert_eq!(standard.iter().filter(|name| name.starts_with("MPI_")).count(), 664);
}

#[test]
fn a_profiler_sees_the_programs_calls_and_not_the_runtimes_own() {
    let scratch = scratch();
    let profiler = "#include <mpi.h>\n#include <stdio.h>\n
        int MPI_Barrier(MPI_Comm comm) { puts(\"a barrier\"); return PMPI_Barrier(comm); }";
    let profiler = scratch.write("profiler.c", profiler);
    let program = install().compile(&scratch, &source("errors.c"), &[profiler.to_str().unwrap()]);
    assert_eq!(install().mpiexec(1, program).succeeds().stdout.matches("a barrier").count(), 3);
}

#[test]
fn the_generated_pages_are_current() {
    for (page, text) in [("procedures", weft_api::procedures_page()), ("settings", weft_settings::page())] {
        assert!(fs::read_to_string(checkout(&format!("docs/{page}.md"))).unwrap() == text, "run `make docs`");
    }
}
