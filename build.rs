//! Gathers what the `weft` binary carries inside it: templates, recipes, and the runtime, wrapper and
//! launcher, each built by a nested cargo, and a stand-in for the oldest glibc.

#[path = "build/glibc.rs"]
mod glibc;
#[path = "build/notices.rs"]
mod notices;
#[path = "build/toolchain.rs"]
mod toolchain;

use std::fmt::Write;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

enum Part {
    /// A package's static library, with these features.
    Archive(&'static str, &'static str),
    /// A package's program of this name.
    Program(&'static str, &'static str),
}

/// Each part, under the name by which `src/build/embedded.rs` includes it.
const PARTS: &[(&str, Part)] = &[
    ("mpi.a", Part::Archive("weft-abi", "")),
    ("mpi_abi.a", Part::Archive("weft-abi", "standard")),
    ("open_mpi.a", Part::Archive("weft-abi", "open-mpi")),
    ("fortran.a", Part::Archive("weft-fortran", "")),
    ("preload.a", Part::Archive("weft-preload", "")),
    ("open_mpi_fortran.a", Part::Archive("weft-fortran", "open-mpi")),
    ("wrapper", Part::Program("weft-wrapper", "weft-wrapper")),
    ("mpiexec", Part::Program("weft-launcher", "mpiexec")),
];

/// Beside the parts, the code that decides what an installed variant holds.
const INSTALLER: &[&str] = &[
    "build-configs/compilers.toml",
    "runtime/api",
    "runtime/cxx",
    "runtime/java",
    "runtime/loading",
    "runtime/cuda/kernels.cu",
    "src/build",
];

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    // The wrapper and the launcher are static, and their link would fail only after minutes.
    toolchain::library("libc.a");
    list_folder("templates", &out.join("templates.rs"));
    list_folder("build-configs/recipes", &out.join("recipes.rs"));
    list_folder("build-configs/libraries", &out.join("libraries.rs"));
    list_folder("runtime/java", &out.join("java.rs"));
    let packages = PARTS.iter().map(|(_, Part::Archive(package, _) | Part::Program(package, _))| *package);
    notices::write(&out.join("crates.json"), &Vec::from_iter(packages));

    // Above the profile's folder, so that builds with different features share one nested build.
    let nested = out.ancestors().nth(4).unwrap().join("embedded");
    fs::create_dir_all(&nested).unwrap();
    // All ABIs' archives have one file name there.
    let turn = fs::File::create(nested.join("lock")).unwrap();
    let mut hash = DefaultHasher::new();
    let old = out.join("glibc");
    let mut entries = String::new();
    for name in glibc::write(&old) {
        hash.write(&fs::read(old.join(&name)).unwrap());
        writeln!(entries, "({name:?}, include_bytes!({:?})),", old.join(&name)).unwrap();
    }
    fs::write(out.join("glibc.rs"), format!("&[{entries}]")).unwrap();
    glibc::link_programs(&old);
    for (name, part) in PARTS {
        let embedded = out.join(name);
        // Neither the lints nor the fuzzers install anything.
        if cfg!(clippy) || env::var_os("CARGO_CFG_FUZZING").is_some() {
            fs::write(&embedded, "").unwrap();
            continue;
        }
        turn.lock().unwrap();
        let built = build(part, &nested);
        let strip: &[&str] = match part {
            Part::Archive(..) => &["-R", ".llvmbc", "-R", ".llvmcmd", "--strip-debug", "-D"],
            // The launcher keeps the types of the few variables that debuggers read.
            Part::Program(..) => &[
                "--strip-all",
                "--rename-section=.mpir_info=.debug_info",
                "--rename-section=.mpir_abbrev=.debug_abbrev",
            ],
        };
        run(Command::new(toolchain::program("objcopy")).args(strip).arg(built).arg(&embedded));
        turn.unlock().unwrap();
        hash.write(&fs::read(embedded).unwrap());
    }
    for path in INSTALLER {
        files(Path::new(path)).for_each(|file| hash.write(&fs::read(file).unwrap()));
    }
    println!("cargo::rustc-env=WEFT_EMBEDDED_HASH={:016x}", hash.finish());
}

/// Builds `part`, and has cargo run this script again when one of its sources changes.
fn build(part: &Part, nested: &Path) -> PathBuf {
    let profile = if env::var("PROFILE").unwrap() == "release" { "embed" } else { "embed-dev" };
    let target = env::var("TARGET").unwrap();
    let mut cargo = Command::new(env::var_os("CARGO").unwrap());
    cargo.args(["rustc", "--locked", "--profile", profile, "--target", &target, "--target-dir"]).arg(nested);
    // A builder's own flags, such as target-cpu=native, must not reach every node of a cluster.
    cargo.env("CARGO_ENCODED_RUSTFLAGS", "").env_remove("RUSTFLAGS").env_remove("RUSTC_WORKSPACE_WRAPPER");
    cargo.env("CARGO_BUILD_BUILD_DIR", nested);
    // This script's own features and cfgs are not those of the nested build scripts.
    for (name, _) in env::vars_os() {
        if name
            .to_str()
            .is_some_and(|name| name.starts_with("CARGO_FEATURE_") || name.starts_with("CARGO_CFG_"))
        {
            cargo.env_remove(name);
        }
    }
    let file = match part {
        Part::Archive(package, features) => {
            cargo.args(["-p", package, "--lib", "--crate-type", "staticlib", "--features", features]);
            format!("lib{}.a", package.replace('-', "_"))
        }
        Part::Program(package, name) => {
            // Static programs start sooner, and need no particular glibc.
            cargo.args(["-p", package, "--bin", name, "--", "-C", "target-feature=+crt-static"]);
            name.to_string()
        }
    };
    run(&mut cargo);

    let built = nested.join(target).join(profile).join(file);
    let rule = fs::read_to_string(built.with_extension("d")).unwrap().replace("\\ ", "\0");
    let sources = rule.split_whitespace().skip(1).map(|source| PathBuf::from(source.replace('\0', " ")));
    for source in sources.filter(|source| !source.starts_with(nested)) {
        println!("cargo::rerun-if-changed={}", source.display());
        let manifest = source.ancestors().map(|folder| folder.join("Cargo.toml")).find(|file| file.exists());
        manifest.iter().for_each(|file| println!("cargo::rerun-if-changed={}", file.display()));
    }
    println!("cargo::rerun-if-changed=Cargo.toml\ncargo::rerun-if-changed=Cargo.lock");
    built
}

fn run(command: &mut Command) {
    let status = command.status().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(status.success(), "{:?} failed", command.get_program());
}

/// Every file under `path`, in order. Cargo runs this script again when they change.
fn files(path: &Path) -> impl Iterator<Item = PathBuf> {
    println!("cargo::rerun-if-changed={}", path.display());
    let entries = walkdir::WalkDir::new(path).sort_by_file_name().into_iter();
    entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file())
}

/// Writes an array of the name and text of every file under `folder`.
fn list_folder(folder: &str, list: &Path) {
    let folder = fs::canonicalize(folder).unwrap();
    let mut entries = String::new();
    for path in files(&folder) {
        let name = path.strip_prefix(&folder).unwrap();
        writeln!(entries, "({name:?}, include_str!({path:?})),").unwrap();
    }
    fs::write(list, format!("&[{entries}]")).unwrap();
}
