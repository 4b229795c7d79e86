//! Published names. The launcher keeps them, unless a folder is named so that separate jobs can share them.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use weft_pmi::{NameAnswer, NameRequest, from_hex, to_hex};
use weft_settings::NAME_FOLDER;

use crate::{Context, Fault, Job, Secret, random_word};

/// Launchers take only words, and no empty one.
fn word(bytes: &[u8]) -> String {
    format!("x{}", to_hex(bytes))
}

impl Job {
    /// `false` if the name is taken.
    pub fn publish(&self, service: &[u8], port: &[u8]) -> Result<bool, Fault> {
        Ok(self.ask_names(&NameRequest::Publish { service: word(service), port: word(port) })?.is_some())
    }

    pub fn look_up(&self, service: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let port = self.ask_names(&NameRequest::Lookup { service: word(service) })?;
        Ok(port.and_then(|port| from_hex(port.strip_prefix('x')?)))
    }

    /// `false` if the name is not published.
    pub fn unpublish(&self, service: &[u8]) -> Result<bool, Fault> {
        Ok(self.ask_names(&NameRequest::Unpublish { service: word(service) })?.is_some())
    }

    fn ask_names(&self, request: &NameRequest) -> Result<NameAnswer, Fault> {
        match NAME_FOLDER.text()? {
            folder if folder.is_empty() => Ok(self.launcher().ask_names(request)?),
            folder => {
                ask_folder(folder.as_ref(), request).cannot(&format!("use {folder} (WEFT_NAME_FOLDER)"))
            }
        }
    }
}

/// Each user has names of their own, since a port name lets its reader in.
fn ask_folder(folder: &Path, request: &NameRequest) -> io::Result<NameAnswer> {
    let (NameRequest::Publish { service, .. }
    | NameRequest::Lookup { service }
    | NameRequest::Unpublish { service }) = request;
    let user = rustix::process::geteuid().as_raw();
    let file = folder.join(format!("weft-name-{user}-{}", to_hex(&Secret::PUBLIC.sign(service.as_bytes()))));
    fs::metadata(folder)?;
    let answer = match request {
        NameRequest::Publish { port, .. } => create_whole(&file, port).map(|()| String::new()),
        NameRequest::Lookup { .. } => {
            fs::symlink_metadata(&file).and_then(|found| match found.uid() == user {
                true => fs::read_to_string(&file),
                false => Err(io::Error::other(format!("{} belongs to another user", file.display()))),
            })
        }
        NameRequest::Unpublish { .. } => fs::remove_file(&file).map(|()| String::new()),
    };
    match answer {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::AlreadyExists) => Ok(None),
        answer => answer.map(Some),
    }
}

/// A link appears at once, and only if the name is free, even on NFS.
fn create_whole(file: &Path, text: &str) -> io::Result<()> {
    let draft = file.with_extension(format!("{:x}", random_word().map_err(io::Error::other)?));
    let written =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(text.as_bytes());
    written.and_then(|()| fs::hard_link(&draft, file)).and(fs::remove_file(&draft))
}
