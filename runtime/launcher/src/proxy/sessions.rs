//! Serves the ranks that start MPI alone: it passes on their addresses, and keeps the host's shared memory, since no
//! rank is sure to be there when the next one comes.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixDatagram;

use rustix::fs::{MemfdFlags, memfd_create};
use weft_pmi::{Presence, Server, SessionRequest, descriptors};
use weft_settings::limits::explain;

use super::uplink::Uplink;
use crate::protocol::Report;
use crate::session_state::{SessionState, SessionUpdate};

/// A host's state for MPI sessions, which start without a barrier.
#[derive(Default)]
pub struct Sessions {
    /// The states of this host's ranks that have started MPI.
    own: HashMap<u32, SessionState>,
    /// The states of the ranks that were asked for, as the head has told them.
    subscribed: HashMap<u32, SessionState>,
    /// The shared memory of each run and round, with the number of ranks that use it.
    memories: HashMap<(u32, u32), (OwnedFd, usize)>,
    /// The key of the shared memory that each rank uses.
    memory_of_rank: HashMap<u32, (u32, u32)>,
}

impl Sessions {
    /// Notes that a program of `rank` has greeted the launcher.
    pub fn note_start(&mut self, rank: u32, uplink: &mut Uplink) {
        self.release_memory(rank);
        let state =
            SessionState { run: self.own.get(&rank).map_or(0, |it| it.run + 1), ..SessionState::default() };
        self.own.insert(rank, state);
        if state.run > 0 {
            uplink.report(Report::SessionState(SessionUpdate { rank, state, entries: Vec::new() }));
        }
    }

    pub fn note_finalize(&mut self, rank: u32, uplink: &mut Uplink) {
        self.release_memory(rank);
        if let Some(state) = self.own.get_mut(&rank).filter(|it| it.round.is_some()) {
            state.has_left = true;
            uplink.report(Report::SessionState(SessionUpdate { rank, state: *state, entries: Vec::new() }));
        }
    }

    pub fn take_session_update(&mut self, update: SessionUpdate, server: &mut Server) {
        self.subscribed.insert(update.rank, update.state);
        server.publish(update.entries);
    }

    pub fn barrier_answer(&self) -> &'static str {
        if self.memories.is_empty() { Server::BARRIER_OVER } else { Server::BARRIER_OVER_WITH_MEMORY }
    }

    pub fn serve(&mut self, rank: u32, request: SessionRequest, connection: &OwnedFd, uplink: &mut Uplink) {
        // A rank that was restored from a checkpoint has not greeted this launcher.
        let state = self.own.entry(rank).or_default();
        let run = state.run;
        let mut passed = Vec::new();
        let answer = match request {
            SessionRequest::Commit { round, entries } => {
                state.round = Some(round);
                state.has_left = false;
                uplink.report(Report::SessionState(SessionUpdate { rank, state: *state, entries }));
                SessionRequest::COMMITTED.into()
            }
            SessionRequest::Find { rank, round } => self.find(rank, run, round, uplink).answer_line(),
            SessionRequest::HostMemory { round, may_create } => {
                match self.share_memory(rank, (run, round), may_create) {
                    Ok(shared) => passed = shared,
                    Err(error) => {
                        let reason = format!("cannot create shared memory: {}", explain(&error));
                        return uplink.report(Report::Failed { status: 1, reason });
                    }
                }
                SessionRequest::HOST_MEMORY.into()
            }
        };
        // A rank waits for each answer, so there is room for it unless the rank has died, which is reported.
        let _ =
            descriptors::send(connection, answer.as_bytes(), &Vec::from_iter(passed.iter().map(AsFd::as_fd)));
    }

    fn find(&mut self, rank: u32, run: u32, round: u32, uplink: &mut Uplink) -> Presence {
        let state = self.subscribed.entry(rank).or_insert_with(|| {
            uplink.report(Report::Subscribe { rank });
            SessionState::default()
        });
        state.presence(run, round)
    }

    /// Returns the shared memory for a rank, and a socket by which ranks in different network namespaces wake each
    /// other.
    fn share_memory(&mut self, rank: u32, key: (u32, u32), may_create: bool) -> io::Result<Vec<OwnedFd>> {
        self.release_memory(rank);
        let (memory, users) = match self.memories.entry(key) {
            Entry::Occupied(kept) => kept.into_mut(),
            Entry::Vacant(_) if !may_create => return Ok(Vec::new()),
            Entry::Vacant(place) => place.insert((memfd_create("weft", MemfdFlags::CLOEXEC)?, 0)),
        };
        *users += 1;
        self.memory_of_rank.insert(rank, key);
        Ok(vec![memory.try_clone()?, UnixDatagram::unbound()?.into()])
    }

    fn release_memory(&mut self, rank: u32) {
        let Some(key) = self.memory_of_rank.remove(&rank) else { return };
        if let Entry::Occupied(mut memory) = self.memories.entry(key) {
            let (_, users) = memory.get_mut();
            *users -= 1;
            if *users == 0 {
                memory.remove();
            }
        }
    }
}
