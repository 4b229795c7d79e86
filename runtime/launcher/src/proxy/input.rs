//! The pipes that are ranks' standard input, when the head relays it.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::event::PollFlags;

use super::uplink::Outbox;
use super::watch::{Watch, readable};
use crate::job::Job;

/// How far one of several readers may fall behind before the others wait for it.
const MOST_BEHIND: usize = 4 << 20;

/// The input of this host's readers, with what each has yet to take.
pub struct Input {
    pipes: Vec<Outbox>,
    /// Whether this host has a reader, and how many have yet to start.
    pub is_wanted: bool,
    unopened: usize,
    /// A descriptor that is readable when a pipe has gained room. Only a job with several readers has it.
    shared: Option<Watch>,
    /// A piece that came before the readers had started.
    early: Option<Vec<u8>>,
    received: u64,
    owes_answer: bool,
    has_ended: bool,
    /// Whether a piece has come since the pipes were last written to.
    has_new_piece: bool,
}

impl Input {
    pub fn new(job: &Job, host: usize) -> io::Result<Input> {
        let readers = job.ranks_on(host).filter(|&rank| job.reads_input(rank)).count();
        Ok(Input {
            pipes: Vec::new(),
            is_wanted: readers > 0,
            unopened: readers,
            shared: job.streams.readers.as_ref().map(|_| Watch::new()).transpose()?,
            early: None,
            received: 0,
            owes_answer: false,
            has_ended: false,
            has_new_piece: false,
        })
    }

    /// Adds the pipe of a reader that has started.
    pub fn open(&mut self, pipe: OwnedFd) -> io::Result<()> {
        if let Some(watch) = &self.shared {
            watch.add_sink(&pipe)?;
        }
        self.pipes.push(Outbox::new(pipe)?);
        self.unopened = self.unopened.saturating_sub(1);
        if let Some(piece) = self.early.take() {
            self.add(piece);
        }
        Ok(())
    }

    /// Queues a piece for every reader. An empty piece is the end.
    pub fn add(&mut self, piece: Vec<u8>) {
        if self.unopened > 0 {
            self.early = Some(piece);
            return;
        }
        self.has_ended = piece.is_empty();
        self.owes_answer = !piece.is_empty();
        self.has_new_piece = true;
        self.received += piece.len() as u64;
        self.pipes.iter_mut().for_each(|pipe| pipe.unsent.extend(&piece));
    }

    /// Writes what fits, and returns whether the next piece is now wanted. A rank that closes its input gets no more.
    pub fn feed(&mut self) -> bool {
        let has_new_piece = std::mem::take(&mut self.has_new_piece);
        let has_gained_room = self.shared.as_ref().is_none_or(|watch| !watch.ready().is_empty());
        if !has_new_piece && !has_gained_room {
            return false;
        }
        self.pipes.retain_mut(|pipe| pipe.flush().is_ok() && !(self.has_ended && pipe.unsent.is_empty()));
        let has_room = match self.shared {
            Some(_) => self.pipes.iter().all(|pipe| pipe.unsent.len() < MOST_BEHIND),
            None => self.pipes.first().is_some_and(|pipe| pipe.unsent.is_empty()),
        };
        has_room && std::mem::take(&mut self.owes_answer)
    }

    /// Returns what to wait for before feeding again.
    pub fn pending(&self) -> Option<(BorrowedFd<'_>, PollFlags)> {
        if let Some(watch) = &self.shared {
            return readable(watch);
        }
        self.pipes.first()?.pending()
    }

    /// Returns how many bytes have gone into the pipe of a job's only reader.
    pub fn written(&self) -> u64 {
        self.received - self.pipes.first().map_or(0, |pipe| pipe.unsent.len() as u64)
    }
}
