//! What is built on this host runs on the oldest glibc that Weft serves.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use weft::elf::{Linkage, OLDEST_GLIBC as OLDEST};

use crate::support::{Run, Scratch, WEFT, cached, checkout, clean, install, scratch};

fn linkage(file: &Path) -> Linkage {
    let mut linkage = Linkage::default();
    // Scripts need no glibc.
    let _ = linkage.read(&std::fs::read(file).unwrap());
    linkage
}

#[test]
fn no_installed_file_needs_a_later_glibc() {
    let variants = install().prefix.parent().unwrap();
    let entries = walkdir::WalkDir::new(variants).into_iter().map(Result::unwrap);
    let files = entries.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path);
    for file in files.chain([WEFT.into()]) {
        assert!(linkage(&file).glibc() <= Some(OLDEST.parse().unwrap()), "{}", file.display());
    }
    // An old loader looks for a symbol only in the library that it was linked from.
    for file in [&install().prefix.join("lib/libmpi.so.12"), Path::new(WEFT)] {
        let needs = linkage(file).needs;
        assert!(!needs["libpthread.so.0"].is_empty() && !needs["libdl.so.2"].is_empty(), "{needs:?}");
    }
}

#[test]
fn flags_that_need_the_hosts_glibc_still_build_and_are_remarked_on() {
    let scratch = scratch();
    let config = "[compiler.gcc]\ncc = 'gcc'\ncflags = ['-static-libgcc']\n[stack.weft]\nfabrics = ['tcp']";
    scratch.write("weft.toml", config);
    scratch.weft(&["build", "--prefix", "root"]).succeeds().says(&format!("rather than {OLDEST}"));
}

#[test]
fn make_names_what_to_install_on_other_systems() {
    let scratch = scratch();
    scratch.script("bin/rpm", "case $4 in gcc | binutils | cmake) ;; *) exit 1 ;; esac");
    for (release, advice) in [
        ("ID=rocky\nID_LIKE='rhel centos fedora'", "dnf install gcc-c++ gcc-gfortran glibc-static Lmod"),
        ("ID=sles\nID_LIKE=suse", "zypper install gcc-c++ gcc-fortran glibc-devel-static lua-lmod"),
        ("ID=arch", "libc.a, and what Debian calls: gcc g++"),
    ] {
        scratch.write("os-release", release);
        let played = r#"mount --bind os-release /etc/os-release && PATH=$PWD/bin:$PATH "$0" build"#;
        let mut command = scratch.command("unshare");
        command.args(["--map-root-user", "--mount", "sh", "-c", played]);
        command.arg(checkout(".ci/install-packages")).succeeds().says(advice);
    }
}

/// GCC, a shell and the core utilities, on conda-forge's copy of that glibc.
fn old_system() -> PathBuf {
    let folder = cached(&format!("glibc-{OLDEST}"), |folder| {
        let mut command = Command::new("micromamba");
        command.args(["create", "-qy", "-c", "conda-forge", "-p"]).arg(folder.join("env"));
        command.arg(format!("sysroot_linux-64={OLDEST}"));
        command.args(["gcc=12", "gxx=12", "gfortran=12", "bash", "coreutils"]);
        let ran = command.run_within(Duration::from_secs(900));
        assert!(ran.status.success(), "{ran}");
    });
    folder.join("env")
}

fn there(scratch: &Scratch, script: &str) -> Command {
    let mut command = scratch.command(checkout("tests/lab/on-sysroot"));
    command.arg(old_system()).args(["bash", "-euc", script]);
    command
}

#[test]
#[ignore = "needs micromamba; run by make test-site"]
fn a_default_release_from_this_host_compiles_and_runs_programs_there() {
    let scratch = scratch();
    let ran = scratch.weft(&["release"]).run_within(Duration::from_secs(900));
    assert!(ran.status.success(), "{ran}");
    let packages = scratch.join("dist/packages").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for tarball in packages.filter(|file| file.to_string_lossy().ends_with(".tar.gz")) {
        scratch.command("tar").arg("xf").arg(tarball).succeeds();
    }
    for source in ["tour.c", "files.c", "check.h"] {
        clean("cp").arg(checkout("tests/runtime").join(source)).arg(scratch.path()).succeeds();
    }
    there(&scratch, "getconf GNU_LIBC_VERSION").succeeds().says(&format!("glibc {OLDEST}"));

    // Every symbol is bound at once, so none can be missing unnoticed.
    let start = "export LD_BIND_NOW=1 WEFT_CC=gcc WEFT_CXX=g++ WEFT_FC=gfortran";
    for fabric in ["tcp", "verbs", "ofi"] {
        let run = |script: &str| {
            let variant = format!("mpi=$(echo $PWD/weft/weft/*/gcc*-{fabric}); PATH=$mpi/bin:$PATH");
            there(&scratch, &format!("{start}; {variant}; {script}")).succeeds()
        };
        for wrapper in ["mpicc", "mpicc_abi"] {
            run(&format!("{wrapper} tour.c; mpiexec -n 3 ./a.out")).says("passed on 3 ranks");
        }
        run("WEFT_TRANSPORTS=tcp mpiexec -n 3 ./a.out").says("passed on 3 ranks");
        for preloaded in ["", "libdl.so.2"] {
            run(&format!("mpiexec -genv LD_PRELOAD '{preloaded}' -n 3 env ./a.out"))
                .says("passed on 3 ranks");
        }
        run("mpicc files.c; mpiexec -n 3 ./a.out data representations").says("passed");
        run("mpifort $mpi/share/examples/hello.f90; mpiexec -n 2 ./a.out").says("1 of 2");
        run("mpicxx $mpi/share/examples/hello.cpp; mpiexec -n 2 ./a.out").says("1 of 2");
    }
}

#[test]
#[ignore = "needs micromamba; run by make test-site"]
fn the_command_builds_a_variant_there() {
    let scratch = scratch();
    clean("cp").arg(WEFT).arg(scratch.path()).succeeds();
    scratch
        .write("weft.toml", "[compiler.gcc]\ncc = 'gcc'\nfc = 'gfortran'\n[stack.weft]\nfabrics = ['tcp']");
    let script = "LD_BIND_NOW=1 ./weft build --prefix root; ./weft package --prefix root --out packages
        mpi=$(echo $PWD/root/weft/*/gcc-*); PATH=$mpi/bin:$PATH; ./weft doctor
        mpifort $mpi/share/examples/hello.f90; mpiexec -n 2 ./a.out";
    there(&scratch, script).succeeds().says("1 built").says("1 of 2");
}
