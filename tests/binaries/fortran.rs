//! Fortran programs that were built with other MPIs' headers, modules and libraries, on Weft's libraries.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::fortran::{ALLTOALLW, ARGUMENTS, CALLBACKS, FACES, FILES, WINDOWS, source};
use crate::support::{Install, Run, Scratch, cached, checkout, clean, install, peer, scratch};

const TIME_LIMIT: Duration = Duration::from_secs(1200);
const HANDLES: (&str, usize) = ("handles.F90", 2);
const MODULES: (&str, usize) = ("modules.F90", 1);
const F08: &str = FACES[2];
const OPEN_MPI_LIBRARIES: [&str; 3] =
    ["libmpi_usempif08.so.40", "libmpi_usempi_ignore_tkr.so.40", "libmpi_mpifh.so.40"];

/// What another MPI's `mpifort` would use. No program gets a path to its libraries, so it can run only on Weft's.
pub struct Peer {
    compiler: PathBuf,
    pub includes: Vec<PathBuf>,
    /// The C library is last.
    libraries: Vec<PathBuf>,
    /// They tell the programs what the peer lacks.
    macros: &'static [&'static str],
}

impl Peer {
    fn new(includes: &[PathBuf], folder: &Path, libraries: &[&str], macros: &'static [&'static str]) -> Peer {
        let libraries = libraries.iter().map(|name| folder.join(name)).collect();
        Peer { compiler: "gfortran".into(), includes: includes.into(), libraries, macros }
    }

    fn compiler(&self, scratch: &Scratch, face: &str, file: &str) -> Command {
        let mut compiler = scratch.command(&self.compiler);
        compiler.args([face, "-DPEER", "-fallow-argument-mismatch", "-w"]).args(self.macros);
        for include in &self.includes {
            compiler.arg("-I").arg(include);
        }
        // The headers of MPICH's family declare this one, which only some of their libraries have.
        let missing = scratch.write("missing.f90", "subroutine MPI_F_sync_reg(buffer)\nend\n");
        compiler.arg(source(file)).args(self.macros.contains(&"-DMPICH").then_some(missing));
        compiler.args(&self.libraries).arg("-Wl,--allow-shlib-undefined");
        compiler
    }

    #[track_caller]
    fn passes(&self, face: &str, (file, ranks): (&str, usize), flags: &[&str]) {
        let scratch = scratch();
        self.compiler(&scratch, face, file).args(flags).succeeds();
        let ran = job(install(), &scratch, ranks, "a.out").succeeds();
        assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("passed\n", ""), "{face} {file}");
    }

    fn passes_everything(&self, faces: &[&str]) {
        for face in faces {
            for program in [ARGUMENTS, CALLBACKS, FILES, WINDOWS, ALLTOALLW, HANDLES] {
                self.passes(face, program, &[]);
            }
            // Such a program has addresses of its own for the library's procedures.
            self.passes(face, FILES, &["-fno-pie", "-no-pie"]);
        }
        if faces.contains(&F08) {
            self.passes(F08, MODULES, &[]);
        }
        self.passes_as_plugins(faces);
    }

    /// Each plugin has its own copy of the common blocks.
    fn passes_as_plugins(&self, faces: &[&str]) {
        let scratch = scratch();
        let plugins: Vec<_> = faces.iter().map(|face| format!("./plugin{face}.so")).collect();
        for (face, plugin) in faces.iter().zip(&plugins) {
            self.compiler(&scratch, face, "plugin.F90").args(["-shared", "-fPIC", "-o", plugin]).succeeds();
        }
        let mut host = scratch.command("gcc");
        host.args(self.includes.iter().map(|include| format!("-I{}", include.display())));
        host.arg(source("host.c")).args(self.libraries.last()).args(["-ldl", "-Wl,--allow-shlib-undefined"]);
        host.succeeds();
        job(install(), &scratch, 2, "a.out").args(plugins).succeeds().says("passed");
    }

    /// Every symbol of its Fortran libraries is exported by Weft's of the same names, and data has the same size.
    fn is_covered(&self, at_least: usize) {
        let own = |theirs: &PathBuf| install().prefix.join("lib").join(theirs.file_name().unwrap());
        let ours = symbols(self.libraries.iter().map(own));
        let mut theirs = symbols(self.libraries[..self.libraries.len() - 1].iter().cloned());
        theirs.retain(|(name, _)| !is_internal(name));
        assert!(theirs.len() >= at_least, "{}", theirs.len());
        assert_eq!(theirs.difference(&ours).collect::<Vec<_>>(), Vec::<&(String, String)>::new());
    }
}

fn job(variant: &Install, scratch: &Scratch, ranks: usize, program: &str) -> Command {
    let mut job = variant.mpiexec(ranks, scratch.join(program));
    job.current_dir(scratch.path())
        .env("LD_LIBRARY_PATH", variant.prefix.join("lib"))
        .env("LD_BIND_NOW", "1");
    job
}

/// Each name, with its size if it is data.
fn symbols(libraries: impl Iterator<Item = PathBuf>) -> BTreeSet<(String, String)> {
    let listed =
        clean("nm").args(["-D", "--defined-only", "--portability"]).args(libraries).succeeds().stdout;
    let symbol = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [name, "T" | "W", ..] => Some((name.into(), String::new())),
        [name, _, _, size] => Some((name.into(), size.into())),
        _ => None,
    };
    listed.lines().filter_map(symbol).collect()
}

/// What only the peer's own code binds.
fn is_internal(name: &str) -> bool {
    let parts = ["_glue_", "MPIR_C_", "mpirinitc", "ompi_intercept_", "_dummy", "ompi_buffer_detach_f08"];
    // No module of Open MPI 5 declares the last, whose name is a slip.
    parts.iter().any(|part| name.contains(part))
        || ["_init", "_fini", "pmpi_ineighbor_alltoallv_init_f08_"].contains(&name)
}

/// Unpacks Debian's packages. The result is the folder of their libraries, and the platform's name.
fn debian(name: &str, packages: &str) -> (PathBuf, String) {
    let folder = cached(name, |folder| {
        let script = format!("apt-get -qq download {packages} && for it in *.deb; do dpkg -x $it .; done");
        Command::new("sh").current_dir(folder).args(["-ec", &script]).succeeds();
    });
    (folder.join("usr"), format!("{}-linux-gnu", std::env::consts::ARCH))
}

/// MPICH 4.0.2.
pub fn debian_mpich() -> Peer {
    let (usr, platform) = debian("debian-mpich", "libmpich-dev libmpich12");
    let includes = [usr.join("include").join(&platform).join("mpich")];
    Peer::new(
        &includes,
        &usr.join("lib").join(platform),
        &["libmpichfort.so.12", "libmpich.so.12"],
        &["-DMPICH", "-DMPICH_4_0"],
    )
}

/// Open MPI 4.1.4.
fn debian_open_mpi() -> Peer {
    let (usr, platform) = debian("debian-openmpi", "libopenmpi-dev libopenmpi3");
    let folder = usr.join("lib").join(platform);
    let includes = ["openmpi/include", "fortran/gfortran-mod-15/openmpi"].map(|it| folder.join(it));
    let libraries = [&OPEN_MPI_LIBRARIES[..], &["libmpi.so.40"]].concat();
    Peer::new(&includes, &folder, &libraries, &["-DOPEN_MPI", "-DMPI_3"])
}

/// The prefix of an environment with conda-forge's packages.
fn conda(name: &str, packages: &[&str]) -> PathBuf {
    let fill = |folder: &Path| {
        let mut create = Command::new("micromamba");
        create.args(["create", "-qy", "-c", "conda-forge", "-p"]).arg(folder.join("env")).args(packages);
        let ran = create.run_within(TIME_LIMIT);
        assert!(ran.status.success(), "{ran}");
    };
    cached(name, fill).join("env")
}

/// MPICH 5.0.2, whose modules need gfortran 15.
fn conda_mpich() -> Peer {
    let home = peer("mpich");
    let libraries = ["libmpifort.so.12", "libmpi.so.12"];
    let compiler = conda("conda-gfortran-15", &["gfortran=15"]).join("bin/gfortran");
    Peer { compiler, ..Peer::new(&[home.join("include")], &home.join("lib"), &libraries, &["-DMPICH"]) }
}

/// Open MPI 5.0.11.
fn conda_open_mpi() -> Peer {
    let (home, libraries) = (peer("openmpi"), [&OPEN_MPI_LIBRARIES[..], &["libmpi.so.40"]].concat());
    Peer::new(&[home.join("include")], &home.join("lib"), &libraries, &["-DOPEN_MPI"])
}

#[test]
fn programs_built_against_mpich_run_unchanged() {
    let mpich = debian_mpich();
    for face in FACES {
        for program in [ARGUMENTS, CALLBACKS] {
            mpich.passes(face, program, &[]);
        }
    }
    mpich.passes(FACES[0], ALLTOALLW, &[]);
    mpich.passes(FACES[0], ("fixed_form.f", 1), &[]);
    mpich.passes(F08, MODULES, &[]);
}

#[test]
fn programs_built_against_open_mpi_run_unchanged() {
    let open_mpi = debian_open_mpi();
    for (face, program) in
        [(FACES[0], ARGUMENTS), (FACES[0], HANDLES), (FACES[1], CALLBACKS), (F08, FILES), (F08, MODULES)]
    {
        open_mpi.passes(face, program, &[]);
    }
}

#[test]
fn a_variant_without_a_fortran_compiler_runs_fortran_binaries() {
    let scratch = scratch();
    let config = "[distribution]\nname = 'plain'\nversion = '1.0.0'\n[compiler.gcc]\ncc = 'gcc'\n\
                  [stack.weft]\ncuda = ['none']\nfabrics = ['tcp']\n";
    scratch.write("weft.toml", config);
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    let listed = scratch.weft(&["list", "--json", "--prefix", "root"]).succeeds().json()[0].clone();
    let variant =
        Install { root: scratch.join("root"), prefix: listed["prefix"].as_str().unwrap().into(), listed };
    assert!(!variant.bin("mpifort").exists() && !variant.prefix.join("lib/libmpifort.so").exists());
    let programs = [
        (debian_mpich(), F08, ("components.F90", 1)),
        (debian_mpich(), F08, MODULES),
        (debian_open_mpi(), F08, MODULES),
    ];
    for (peer, face, (file, ranks)) in programs {
        peer.compiler(&scratch, face, file).succeeds();
        job(&variant, &scratch, ranks, "a.out").succeeds().says("passed");
    }
}

#[test]
fn the_symbols_of_debians_mpich_are_exported() {
    debian_mpich().is_covered(4000);
}

#[test]
fn the_symbols_of_debians_open_mpi_are_exported() {
    debian_open_mpi().is_covered(6000);
}

#[test]
#[ignore = "make test-binaries"]
fn every_program_of_mpich_4_runs() {
    let mpich = debian_mpich();
    mpich.passes_everything(&FACES);
    mpich.passes(F08, ("components.F90", 1), &[]);
}

#[test]
#[ignore = "make test-binaries"]
fn every_program_of_mpich_5_runs() {
    let mpich = conda_mpich();
    mpich.passes_everything(&FACES);
    mpich.passes(F08, ("sections.F90", 2), &[]);
    mpich.passes(F08, ("components.F90", 1), &[]);
    mpich.is_covered(4000);
}

/// Intel has `mpi_f08` only for its own compiler.
#[test]
#[ignore = "make test-binaries"]
fn every_program_of_intel_mpi_and_gfortran_runs() {
    let home = peer("impi");
    let includes = ["include/mpi/gfortran/12.4.0", "include"].map(|it| home.join(it));
    let libraries = ["libmpifort.so.12", "libmpi.so.12"];
    Peer::new(&includes, &home.join("lib"), &libraries, &["-DMPICH", "-DMPICH_4_0"])
        .passes_everything(&FACES[..2]);
}

#[test]
#[ignore = "make test-binaries"]
fn every_program_of_open_mpi_4_runs() {
    debian_open_mpi().passes_everything(&FACES);
}

#[test]
#[ignore = "make test-binaries"]
fn every_program_of_open_mpi_5_runs() {
    let open_mpi = conda_open_mpi();
    open_mpi.passes_everything(&FACES);
    open_mpi.is_covered(6000);
}

/// It uses MPICH's `mpi_f08`, and its `DT_RPATH` names MPICH.
#[test]
#[ignore = "make test-binaries"]
fn cp2k_finds_the_energy_that_it_finds_on_mpich() {
    let (scratch, conda) = (scratch(), conda("conda-cp2k-2026.2", &["cp2k=2026.2=mpi_mpich*"]));
    // It needs a later glibc than Debian 12's.
    let glibc = cached("debian-13-libc6", |folder| {
        Command::new(checkout("tests/lab/debian-package"))
            .args(["trixie", "libc6"])
            .current_dir(folder)
            .succeeds();
    });
    let energy_on = |home: &Path| {
        let mut job = scratch.command(checkout("tests/lab/with-unpacked"));
        job.arg(&glibc).arg(home.join("bin/mpiexec")).args(["-n", "2", "env", "LD_DEBUG=libs"]);
        job.arg(conda.join("bin/cp2k.psmp")).arg(checkout("tests/binaries/water.inp"));
        job.envs([
            ("OMP_NUM_THREADS", "1"),
            ("HYDRA_IFACE", "lo"),
            ("UCX_TLS", "self,sm"),
            ("FI_PROVIDER", "shm"),
        ]);
        let ran = job.env("CP2K_DATA_DIR", conda.join("share/cp2k/data")).run_within(TIME_LIMIT);
        assert!(ran.status.success(), "{ran}");
        let initialised = ran.stderr.lines().filter_map(|line| Some(line.split_once("calling init: ")?.1));
        let libraries = initialised.filter(|path| path.ends_with("/libmpifort.so.12"));
        let folders: Vec<_> =
            libraries.map(|path| Path::new(path).parent().unwrap().canonicalize().unwrap()).collect();
        assert_eq!(folders, [home.join("lib"), home.join("lib")]);
        let value = |label: &str| {
            let line = ran.stdout.lines().find(|line| line.contains(label)).unwrap();
            line.split_whitespace().last().unwrap().parse::<f64>().unwrap()
        };
        assert_eq!(value("Total number of message passing processes"), 2.0);
        value("ENERGY| Total")
    };
    let (theirs, ours) = (energy_on(&conda), energy_on(&install().prefix));
    assert!(theirs < -16.0 && (theirs - ours).abs() < 1e-9, "{theirs} {ours}");
}
