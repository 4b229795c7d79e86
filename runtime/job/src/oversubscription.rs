//! Whether a host's ranks outnumber their processors, found through the launcher when they share no memory.

use std::collections::BTreeSet;

use weft_topology::allowed_processors;

use crate::profile::Profile;
use crate::{Fault, Job, Peer};

const KEY: &str = "processors";

/// The ranks of this host, each of which publishes the processors that it may run on.
pub struct ProcessorCensus(Vec<Peer>);

impl ProcessorCensus {
    /// Publishes this rank's processors. Call it before the launcher's barrier.
    pub fn announce(job: &Job) -> Result<ProcessorCensus, Fault> {
        job.put(KEY, &allowed_processors())?;
        Ok(ProcessorCensus(job.launcher().ranks_on_this_host()))
    }

    /// Whether those of `members` that are on this host outnumber their processors. They must all have published.
    pub fn is_oversubscribed(
        &self,
        job: &Job,
        own: &Profile,
        members: impl Iterator<Item = Peer>,
    ) -> Result<bool, Fault> {
        let ranks = Vec::from_iter(members.filter(|peer| self.0.binary_search(peer).is_ok()));
        let mut processors = BTreeSet::new();
        for &rank in &ranks {
            // A rank with other settings may have announced nothing.
            own.of_peer(job, rank)?;
            processors.extend(job.get::<Vec<u32>>(rank, KEY)?);
            if processors.len() >= ranks.len() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
