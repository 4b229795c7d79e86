//! The source of an MPI or of a library: an archive, its checksum and the patches to it.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::config::{Config, check_name};
use crate::error::{Error, Result};
use crate::manifest::{Origin, Patch};
use crate::{archive, files, probe};

/// A source archive with its patches.
///
/// Where those files are is no input of a build. Their names and checksums are, as part of its [`Origin`].
#[derive(Serialize)]
pub struct Tarball {
    /// The table that names it, such as `["stack", "mpich"]`.
    pub table: [String; 2],
    #[serde(skip)]
    pub archive: Archive,
    pub sha256: String,
    pub version: String,
    #[serde(skip)]
    pub patches: Vec<(PathBuf, Patch)>,
    /// The site's own options for configure.
    pub options: Vec<String>,
}

/// The keys of a table that has `source`.
pub struct Written<'a> {
    pub source: &'a str,
    pub sha256: Option<&'a str>,
    pub version: Option<&'a str>,
    pub patches: &'a [PathBuf],
    pub options: &'a [String],
}

/// Where a source archive is.
pub enum Archive {
    File(PathBuf),
    Url(String),
}

impl Archive {
    pub fn file_name(&self) -> String {
        let path = match self {
            Archive::File(path) => path,
            Archive::Url(url) => Path::new(url.split(['?', '#']).next().unwrap_or(url)),
        };
        path.file_name().unwrap_or_default().to_string_lossy().into()
    }
}

impl Tarball {
    /// Finds the archive and patches that a table names, and reads its version.
    pub fn resolve(config: &Config, [table, name]: [&str; 2], written: Written) -> Result<Tarball> {
        let blame = |key, error| config.source.blame(&[table, name, key], error);
        let archive = match written.source.contains("://") {
            true => Archive::Url(written.source.into()),
            false => Archive::File(config.source.path(written.source)),
        };
        let file_name = archive.file_name();
        let stem = archive::stem(&file_name).map_err(|error| blame("source", error))?;
        let version = written
            .version
            .map(String::from)
            .or_else(|| probe::first_version(stem.trim_end_matches(".orig")));
        let version = version.ok_or_else(|| {
            blame(
                "source",
                Error::usage(format!("the name {file_name} holds no version")).help("set `version`"),
            )
        })?;
        check_name(&version).map_err(|error| blame("version", error))?;
        let patches = written.patches.iter().enumerate().map(|(index, written)| {
            let path = config.source.path(written);
            let sha256 = files::sha256_of_file(&path).map_err(|error| {
                let error = error.help("paths start from the configuration's folder");
                config.source.blame(&[table, name, "patches", &index.to_string()], error)
            })?;
            let name = path.file_name().unwrap_or_default().to_string_lossy().into();
            Ok((path, Patch { name, sha256 }))
        });
        Ok(Tarball {
            table: [table.into(), name.into()],
            archive,
            sha256: written.sha256.unwrap_or_default().to_lowercase(),
            version,
            patches: patches.collect::<Result<_>>()?,
            options: written.options.to_vec(),
        })
    }

    /// Returns the record of a build with a recipe's `options`. The site's come last, and so win.
    pub fn origin(&self, options: Vec<String>) -> Origin {
        Origin::Source {
            source: match &self.archive {
                Archive::Url(url) => without_secrets(url),
                archive => archive.file_name(),
            },
            sha256: self.sha256.clone(),
            patches: self.patches.iter().map(|(_, patch)| patch.clone()).collect(),
            options: [options, self.options.clone()].concat(),
        }
    }
}

/// Returns `url` without its credentials and query. The record goes into packages and notes, and a mirror may take a
/// password before its host or a token in the query.
fn without_secrets(url: &str) -> String {
    let (scheme, rest) = url.split_once("://").unwrap_or_default();
    let rest = rest.split(['?', '#']).next().unwrap_or(rest);
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    format!("{scheme}://{}{path}", authority.rsplit('@').next().unwrap_or(authority))
}
