//! The packages that a repository holds, in `pool/RELEASE/SERIAL/`, each folder with its checksums.
//!
//! A folder never changes once it is in place. A release that is packaged again gets the next serial number,
//! so metadata that names the old files stays true until it is replaced.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::files;
use crate::package::CHECKSUMS;

pub const FOLDER: &str = "pool";

/// A release's packages of one format, by file name.
pub type Packages = BTreeMap<String, Vec<u8>>;

/// Returns the names in `folder`, which need not exist.
pub fn names_in(folder: &Path) -> Result<Vec<String>> {
    let entries = match fs::read_dir(folder) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Vec::new());
        }
        entries => entries.and_then(Iterator::collect::<std::io::Result<Vec<_>>>).cannot("read", folder)?,
    };
    Ok(entries.iter().flat_map(|entry| entry.file_name().into_string()).collect())
}

/// Returns the serial numbers in `folder`, in order.
pub fn serials(folder: &Path) -> Result<Vec<u64>> {
    let mut serials =
        Vec::from_iter(names_in(folder)?.iter().flat_map(|name| name.parse::<u32>()).map(u64::from));
    serials.sort();
    Ok(serials)
}

/// Returns each release's newest serial number.
pub fn releases(repository: &Path) -> Result<BTreeMap<String, u64>> {
    let pool = repository.join(FOLDER);
    let mut releases = BTreeMap::new();
    for name in names_in(&pool)? {
        releases.extend(serials(&pool.join(&name))?.pop().map(|serial| (name, serial)));
    }
    Ok(releases)
}

/// Returns a release's folder, relative to the repository.
pub fn place(release: &str, serial: u64) -> PathBuf {
    [FOLDER, release, &serial.to_string()].iter().collect()
}

/// Refuses a package that has changed, since new metadata would vouch for it.
pub fn read(folder: &Path) -> Result<Packages> {
    let read_one = |line: &str| {
        let (sha256, name) = line.split_once("  ").unwrap_or((line, line));
        files::check_inside([Path::new(name)].into_iter())?;
        let path = folder.join(name);
        let bytes = files::read(&path)?;
        if files::sha256(&bytes) != sha256 {
            return Err(Error::failed(format!("{} has changed since it was published", path.display())));
        }
        Ok((name.to_owned(), bytes))
    };
    let packages =
        files::read_text(&folder.join(CHECKSUMS)).and_then(|sums| sums.lines().map(read_one).collect());
    packages.map_err(|error| {
        let release = folder.parent().unwrap_or(folder).display();
        error.help(format!("restore it from a backup, or withdraw that release by deleting {release}"))
    })
}

/// Writes a release's packages and their checksums.
pub fn write(folder: &Path, packages: &Packages) -> Result<()> {
    let mut sums = String::new();
    for (name, bytes) in packages {
        files::replace(&folder.join(name), bytes)?;
        sums += &format!("{}  {name}\n", files::sha256(bytes));
    }
    files::replace(&folder.join(CHECKSUMS), sums)
}
