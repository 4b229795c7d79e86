//! The kit that measures Weft on a host with no network. These tests check that it runs, not what it measures.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use crate::cuda;
use crate::support::{Ran, Run, Scratch, WEFT, checkout, clean, cuda_toolkit, scratch};

const LIMIT: Duration = Duration::from_secs(1200);
const FOLDER: &str = "my kits/weft-kit";

static ARCHIVE: LazyLock<PathBuf> = LazyLock::new(|| {
    let archive = Path::new(env!("CARGO_TARGET_TMPDIR")).join("weft-kit.tar.xz");
    let packed = Command::new(checkout("bench/kit")).arg(WEFT).arg(&archive).run_within(LIMIT);
    assert!(packed.status.success(), "{packed}");
    archive
});

/// A folder that every user may read and only its owner may write, with the kit in it.
fn unpacked() -> Scratch {
    let scratch = scratch();
    fs::set_permissions(scratch.path(), fs::Permissions::from_mode(0o755)).unwrap();
    fs::create_dir(scratch.join("my kits")).unwrap();
    clean("tar").arg("-xf").arg(&*ARCHIVE).arg("-C").arg(scratch.join("my kits")).succeeds();
    scratch
}

/// The kit makes no network namespace, so the test does.
fn isolated(scratch: &Scratch) -> Command {
    let mut command = scratch.command(checkout("tests/lab/loopback-only"));
    command.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin");
    command
}

/// That user cannot read root's cache, where the peers were installed.
fn run_as_nobody(scratch: &Scratch, arguments: &str) -> Ran {
    let mut command = isolated(scratch);
    command.args(["setpriv", "--reuid=nobody", "--regid=nogroup", "--clear-groups"]);
    command.arg(scratch.join(FOLDER).join("run")).args(arguments.split(' ')).run_within(LIMIT)
}

/// How many figures the table has for `case`, its ratio included.
fn figures(ran: &Ran, case: &str) -> usize {
    let row = ran.stdout.lines().find_map(|line| line.strip_prefix(case)?.strip_prefix(' '));
    row.unwrap_or_else(|| panic!("{ran}")).split_whitespace().filter(|it| it.parse::<f64>().is_ok()).count()
}

#[test]
#[ignore = "needs root and micromamba: make test-kit"]
fn an_ordinary_user_gets_every_librarys_figures_from_any_folder() {
    let ran = run_as_nobody(&unpacked(), "--rounds 1 --ranks 2");
    assert!(ran.status.success() && !ran.stdout.contains("left out"), "{ran}");
    for case in ["barrier", "halo-512k", "split", "threads-4", "pingpong-1k"] {
        assert_eq!(figures(&ran, case), 6, "{case}: {ran}");
    }
    ran.says("## gpu\nnot run, since nvcc is not on PATH");
}

#[test]
#[ignore = "needs root and micromamba: make test-kit"]
fn a_peer_that_fails_is_named_and_the_others_are_measured() {
    let scratch = unpacked();
    fs::remove_file(scratch.join(FOLDER).join("peers/mpich/bin/mpiexec")).unwrap();
    scratch.script(format!("{FOLDER}/peers/mpich/bin/mpiexec"), "exit 7");
    let ran = run_as_nobody(&scratch, "--rounds 1 --ranks 2 --peers mpich,openmpi node");
    assert!(ran.status.success(), "{ran}");
    ran.says("mpich: mpiexec ended with status 7").says("left out from then on: mpich");
    assert_eq!(figures(&ran, "barrier"), 3, "{ran}");
}

#[test]
#[ignore = "needs micromamba: make test-kit"]
fn the_gpu_tests_pass_on_the_stand_in_driver_and_the_benchmark_fails_without_a_gpu() {
    let scratch = unpacked();
    symlink(cuda::SHARED.join("libcuda.so.1"), scratch.join("libcuda.so")).unwrap();
    let mut command = isolated(&scratch);
    command.env("PATH", format!("{}/bin:/usr/bin:/bin:/usr/sbin:/sbin", cuda_toolkit().display()));
    command.env("LIBRARY_PATH", scratch.path()).env("LD_LIBRARY_PATH", &*cuda::SHARED);
    let ran = command.arg(scratch.join(FOLDER).join("run")).args(["gpu-tests", "gpu"]).run_within(LIMIT);
    ran.says("16 passed, 0 failed").says("these suites failed: gpu\n");
    // CUDA's runtime needs more of a driver than the stand-in has. These two builds get as far as asking it.
    ran.says("cudaGetDeviceCount(&gpus) failed");
    for library in ["openmpi-ucx", "weft"] {
        ran.says(&format!("{library}: mpiexec ended with status 1\n"));
    }
    // The smcuda component loads from the kit, but with no GPU it reaches no peer.
    ran.says("BTLs attempted: self smcuda").says("openmpi-smcuda: mpiexec ended with status");
    assert_eq!(ran.status.code(), Some(1), "{ran}");
}
