//! A second TCP transport, started on first use, reaches the processes of other worlds.
//!
//! Its peers come and go. So the [`ConnectionTable`] is told of their fates, and a connection that has ended is dropped.

use std::rc::Rc;

use super::contact::{Contact, number_of};
use super::roster::{ConnectionTable, Fate};
use super::start::{Exchange, Options};
use super::{GONE, Tcp};
use crate::{Context, Fault, Inbox, Job, Peer, Secret, Transport, random_word};

pub const NAME: &str = "tcp-between-jobs";

/// Starts listening, and gives the roster this process's contact.
pub fn open(job: &Job, roster: &Rc<ConnectionTable>) -> Result<Box<dyn Transport>, Fault> {
    let (options, secret) = (Options::from_settings()?, Secret::random()?);
    let exchange = Exchange::start(number_of(secret), None, secret, &options)?;
    let launcher = job.launcher();
    let world = match launcher.job_name() {
        "" => random_word()?,
        name => Secret::PUBLIC.digest(name.as_bytes()),
    };
    let contact =
        Contact { world, rank: job.rank, host: launcher.host_of(job.rank), card: exchange.card.clone() };
    let mut tcp = Tcp::over(exchange, &options, Box::new(job.clone()))?;
    tcp.roster = Some(roster.clone());
    roster.set_own(contact);
    Ok(Box::new(tcp))
}

struct FromAbroad<'a>(&'a mut dyn Inbox);

impl Inbox for FromAbroad<'_> {
    fn message(&mut self, from: Peer, bytes: &[u8]) {
        self.0.foreign_message(from, bytes);
    }

    fn read_finished(&mut self, token: u32, success: bool) {
        self.0.read_finished(token, success);
    }
}

impl Tcp {
    pub(super) fn poll_abroad(&mut self, inbox: &mut dyn Inbox) -> Result<(), Fault> {
        self.poll_connections(&mut FromAbroad(inbox))?;
        if std::mem::take(&mut self.has_new_fates) {
            inbox.connections_changed();
            self.drop_ended()?;
        }
        Ok(())
    }

    /// It does nothing within a job.
    pub(super) fn note_fate(&mut self, peer: Peer, fate: Fate) {
        if let Some(roster) = &self.roster {
            roster.set_fate(peer, fate);
            self.has_new_fates = true;
        }
    }

    fn drop_ended(&mut self) -> Result<(), Fault> {
        while let Some(index) = self.connections.iter().position(|connection| connection.has_ended) {
            let ended = self.connections.swap_remove(index);
            self.set_place(ended.peer, GONE);
            if let Some(moved) = self.connections.get_mut(index) {
                moved.watch(&self.poller, index, false).cannot("watch a connection")?;
                self.places[moved.peer as usize] = index as u32;
                self.watch(index)?;
            }
        }
        Ok(())
    }
}
