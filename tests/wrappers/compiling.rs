use std::fs;

use super::{assert_loads_from, assert_sums, project};
use crate::support::{Run, install, scratch};

#[test]
fn awkward_definitions_reach_the_program_directly_and_through_the_shown_line() {
    let (scratch, mpicc) = (scratch(), install().bin("mpicc"));
    scratch.write("a b.c", "#include <mpi.h>\n#include <stdio.h>\nint main(void) { puts(TEXT); }\n");
    let arguments = [r#"-DTEXT="a b 'c' \"d\" $HOME `id` \\""#, "a b.c", "-o"];
    scratch.command(&mpicc).args(arguments).arg("direct").succeeds();
    let line = scratch.command(&mpicc).arg("-show").args(arguments).arg("shown").succeeds().stdout;
    scratch.command("sh").args(["-c", &line]).succeeds();
    for program in ["direct", "shown"] {
        assert_eq!(scratch.command(scratch.join(program)).succeeds().stdout, "a b 'c' \"d\" $HOME `id` \\\n");
    }
}

#[test]
fn probes_link_nothing_and_give_a_version() {
    let (scratch, install) = (scratch(), install());
    let version = install.listed["version"].as_str().unwrap();
    for name in ["mpicc", "mpicxx", "mpifort"] {
        let probe = |option: &str| scratch.command(install.bin(name)).arg(option).succeeds();
        scratch.command(install.bin(name)).exits(1).says("no input files");
        probe("-v").says(&format!("{name} for Weft version {version}\n")).says("gcc version");
        assert!(probe("--showme:version").stdout.starts_with(&format!("Weft {version} ")));
        let compiler = probe("--showme:command").stdout;
        for option in ["--version", "-dumpversion"] {
            assert_eq!(probe(option).stdout, scratch.command(compiler.trim()).arg(option).succeeds().stdout);
        }
    }
    assert_eq!(fs::read_dir(scratch.path()).unwrap().count(), 0);
}

#[test]
fn clang_has_no_flag_to_warn_about_in_any_mode() {
    let scratch = scratch();
    scratch.write("compile.rsp", "-c");
    for mode in ["-c", "-E", "-S", "-M", "-MM", "-fsyntax-only", "@compile.rsp", "-MD"] {
        let mut mpicc = scratch.command(install().bin("mpicc"));
        let ran = mpicc.env("WEFT_CC", "clang").args(["-Werror", mode]).arg(project("sum.c")).succeeds();
        assert_eq!(ran.stderr, "");
    }
    assert_sums(&install().prefix, &scratch.join("a.out"));
}

#[test]
fn the_standard_abi_wrappers_build_for_their_own_library() {
    let (scratch, install) = (scratch(), install());
    for (wrapper, source) in [("mpicc_abi", "sum.c"), ("mpicxx_abi", "sum.cpp")] {
        scratch.command(install.bin(wrapper)).arg(project(source)).succeeds();
        let dynamic = scratch.command("readelf").args(["-d", "a.out"]).succeeds();
        assert!(!dynamic.says("[libmpi_abi.so.1]").stdout.contains("libmpi.so"), "{dynamic}");
        assert_loads_from(&install.prefix, &scratch.join("a.out"));
        assert_sums(&install.prefix, &scratch.join("a.out"));
    }
}

#[test]
fn a_fortran_compiler_that_cannot_read_the_modules_is_named_beside_the_one_that_can() {
    let (scratch, mpifort) = (scratch(), install().bin("mpifort"));
    let own = scratch.command(&mpifort).arg("-showme:command").succeeds().stdout;
    let mut with_flang = scratch.command(&mpifort);
    let ran = with_flang.env("WEFT_FC", "flang-new-19").arg("-c").arg(project("sum.f90")).exits(1);
    ran.says(&format!("built by {}, and this call used flang-new-19", own.trim()));
    assert!(!ran.stderr.contains("unknown argument"), "{ran}");
}
