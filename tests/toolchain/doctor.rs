use super::*;
use crate::support::{Ran, Tool, WEFT, install, mpich, scratch};

/// `weft doctor ARGUMENTS` with the default variant loaded, after `damage`.
fn doctor(scratch: &Scratch, damage: &str, arguments: &str) -> Command {
    let script = format!("module load gcc12 weft\n{damage}\nexec \"$WEFT\" doctor {arguments}");
    let mut command = Tool::Lmod.shell("bash", scratch, &install().root, &script);
    command.env("WEFT", WEFT).env("MPICH", mpich());
    command
}

#[track_caller]
fn assert_finds(ran: &Ran, checks: &[&str], cause: &str) {
    let report = ran.json();
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(column(findings, "check"), checks, "{ran}");
    assert!(column(findings, "problem")[0].contains(cause), "{ran}");
    assert!(column(findings, "fix").iter().all(|fix| !fix.is_empty()));
}

const BUILD_HELLO: &str = r#"mpicc "$MPI_HOME/share/examples/hello.c""#;

#[test]
fn a_sound_set_up_gets_no_report() {
    let ran = doctor(&scratch(), BUILD_HELLO, "a.out").succeeds();
    assert_eq!(ran.stdout + &ran.stderr, "");
}

#[test]
fn each_piece_of_another_mpi_is_named() {
    let (scratch, other) = (scratch(), mpich().display().to_string());
    scratch.write("old/mpi-c.pc", "");
    for (damage, check, cause) in [
        ("mkdir first; ln -s $MPICH/bin/mpiexec first; PATH=$PWD/first:$PATH", "launcher", "first/mpiexec"),
        ("LD_LIBRARY_PATH=$MPICH/lib:$LD_LIBRARY_PATH", "LD_LIBRARY_PATH", &*other),
        ("LD_LIBRARY_PATH=/opt/openmpi-1.2/lib:$LD_LIBRARY_PATH", "LD_LIBRARY_PATH", "no longer exists"),
        ("MPI_HOME=$MPICH", "MPI_HOME", &other),
        ("export CPATH=$MPICH/include", "header", &other),
        ("PKG_CONFIG_PATH=$PWD/old:$PKG_CONFIG_PATH", "pkg-config", "old/mpi-c.pc"),
        ("export WEFT_CC=gcc-99", "compiler", "gcc-99"),
        ("export WEFT_FC=flang-new-19", "fortran", "flang-new-19 cannot read"),
        ("export WEFT_REPORT=all", "setting", "WEFT_REPORT"),
        ("module unload weft; PATH=/nowhere", "wrapper", "no mpicc"),
    ] {
        assert_finds(&doctor(&scratch, damage, "--json").exits(1), &[check], cause);
    }
}

#[test]
fn a_program_that_would_load_another_mpi_is_named() {
    let scratch = scratch();
    let pinned = r#"gcc "$MPI_HOME/share/examples/hello.c" -I$MPICH/include -L$MPICH/lib -lmpi -Wl,-rpath,$MPICH/lib,--disable-new-dtags"#;
    doctor(&scratch, pinned, "a.out").succeeds().says("Under mpiexec").says("through DT_RPATH");
    let left = doctor(&scratch, "export WEFT_PROGRAM_MPI=own", "--json a.out").exits(1);
    assert_finds(&left, &["program"], "linked to another MPI");
    // An MPI that is not Weft leaves all to the loader.
    let under_mpich = format!("WEFT_RPATH=rpath {BUILD_HELLO}; module unload weft; PATH=$MPICH/bin:$PATH");
    assert_finds(
        &doctor(&scratch, &under_mpich, "--json a.out").exits(1),
        &["program"],
        "linked to another MPI",
    );
    let other_abi = "gcc -shared -xc /dev/null -o libmpi.so -Wl,-soname,libmpi.so.20\n\
                     echo 'int main() {}' | gcc -xc - -Wl,--no-as-needed -L. -lmpi";
    assert_finds(&doctor(&scratch, other_abi, "--json ./a.out").exits(1), &["program"], "libmpi.so.20");
    let stale = format!("{BUILD_HELLO}; LD_LIBRARY_PATH=$MPICH/lib");
    doctor(&scratch, &stale, "a.out").exits(1).says("through LD_LIBRARY_PATH").says("fix: Take");
}

#[test]
fn a_variants_missing_compiler_and_library_are_named() {
    let scratch = scratch();
    let compiler = scratch.script("vendor/cc", "exec gcc \"$@\"");
    let root = build(&scratch, &format!("[compiler.vendor]\ncc = 'vendor/cc'\n{WEFT_TCP}"));
    std::fs::remove_file(&compiler).unwrap();
    let mut doctor =
        Tool::Lmod.shell("bash", &scratch, &root, "module load vendor weft; \"$WEFT\" doctor --json");
    assert_finds(&doctor.env("WEFT", WEFT).exits(1), &["compiler"], compiler.to_str().unwrap());
    std::fs::remove_file(root.join(format!("weft/{VERSION}/vendor-nocuda-tcp/lib/libmpi.so.12"))).unwrap();
    doctor.exits(1).says("lib/libmpi.so.12 is missing");
}

#[test]
fn a_low_memory_lock_limit_matters_only_to_rdma() {
    let scratch = scratch();
    doctor(&scratch, "ulimit -l 64", "").succeeds();
    doctor(&scratch, "ulimit -l 64; export WEFT_TRANSPORTS=verbs", "")
        .exits(1)
        .says("64 KiB")
        .says("ulimit -l");
}
