//! From weft.toml to installed variants and their modules.

mod choosing;
mod configuration;
mod doctor;
mod earlier_prefix;
mod exports;
mod guides;
mod history;
mod inputs;
mod libraries;
mod matrix;
mod modules;
mod no_exchange;
mod recipes;
mod relocation;
mod sharing;
mod site;
mod stacks;
mod transactions;
mod tune;
mod typing;
mod upgrades;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use crate::support::{Run, Scratch};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const GCC11: &str = "[compiler.gcc11]\ncc = 'gcc-11'\ncxx = 'g++-11'\nfc = 'gfortran-11'\n";
const GCC12: &str = "[compiler.gcc12]\ncc = 'gcc-12'\ncxx = 'g++-12'\nfc = 'gfortran-12'\n";
const CLANG: &str = "[compiler.clang19]\ncc = 'clang-19'\ncxx = 'clang++-19'\nfc = 'flang-new-19'\n";
/// The quickest compiler to build the bundled runtime with.
const C_ONLY: &str = "[compiler.gcc12]\ncc = 'gcc-12'\n";
/// These tests build hundreds of variants, and Open MPI's libraries are a third of the time.
const WEFT_TCP: &str = "[stack.weft]\nopen_mpi_abi = false\nfabrics = ['tcp']\n";

/// `weft build` of `config`, into `root` in the scratch folder.
fn build_command(scratch: &Scratch, config: &str) -> Command {
    scratch.write("weft.toml", config);
    scratch.weft(&["build", "--prefix", "root"])
}

#[track_caller]
fn build(scratch: &Scratch, config: &str) -> PathBuf {
    build_command(scratch, config).succeeds();
    scratch.join("root")
}

fn words(line: &str) -> Vec<&str> {
    line.split_whitespace().collect()
}

/// A command of `weft` on the prefix `root`.
fn in_root(scratch: &Scratch, command: &str) -> Command {
    scratch.weft(&words(&format!("{command} --prefix root")))
}

#[track_caller]
fn listed(scratch: &Scratch) -> Vec<Value> {
    scratch.weft(&["list", "--json", "--prefix", "root"]).succeeds().json().as_array().unwrap().clone()
}

/// The text under `key` in each of `objects`.
fn column<'a>(objects: impl IntoIterator<Item = &'a Value>, key: &str) -> Vec<String> {
    objects.into_iter().map(|object| object[key].as_str().unwrap().into()).collect()
}

/// The mode and the contents or target of everything in a prefix but Weft's own bookkeeping.
fn snapshot(root: &Path) -> BTreeMap<PathBuf, String> {
    let entries = walkdir::WalkDir::new(root).into_iter().filter_entry(|entry| entry.file_name() != ".weft");
    let describe = |entry: walkdir::DirEntry| {
        let contents = match entry.file_type() {
            kind if kind.is_file() => weft::files::sha256_of_file(entry.path()).unwrap(),
            _ => format!("{:?}", entry.path().read_link().ok()),
        };
        let mode = entry.metadata().unwrap().permissions().mode();
        (entry.path().strip_prefix(root).unwrap().into(), format!("{mode:o} {contents}"))
    };
    entries.map(Result::unwrap).map(describe).collect()
}

/// A stand-in for an MPI's source, which builds at once. Its `mpicc` prints where it is installed, a
/// greeting that a patch can change, and all that configure was told. Returns the stack's table.
fn stand_in(scratch: &Scratch, version: &str) -> String {
    let folder = format!("mpich-{version}");
    scratch.write(format!("{folder}/greeting"), "original\n");
    let configure = r##"
for option; do case $option in
    --prefix=*) prefix=${option#*=} ;;
    --fail-with=*) case "$*" in *"CC=${option#*=} "*) seq 100; echo "no room for this compiler"; exit 3 ;; esac ;;
esac; done
env > environment
printf '#!/bin/sh\necho "%s %s %s"\n' "$prefix" "$(cat greeting)" "${*:2}" > mpicc
chmod +x mpicc
printf 'all:\ninstall:\n\tinstall -D -t $(DESTDIR)%s/bin mpicc environment\n' "$prefix" > Makefile"##;
    scratch.write(format!("{folder}/configure"), configure);
    let archive = format!("{folder}.tar.gz");
    scratch.command("tar").args(["czf", &archive, &folder]).succeeds();
    source_table(scratch, &archive)
}

fn source_table(scratch: &Scratch, archive: &str) -> String {
    let sha256 = weft::files::sha256_of_file(&scratch.join(archive)).unwrap();
    format!("[stack.mpich]\nsource = '{archive}'\nsha256 = '{sha256}'\n")
}

/// A stand-in for a CUDA toolkit. Returns its table.
fn stand_in_cuda(scratch: &Scratch) -> &'static str {
    scratch.write("cuda/include/cuda.h", "#define CUDA_VERSION 13020\n");
    "[cuda.cuda13]\nroot = 'cuda'\n"
}

/// The module that Weft writes for a GCC.
fn gcc_module(major: u32) -> String {
    let version = crate::support::clean(format!("gcc-{major}")).arg("-dumpfullversion").succeeds().stdout;
    format!("gcc{major}/{}", version.trim())
}
