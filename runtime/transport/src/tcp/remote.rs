//! The second TCP transport, which starts on first use and reaches the processes of remote worlds.
//!
//! Its peers come and go. So it tells the [`ConnectionTable`] of their states. It never parts, since no launcher
//! watches over both worlds, and the end of a connection is the only sign that a peer has died.

use std::rc::Rc;

use weft_job::connect::{Address, Options, ProcessId};
use weft_job::{ConnectionTable, Contact, Job, PeerState};

use super::directory::Directory;
use super::{Tcp, eager_limit};
use crate::{ConnectionBudget, Fault, Inbox, Peer, Transport};

pub const NAME: &str = "tcp-between-jobs";

/// Starts the transport. Returns it with the contact by which remote worlds reach this process.
pub fn open(job: &Job, table: &Rc<ConnectionTable>) -> Result<(Box<dyn Transport>, Contact), Fault> {
    let options = Options::from_settings()?;
    let (contact, manager) = Contact::listen(job, &options)?;
    let directory = RemoteWorlds { job: job.clone(), table: table.clone() };
    let mut tcp = Tcp::new(
        manager,
        Box::new(directory),
        ConnectionBudget::new(usize::MAX)?,
        options.timeout,
        eager_limit()?,
    )?;
    tcp.table = Some(table.clone());
    Ok((Box::new(tcp), contact))
}

struct RemoteWorlds {
    job: Job,
    table: Rc<ConnectionTable>,
}

impl Directory for RemoteWorlds {
    fn address(&self, peer: Peer) -> Result<Address, Fault> {
        self.table.address(peer).ok_or_else(|| Fault::new("a process of another job gave no address"))
    }

    fn say(&self, message: &str) {
        self.job.say(message);
    }

    fn describe(&self, peer: Peer) -> String {
        self.table.describe(peer)
    }

    fn id(&self, peer: Peer) -> ProcessId {
        self.table.id(peer)
    }

    fn peer(&self, id: ProcessId) -> Peer {
        self.table.peer(id)
    }
}

/// An inbox that marks every message as coming from a remote world.
struct RemoteInbox<'a>(&'a mut dyn Inbox);

impl Inbox for RemoteInbox<'_> {
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.0.foreign_message(from, bytes);
    }

    fn read_finished(&mut self, token: u32, success: bool) {
        self.0.read_finished(token, success);
    }
}

impl Tcp {
    pub(super) fn poll_remote(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.poll_connections(&mut RemoteInbox(inbox))?;
        if std::mem::take(&mut self.has_new_states) {
            inbox.connections_changed();
        }
        Ok(())
    }

    /// Tells the connection table of a peer's new state. The transport within a job has no table, and does nothing.
    pub(super) fn note_state(&mut self, peer: Peer, state: PeerState) {
        if let Some(table) = &self.table {
            table.set_state(peer, state);
            self.has_new_states = true;
        }
    }
}
