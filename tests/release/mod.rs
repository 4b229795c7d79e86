//! `weft verify`, `package`, `notes` and `release`.

mod hosts;
mod nodes;
mod notes;
mod packages;
mod readers;
mod repositories;
mod suites;
mod systems;
mod targets;
mod verification;
mod versions;
mod wheel;
mod whole;

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

use serde_json::Value;

use crate::support::{Ran, Run, Scratch, WEFT, checkout, clean, scratch};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const VARIANT: &str = concat!("weft-", env!("CARGO_PKG_VERSION"), "-gcc-nocuda-tcp");
const PACKAGE: &str = concat!("acme-weft-", env!("CARGO_PKG_VERSION"), "-gcc-nocuda-tcp");
/// The variant's folder, below a prefix.
const HOME: &str = concat!("weft/", env!("CARGO_PKG_VERSION"), "/gcc-nocuda-tcp");

/// Leaves the C flow as the only one that starts a job.
const QUICK: &str = r#"
[verify.skip]
standard-abi = "slow"
collectives = "slow"
cmake = "slow"
pkg-config = "slow"
transport-shm = "slow"
transport-tcp = "slow"
inspect = "slow"
checkpoint = "slow"
performance = "slow"
"#;

/// Markup of every format that the notes and packages use.
const HOSTILE: &str =
    "<script>alert(1)</script> {{ 7*7 }} \"double\" 'single' %{_bindir} $(id)\n\nDepends: evil\n.\n# | `x`";

/// One C-only variant of the bundled runtime. `more` continues its `[stack.weft]`.
fn config(version: &str, more: &str) -> String {
    format!(
        "[distribution]\nname = 'acme'\nversion = '{version}'\n\
         [compiler.gcc]\ncc = 'gcc'\n[stack.weft]\nfabrics = ['tcp']\n{more}\n"
    )
}

fn every_language(config: String) -> String {
    config.replace("cc = 'gcc'", "cc = 'gcc'\ncxx = 'g++'\nfc = 'gfortran'")
}

/// Puts a copy of that variant in `root`, with no history, so that a build there finds it up to date.
/// Linking it takes a hundred times as long as copying it, and most of these tests are of the later stages.
fn seed(scratch: &Scratch, root: &str) {
    static BUILT: LazyLock<PathBuf> = LazyLock::new(|| {
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("release");
        weft::files::replace(&folder.join("weft.toml"), config("1.0.0", "")).unwrap();
        // `weft build` takes turns with other processes, and does nothing when all is up to date.
        clean(WEFT).current_dir(&folder).args(["build", "--prune", "--prefix", "root"]).succeeds();
        folder.join("root")
    });
    fs::create_dir_all(scratch.join(root)).unwrap();
    let installed = ["manifest.json", "weft", "modulefiles", "etc"].map(|name| BUILT.join(name));
    scratch.command("cp").arg("-a").args(installed).arg(root).succeeds();
}

/// A scratch folder in which that configuration is built in `root`.
fn built(more: &str) -> Scratch {
    let scratch = scratch();
    seed(&scratch, "root");
    scratch.write("weft.toml", config("1.0.0", more));
    scratch.weft(&["build", "--prefix", "root"]).succeeds();
    scratch
}

#[track_caller]
fn release(scratch: &Scratch, config: &str, arguments: &[&str], status: i32) -> Ran {
    scratch.write("weft.toml", config);
    scratch.weft(&["release"]).args(arguments).exits(status)
}

/// Runs `weft` with only loopback, for flows that would use any interface that they find.
fn isolated(scratch: &Scratch, arguments: &[&str]) -> Ran {
    let mut command = scratch.command(checkout("tests/lab/loopback-only"));
    command.env("PATH", "/usr/sbin:/usr/bin").arg(WEFT).args(arguments).run_within(Duration::from_secs(600))
}

/// The first variant's result for `flow`, from the JSON of `weft verify`.
#[track_caller]
fn result(report: &Value, flow: &str) -> Value {
    let flows = report["variants"][0]["flows"].as_array().unwrap();
    flows
        .iter()
        .find(|result| result["flow"] == flow)
        .unwrap_or_else(|| panic!("no {flow} in {report}"))
        .clone()
}

/// The files in `folder` whose names end in `ending`, sorted.
fn files_in(folder: &Path, ending: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths = Vec::from_iter(paths.filter(|path| path.to_str().unwrap().ends_with(ending)));
    paths.sort();
    paths
}

/// With each run of white space as one space, so that wrapping does not matter.
fn flat(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// One section of a plain-text document, flattened.
#[track_caller]
fn section(document: &str, title: &str) -> String {
    let rule = "=".repeat(80);
    let parts: Vec<&str> = document.split(&rule).collect();
    let heading =
        parts.iter().position(|part| part.trim().split_once(". ").is_some_and(|(_, rest)| rest == title));
    flat(parts[heading.unwrap_or_else(|| panic!("no section {title} in {document}")) + 1])
}

#[track_caller]
fn assert_holds(text: &str, wanted: &str) {
    assert!(flat(text).contains(wanted), "expected {wanted:?} in:\n{text}");
}
