//! Which ranks can be reached, in a job whose ranks start and leave MPI as they please.

use weft_pmi::{Naming, Presence};

use super::{Links, Route};
use crate::{Fault, Job, Peer, Transport};

impl Links {
    /// Whether something has been sent to `peer`, or needs no asking.
    pub fn has_met(&self, peer: Peer) -> bool {
        self.job_of(peer).is_none() || self.routes[peer as usize] != Route::Unused
    }

    /// It never waits. What a rank sent before it went may still be on its way.
    pub fn presence(&mut self, peer: Peer) -> Presence {
        if self.has_said_goodbye(peer) {
            return Presence::Gone;
        }
        let found = self.job_of(peer).map_or(Ok(Presence::Present), |job| self.look_up(job, peer));
        found.unwrap_or_else(|fault| self.fail(fault))
    }

    pub(super) fn look_up(&self, job: &Job, peer: Peer) -> Result<Presence, Fault> {
        let presence = job.launcher().presence(peer)?;
        let (Presence::Present, Some(own)) = (presence, &self.profile) else { return Ok(presence) };
        let theirs = own.of_peer(job, peer)?;
        let Some(shm) = self.shm.as_ref().filter(|shm| shm.reaches(peer)) else { return Ok(presence) };
        if shm.is_found_by_name() && own.place.naming_for(&theirs.place) != Some(Naming::Abstract) {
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
        let is_present = |job: &Job| job.launcher().await_rank(peer).is_ok_and(|it| it == Presence::Present);
        needs_address && !self.job.as_ref().is_some_and(is_present)
    }

    fn has_said_goodbye(&mut self, peer: Peer) -> bool {
        match (self.job_of(peer).is_some(), &mut self.shm) {
            (false, _) => false,
            (true, Some(shm)) if shm.reaches(peer) => shm.has_left(peer),
            (true, _) => self.networks.iter_mut().any(|(transport, _)| transport.has_left(peer)),
        }
    }

    /// `None` unless `peer` is another rank of a launcher's job.
    fn job_of(&self, peer: Peer) -> Option<&Job> {
        self.job.as_ref().filter(|_| peer != self.rank && peer < self.size)
    }

    /// For a wait that has been long, and that nothing would end if it were in vain.
    pub fn explain_wait(&self, peer: Peer) {
        let Some(job) = self.job_of(peer).filter(|job| !job.launcher().is_under_weft()) else { return };
        let cause = match job.launcher().is_in_barrier() {
            true => "lets ranks meet only once every process of the job has started MPI",
            false => "may not tell if it has exited",
        };
        job.say(format!("still waiting for rank {peer}; unlike Weft's mpiexec, this launcher {cause}"));
    }

    /// Comes once all `members` of a new communicator have started. Returns whether those that share this host's
    /// memory outnumber their processors, on which they all agree.
    pub fn note_members(&mut self, members: &[Peer]) -> bool {
        if self.has_started_alone {
            self.review_start(members).unwrap_or_else(|fault| self.fail(fault));
        }
        self.shm.as_ref().is_some_and(|shm| shm.are_oversubscribed(members.iter().copied()))
    }
}
