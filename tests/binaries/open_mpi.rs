//! Open MPI's C and C++ interfaces.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use weft_api::Abi;
use weft_api::constants::{constants, open_mpi_objects};

use crate::runtime::abi::evaluate;
use crate::support::{Run, Scratch, cached, checkout, clean, install, peer, scratch};

/// The folders of an Open MPI's headers and libraries.
struct OpenMpi {
    include: PathBuf,
    lib: PathBuf,
}

fn version_4() -> OpenMpi {
    let folder = cached("debian-openmpi", |folder| {
        let script =
            "apt-get -qq download libopenmpi-dev libopenmpi3 && for it in *.deb; do dpkg -x $it .; done";
        Command::new("sh").current_dir(folder).args(["-ec", script]).succeeds();
    });
    let lib = folder.join(format!("usr/lib/{}-linux-gnu", std::env::consts::ARCH));
    OpenMpi { include: lib.join("openmpi/include"), lib }
}

fn version_5() -> OpenMpi {
    OpenMpi { include: peer("openmpi").join("include"), lib: peer("openmpi").join("lib") }
}

fn ours() -> OpenMpi {
    OpenMpi { include: install().prefix.join("include/mpi_ompi"), lib: install().prefix.join("lib") }
}

impl OpenMpi {
    /// Makes `a.out`. Open MPI's own dependencies are not there, and are not needed.
    fn build(&self, scratch: &Scratch, source: &str, flags: &[&str]) {
        let is_cxx = source.ends_with(".cc");
        let mut cc = scratch.command(if is_cxx { "c++" } else { "cc" });
        cc.arg(checkout(&format!("tests/{source}"))).args(flags).arg("-I").arg(&self.include);
        cc.arg("-I").arg(checkout("tests/runtime")).args(is_cxx.then(|| self.lib.join("libmpi_cxx.so.40")));
        cc.arg(self.lib.join("libmpi.so.40")).args(["-lm", "-Wl,--allow-shlib-undefined"]).succeeds();
    }

    /// The name and size of each export.
    fn symbols(&self) -> BTreeSet<(String, Option<u64>)> {
        let listed =
            clean("nm").args(["-DP", "-td", "--defined-only"]).arg(self.lib.join("libmpi.so.40")).succeeds();
        let symbol = |line: &str| {
            let words = Vec::from_iter(line.split(' '));
            (words[0].into(), "BDR".contains(words[1]).then(|| words[3].parse().unwrap()))
        };
        listed.stdout.lines().map(symbol).collect()
    }

    fn has_our_constants_and_symbols(&self, at_least: usize) {
        let (scratch, theirs, all) = (scratch(), self.symbols(), constants(Abi::OpenMpi));
        let header = scratch.write("all.c", "#include <mpi.h>");
        let header =
            scratch.command("cc").args(["-E", "-dD", "-I"]).arg(&self.include).arg(header).succeeds().stdout;
        let words: BTreeSet<_> =
            header.split(|letter: char| !letter.is_alphanumeric() && letter != '_').collect();
        let is_number =
            |it: &&weft_api::constants::Constant| it.number().is_some() && it.handle_type().is_none();
        let numbers = all.iter().filter(is_number).map(|it| it.name.to_string());
        let numbers = numbers.filter(|name| words.contains(&**name) && !name.ends_with("_INTEGER"));
        let layout = ["sizeof(MPI_Status)", "offsetof(MPI_Status, MPI_ERROR)", "MPI_T_PVAR_ALL_HANDLES"];
        let expressions: Vec<_> = numbers.chain(layout.map(String::from)).collect();
        assert!(expressions.len() > at_least, "{}", expressions.len());
        let values = |include: &Path| evaluate(&scratch, include, &[], &expressions);
        assert_eq!(values(&ours().include), values(&self.include));

        // A C program can bind what the headers name. Under a callback's own name is Fortran's.
        let objects: BTreeSet<_> = open_mpi_objects().iter().map(|object| object.symbol).collect();
        let is_bound = |name: &str| {
            name.contains("MPIX_")
                || objects.contains(name)
                || words.contains(name) && !name.contains("_FN")
                || name.starts_with("OMPI_C_")
        };
        let ours = ours().symbols();
        let missing = Vec::from_iter(theirs.difference(&ours).filter(|(name, _)| is_bound(name)));
        assert!(theirs.len() > 1000 && missing.is_empty(), "{missing:?}");
    }

    fn runs_its_programs(&self) {
        let scratch = scratch();
        let passes = |binding, members| {
            let mut job = install().mpiexec(2, scratch.join("a.out"));
            job.arg(members)
                .env("HYDRA_BINDING", binding)
                .env("LD_BIND_NOW", "1")
                .succeeds()
                .says("passed on")
                .says("Open MPI ABI");
        };
        // The first holds copies of the predefined objects, and the second uses the library's own.
        for flags in [["-fno-pie", "-no-pie"], ["-fPIC", "-pie"]] {
            self.build(&scratch, "binaries/handles.c", &flags);
            let mut job = scratch.command("taskset");
            job.args(["-c", "0"]).arg(install().bin("mpiexec")).args(["-n", "2", "./a.out", "2"]);
            job.succeeds().says("Open MPI ABI");
        }
        // A rank that may use several hardware threads belongs to none of them.
        passes("none", "0");
        passes("hwthread", "1");
    }
}

#[test]
fn constants_and_symbols_are_those_of_open_mpi_4() {
    version_4().has_our_constants_and_symbols(190);
}

#[test]
#[ignore = "make test-binaries"]
fn constants_and_symbols_are_those_of_open_mpi_5() {
    version_5().has_our_constants_and_symbols(200);
}

#[test]
fn programs_of_open_mpi_4_run() {
    version_4().runs_its_programs();
}

#[test]
#[ignore = "make test-binaries"]
fn programs_of_open_mpi_5_run() {
    version_5().runs_its_programs();
}

#[test]
fn every_chapter_gives_checked_results() {
    let scratch = scratch();
    for (source, ranks) in [("runtime/tour.c", 3), ("runtime/errors.c", 2), ("binaries/revoke.c", 3)] {
        ours().build(&scratch, source, &[]);
        install().mpiexec(ranks, scratch.join("a.out")).succeeds().says("Open MPI ABI");
    }
}

#[test]
fn a_revocation_reaches_other_hosts() {
    let scratch = scratch();
    ours().build(&scratch, "binaries/revoke.c", &[]);
    for hosts in ["a,b,c", "a:2,b:1", "a:1,b:2"] {
        let mut job = clean(install().bin("mpiexec"));
        job.args(["-launcher", "fork", "-host", hosts]).arg(scratch.join("a.out"));
        job.env("WEFT_TCP_INTERFACES", "lo").succeeds().says("passed on 3 ranks");
    }
}

#[test]
fn the_classes_of_open_mpi_4_work() {
    let scratch = scratch();
    version_4().build(&scratch, "binaries/classes.cc", &["-w"]);
    install().mpiexec(2, scratch.join("a.out")).env("LD_BIND_NOW", "1").succeeds().says("package: Weft");
}

#[test]
fn one_job_can_have_programs_of_all_three_abis() {
    let scratch = scratch();
    ours().build(&scratch, "runtime/tour.c", &[]);
    for wrapper in ["mpicc", "mpicc_abi"] {
        scratch
            .command(install().bin(wrapper))
            .arg(checkout("tests/runtime/tour.c"))
            .args(["-o", wrapper])
            .succeeds();
    }
    let mut job = scratch.command(install().bin("mpiexec"));
    job.args(["./a.out", ":", "./mpicc", ":", "./mpicc_abi"]).succeeds().says("passed on 3 ranks");
}

#[test]
fn a_site_can_leave_it_out() {
    let scratch = scratch();
    scratch.write(
        "weft.toml",
        "[compiler.gcc]\ncc = 'gcc'\n[stack.weft]\nfabrics = ['tcp']\nopen_mpi_abi = false",
    );
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let listed = scratch.weft(&["list", "--json", "--prefix", "root"]).succeeds().json();
    assert_eq!(listed[0]["abis"], serde_json::json!(["mpich", "standard"]));
    assert_eq!(install().listed["abis"], serde_json::json!(["mpich", "standard", "openmpi"]));
    let found = |prefix: &Path| {
        clean("find").arg(prefix).args(["-name", "*.40", "-o", "-name", "*_ompi"]).succeeds().stdout
    };
    assert!(found(&scratch.join("root")).is_empty() && !found(&install().prefix).is_empty());
}
