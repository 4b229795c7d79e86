//! Lists the outside crates in `weft` and in the parts that it installs, each with its licence texts.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use serde_json::{Value, json};

/// How the names of the files and folders that hold a crate's terms begin.
const TERMS: [&str; 6] = ["licence", "license", "unlicense", "copying", "copyright", "notice"];

/// Writes the list that `src/package_format/notices.rs` reads. `parts` are the packages that make up the runtime.
pub fn write(list: &Path, parts: &[&str]) {
    let (in_runtime, in_command) = (linked_into(parts), linked_into(&["weft"]));
    let metadata = cargo(&["metadata", "--format-version=1", "--filter-platform"]);
    let metadata: Value = serde_json::from_str(&metadata).unwrap();
    let mut crates = Vec::new();
    for package in metadata["packages"].as_array().unwrap() {
        let field = |name: &str| package[name].as_str().unwrap_or_default();
        let id = format!("{} v{}", field("name"), field("version"));
        if package["source"].is_null() || !(in_runtime.contains(&id) || in_command.contains(&id)) {
            continue;
        }
        crates.push(json!({
            "name": field("name"),
            "version": field("version"),
            "license": field("license").replace('/', " OR "),
            "in_runtime": in_runtime.contains(&id),
            "in_command": in_command.contains(&id),
            "texts": texts(Path::new(field("manifest_path")).parent().unwrap()),
        }));
    }
    fs::write(list, Value::from(crates).to_string()).unwrap();
}

/// The crates whose code ends up in `packages`, as `NAME vVERSION`.
fn linked_into(packages: &[&str]) -> BTreeSet<String> {
    let mut words = vec!["tree", "--edges=normal,no-proc-macro", "--prefix=none", "--color=never"];
    words.extend(packages.iter().flat_map(|package| ["-p", package]));
    words.push("--target");
    cargo(&words).lines().map(|line| line.trim_end_matches(" (*)").into()).collect()
}

/// The last of `words` is the option that takes the target.
fn cargo(words: &[&str]) -> String {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap());
    cargo.args(words).arg(env::var("TARGET").unwrap()).arg("--locked");
    let output = cargo.stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "cargo {} failed", words[0]);
    String::from_utf8(output.stdout).unwrap()
}

fn texts(folder: &Path) -> Vec<String> {
    let holds_terms = |entry: &walkdir::DirEntry| {
        let name = entry.file_name().to_string_lossy().to_lowercase();
        entry.depth() != 1 || TERMS.iter().any(|start| name.starts_with(start))
    };
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().filter_entry(holds_terms);
    let files = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    files.map(|path| String::from_utf8_lossy(&fs::read(path).unwrap()).replace("\r\n", "\n")).collect()
}
