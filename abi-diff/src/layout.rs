//! Where a prefix keeps its headers and libraries.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::error::Error;
use crate::library::Library;
use crate::report::Interface;

const INCLUDE_FOLDERS: &[&str] = &["include", "include/mpi"];
/// The folders that may hold the libraries. Intel MPI before 2021.11 keeps `libmpi` apart from its siblings, in
/// `release`.
const LIBRARY_FOLDERS: &[&str] = &["lib", "lib64", "lib/release"];
const STANDARD_HEADERS: &[&str] = &["mpi_abi/mpi.h", "mpi_abi.h", "mpi.h"];

/// One interface's files.
pub struct Files {
    pub header: PathBuf,
    pub libraries: Vec<Library>,
}

/// Finds the header and libraries of each interface that `prefix` has.
pub fn find(prefix: &Path) -> Result<BTreeMap<Interface, Files>, Error> {
    let lacks = |missing| Error::NotAPrefix { prefix: prefix.into(), missing };
    let root = prefix.canonicalize().map_err(Error::at(prefix))?;
    let header_among = |names: &[&str]| {
        let root = &root;
        let mut paths = names
            .iter()
            .flat_map(|name| INCLUDE_FOLDERS.iter().map(move |folder| root.join(folder).join(name)));
        paths.find(|path| path.is_file()).ok_or_else(|| lacks("include/mpi.h"))
    };
    let (standard, mut native): (Vec<_>, Vec<_>) =
        libraries(&root)?.into_iter().partition(|library| library.stem().ends_with("_abi"));

    let mut interfaces = BTreeMap::new();
    if let Ok(header) = header_among(&["mpi_ompi/mpi.h"]) {
        let libraries = native.extract_if(.., |library| library.soname.ends_with(".so.40")).collect();
        interfaces.insert(Interface::OpenMpi, Files { header, libraries });
    }
    if !native.is_empty() {
        interfaces.insert(Interface::Native, Files { header: header_among(&["mpi.h"])?, libraries: native });
    }
    if !standard.is_empty() {
        let header = header_among(STANDARD_HEADERS)?;
        interfaces.insert(Interface::Standard, Files { header, libraries: standard });
    }
    if interfaces.is_empty() { Err(lacks("lib/libmpi*.so")) } else { Ok(interfaces) }
}

/// Reads the MPI libraries in `prefix`: one for each soname, however many links and copies hold it.
fn libraries(prefix: &Path) -> Result<Vec<Library>, Error> {
    let mut by_soname = BTreeMap::new();
    for folder in LIBRARY_FOLDERS.iter().map(|name| prefix.join(name)).filter(|folder| folder.is_dir()) {
        let entries = fs::read_dir(&folder).map_err(Error::at(&folder))?;
        let mut paths: Vec<_> =
            entries.flatten().map(|entry| entry.path()).filter(|p| is_mpi_library(p)).collect();
        paths.sort();
        for path in paths {
            if let Some(library) = Library::read(&path)? {
                let file = path.file_name().unwrap_or_default().to_string_lossy().into();
                by_soname.entry(library.soname.clone()).or_insert(library).files.insert(file);
            }
        }
    }
    Ok(by_soname.into_values().collect())
}

fn is_mpi_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let is_version = |suffix: &str| suffix.chars().all(|c| c == '.' || c.is_ascii_digit());
    name.starts_with("libmpi")
        && name.split_once(".so").is_some_and(|(_, rest)| is_version(rest))
        && path.is_file()
}
