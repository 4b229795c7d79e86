//! Which ranks can be reached, in a job whose ranks start and leave MPI as they please.

use weft_pmi::{Naming, Presence};

use super::{Links, Route};
use crate::{Fault, Peer, Transport};

impl Links {
    /// Whether `peer` is known to have started: it has a route, or it is no other rank of this job.
    pub fn has_met(&self, peer: Peer) -> bool {
        !self.is_other_rank(peer) || self.routes[peer as usize] != Route::Unused
    }

    /// Finds out, without waiting, whether `peer` has started or gone. What it sent before it went may still be
    /// on its way.
    pub fn presence(&mut self, peer: Peer) -> Presence {
        if !self.is_other_rank(peer) {
            return Presence::Present;
        }
        if self.has_said_goodbye(peer) {
            return Presence::Gone;
        }
        self.look_up(peer).unwrap_or_else(|fault| self.fail(fault))
    }

    pub(super) fn look_up(&self, peer: Peer) -> Result<Presence, Fault> {
        let presence = self.job.launcher().presence(peer)?;
        // The choice of a network has compared the two ranks' profiles already.
        if presence != Presence::Present || matches!(self.routes[peer as usize], Route::Network(_)) {
            return Ok(presence);
        }
        let theirs = self.profile.of_peer(&self.job, peer)?;
        let Some(shm) = self.shm.as_ref().filter(|shm| shm.reaches(peer)) else { return Ok(presence) };
        if shm.is_found_by_name()
            && self.profile.place().naming_for(&theirs.place()) != Some(Naming::Abstract)
        {
            return Err(Fault::new(format!(
                "rank {peer} is on this host but in another network namespace, where a session cannot share \
                 memory with it under this launcher; call MPI_Init first, or use Weft's mpiexec"
            )));
        }
        // It joined before it published, so this memory was made after all who had the earlier one had left.
        Ok(if theirs.has_started_alone && !shm.has_joined(peer) { Presence::Gone } else { presence })
    }

    /// Whether `peer` needs nothing more, and will send nothing more.
    pub fn has_left(&mut self, peer: Peer) -> bool {
        if self.has_said_goodbye(peer) {
            return true;
        }
        // The address of a rank that has gone may be gone too, or be its next program's.
        let needs_address = !self.has_whole_job && !self.has_met(peer) && !self.is_neighbour(peer);
        needs_address && !self.job.launcher().await_rank(peer).is_ok_and(|it| it == Presence::Present)
    }

    fn has_said_goodbye(&mut self, peer: Peer) -> bool {
        if !self.is_other_rank(peer) {
            return false;
        }
        match &mut self.shm {
            Some(shm) if shm.reaches(peer) => shm.has_left(peer),
            _ => self.networks.iter_mut().any(|(transport, _)| transport.has_left(peer)),
        }
    }

    fn is_other_rank(&self, peer: Peer) -> bool {
        peer != self.job.rank && peer < self.job.size
    }

    /// Tells the user why a long wait for `peer` may never end, under a launcher that would not end it.
    pub fn explain_wait(&self, peer: Peer) {
        if !self.is_other_rank(peer) || self.job.launcher().is_under_weft() {
            return;
        }
        let cause = match self.job.launcher().is_in_barrier() {
            true => "lets ranks meet only once every process of the job has started MPI",
            false => "may not tell if it has exited",
        };
        self.job.say(format!("still waiting for rank {peer}; unlike Weft's mpiexec, this launcher {cause}"));
    }

    /// Notes that all `members` of a new communicator have started. Returns whether those that share this host's
    /// memory outnumber their processors, on which they all agree.
    pub fn note_members(&mut self, members: &[Peer]) -> bool {
        if self.has_started_alone {
            self.review_start(members).unwrap_or_else(|fault| self.fail(fault));
        }
        self.shm.as_ref().is_some_and(|shm| shm.are_oversubscribed(members.iter().copied()))
    }
}
