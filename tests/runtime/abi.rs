//! Weft's two ABIs beside MPICH's.

use std::path::Path;
use std::process::Command;

use weft_api::Abi;
use weft_api::constants::constants;

use super::source;
use crate::support::{Run, Scratch, install, mpich, scratch};

pub fn mpich_wrapper(scratch: &Scratch, name: &str) -> Command {
    let mut command = scratch.command(mpich().join("bin").join(name));
    command.env("MPICH_CC", "gcc").arg("-Wl,--enable-new-dtags");
    command
}

#[test]
fn programs_built_by_mpich_run_unchanged_on_both_abis() {
    let scratch = scratch();
    for wrapper in ["mpicc", "mpicc_abi"] {
        mpich_wrapper(&scratch, wrapper).arg(source("tour.c")).succeeds();
        let mut command = install().mpiexec(3, scratch.join("a.out"));
        command.env("LD_BIND_NOW", "1").succeeds().says("passed on 3 ranks of Weft");
    }
}

#[test]
fn a_program_built_for_the_standard_abi_runs_on_mpich_too() {
    let scratch = scratch();
    let hello = "#include \"check.h\"\nint main(void) { int sum; start(MPI_THREAD_SINGLE);
        MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD); CHECK(sum == 1); return finish(); }";
    scratch
        .command(install().bin("mpicc_abi"))
        .arg("-I")
        .arg(source(""))
        .arg(scratch.write("sum.c", hello))
        .succeeds();
    install().mpiexec(2, scratch.join("a.out")).succeeds().says("passed on 2 ranks of Weft");
    let mut command = scratch.command(mpich().join("bin/mpiexec"));
    command
        .env("LD_LIBRARY_PATH", mpich().join("lib"))
        .env("HYDRA_IFACE", "lo")
        .env("FI_PROVIDER", "shm")
        .env("UCX_TLS", "self,sm");
    command.args(["-n", "2", "./a.out"]).succeeds().says("passed on 2 ranks of MPICH");
}

/// The values of `expressions` under the `mpi.h` in `include`.
pub fn evaluate(scratch: &Scratch, include: &Path, flags: &[&str], expressions: &[String]) -> String {
    let prints: String =
        expressions.iter().map(|it| format!("printf(\"%s %ld\\n\", {it:?}, (long)({it}));\n")).collect();
    let program = scratch.write(
        "values.c",
        format!("#include <mpi.h>\n#include <stddef.h>\n#include <stdio.h>\nint main(void) {{ {prints} }}"),
    );
    scratch.command("cc").arg("-I").arg(include).args(flags).arg(program).succeeds();
    scratch.command(scratch.join("a.out")).succeeds().stdout
}

#[test]
fn constants_layouts_and_prototypes_are_those_of_mpichs_headers() {
    let (scratch, theirs) = (scratch(), mpich().join("include"));
    for (abi, folder, flags) in
        [(Abi::Mpich, "include", &[][..]), (Abi::Standard, "include/mpi_abi", &["-DMPI_ABI"])]
    {
        let ours = install().prefix.join(folder);
        let numbers =
            constants(abi).into_iter().filter(|it| it.number().is_some() && !it.name.starts_with("MPIX_"));
        let sizes = ["Status", "Comm", "Request", "File", "Aint", "Count", "Offset"]
            .map(|name| format!("sizeof(MPI_{name})"));
        let fields = ["SOURCE", "TAG", "ERROR"].map(|field| format!("offsetof(MPI_Status, MPI_{field})"));
        let expressions: Vec<_> = numbers.map(|it| it.name.into()).chain(sizes).chain(fields).collect();
        assert!(expressions.len() > 250);
        assert_eq!(
            evaluate(&scratch, &ours, &[], &expressions),
            evaluate(&scratch, &theirs, flags, &expressions)
        );

        // The compiler refuses a second declaration that differs from the first.
        let header = std::fs::read_to_string(ours.join("mpi.h")).unwrap();
        let prototypes = header
            .lines()
            .filter_map(|line| line.split_once(" PMPI_")?.1.split_once('(').zip(line.split(' ').next()));
        let again: String =
            prototypes.map(|((name, rest), result)| format!("{result} (PMPI_{name})({rest}\n")).collect();
        assert!(again.lines().count() > 400);
        let both = scratch.write("both.c", format!("#include <mpi.h>\n{again}"));
        scratch
            .command("cc")
            .args(["-fsyntax-only", "-w", "-I"])
            .arg(&theirs)
            .args(flags)
            .arg(both)
            .succeeds();
    }
}

#[test]
fn a_second_mpi_in_the_process_is_named_in_either_link_order() {
    let scratch = scratch();
    let other = "int PMPI_Init(void) { return 0; } int MPI_Init_thread(void) { return 0; }";
    scratch
        .command("cc")
        .args(["-shared", "-fPIC", "-o", "libmpi_other.so"])
        .arg(scratch.write("other.c", other))
        .succeeds();
    let libraries = [install().prefix.join("lib/libmpi.so.12"), scratch.join("libmpi_other.so")];
    for order in [[0, 1], [1, 0]] {
        let mut link = scratch.command(install().bin("mpicc"));
        link.arg(source("tour.c")).arg("-Wl,--no-as-needed").args(order.map(|at| &libraries[at])).succeeds();
        install().mpiexec(1, scratch.join("a.out")).exits(1).says("libmpi.so.12").says("libmpi_other.so");
    }
}

#[test]
fn programs_that_need_debians_or_mvapichs_names_get_the_one_library() {
    let scratch = scratch();
    let config = "[compiler.gcc]\ncc = 'gcc'\n[stack.weft]\nfabrics = ['tcp']\nmvapich_names = true";
    scratch.write("weft.toml", config);
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let listed = scratch.weft(&["list", "--json", "--prefix", "root"]).succeeds().json();
    let prefix = scratch.join(listed[0]["prefix"].as_str().unwrap());

    let mut link = scratch.command(prefix.join("bin/mpicc"));
    link.arg(source("tour.c")).args(["-Wl,--no-as-needed", "-L."]);
    for name in ["libmpich.so.12", "libmpi.so.0"] {
        let soname = format!("-Wl,-soname,{name}");
        scratch.command("cc").args(["-shared", "-xc", "/dev/null", &soname, "-o", name]).succeeds();
        link.arg(format!("-l:{name}"));
    }
    link.succeeds();
    scratch.command(prefix.join("bin/mpiexec")).args(["-n", "2", "./a.out"]).succeeds().says("ranks of Weft");

    assert!(prefix.join("lib/libmpichfort.so.12").exists() && prefix.join("lib/libmpifort.so.0").exists());
    assert!(!install().mpiexec(1, scratch.join("a.out")).run().says("libmpi.so.0").status.success());
}
