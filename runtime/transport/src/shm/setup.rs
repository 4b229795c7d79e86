//! The start of a host's shared memory: its lowest rank makes it, and invites the others through the launcher.
//! If one of them has opened a session before, they all take its memory instead.

use std::io::ErrorKind;
use std::time::Duration;

use weft_job::{Context, Job, Profile, Sleep};
use weft_pmi::Naming;

use super::handover::{self, Handed, Handover, Invitation};
use super::host_memory;
use super::segment::Plan;
use crate::{Fault, Peer, Wake};

const KEY: &str = "shm";
const RETRY_AFTER: Duration = Duration::from_millis(2);

/// A host's shared memory before the launcher's barrier.
pub struct Setup {
    /// The host's ranks, ascending.
    pub ranks: Vec<Peer>,
    pub(super) plan: Plan,
    handover: Option<Handover>,
}

/// Waits for no longer than `prepare` arranges.
pub fn wait_for_neighbours(job: &Job, prepare: impl FnOnce(&mut Sleep)) -> Result<(), Fault> {
    let mut sleep = Sleep::new(job.launcher().lifeline());
    prepare(&mut sleep);
    if sleep.wait() { Ok(()) } else { Err(Fault::new("the launcher has gone, so the job ends")) }
}

impl Setup {
    /// Creates the memory and publishes its invitation, if this is the host's lowest rank. Call it before the
    /// launcher's barrier.
    pub fn announce(job: &Job, ranks: Vec<Peer>) -> Result<Setup, Fault> {
        let plan = Plan::for_ranks(ranks.len())?;
        let handover = (ranks[0] == job.rank).then(|| Handover::new(plan.bytes())).transpose()?;
        if let Some(handover) = &handover {
            job.put(KEY, &handover.invitation)?;
        }
        Ok(Setup { ranks, plan, handover })
    }

    /// Hands the memory out, or fetches it. Call it after the barrier.
    pub(crate) fn share(&mut self, job: &Job, own: &Profile) -> Result<Handed, Fault> {
        if let Some(handed) = host_memory::find(job)? {
            self.handover = None;
            return Ok(handed);
        }
        let Some(mut handover) = self.handover.take() else { return self.join(job, own) };
        let places = self.ranks[1..].iter().map(|rank| Ok(own.of_peer(job, *rank)?.place()));
        handover.expect(&own.place(), &places.collect::<Result<Vec<_>, Fault>>()?)?;
        let mut served = 0;
        while served < self.ranks.len() - 1 {
            wait_for_neighbours(job, |sleep| handover.arm(sleep))?;
            served += handover.serve()?;
        }
        Ok(Handed { memory: handover.memory.try_clone().cannot("keep shared memory")?, doorbell: None })
    }

    fn join(&self, job: &Job, own: &Profile) -> Result<Handed, Fault> {
        let action = format!("get shared memory from rank {}", self.ranks[0]);
        let naming = handover::naming(&own.place(), &own.of_peer(job, self.ranks[0])?.place())?;
        let invitation: Invitation = job.get(self.ranks[0], KEY)?;
        // The maker learns only after the barrier that it needs a socket in a folder.
        let is_early = |kind| {
            naming != Naming::Abstract && matches!(kind, ErrorKind::NotFound | ErrorKind::ConnectionRefused)
        };
        loop {
            match handover::connect(&invitation, naming) {
                Err(error) if is_early(error.kind()) => std::thread::sleep(RETRY_AFTER),
                maker => return maker.and_then(|maker| handover::fetch(maker, &invitation)).cannot(&action),
            }
            wait_for_neighbours(job, |sleep| sleep.until(Wake::Now))?;
        }
    }
}
