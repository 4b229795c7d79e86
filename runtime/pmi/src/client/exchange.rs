//! How ranks learn each other's addresses. Each is fetched on first use, once its owner has passed a barrier or has
//! committed.

use std::os::fd::OwnedFd;
use std::time::Duration;

use super::Client;
use crate::{Error, Presence, Result};

const FIRST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(20);

/// How far this rank is with the barrier of the present round.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Barrier {
    Ahead,
    Entered,
    Passed,
}

impl Client {
    /// Publishes a value, which other ranks can get after the next barrier or commit. Put each key once: launchers
    /// disagree on which value of a repeated key wins.
    pub fn put(&mut self, key: &str, value: &[u8]) -> Result<()> {
        let word = self.word(key);
        if let Some(backend) = self.backend()? {
            backend.put(&word, value)?;
        }
        self.own_values.insert(key.into(), value.into());
        Ok(())
    }

    /// Waits for every rank, after which each can get what the others have put.
    pub fn barrier(&mut self) -> Result<()> {
        self.backend()?.map_or(Ok(()), |backend| backend.barrier())?;
        self.barrier = Barrier::Passed;
        Ok(())
    }

    /// Lets other ranks get what this one has put, and waits for none of them. Under plain PMI-1 they can do so only
    /// once every rank has committed or entered the barrier.
    pub fn commit(&mut self) -> Result<()> {
        let round = self.round;
        if self.backend()?.map_or(Ok(true), |backend| backend.commit(round))? {
            return Ok(());
        }
        self.pass_barrier().map(drop)
    }

    /// Passes the round's one barrier without ever waiting. Call it until it returns `true`.
    pub fn pass_barrier(&mut self) -> Result<bool> {
        if self.barrier == Barrier::Ahead {
            if let Some(backend) = self.backend()? {
                backend.enter_barrier()?;
            }
            self.barrier = Barrier::Entered;
        }
        self.has_passed_barrier()
    }

    fn has_passed_barrier(&mut self) -> Result<bool> {
        if self.is_in_barrier() && self.backend()?.map_or(Ok(true), |backend| backend.has_left_barrier())? {
            self.barrier = Barrier::Passed;
        }
        Ok(self.barrier == Barrier::Passed)
    }

    pub fn is_in_barrier(&self) -> bool {
        self.barrier == Barrier::Entered
    }

    /// Says whether what a rank has put can be had, and never waits. Only Weft's launcher knows that one is
    /// [`Presence::Gone`].
    pub fn presence(&mut self, rank: u32) -> Result<Presence> {
        let round = self.round;
        let has_passed = self.has_passed_barrier()?;
        if has_passed && !self.is_under_weft() {
            return Ok(Presence::Present);
        }
        Ok(match self.backend()?.map_or(Ok(Presence::Present), |backend| backend.find(rank, round))? {
            Presence::Awaited if has_passed => Presence::Present,
            presence => presence,
        })
    }

    /// Returns what `rank` put before an earlier barrier or its commit, which this waits for. That rank takes no part.
    pub fn get(&mut self, rank: u32, key: &str) -> Result<Vec<u8>> {
        let missing = || Error::Missing { rank, key: key.into() };
        if rank == self.rank() {
            return self.own_values.get(key).cloned().ok_or_else(missing);
        }
        let is_gone = self.barrier != Barrier::Passed && self.await_rank(rank)? == Presence::Gone;
        let word = self.word(key);
        let value = self.backend()?.map_or(Ok(None), |backend| backend.get(rank, &word))?;
        value.ok_or_else(|| if is_gone { Error::Gone { rank } } else { missing() })
    }

    /// Waits until a rank's presence is no longer [`Presence::Awaited`], and returns it.
    pub fn await_rank(&mut self, rank: u32) -> Result<Presence> {
        let mut pause = FIRST_PAUSE;
        loop {
            match self.presence(rank)? {
                Presence::Awaited => std::thread::sleep(pause),
                presence => return Ok(presence),
            }
            pause = (pause + pause / 4).min(LONGEST_PAUSE);
        }
    }

    /// Keeps this rank's values within reach for as long as any rank may ask for them. Every rank calls it at the end
    /// of `MPI_Finalize`, and says alike whether any has a session open, and so may ask later. It never waits.
    pub fn end_world(&mut self, has_sessions: bool) -> Result<()> {
        match self.backend() {
            Ok(Some(backend)) => backend.end_world(has_sessions),
            _ => Ok(()),
        }
    }

    /// Asks for the memory that Weft's launcher keeps for this host's sessions, and a datagram socket of its network
    /// namespace. Without `may_create`, call it after the barrier.
    pub fn host_memory(&mut self, may_create: bool) -> Result<Option<[OwnedFd; 2]>> {
        let round = self.round;
        let connection = self.backend()?.and_then(|backend| backend.as_pmi1());
        connection.map_or(Ok(None), |connection| connection.host_memory(round, may_create))
    }
}
