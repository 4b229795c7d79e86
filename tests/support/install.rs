//! Things that are made once and then shared by every test, and by every process that runs tests.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::{Run, Scratch, WEFT, checkout, clean};

/// The embedded default, built by this `weft`. Tests only read it.
pub struct Install {
    /// What `--prefix` was.
    pub root: PathBuf,
    /// The GCC variant's folder, with `bin`, `include` and `lib`.
    pub prefix: PathBuf,
    /// That variant in `weft list --json`.
    pub listed: serde_json::Value,
}

pub fn install() -> &'static Install {
    static INSTALL: LazyLock<Install> = LazyLock::new(|| {
        // `weft build` takes turns with other processes, and does nothing when all is up to date.
        let root = Path::new(env!("CARGO_TARGET_TMPDIR")).join("default");
        let weft = |arguments: &[&str]| clean(WEFT).current_dir("/").args(arguments).arg(&root).succeeds();
        weft(&["build", "--prefix"]);
        let all = weft(&["list", "--json", "--prefix"]).json();
        let is_wanted = |variant: &&serde_json::Value| {
            variant["compiler"].as_str().unwrap().starts_with("gcc") && variant["fabric"] == "tcp"
        };
        let listed = all.as_array().unwrap().iter().find(is_wanted).unwrap().clone();
        Install { prefix: listed["prefix"].as_str().unwrap().into(), root, listed }
    });
    &INSTALL
}

impl Install {
    pub fn bin(&self, name: &str) -> PathBuf {
        self.prefix.join("bin").join(name)
    }

    /// Compiles a C, C++ or Fortran file, by its extension, into a program in `scratch`.
    #[track_caller]
    pub fn compile(&self, scratch: &Scratch, source: &Path, flags: &[&str]) -> PathBuf {
        let wrapper = match source.extension().and_then(|extension| extension.to_str()) {
            Some("c") => "mpicc",
            Some("cc" | "cpp") => "mpicxx",
            _ => "mpifort",
        };
        let program = scratch.join(source.file_stem().unwrap());
        scratch.command(self.bin(wrapper)).arg(source).arg("-o").arg(&program).args(flags).succeeds();
        program
    }

    /// `mpiexec -n RANKS PROGRAM` in a clean environment; add arguments, then run it with [`Run`].
    pub fn mpiexec(&self, ranks: usize, program: impl AsRef<Path>) -> Command {
        let mut command = clean(self.bin("mpiexec"));
        command.args(["-n", &ranks.to_string()]).arg(program.as_ref());
        command
    }
}

/// A folder outside the checkout that `fill` has filled, now or in an earlier run.
pub fn cached(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let home = || PathBuf::from(std::env::var_os("HOME").expect("HOME is set")).join(".cache");
    let cache = std::env::var_os("XDG_CACHE_HOME").map_or_else(home, PathBuf::from).join("weft-tests");
    fs::create_dir_all(&cache).unwrap();
    let lock = File::create(cache.join(format!("{name}.lock"))).unwrap();
    lock.lock().unwrap();
    let (folder, complete) = (cache.join(name), cache.join(format!("{name}.complete")));
    if !complete.exists() || !folder.exists() {
        weft::files::remove(&folder).unwrap();
        fs::create_dir(&folder).unwrap();
        fill(&folder);
        fs::write(complete, "").unwrap();
    }
    folder
}

/// The prefix of MPICH 5.0.2, from its makers' wheel.
pub fn mpich() -> PathBuf {
    cached("mpich-5.0.2", |folder| {
        Command::new("python3").args(["-m", "venv"]).arg(folder).succeeds();
        Command::new(folder.join("bin/pip")).args(["install", "--no-deps", "mpich==5.0.2"]).succeeds();
    })
}

/// The prefix of an established MPI, which is installed on first use.
pub fn peer(name: &str) -> PathBuf {
    let mut command = Command::new(checkout("tests/lab/peer"));
    let ran = command.args([name, "printenv", "MPI_HOME"]).run_within(Duration::from_secs(900));
    assert!(ran.status.success(), "{ran}");
    ran.stdout.trim_end().into()
}
