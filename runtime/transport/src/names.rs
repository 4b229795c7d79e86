//! Published names. The launcher or else rank 0 keeps them, unless a folder is named so that separate jobs can
//! share them.

use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::{MutexGuard, PoisonError};

use weft_pmi::{NameAnswer, NameRequest, from_hex, to_hex};
use weft_settings::NAME_FOLDER;

use crate::tcp::name_server::{NameClient, NameServer};
use crate::{Context, Fault, Job, Secret, random_word};

const SERVER_KEY: &str = "names";

/// This rank's end of the job's own name service.
#[derive(Default)]
pub(crate) struct NameService {
    server: Option<Result<NameServer, Fault>>,
    client: Option<NameClient>,
    /// The process that opened either. A fork of it must leave them alone.
    owner: u32,
}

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

    pub(crate) fn ask_names(&self, request: &NameRequest) -> Result<NameAnswer, Fault> {
        let folder = NAME_FOLDER.text()?;
        if !folder.is_empty() {
            return ask_folder(folder.as_ref(), request).cannot(&format!("use {folder} (WEFT_NAME_FOLDER)"));
        }
        if !self.launcher().needs_name_server() {
            return Ok(self.launcher().ask_names(request)?);
        }
        let mut service = self.name_service();
        match &service.server {
            Some(Ok(server)) => Ok(server.ask(request)),
            _ => self.name_client(&mut service)?.ask(request),
        }
    }

    /// Starts the server if this rank is to have it. It comes before the launcher's barrier. A failure is kept for
    /// the calls that use names, since most jobs make none.
    pub(crate) fn announce_names(&self) -> Result<(), Fault> {
        if self.rank != 0 || !self.has_name_server() {
            return Ok(());
        }
        let mut service = self.name_service();
        service.owner = std::process::id();
        let announcement = match service.server.get_or_insert_with(|| NameServer::start(self)) {
            Ok(server) => [b"+", &server.address[..]].concat(),
            Err(fault) => format!("-{fault}").into_bytes(),
        };
        Ok(self.launcher().put(SERVER_KEY, &announcement)?)
    }

    /// Keeps rank 0 from leaving before this rank, whose spawned worlds may outlast `MPI_Finalize`.
    pub(crate) fn hold_names(&self) {
        if self.rank != 0 && self.has_name_server() {
            // A call that needs the server reports why it cannot be had.
            let _ = self.name_client(&mut self.name_service());
        }
    }

    /// For a rank that exits. Rank 0 waits for those that are connected to it.
    pub fn close_names(&self) {
        let NameService { server, client, owner } = std::mem::take(&mut *self.name_service());
        if owner != std::process::id() {
            return std::mem::forget(server);
        }
        if let Some(client) = client {
            client.close();
        }
        if let Some(Ok(server)) = server {
            server.close();
        }
    }

    fn has_name_server(&self) -> bool {
        self.launcher().needs_name_server() && NAME_FOLDER.text().is_ok_and(|folder| folder.is_empty())
    }

    fn name_service(&self) -> MutexGuard<'_, NameService> {
        self.names.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn name_client<'a>(&self, service: &'a mut NameService) -> Result<&'a mut NameClient, Fault> {
        if let Some(client) = service.client.take() {
            return Ok(service.client.insert(client));
        }
        let announcement = self.launcher().get(0, SERVER_KEY)?;
        let Some(address) = announcement.strip_prefix(b"+") else {
            let reason = String::from_utf8_lossy(announcement.get(1..).unwrap_or_default());
            return Err(Fault::new(format!("rank 0 could not start it: {reason}")));
        };
        service.owner = std::process::id();
        Ok(service.client.insert(NameClient::connect(self, address)?))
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
    weft_settings::limits::allows_file_of(text.len() as u64)?;
    let draft = file.with_extension(format!("{:x}", random_word().map_err(io::Error::other)?));
    let written =
        OpenOptions::new().write(true).create_new(true).mode(0o600).open(&draft)?.write_all(text.as_bytes());
    written.and_then(|()| fs::hard_link(&draft, file)).and(fs::remove_file(&draft))
}
