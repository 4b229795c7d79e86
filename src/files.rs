//! File operations whose errors name the file.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use sha2::{Digest, Sha256};

use crate::error::{Context, Error, Result};

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).cannot("read", path)
}

pub fn read_text(path: &Path) -> Result<String> {
    decode(fs::read(path).cannot("read", path)?, path)
}

/// Returns the text of `bytes`, which were read from `path`.
pub fn decode(bytes: Vec<u8>, path: &Path) -> Result<String> {
    String::from_utf8(bytes).map_err(|cause| {
        let line = cause.as_bytes()[..cause.utf8_error().valid_up_to()].split(|&byte| byte == b'\n').count();
        Error::failed(format!("{}:{line}: this line is not in UTF-8", path.display()))
            .help("save the file as UTF-8")
    })
}

/// Refuses any of `paths` that would lead out of the folder below which it is to be written or removed.
pub fn check_inside<'a>(mut paths: impl Iterator<Item = &'a Path>) -> Result<()> {
    let is_name = |part| matches!(part, Component::Normal(_));
    match paths.find(|path| path.as_os_str().is_empty() || !path.components().all(is_name)) {
        Some(path) => Err(Error::failed(format!("{path:?} is no place inside the prefix"))),
        None => Ok(()),
    }
}

pub fn create_parent(path: &Path) -> Result<()> {
    path.parent().map_or(Ok(()), |parent| fs::create_dir_all(parent).cannot("create", parent))
}

/// Writes a file, making the folders above it.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    fs::write(path, bytes).cannot("write", path)
}

pub fn write_program(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    write(path, bytes)?;
    fs::set_permissions(path, Permissions::from_mode(0o755)).cannot("write", path)
}

/// Replaces a file so that a reader, or a crash, finds the old one or the new one whole.
pub fn replace(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    create_parent(path)?;
    let attempt = || -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new("."));
        let mut file =
            tempfile::Builder::new().permissions(Permissions::from_mode(0o666)).tempfile_in(folder)?;
        file.write_all(bytes.as_ref())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    };
    attempt().cannot("write", path)
}

/// Makes `link` point at `target`.
pub fn symlink(target: impl AsRef<Path>, link: &Path) -> Result<()> {
    create_parent(link)?;
    std::os::unix::fs::symlink(target, link).cannot("create", link)
}

/// Removes a file or a whole folder, if it is there.
pub fn remove(path: &Path) -> Result<()> {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        Err(error) => Err(error),
    }
    .cannot("remove", path)
}

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    format!("{:x}", Sha256::digest(bytes))
}

pub fn sha256_of_file(path: &Path) -> Result<String> {
    let mut hash = Sha256::new();
    File::open(path).and_then(|mut file| io::copy(&mut file, &mut hash)).cannot("read", path)?;
    Ok(format!("{:x}", hash.finalize()))
}
