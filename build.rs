//! Gathers what the `weft` binary carries inside it.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs};

fn main() {
    let out = PathBuf::from(env::var_os("OUT_DIR").unwrap());
    list_folder("templates", &out.join("templates.rs"));
    list_folder("build-configs/recipes", &out.join("recipes.rs"));
}

/// Writes an array of the name and text of every file under `folder`.
fn list_folder(folder: &str, list: &Path) {
    println!("cargo::rerun-if-changed={folder}");
    let folder = fs::canonicalize(folder).unwrap();
    let mut entries = String::new();
    for entry in walkdir::WalkDir::new(&folder).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.is_file() {
            let name = path.strip_prefix(&folder).unwrap();
            writeln!(entries, "({name:?}, include_str!({path:?})),").unwrap();
        }
    }
    fs::write(list, format!("&[{entries}]")).unwrap();
}
