//! Getting the source of an MPI or a library, and holding it to its checksum.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use super::Builder;
use crate::config::Config;
use crate::error::{Context, Error, Result};
use crate::plan::Job;
use crate::plan::stack::Method;
use crate::plan::tarball::{Archive, Tarball};
use crate::{archive, files};

/// Checks the archives that are files, so that a wrong one is refused before anything is written.
pub(super) fn check_archives(config: &Config, jobs: &[&Job]) -> Result<()> {
    let of_stacks = jobs.iter().filter_map(|job| match &job.stack.method {
        Method::Source(source) => Some(&source.tarball),
        _ => None,
    });
    let of_libraries = jobs.iter().flat_map(|job| &job.libraries).flat_map(|job| &job.declared.tarball);
    let mut seen = BTreeSet::new();
    for tarball in of_libraries.chain(of_stacks).filter(|tarball| seen.insert(&tarball.table)) {
        let Archive::File(path) = &tarball.archive else { continue };
        let [table, name] = &tarball.table;
        let key = if path.is_file() { "sha256" } else { "source" };
        check_sum(path, tarball).map_err(|error| config.source.blame(&[table, name, key], error))?;
    }
    Ok(())
}

fn check_sum(path: &Path, tarball: &Tarball) -> Result<()> {
    let found = files::sha256_of_file(path)
        .map_err(|error| error.help("paths start from the configuration's folder"))?;
    if found == tarball.sha256 {
        return Ok(());
    }
    Err(Error::failed(format!(
        "the checksum of {} is {found}, not that in `sha256`",
        tarball.archive.file_name()
    ))
    .help("fetch the archive again; change `sha256` only to what its publisher gives"))
}

/// Unpacks the source under `folder`, and returns the folder that holds its configure script.
pub(super) fn unpack(builder: &Builder, tarball: &Tarball, folder: &Path) -> Result<PathBuf> {
    let path = match &tarball.archive {
        Archive::File(path) => path.clone(),
        Archive::Url(url) => download(builder, tarball, url)?,
    };
    fs::create_dir(folder).cannot("create", folder)?;
    archive::unpack(&path, &tarball.archive.file_name(), folder)?;
    let inside = fs::read_dir(folder).cannot("read", folder)?.flatten().map(|entry| entry.path());
    [folder.into()].into_iter().chain(inside).find(|tree| tree.join("configure").is_file()).ok_or_else(|| {
        Error::failed(format!("{} has no configure script", tarball.archive.file_name()))
            .help("use a release's archive")
    })
}

/// Fetches an archive once for all variants and later builds.
fn download(builder: &Builder, tarball: &Tarball, url: &str) -> Result<PathBuf> {
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let kept = builder.prefix.state("downloads").join(&tarball.sha256);
    if check_sum(&kept, tarball).is_err() {
        let fetched = builder.work.join("download");
        // In the builder's own environment, which knows its proxy and certificates.
        let mut curl = std::process::Command::new("curl");
        builder
            .log
            .run(curl.args(["--fail", "--location", "-sS", "--output"]).arg(&fetched).args(["--url", url]))?;
        check_sum(&fetched, tarball)?;
        files::create_parent(&kept)?;
        fs::rename(&fetched, &kept).cannot("create", &kept)?;
    }
    Ok(kept)
}
