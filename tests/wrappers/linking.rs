use super::{assert_loads_from, assert_sums, project};
use crate::support::{Run, install, scratch};

#[test]
fn another_libmpi_in_a_dependencys_folder_is_not_linked() {
    let (scratch, install) = (scratch(), install());
    scratch.write("dependency/foo.c", "int foo;");
    for library in ["dependency/libfoo.so", "dependency/libmpi.so"] {
        scratch.command("cc").args(["-shared", "dependency/foo.c", "-o", library]).succeeds();
    }
    scratch.write("dependency/mpi.h", "#error another MPI's header");
    let mut mpicc = scratch.command(install.bin("mpicc"));
    mpicc.env("LIBRARY_PATH", "dependency").env("CPATH", "dependency");
    mpicc.arg(project("sum.c")).args(["-Wl,--as-needed", "-lfoo"]).succeeds();
    assert_loads_from(&install.prefix, &scratch.join("a.out"));
    assert_sums(&install.prefix, &scratch.join("a.out"));
}

#[test]
fn the_users_choice_of_library_path_beats_the_policy() {
    let (scratch, install) = (scratch(), install());
    scratch.command(install.bin("mpicc")).arg("-c").arg(project("sum.c")).succeeds();
    let cases: [(&str, &[&str], &[&str]); 7] = [
        ("", &[], &["(RUNPATH)"]),
        ("", &["-Wl,--disable-new-dtags"], &["(RPATH)"]),
        ("", &["-Xlinker", "--disable-new-dtags"], &["(RPATH)"]),
        ("rpath", &[], &["(RPATH)"]),
        ("rpath", &["-Wl,--enable-new-dtags"], &["(RUNPATH)"]),
        ("none", &[], &[]),
        ("", &["-norpath"], &[]),
    ];
    for (policy, flags, expected) in cases {
        scratch.command(install.bin("mpicc")).env("WEFT_RPATH", policy).arg("sum.o").args(flags).succeeds();
        let dynamic = scratch.command("readelf").args(["-d", "a.out"]).succeeds().stdout;
        let tags: Vec<_> = dynamic.split_whitespace().filter(|word| word.ends_with("PATH)")).collect();
        assert_eq!(tags, expected, "{policy} {flags:?}");
    }
    assert_sums(&install.prefix, &scratch.join("a.out"));
}

#[test]
fn static_programs_link_and_run() {
    let (scratch, install) = (scratch(), install());
    let through_pkg_config = "cc -static \"$1\" $(pkg-config --static --cflags --libs mpi-c)";
    let lines = [
        ("mpicc -static \"$1\"", "sum.c"),
        ("mpicc_abi -static-pie \"$1\"", "sum.c"),
        ("mpif90 -static \"$1\"", "sum.f90"),
        (through_pkg_config, "sum.c"),
        ("gfortran -static \"$1\" $(pkg-config --static --cflags --libs mpi-fort)", "sum.f90"),
    ];
    for (line, source) in lines {
        let mut shell = super::build_systems::with_wrappers(scratch.command("sh"), &install.prefix);
        shell.env("PKG_CONFIG_PATH", install.prefix.join("lib/pkgconfig"));
        shell.args(["-c", line, "sh"]).arg(project(source)).succeeds();
        let dynamic = scratch.command("readelf").args(["-d", "a.out"]).succeeds();
        assert!(!dynamic.stdout.contains("NEEDED"), "{line}: {dynamic}");
        assert_sums(&install.prefix, &scratch.join("a.out"));
    }
}
