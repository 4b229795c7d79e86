//! Fortran programs, built with a variant's `mpifort`.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::binaries::fortran::debian_mpich;
use crate::support::{Install, Run, checkout, install, scratch};

pub const FACES: [&str; 3] = ["-DMPIF_H", "-DUSE_MPI", "-DUSE_MPI_F08"];

// The programs that every face can compile, and their ranks.
pub const ARGUMENTS: (&str, usize) = ("arguments.F90", 2);
pub const CALLBACKS: (&str, usize) = ("callbacks.F90", 2);
pub const FILES: (&str, usize) = ("files.F90", 2);
pub const WINDOWS: (&str, usize) = ("windows.F90", 2);
pub const ALLTOALLW: (&str, usize) = ("in_place_alltoallw.F90", 3);

pub fn source(name: &str) -> PathBuf {
    checkout("tests/fortran").join(name)
}

#[track_caller]
fn passes(install: &Install, name: &str, ranks: usize, flags: &[&str]) {
    let scratch = scratch();
    let program = install.compile(&scratch, &source(name), flags);
    install.mpiexec(ranks, program).succeeds().says("passed");
}

fn every_face_passes(install: &Install, (name, ranks): (&str, usize)) {
    for face in FACES {
        passes(install, name, ranks, &[face]);
    }
}

#[test]
fn sentinels_strings_and_indices_are_converted() {
    every_face_passes(install(), ARGUMENTS);
}

#[test]
fn callbacks_are_called_in_fortrans_way() {
    every_face_passes(install(), CALLBACKS);
}

#[test]
fn files_have_handles_handlers_and_representations() {
    every_face_passes(install(), FILES);
}

#[test]
fn windows_have_addresses_attributes_and_handlers() {
    every_face_passes(install(), WINDOWS);
}

#[test]
fn alltoallw_in_place_reads_no_send_arguments() {
    every_face_passes(install(), ALLTOALLW);
}

#[test]
fn fixed_form_programs_of_the_first_standard_run() {
    passes(install(), "fixed_form.f", 1, &[]);
    passes(install(), "fixed_form.f", 1, &["-ffixed-line-length-132"]);
}

#[test]
fn array_sections_work_in_every_kind_of_call() {
    passes(install(), "sections.F90", 2, &["-DUSE_MPI_F08", "-O2"]);
}

#[test]
fn components_and_pointers_to_them_get_their_data() {
    passes(install(), "components.F90", 1, &["-DUSE_MPI", "-O2"]);
    passes(install(), "components.F90", 1, &["-DUSE_MPI_F08"]);
}

#[test]
fn an_older_gfortran_that_reads_the_modules_gets_its_data_too() {
    let scratch = scratch();
    let mut compile = scratch.command(install().bin("mpifort"));
    compile.env("WEFT_FC", "gfortran-11").arg("-DUSE_MPI").arg(source("components.F90")).succeeds();
    install().mpiexec(1, scratch.join("a.out")).succeeds().says("passed");
}

#[test]
fn an_optimised_program_sees_what_arrives_after_the_call() {
    for face in FACES {
        passes(install(), "optimised.F90", 1, &[face, "-O2"]);
    }
}

#[test]
fn logicals_of_compilers_that_write_minus_one_are_understood() {
    passes(install(), "logicals.f90", 2, &[]);
}

#[test]
fn special_values_are_known_in_every_plugin() {
    let scratch = scratch();
    fs::write(scratch.join("exports"), "{ global: run; local: *; };").unwrap();
    let (gold, hide) = ("-fuse-ld=gold", "-Wl,--version-script=exports");
    // Unlike GNU ld, gold gives each plugin its own copy of the common blocks.
    let builds: [&[&str]; 7] = [
        &["-DUSE_MPI_F08", gold],
        &["-DMPIF_H", gold],
        &["-DUSE_MPI", hide, "-s"],
        &["-DUSE_MPI_F08", gold, hide],
        &["-DMPIF_H", gold, "-Wl,-Bsymbolic", "-fno-underscoring", "-s"],
        &["-DUSE_MPI_F08", "-fno-underscoring"],
        &["-DUSE_MPI", "-fsecond-underscore"],
    ];
    let mut plugins = Vec::new();
    for (index, flags) in builds.iter().enumerate() {
        plugins.push(format!("./plugin{index}.so"));
        let mut compiler = scratch.command(install().bin("mpifort"));
        compiler
            .args(["-shared", "-fPIC", "-o", &plugins[index]])
            .args(*flags)
            .arg(source("plugin.F90"))
            .succeeds();
    }
    let host = install().compile(&scratch, &source("host.c"), &["-ldl"]);
    install().mpiexec(2, host).args(plugins).current_dir(scratch.path()).succeeds().says("passed");
}

#[test]
fn the_wrapper_leaves_the_programs_own_calls_checked() {
    let scratch = scratch();
    for face in ["include 'mpif.h'", "use mpi", "use mpi_f08"] {
        let slip = format!("subroutine halve(x)\nreal :: x\nend\nprogram slip\n{face}\ncall halve(8)\nend\n");
        let slip = scratch.write("slip.f90", slip);
        let check = |flags: &[&str]| {
            scratch.command(install().bin("mpifort")).arg("-fsyntax-only").args(flags).arg(&slip).run()
        };
        assert!(!check(&[]).says("Type mismatch").status.success());
        assert!(check(&["-fallow-argument-mismatch"]).status.success());
    }
}

#[test]
fn calls_through_the_header_may_differ_in_any_form() {
    let scratch = scratch();
    let calls = "      include 'mpif.h'
      integer a(2), e, s(mpi_status_size, 2)
      real x
      call mpi_send(a, 2, mpi_integer, 0, 0, mpi_comm_self, e)
      call mpi_send(x, 1, mpi_real, 0, 0, mpi_comm_self, e)
      call mpi_bcast('text', 4, mpi_character, 0, mpi_comm_self, e)
      call mpi_bcast(x, 1, mpi_real, 0, mpi_comm_self, e)
      call mpi_waitall(1, a(1), s(1, 2), e)
      call mpi_waitall(2, a, mpi_statuses_ignore, e)
";
    let check = |name: &str, more: &str, compiler: &mut Command| {
        let (start, rest) = calls.split_once("      call").unwrap();
        let file = scratch.write(name, format!("{start}{more}      call{rest}      end\n"));
        compiler.arg("-fsyntax-only").arg(file).succeeds().stderr
    };
    // Build systems call the compiler itself.
    let include = format!("-I{}", install().prefix.join("include").display());
    for (name, compiler, flag) in [
        ("fixed.f", "gfortran", "-Wall"),
        ("fixed.f", "gfortran-11", "-ffixed-line-length-132"),
        ("free.f90", "gfortran", "-std=f95"),
        ("fixed.f", "flang-new-19", "-O0"),
    ] {
        let said = check(name, "", scratch.command(compiler).args([&include, flag]));
        assert_eq!(said, "", "{compiler} {flag}");
    }
    check("declares.f", "      external mpi_send\n", scratch.command(install().bin("mpifort")).arg(&include));
}

#[test]
fn programs_build_that_the_headers_interfaces_refuse_or_do_not_reach() {
    let scratch = scratch();
    let calls =
        "call mpi_bcast(i, 1, mpi_integer, 0, 0, ie)\ncall mpi_bcast(x, 1, mpi_real, 0, 0, ie)\nend\n";
    scratch.write("parallel.f90", "module parallel\ninclude 'mpif.h'\nend\n");
    scratch.command(install().bin("mpifort")).args(["-c", "parallel.f90"]).succeeds();
    for start in [
        "program mpi_test\ninclude 'mpif.h'",
        "include 'mpif.h'\ndouble precision mpi_wait",
        "use parallel, only: mpi_integer, mpi_real",
        "use mpi, only: mpi_integer, mpi_real",
    ] {
        let file = scratch.write("old.f90", format!("{start}\n{calls}"));
        scratch.command(install().bin("mpifort")).arg("-fsyntax-only").arg(file).succeeds();
    }
}

#[test]
fn c_sees_fortrans_calls_attributes_and_sentinels() {
    passes(install(), "mixed.f90", 1, &[source("mixed.c").to_str().unwrap()]);
}

#[test]
fn a_profiler_in_fortran_replaces_routines_of_every_face() {
    passes(install(), "profiler.f90", 1, &[]);
}

#[test]
fn the_modules_need_no_flags_and_catch_wrong_arguments() {
    let scratch = scratch();
    let check = |file: &Path, face: &str| {
        let mut compiler = scratch.command("gfortran");
        compiler.args(["-fsyntax-only", "-I"]).arg(install().prefix.join("include")).arg(face).arg(file).run()
    };
    let wrong = "#include \"face.h\"\nuse face\ncall MPI_Barrier(1.5, ierror)\nend\n";
    let wrong = scratch.write("wrong.F90", wrong);
    fs::copy(source("face.h"), scratch.join("face.h")).unwrap();
    for face in ["-DUSE_MPI", "-DUSE_MPI_F08"] {
        let ran = check(&source(ARGUMENTS.0), face);
        assert!(ran.status.success() && ran.stderr.is_empty(), "{ran}");
        assert!(!check(&wrong, face).says("MPI_Barrier").status.success());
    }
}

#[test]
fn other_compilers_get_their_own_modules_and_flags() {
    let scratch = scratch();
    let compilers = "[compiler.flang]\ncc = 'clang-19'\nfc = 'flang-new-19'\n\
                     [compiler.gcc11]\ncc = 'gcc-11'\nfc = 'gfortran-11'\n";
    let stack = "[stack.weft]\ncuda = ['none']\nfabrics = ['tcp']\n";
    scratch
        .write("weft.toml", format!("[distribution]\nname = 'two'\nversion = '1.0.0'\n{compilers}{stack}"));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let variants = scratch.weft(&["list", "--json", "--prefix", "root"]).succeeds().json();
    assert_eq!(variants.as_array().unwrap().len(), 2);
    for listed in variants.as_array().unwrap() {
        let prefix = listed["prefix"].as_str().unwrap().into();
        let variant = Install { root: scratch.join("root"), prefix, listed: listed.clone() };
        assert_eq!(listed["remarks"], serde_json::json!([]));
        passes(&variant, "components.F90", 1, &["-DUSE_MPI"]);
        for program in [ARGUMENTS, CALLBACKS] {
            every_face_passes(&variant, program);
        }
        passes(&variant, "sections.F90", 2, &["-DUSE_MPI_F08"]);
        passes(&variant, "fixed_form.f", 1, &[]);
        crate::runtime::abort::fortran_keeps_its_output_with(&variant);
    }
}

#[test]
fn a_module_of_another_compiler_is_reported_with_both_names() {
    let scratch = scratch();
    let program = scratch.write("program.f90", "use mpi\nend\n");
    let ran = scratch.command(install().bin("mpifort")).env("WEFT_FC", "flang-new-19").arg(program).exits(1);
    ran.says("flang-new-19").says("gfortran");
}

#[test]
fn constants_have_their_values_in_mpich() {
    let read = |include: &Path| -> BTreeMap<String, i64> {
        let header = fs::read_to_string(include.join("mpif.h")).unwrap();
        let definitions =
            header.lines().filter_map(|line| line.trim().strip_prefix("PARAMETER (")?.split_once('='));
        let value = |text: &str| match text.strip_suffix("-1") {
            Some(size) if !size.is_empty() => size.parse::<i64>().ok().map(|size| size - 1),
            _ => text.parse().ok(),
        };
        definitions
            .filter_map(|(name, text)| Some((name.into(), value(text.trim_end_matches(')'))?)))
            .collect()
    };
    let (ours, mut theirs) = (read(&install().prefix.join("include")), read(&debian_mpich().includes[0]));
    theirs.retain(|name, _| name.starts_with("MPI_") && !name.ends_with("_VERSION"));
    assert!(theirs.len() > 200);
    theirs.retain(|name, value| ours.get(name) != Some(value));
    assert_eq!(theirs, BTreeMap::new());
}
