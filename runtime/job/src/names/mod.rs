//! The name service behind `MPI_Publish_name`. The launcher or else rank 0 keeps the names, unless the user has named
//! a folder so that separate jobs can share them.

mod folder;
mod server;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use weft_pmi::{NameAnswer, NameRequest, from_hex, to_hex};
use weft_settings::NAME_FOLDER;

use crate::connect::Address;
use crate::launcher::Launcher;
use crate::{Context, Fault};
use server::{NameClient, NameServer};

const SERVER_KEY: &str = "names";

/// What rank 0 publishes: its server's address, or why the server did not start.
type Announcement = Result<Address, String>;

/// This rank's end of the name service.
pub struct NameService {
    launcher: Arc<Launcher>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    server: Option<Result<NameServer, Fault>>,
    client: Option<NameClient>,
    /// The process that opened the server or the client. A fork of it must leave them alone.
    owner: u32,
}

/// Spells any bytes as a word that is not empty, since launchers take nothing else.
fn word(bytes: &[u8]) -> String {
    format!("x{}", to_hex(bytes))
}

impl NameService {
    pub(crate) fn new(launcher: Arc<Launcher>) -> NameService {
        NameService { launcher, state: Mutex::default() }
    }

    /// Publishes `port` under the name `service`. Returns `false` if the name is taken.
    pub fn publish(&self, service: &[u8], port: &[u8]) -> Result<bool, Fault> {
        Ok(self.ask(&NameRequest::Publish { service: word(service), port: word(port) })?.is_some())
    }

    /// Returns the port that is published under the name `service`, if one is.
    pub fn look_up(&self, service: &[u8]) -> Result<Option<Vec<u8>>, Fault> {
        let port = self.ask(&NameRequest::Lookup { service: word(service) })?;
        Ok(port.and_then(|port| from_hex(port.strip_prefix('x')?)))
    }

    /// Withdraws the name `service`. Returns `false` if it is not published.
    pub fn unpublish(&self, service: &[u8]) -> Result<bool, Fault> {
        Ok(self.ask(&NameRequest::Unpublish { service: word(service) })?.is_some())
    }

    pub(crate) fn ask(&self, request: &NameRequest) -> Result<NameAnswer, Fault> {
        let folder = NAME_FOLDER.text()?;
        if !folder.is_empty() {
            return folder::ask(folder.as_ref(), request).cannot(&format!("use {folder} (WEFT_NAME_FOLDER)"));
        }
        if !self.launcher.lock().needs_name_server() {
            return Ok(self.launcher.lock().ask_names(request)?);
        }
        let mut state = self.state();
        match &state.server {
            Some(Ok(server)) => Ok(server.ask(request)),
            _ => self.client(&mut state)?.ask(request),
        }
    }

    /// Starts the server if this rank is to have it. Call it before the launcher's barrier. A failure is kept for the
    /// calls that use names, since most jobs make none.
    pub fn announce(&self) -> Result<(), Fault> {
        if !self.is_rank_zero() || !self.job_has_server() {
            return Ok(());
        }
        let mut state = self.state();
        state.owner = std::process::id();
        let announcement: Announcement =
            match state.server.get_or_insert_with(|| NameServer::start(&self.launcher)) {
                Ok(server) => Ok(server.address.clone()),
                Err(fault) => Err(fault.to_string()),
            };
        self.launcher.put(SERVER_KEY, &announcement)
    }

    /// Keeps rank 0 from leaving before this rank, whose spawned jobs may outlast `MPI_Finalize`.
    pub(crate) fn hold(&self) {
        if !self.is_rank_zero() && self.job_has_server() {
            // A call that needs the server reports why it cannot be had.
            let _ = self.client(&mut self.state());
        }
    }

    /// Ends the service for a rank that exits. Rank 0 waits for the ranks that are connected to it.
    pub fn close(&self) {
        let State { server, client, owner } = std::mem::take(&mut *self.state());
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

    fn is_rank_zero(&self) -> bool {
        self.launcher.lock().rank() == 0
    }

    fn job_has_server(&self) -> bool {
        self.launcher.lock().needs_name_server() && NAME_FOLDER.text().is_ok_and(|folder| folder.is_empty())
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn client<'a>(&self, state: &'a mut State) -> Result<&'a mut NameClient, Fault> {
        if let Some(client) = state.client.take() {
            return Ok(state.client.insert(client));
        }
        let announcement: Announcement = self.launcher.get(0, SERVER_KEY)?;
        let address =
            announcement.map_err(|reason| Fault::new(format!("rank 0 could not start it: {reason}")))?;
        state.owner = std::process::id();
        let rank = self.launcher.lock().rank();
        Ok(state.client.insert(NameClient::connect(rank, &address)?))
    }
}
