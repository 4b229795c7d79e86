//! Writes a package in Debian's format, without dpkg.

mod apt;

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use md5::{Digest, Md5};

use super::contents::{Edition, Entry, Package, Tree, below, with_folders};
use super::tar_gz::{archive, gzip};
use super::{File, Format, Kind};
use crate::error::{Context, Result};

pub const FORMAT: Format = Format {
    name: "deb",
    is_default: true,
    kind: Kind::Managed(write),
    repository: Some(apt::REPOSITORY),
    signature: None,
    note: None,
};

fn write(package: &Package, edition: &Edition) -> Result<File> {
    Ok((file_name(package, edition), bytes(package, edition).context(|| package.failure())?))
}

/// Returns Debian's name for this machine's architecture.
pub(super) fn host_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "powerpc64" => "ppc64el",
        other => other,
    }
}

fn architecture(package: &Package) -> &'static str {
    if package.linkage.has_machine_code { host_architecture() } else { "all" }
}

fn version(edition: &Edition) -> String {
    edition.version.packaged()
}

fn file_name(package: &Package, edition: &Edition) -> String {
    format!("{}_{}_{}.deb", package.name, version(edition), architecture(package))
}

fn bytes(package: &Package, edition: &Edition) -> io::Result<Vec<u8>> {
    let documents = Tree::from([
        ("copyright".into(), Entry::text(package.copyright(edition))),
        ("changelog.Debian.gz".into(), Entry::text(gzip(&changelog(package, edition))?)),
    ]);
    let document_folder = Path::new("/usr/share/doc").join(&package.name);
    let own =
        [&package.tree, &package.debian].into_iter().flat_map(|tree| below(&edition.install_root, tree));
    let data = with_folders(own.chain(below(&document_folder, &documents)));

    let mut control = Tree::from([
        ("control".into(), Entry::text(control_file(package, edition, &data))),
        ("md5sums".into(), Entry::text(md5sums(&data))),
    ]);
    if let Some(commands) = &package.before_removal {
        let script = format!("#!/bin/sh\nset -e\n[ \"$1\" = remove ] || exit 0\n{commands}");
        control.insert("prerm".into(), Entry::File { bytes: script.into(), executable: true });
    }

    let mut deb = ar::Builder::new(Vec::new());
    for (name, bytes) in [
        ("debian-binary", b"2.0\n".to_vec()),
        ("control.tar.gz", archive(&with_folders(below(Path::new(""), &control)), edition.time, mode)?),
        ("data.tar.gz", archive(&data, edition.time, mode)?),
    ] {
        let mut header = ar::Header::new(name.into(), bytes.len() as u64);
        header.set_mode(0o100644);
        header.set_mtime(edition.time.into());
        deb.append(&header, bytes.as_slice())?;
    }
    deb.into_inner()
}

/// Returns an entry's permissions. Debian's shared libraries are not executable, where RPM's are.
fn mode(path: &Path, entry: &Entry) -> u16 {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_library = name.trim_start_matches(weft_loading::variant::STUB_PREFIX).starts_with("lib")
        && name.contains(".so")
        && matches!(entry, Entry::File { .. });
    if is_library { 0o644 } else { entry.mode() }
}

fn control_file(package: &Package, edition: &Edition, data: &BTreeMap<PathBuf, &Entry>) -> String {
    let siblings = package.siblings.iter().map(|name| format!("{name} (>= {})", version(edition)));
    let siblings =
        siblings.chain(package.members.iter().map(|name| format!("{name} (= {})", version(edition))));
    let earlier = |name| format!("{name} (<< {})", version(edition));
    // A modulefile moves from the common package to a variant's when that variant is first built.
    let replaced = Vec::from_iter(package.siblings.iter().chain(&package.displaced).map(earlier)).join(", ");
    let kibibytes: usize = data.values().map(|entry| entry.bytes().len().div_ceil(1024).max(1)).sum();
    let fields = [
        ("Package", package.name.clone()),
        ("Version", version(edition)),
        ("Architecture", architecture(package).into()),
        ("Maintainer", edition.maintainer.clone()),
        ("Installed-Size", kibibytes.to_string()),
        ("Depends", siblings.chain(package.deb.requires.iter().cloned()).collect::<Vec<_>>().join(", ")),
        ("Recommends", Vec::from_iter(package.deb.recommends.iter().cloned()).join(", ")),
        ("Conflicts", Vec::from_iter(package.displaced.iter().map(earlier)).join(", ")),
        ("Replaces", replaced),
        ("Section", if package.tree.is_empty() { "metapackages" } else { "devel" }.into()),
        ("Priority", "optional".into()),
        ("Homepage", edition.homepage.clone().unwrap_or_default()),
        ("Description", package.summary.clone()),
    ];
    let fields = fields
        .iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| format!("{name}: {value}\n"));
    // A lone dot is a blank line, and other lines that start with one are reserved.
    let description = package.description_lines().into_iter().map(|line| match line.chars().next() {
        None => " .\n".into(),
        Some('.') => format!("  {line}\n"),
        Some(_) => format!(" {line}\n"),
    });
    fields.chain(description).collect()
}

fn md5sums(data: &BTreeMap<PathBuf, &Entry>) -> String {
    let files = data.iter().filter(|(_, entry)| entry.is_file());
    files
        .map(|(path, entry)| {
            format!(
                "{:x}  {}\n",
                Md5::digest(entry.bytes()),
                path.strip_prefix("/").unwrap_or(path).display()
            )
        })
        .collect()
}

fn changelog(package: &Package, edition: &Edition) -> String {
    format!(
        "{} ({}) unstable; urgency=medium\n\n  * See the release notes of {} {}.\n\n -- {}  {}\n",
        package.name,
        version(edition),
        edition.distribution,
        edition.version,
        edition.maintainer,
        edition.date().strftime("%a, %d %b %Y %H:%M:%S +0000")
    )
}
