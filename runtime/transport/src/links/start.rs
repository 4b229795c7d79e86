//! Starts a rank's transports, with the whole job or alone.

use weft_job::{Job, Presence, ProcessorCensus, Profile, stop_probe};
use weft_settings::float::Untrapped;
use weft_settings::transports::{FALLBACK, SHM};
use weft_settings::{REPORT, TRANSPORTS};

use super::{Links, Traffic};
use crate::networks::Networks;
use crate::shm::{Setup, Shm};
use crate::{Driver, Fault, Peer};

/// How a rank starts. The ranks of a job may start in different ways, and reach each other all the same.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Start {
    /// The rank waits until every rank has started together too, or has called [`Links::join_job`].
    Together,
    /// The rank waits for no other. A peer's [`Links::presence`] tells when that can be reached.
    Alone,
}

/// What the running variant of the library has.
pub struct Variant<'a> {
    pub name: String,
    /// Its network transports.
    pub drivers: Vec<&'a Driver>,
    /// Whether it takes buffers on this host's GPUs.
    pub has_gpu: bool,
}

impl Links {
    /// Opens this rank's transports.
    pub fn open(job: &Job, variant: &Variant, start: Start) -> Result<Links, Fault> {
        let &Variant { name: ref variant, ref drivers, has_gpu } = variant;
        crate::gpu::expect_buffers(has_gpu);
        let named = TRANSPORTS.list()?;
        let allowed = |name: &str| named.is_empty() || named.iter().any(|wanted| wanted == name);
        if let Some(missing) =
            named.iter().find(|name| *name != SHM.name && drivers.iter().all(|d| d.name != *name))
        {
            return Err(Fault::new(format!(
                "WEFT_TRANSPORTS names {missing}, which {variant} does not have; load a variant that has it"
            )));
        }
        let neighbours = if allowed(SHM.name) { job.launcher().ranks_on_this_host() } else { vec![job.rank] };
        let needs_network = neighbours.len() < job.size as usize;

        let mut links = Links::closed(job);
        links.wants_report = REPORT.list()?.iter().any(|report| report == "transports");
        let mut networks = Networks::default();
        if needs_network || !named.is_empty() {
            networks = Networks::start(job, drivers, &named)?;
        }
        if needs_network {
            networks.require_one(variant)?;
        }
        for (name, fault) in networks.failed.iter().filter(|_| links.wants_report) {
            job.say(format!("{name} is not used: {fault}"));
        }
        if needs_network && !allowed(FALLBACK) {
            // The job can run without it, as on a host with no IP network.
            let listener = stop_probe::Listener::start(job);
            if let (Err(fault), true) = (&listener, links.wants_report) {
                job.say(format!("a stop of this rank will look like a fault: {fault}"));
            }
            links._stop_listener = listener.ok();
        }
        links.has_started_alone = start == Start::Alone && job.size > 1;
        links.fallback = networks.take_fallback();
        links.profile =
            Profile::publish(job, &networks.names(), links.fallback.is_some(), links.has_started_alone)?;

        links.census = (!allowed(SHM.name)).then(|| ProcessorCensus::announce(job)).transpose()?;
        links.networks = networks.started.into_iter().map(|it| (it, Traffic::default())).collect();
        let neighbours = Some(neighbours).filter(|ranks| ranks.len() > 1);
        if links.has_started_alone {
            links.start_alone(job, neighbours, has_gpu)?;
        } else {
            links.start_together(job, neighbours, has_gpu)?;
        }
        links.boards = links.shm.as_ref().map(|shm| shm.boards.clone());
        // The registration cache keeps only private memory, so an adapter would pin a mapped block for each message.
        let has_adapter = links.networks.iter().any(|(network, _)| network.name() != FALLBACK);
        if let Some(shm) = links.shm.as_ref().filter(|_| !has_adapter) {
            shm.mapped.serve_allocations()?;
        }
        Ok(links)
    }

    fn start_alone(&mut self, job: &Job, neighbours: Option<Vec<Peer>>, has_gpu: bool) -> Result<(), Fault> {
        self.has_whole_job = false;
        self.shm = neighbours.map(|ranks| Shm::open_alone(job, ranks, has_gpu)).transpose()?;
        job.names().announce()?;
        Ok(job.launcher().commit()?)
    }

    fn start_together(
        &mut self,
        job: &Job,
        neighbours: Option<Vec<Peer>>,
        has_gpu: bool,
    ) -> Result<(), Fault> {
        let setup = neighbours.map(|ranks| Setup::announce(job, ranks)).transpose()?;
        if job.size > 1 {
            job.names().announce()?;
            job.launcher().barrier()?;
        }
        self.review_start(&Vec::from_iter(0..job.size))?;
        self.shm = setup.map(|setup| Shm::open(job, setup, &self.profile, has_gpu)).transpose()?;
        Ok(())
    }

    /// Compares settings, and says if the job has fallen back to TCP. Call it once all `members` have published.
    pub(super) fn review_start(&mut self, members: &[Peer]) -> Result<(), Fault> {
        let job = &self.job;
        let own = &self.profile;
        let members = || members.iter().copied().filter(|peer| *peer < job.size);
        if let Some(lowest) = members().min() {
            own.of_peer(job, lowest)?;
        }
        if let Some(fallback) = self.fallback.take() {
            fallback.announce(job, own, members())?;
        }
        if let Some(census) = self.census.as_ref().filter(|_| !self.is_oversubscribed) {
            self.is_oversubscribed = census.is_oversubscribed(job, own, members())?;
        }
        if let Some(shm) = &mut self.shm {
            shm.review_oversubscription();
        }
        Ok(())
    }

    /// Does for a rank that has started alone what [`Start::Together`] does, but never waits. Once every rank has come,
    /// it returns whether those that share this host's memory outnumber their processors.
    pub fn join_job(&mut self) -> Option<bool> {
        let has_joined = self.try_to_join_job().unwrap_or_else(|fault| self.fail(fault));
        if !has_joined {
            return None;
        }
        let Some(shm) = &mut self.shm else { return Some(false) };
        if !shm.have_all_joined() {
            return None;
        }
        shm.review_oversubscription();
        Some(shm.is_oversubscribed)
    }

    fn try_to_join_job(&mut self) -> Result<bool, Fault> {
        if !self.has_whole_job && self.job.launcher().pass_barrier()? {
            self.review_start(&Vec::from_iter(0..self.job.size))?;
            for peer in self.neighbours().into_iter().filter(|peer| *peer != self.job.rank) {
                if self.look_up(peer)? == Presence::Gone {
                    return Err(weft_pmi::Error::Gone { rank: peer }.into());
                }
            }
            self.has_whole_job = true;
        }
        Ok(self.has_whole_job)
    }

    /// Opens the transports anew, as [`Links::open`] does, after [`Links::close`].
    pub fn reopen(&mut self, job: &Job, variant: &Variant, start: Start) -> Result<(), Fault> {
        let _untrapped = Untrapped::new();
        let table = self.table.clone();
        table.part_from_all();
        // The old transports may hold ports that the new ones need.
        *self = Links::closed(job);
        *self = Links { table, ..Links::open(job, variant, start)? };
        Ok(())
    }

    /// Gives up every connection, registration and ring for a checkpoint. Call it after [`Links::close`].
    pub fn release(&mut self) {
        let _untrapped = Untrapped::new();
        if let Some((_, device)) = self.one_sided() {
            device.release();
        }
        let table = self.table.clone();
        let keys = std::mem::take(&mut self.keys);
        *self = Links { table, keys, boards: self.boards.take(), ..Links::closed(&self.job) };
    }

    /// Opens the transports anew, after [`Links::release`] on every rank. The boards, and the keys of windows'
    /// memory, stay good.
    pub fn rebuild(&mut self, job: &Job, variant: &Variant) -> Result<(), Fault> {
        let mut keys = std::mem::take(&mut self.keys);
        let boards = self.boards.take();
        self.reopen(job, variant, Start::Together)?;
        self.boards = boards;
        keys.renew(job, self.networks.iter_mut().find_map(|(transport, _)| transport.one_sided()))?;
        self.keys = keys;
        // Windows reach a peer without a word to it, so all must be ready.
        Ok(job.launcher().barrier()?)
    }
}
