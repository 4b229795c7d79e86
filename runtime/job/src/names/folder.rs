//! Published names as files in `WEFT_NAME_FOLDER`, where separate jobs can share them.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use weft_pmi::{NameAnswer, NameRequest, to_hex};

use crate::{Secret, random_word};

/// Answers `request` from the files in `folder`. Each user has names of their own, since a port name lets its reader
/// in.
pub fn ask(folder: &Path, request: &NameRequest) -> io::Result<NameAnswer> {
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

/// Creates `file` with all of `text`, unless it exists. It makes a link, which appears at once even on NFS.
fn create_whole(file: &Path, text: &str) -> io::Result<()> {
    weft_settings::limits::allows_file_of(text.len() as u64)?;
    let draft = file.with_extension(format!("{:x}", random_word().map_err(io::Error::other)?));
    let written =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(text.as_bytes());
    written.and_then(|()| fs::hard_link(&draft, file)).and(fs::remove_file(&draft))
}
