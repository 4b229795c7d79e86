//! Real applications, as Debian and conda-forge build them. Each script prints a result that MPI must not change.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use crate::support::{Run, Scratch, Tool, cached, checkout, install, scratch};

const TIME_LIMIT: Duration = Duration::from_secs(1200);

/// Where an application and its own MPI come from.
#[derive(Clone, Copy)]
pub enum Origin {
    Debian,
    Conda,
}

impl Origin {
    pub fn folder(self) -> PathBuf {
        let fill = |command: &mut Command| {
            let ran = command.run_within(TIME_LIMIT);
            assert!(ran.status.success(), "{ran}");
        };
        match self {
            Origin::Debian => cached("debian-applications", |folder| {
                let packages = "openmpi-bin lammps gromacs mumps-test scalapack-mpi-test hpcc ptscotch \
                                python3-mpi4py";
                fill(
                    Command::new(checkout("tests/lab/debian-unpack"))
                        .args(packages.split(' '))
                        .current_dir(folder),
                );
            }),
            Origin::Conda => cached("conda-applications", |folder| {
                let packages = "python=3.12 mpich mpi4py petsc4py h5py=*=mpi_mpich* netcdf4=*=mpi_mpich*";
                let mut create = Command::new("micromamba");
                fill(
                    create
                        .args(["create", "-qy", "-c", "conda-forge", "-p"])
                        .arg(folder.join("env"))
                        .args(packages.split(' ')),
                );
            })
            .join("env"),
        }
    }

    /// Runs `script` in bash with the application installed, after `setup`.
    pub fn shell(self, scratch: &Scratch, setup: &str, script: &str) -> Command {
        let script = format!("set -o pipefail\n{setup}\n{script}");
        let shell = Tool::Lmod.shell("bash", scratch, &install().root, &script);
        let lab = match self {
            Origin::Debian => "tests/lab/with-unpacked",
            Origin::Conda => "tests/lab/loopback-only",
        };
        let mut command = scratch.command(checkout(lab));
        match self {
            Origin::Debian => command.arg(self.folder()),
            Origin::Conda => command.env("PATH", format!("{}/bin:/usr/bin:/bin", self.folder().display())),
        };
        command.envs(
            shell
                .get_envs()
                .filter(|(name, _)| *name != "PATH")
                .flat_map(|(name, value)| Some((name, value?))),
        );
        command.env("OMP_NUM_THREADS", "1").arg(shell.get_program()).args(shell.get_args());
        command
    }

    fn own_mpi(self) -> &'static str {
        match self {
            Origin::Debian => {
                "mpiexec() { mpiexec.openmpi --allow-run-as-root --oversubscribe --mca pml ob1 --mca btl self,vader \
                 --mca plm_rsh_agent false --mca oob_tcp_if_include lo \"$@\"; }"
            }
            Origin::Conda => {
                "export HYDRA_IFACE=lo UCX_TLS=self,sm FI_PROVIDER=shm MPIR_CVAR_ENABLE_HEAVY_YIELD=1"
            }
        }
    }
}

pub fn load_the_module() -> String {
    let modules = install().listed["modules"].as_array().unwrap();
    modules.iter().map(|name| format!("module load {}\n", name.as_str().unwrap())).collect()
}

/// Debian's folders exist only while the script runs.
fn normal(folder: &Path) -> PathBuf {
    folder.canonicalize().unwrap_or(folder.into())
}

/// Returns what the script printed, and the folders of the MPI libraries that any process initialised.
fn run(origin: Origin, setup: &str, name: &str) -> (String, BTreeSet<PathBuf>) {
    let scratch = scratch();
    let script = fs::read_to_string(checkout(&format!("tests/binaries/applications/{name}.sh"))).unwrap();
    let traced = format!("mkdir loader\nexport LD_DEBUG=libs LD_DEBUG_OUTPUT=$PWD/loader/process\n{script}");
    let ran = origin.shell(&scratch, setup, &traced).run_within(TIME_LIMIT);
    assert!(ran.status.success() && !ran.stderr.contains("mpiexec: "), "{ran}");
    let traces = fs::read_dir(scratch.join("loader"))
        .unwrap()
        .map(|it| fs::read_to_string(it.unwrap().path()).unwrap());
    let traces = String::from_iter(traces);
    let initialised =
        traces.lines().filter_map(|line| Some(PathBuf::from(line.split_once("calling init: ")?.1)));
    let of_mpi = initialised
        .filter(|path| path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"libmpi")));
    (ran.stdout, of_mpi.map(|path| normal(path.parent().unwrap())).collect())
}

fn gives_the_same_result(origin: Origin, name: &str, sign: &str) {
    let ours = normal(&install().prefix.join("lib"));
    let (expected, folders) = run(origin, origin.own_mpi(), name);
    assert!(
        expected.contains(sign) && !folders.is_empty() && !folders.contains(&ours),
        "{expected}{folders:?}"
    );
    assert_eq!(run(origin, &load_the_module(), name), (expected, [ours].into()));
}

macro_rules! applications {
    ($($name:ident: $origin:ident, $sign:literal;)*) => {$(
        #[test]
        #[ignore = "make test-binaries"]
        fn $name() {
            gives_the_same_result(Origin::$origin, stringify!($name), $sign);
        }
    )*};
}

applications! {
    lammps: Debian, "2 by 1 by 2 MPI processor grid";
    gromacs: Debian, "Using 3 MPI processes";
    mumps: Debian, "5.000000";
    scalapack: Debian, " 0 tests completed and failed";
    hpcc: Debian, "Success=1";
    ptscotch: Debian, "nbr=60";
    mpi4py: Debian, "(2, 3, 2)";
    petsc: Conda, "3 lu 1 ";
    netcdf: Conda, "height = 0, 1.5, 1, 1.5, 2, 1.5";
    h5py: Conda, "[499500, 500500, 501500]";
}

#[test]
#[ignore = "make test-binaries"]
fn new_code_compiles_against_a_petsc_that_was_built_with_mpich() {
    let scratch = scratch();
    let program = "#include <petscvec.h>
        int main(int argc, char **argv) {
            Vec ones;
            PetscScalar sum;
            PetscCall(PetscInitialize(&argc, &argv, NULL, NULL));
            PetscCall(VecCreateMPI(PETSC_COMM_WORLD, 5, PETSC_DETERMINE, &ones));
            PetscCall(VecSet(ones, 1));
            PetscCall(VecSum(ones, &sum));
            PetscCall(PetscPrintf(PETSC_COMM_WORLD, \"%d ones\\n\", (int)sum));
            return PetscFinalize();
        }";
    scratch.write("ones.c", program);
    // The environment's own mpi.h is beside PETSc's headers, so they are searched last.
    let conda = Origin::Conda.folder().display().to_string();
    let script = format!(
        "mpicc -M ones.c -idirafter {conda}/include | grep -o '[^ ]*/mpi.h' | sort -u
         mpicc ones.c -idirafter {conda}/include {conda}/lib/libpetsc.so -Wl,-rpath,{conda}/lib -Wl,--allow-shlib-undefined
         mpiexec -n 3 ./a.out"
    );
    let ran = Origin::Conda.shell(&scratch, &load_the_module(), &script).succeeds();
    assert_eq!(ran.stdout, format!("{}/include/mpi.h\n15 ones\n", install().prefix.display()));
}
