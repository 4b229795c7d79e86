//! Unpacking a source archive, and refusing one that reaches outside its folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Component, Path};
use std::process::Stdio;

use crate::error::{Context, Error, Result};
use crate::shell::Shell;

/// Each ending of a file's name, and the program that writes out the tar inside.
const FORMATS: [(&str, &[&str]); 6] = [
    (".tar", &["cat"]),
    (".tar.gz", &["gzip", "-dc"]),
    (".tgz", &["gzip", "-dc"]),
    (".tar.bz2", &["bzip2", "-dc"]),
    (".tar.xz", &["xz", "-dc"]),
    (".tar.zst", &["zstd", "-dc"]),
];

fn format(name: &str) -> Result<(&str, &'static [&'static str])> {
    FORMATS.iter().find_map(|&(ending, program)| Some((name.strip_suffix(ending)?, program))).ok_or_else(
        || {
            let endings = FORMATS.map(|(ending, _)| ending).join(", ");
            Error::usage(format!("{name} is not a tar archive"))
                .help(format!("its name must end in one of {endings}"))
        },
    )
}

/// Returns an archive's name, less its ending.
pub fn stem(name: &str) -> Result<&str> {
    format(name).map(|(stem, _)| stem)
}

/// Unpacks `archive`, whose format `name` tells, into the existing `folder`.
pub fn unpack(archive: &Path, name: &str, folder: &Path) -> Result<()> {
    let (_, program) = format(name)?;
    let mut command = Shell::clean().command(program[0]);
    command.args(&program[1..]).stdin(File::open(archive).cannot("read", archive)?);
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().cannot("run", program[0])?;
    let unpacked = child.stdout.take().map_or(Ok(()), |tar| unpack_tar(tar, folder));
    let status = child.wait().cannot("run", program[0])?;
    unpacked.cannot("unpack", name)?;
    if status.success() { Ok(()) } else { Err(Error::failed(format!("{} cannot read {name}", program[0]))) }
}

fn unpack_tar(stream: impl Read, folder: &Path) -> io::Result<()> {
    let mut archive = tar::Archive::new(stream);
    let outside =
        |path: &Path| io::Error::other(format!("its entry {} points outside its folder", path.display()));
    for entry in archive.entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        let target = entry.link_name()?.map(|target| match entry.header().entry_type() {
            tar::EntryType::Symlink => path.parent().unwrap_or(&path).join(target),
            _ => target.into_owned(),
        });
        if !stays_inside(&path)
            || target.is_some_and(|target| !stays_inside(&target))
            || !entry.unpack_in(folder)?
        {
            return Err(outside(&path));
        }
    }
    // Links that each look harmless can still lead out one after another.
    let real = folder.canonicalize()?;
    for entry in walkdir::WalkDir::new(folder) {
        let entry = entry?;
        if entry.path_is_symlink()
            && entry.path().canonicalize().is_ok_and(|target| !target.starts_with(&real))
        {
            return Err(outside(entry.path().strip_prefix(folder).unwrap_or(entry.path())));
        }
    }
    io::copy(&mut archive.into_inner(), &mut io::sink()).map(drop)
}

fn stays_inside(path: &Path) -> bool {
    let depth = path.components().try_fold(0usize, |depth, part| match part {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    depth.is_some()
}
