//! The host's libraries that a variant needs inside a container.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::Result;
use crate::shell::{self, Shell};

/// The container's folder for the libraries that talk to the host's adapters and launcher, and so replace the image's
/// own.
const FABRIC: &str = "/.weft/fabric";
/// The container's place for the other libraries. Each has a folder, which is searched only if the image lacks it.
const SPARE: &str = "/.weft/spare";

/// How the names of those for [`FABRIC`] start.
const FABRIC_NAMES: [&str; 12] = [
    "libibverbs.",
    "librdmacm.",
    "libmlx",
    "libefa.",
    "libfabric.",
    "libpsm",
    "libcxi.",
    "libpmix.",
    "libucp.",
    "libuct.",
    "libucs.",
    "libucm.",
];
/// A library, and the folder of plugins beside it.
const PLUGINS: [(&str, &str); 4] = [
    ("libibverbs.so.1", "libibverbs"),
    ("libfabric.so.1", "libfabric"),
    ("libpmix.so.2", "pmix"),
    ("libucs.so.0", "ucx"),
];
/// How the names of glibc's libraries start. These work only with their own loader, so they are always the image's.
const GLIBC: [&str; 9] =
    ["ld-linux", "libc.", "libm.", "libmvec.", "libdl.", "libpthread.", "librt.", "libutil.", "libresolv."];

/// Files by the names that they are asked for by.
type Found = BTreeMap<String, PathBuf>;

/// What to bind, and where, for the variant's `files` and the libraries that they open by name.
/// What is in `trees` is in the container already.
pub fn libraries(
    shell: &Shell,
    files: &[PathBuf],
    opened: Vec<&str>,
    trees: &[PathBuf],
) -> Result<Vec<(PathBuf, PathBuf)>> {
    let mut found = needed_by(shell, files)?;
    found.extend(files.iter().filter_map(|file| Some((file.file_name()?.to_str()?.into(), file.clone()))));
    // The loader passes over a name that this host lacks.
    let mut trace = shell.command("/bin/sh");
    trace.env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", opened.join(" "));
    let listed = shell::capture_text(&mut trace)?;
    found.extend(parse(&listed));

    let trees: Vec<PathBuf> =
        trees.iter().flat_map(|tree| tree.canonicalize()).chain(trees.to_vec()).collect();
    let is_outside = |file: &Path| !trees.iter().any(|tree| file.starts_with(tree));
    let mut binds = Vec::new();
    for (library, name) in PLUGINS {
        let Some(file) = found.get(library).cloned() else { continue };
        let folder = file.canonicalize().unwrap_or_else(|_| file.clone()).with_file_name(name);
        let mut plugins: Vec<PathBuf> =
            folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        plugins.retain(|plugin| plugin.is_file() && plugin.to_string_lossy().contains(".so"));
        plugins.sort();
        found.extend(needed_by(shell, &plugins)?);
        if !is_outside(&file) {
            continue;
        }
        if name == "libibverbs" {
            // It looks for each driver that this folder names on the library path.
            binds.push(("/etc/libibverbs.d".into(), "/etc/libibverbs.d".into()));
            binds.extend(
                plugins
                    .iter()
                    .filter_map(|file| Some((file.clone(), Path::new(FABRIC).join(file.file_name()?)))),
            );
        } else if !plugins.is_empty() {
            binds.push((folder, Path::new(FABRIC).join(name)));
        }
    }
    for (name, file) in found {
        let is_among = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        if is_outside(&file) && !is_among(&GLIBC) {
            let folder = if is_among(&FABRIC_NAMES) { FABRIC.into() } else { Path::new(SPARE).join(&name) };
            binds.push((file, folder.join(name)));
        }
    }
    Ok(binds)
}

fn needed_by(shell: &Shell, files: &[PathBuf]) -> Result<Found> {
    if files.is_empty() {
        return Ok(Found::new());
    }
    Ok(parse(&shell::capture_text(shell.command("ldd").args(files))?))
}

/// Reads the loader's lines of the form `NAME => FILE (ADDRESS)`.
fn parse(listed: &str) -> Found {
    let entry = |line: &str| {
        let (name, rest) = line.strip_prefix('\t')?.split_once(" => ")?;
        let (file, _) = rest.rsplit_once(" (0x")?;
        (!name.contains('/') && file.starts_with('/')).then(|| (name.into(), file.into()))
    };
    listed.lines().filter_map(entry).collect()
}
