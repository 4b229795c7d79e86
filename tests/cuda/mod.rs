//! CUDA variants, built with NVIDIA's toolkit. They run on a stand-in for its driver unless `TEST_ON_GPU` is set.

mod buffers;
mod checkpoints;
mod ofi;
mod soft_roce;
mod variants;

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use crate::support::{Ran, Run, Scratch, WEFT, checkout, clean, cuda_toolkit, scratch};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const GCC: &str = "[compiler.gcc]\ncc = 'gcc'\ncxx = 'g++'\n";

/// What the tests share: the distribution in `root`, the stand-in and the programs.
pub static SHARED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("cuda");
    fs::create_dir_all(&folder).unwrap();
    build(&folder, &format!("{GCC}[stack.weft]\nfabrics = ['tcp']\n"));
    let mut compile = clean("g++");
    compile.current_dir(&folder).args([
        "-O1",
        "-Wall",
        "-Werror",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libcuda.so.1",
    ]);
    compile.args(["-ffp-contract=off", "-fno-strict-aliasing"]);
    compile.args(["-fsanitize=alignment", "-fsanitize-undefined-trap-on-error", "-o", "libcuda.so.1"]);
    compile.args(["driver.cpp", "kernels.cpp"].map(|name| checkout("tests/cuda/stand_in").join(name)));
    compile.arg("-I").arg(cuda_toolkit().join("include")).succeeds();
    folder
});

/// A second distribution, of the CUDA variants that only the longer tests need.
static NETWORKED: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = SHARED.join("networked");
    fs::create_dir_all(&folder).unwrap();
    build(&folder, &format!("{GCC}[stack.weft]\nfabrics = ['verbs', 'ofi']\ncuda = ['cuda13']\n"));
    folder
});

/// Builds `config`, with the toolkit as `cuda13`, into `root` in `folder`.
fn build(folder: &Path, config: &str) {
    let toolkit = cuda_toolkit();
    fs::write(folder.join("weft.toml"), format!("{config}[cuda.cuda13]\nroot = {toolkit:?}\n")).unwrap();
    // Twelve variants take a debug build minutes on a busy machine.
    let limit = Duration::from_secs(1200);
    let ran = clean(WEFT).current_dir(folder).args(["build", "--prefix", "root"]).run_within(limit);
    assert!(ran.status.success(), "{ran}");
}

fn variant(folder: &Path, cell: &str) -> PathBuf {
    folder.join(format!("root/weft/{VERSION}/{cell}"))
}

/// A program of this folder, compiled once with the CUDA variant.
fn program(name: &str) -> PathBuf {
    static COMPILED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());
    let mut compiled = COMPILED.lock().unwrap();
    if compiled.insert(name.into()) {
        let mut mpicc = clean(variant(&SHARED, "gcc-cuda13-tcp").join("bin/mpicc"));
        mpicc.current_dir(&*SHARED).arg(checkout(&format!("tests/cuda/{name}.c")));
        mpicc.arg("-I").arg(cuda_toolkit().join("include"));
        mpicc.args(["-O1", "-pthread", "-o", name, "-L.", "-Wl,--as-needed", "-l:libcuda.so.1"]).succeeds();
    }
    SHARED.join(name)
}

fn is_on_gpu() -> bool {
    std::env::var_os("TEST_ON_GPU").is_some()
}

/// A job in a folder and a network namespace of its own.
struct Job {
    command: Command,
    _scratch: Scratch,
}

impl Job {
    /// `line` is a program of this folder and its arguments.
    fn new(ranks: usize, line: &str) -> Job {
        Job::under("gcc-cuda13-tcp", &format!("-n {ranks}"), line)
    }

    fn under(cell: &str, placement: &str, line: &str) -> Job {
        Job::at(&variant(&SHARED, cell), placement, line)
    }

    fn at(home: &Path, placement: &str, line: &str) -> Job {
        let (scratch, mut words) = (scratch(), line.split(' '));
        let mut command = scratch.command(checkout("tests/lab/loopback-only"));
        command.env("PATH", "/usr/bin:/bin:/usr/sbin:/sbin").env("WEFT_REPORT", "transports");
        if is_on_gpu() {
            command.envs(
                std::env::vars().filter(|(name, _)| name == "LD_LIBRARY_PATH" || name.starts_with("CUDA_")),
            );
        } else {
            command.env("LD_LIBRARY_PATH", &*SHARED);
        }
        command.arg(home.join("bin/mpiexec")).args(placement.split(' '));
        command.arg(program(words.next().unwrap())).args(words);
        Job { command, _scratch: scratch }
    }

    /// Each word of `settings` is `NAME=VALUE`.
    fn with(mut self, settings: &str) -> Job {
        self.command.envs(settings.split(' ').map(|word| word.split_once('=').unwrap()));
        self
    }

    #[track_caller]
    fn passes(mut self) -> Ran {
        let ran = self.command.succeeds();
        ran.says("passed on ");
        ran
    }

    #[track_caller]
    fn fails(mut self) -> Ran {
        let ran = self.command.run();
        assert!(!ran.status.success(), "{ran}");
        ran
    }
}

/// One of the counters that `rank` reported.
#[track_caller]
fn counter(ran: &Ran, rank: usize, name: &str) -> u64 {
    let lines = ran.stderr.lines().filter(|line| line.starts_with(&format!("weft: rank {rank}: ")));
    let value =
        lines.flat_map(|line| line.split(' ')).find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    value.unwrap_or_else(|| panic!("no {name} from rank {rank}: {ran}")).parse().unwrap()
}
