//! Leads every host through a checkpoint or a restart, one step at a time.
//!
//! ```text
//! remove stale images → count until nothing is in flight → release → dump → commit → remove the old images → resume
//! check → restore → resume
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant, SystemTime};

use weft_checkpoint::{Folder, Program, Record, Taken, request};
use weft_debugger::survey::channel;

use super::console::Print;
use super::verdict::Verdict;
use super::{Alarm, Event, Head};
use crate::checkpoints::{Checkpoints, Counts, Outcome, Progress, Step};
use crate::protocol::Order;
use crate::{Result, VERSION};

/// How long messages may take to come to rest.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
enum Phase {
    Clearing,
    /// With the previous round's counts.
    Draining(Option<Counts>),
    Releasing,
    Dumping,
    Tidying,
    Checking,
    Restoring,
}

/// Those who ask while one is under way share its answer.
struct Attempt {
    phase: Phase,
    began: Instant,
    awaited: BTreeSet<usize>,
    /// The names of its own images, and of those of the folder's checkpoint.
    images: String,
    kept: Option<String>,
    counts: Counts,
    hosts: BTreeMap<usize, weft_checkpoint::Host>,
    refusal: Option<String>,
    bytes: u64,
}

#[derive(Default)]
pub struct Conductor {
    attempt: Option<Attempt>,
    callers: Vec<UnixStream>,
    stops: bool,
    /// It is held from the first checkpoint on.
    claim: Option<File>,
    labels_output: bool,
}

impl Conductor {
    pub fn new(labels_output: bool) -> Conductor {
        Conductor { labels_output, ..Conductor::default() }
    }
}

/// If the socket cannot be had, the job runs all the same.
pub fn listen(events: Sender<Event>) {
    let Ok(listener) = channel::listen(request::PURPOSE) else { return };
    while let Ok(caller) = channel::accept(&listener) {
        let (Some(mut caller), mut wish) = (caller, [0]) else { continue };
        if caller.read_exact(&mut wish).is_ok() {
            let _ = events.send(Event::CheckpointWanted { caller, stops: wish == [request::STOP] });
        }
    }
}

impl Attempt {
    fn new(phase: Phase) -> Attempt {
        Attempt {
            phase,
            began: Instant::now(),
            awaited: BTreeSet::new(),
            images: Folder::fresh_name(RandomState::new().hash_one(std::process::id())),
            kept: None,
            counts: Counts::default(),
            hosts: BTreeMap::new(),
            refusal: None,
            bytes: 0,
        }
    }
}

impl Head {
    fn checkpoints(&self) -> &Checkpoints {
        self.job.checkpoints.as_ref().expect("only such a job is asked for one")
    }

    fn folder(&self) -> &Path {
        self.checkpoints().folder.as_ref()
    }

    /// Comes once, when the job starts.
    pub(super) fn prepare_checkpoints(&mut self) {
        if self.checkpoints().restart.is_some() {
            self.order_step(Attempt::new(Phase::Checking), Phase::Checking, Step::Check);
        } else {
            self.await_interval();
        }
    }

    fn await_interval(&mut self) {
        self.alarms.retain(|(_, alarm)| *alarm != Alarm::Checkpoint);
        if let Some(interval) = self.checkpoints().interval {
            self.set_alarm(interval, Alarm::Checkpoint);
        }
    }

    pub(super) fn take_checkpoint(&mut self, caller: Option<UnixStream>, stops: bool) {
        self.conductor.callers.extend(caller);
        self.conductor.stops |= stops;
        if self.conductor.attempt.is_some() {
            return;
        }
        let mut attempt = Attempt::new(Phase::Clearing);
        match self.claim_folder() {
            Ok(kept) => {
                attempt.kept = kept.clone();
                self.order_step(attempt, Phase::Clearing, Step::RemoveImagesBut(Vec::from_iter(kept)));
            }
            Err(why) => self.conclude(Err(why)),
        }
    }

    fn claim_folder(&mut self) -> Result<Option<String>> {
        if self.conductor.claim.is_none() {
            self.conductor.claim = Some(Folder(self.folder()).claim()?);
        }
        Folder(self.folder()).images_in_use()
    }

    fn order_step(&mut self, attempt: Attempt, phase: Phase, step: Step) {
        let (awaited, counts) = ((0..self.hosts.len()).collect(), Counts::default());
        self.conductor.attempt = Some(Attempt { phase, awaited, counts, ..attempt });
        self.tell_all(Order::Checkpoint(step));
    }

    pub(super) fn take_progress(&mut self, host: usize, progress: Result<Progress>) {
        let Some(attempt) = &mut self.conductor.attempt else { return };
        attempt.awaited.remove(&host);
        match progress {
            Ok(Progress::Counted(counts)) => attempt.counts.add(counts),
            Ok(Progress::Dumped(saved)) => drop(attempt.hosts.insert(host, saved)),
            Ok(Progress::Done) => {}
            Err(why) => drop(attempt.refusal.get_or_insert(format!("on {}, {why}", self.job.hosts[host]))),
        }
    }

    /// Goes on to the next step if no host is still at this one.
    pub(super) fn advance_checkpoint(&mut self) {
        let is_due = |attempt: &mut Attempt| attempt.awaited.iter().all(|host| self.hosts[*host].is_over);
        let Some(mut attempt) = self.conductor.attempt.take_if(is_due) else { return };
        let is_committed = attempt.kept.as_ref() == Some(&attempt.images);
        if (!attempt.awaited.is_empty() || self.verdict.is_some()) && !is_committed {
            attempt.refusal.get_or_insert("the job is ending".into());
        }
        let (counts, images) = (attempt.counts, attempt.images.clone());
        let is_at_rest = counts.sent == counts.received && counts.busy_ranks == 0;
        match (attempt.phase, attempt.refusal.clone()) {
            (Phase::Tidying, Some(why)) if !is_committed => self.conclude(Err(why)),
            (Phase::Tidying, _) => self.conclude(Ok(attempt.bytes)),
            (Phase::Checking | Phase::Restoring, Some(why)) => {
                self.fail(Verdict::failure(1, format!("cannot restart the job: {why}")), Duration::ZERO);
            }
            (Phase::Dumping, refusal) => {
                match refusal.map_or_else(|| self.commit(&mut attempt), Err) {
                    Ok(bytes) => (attempt.kept, attempt.bytes) = (Some(images), bytes),
                    Err(why) => attempt.refusal = Some(why),
                }
                // A commit can fail after it has taken effect, so the folder says what to keep.
                match Folder(self.folder()).images_in_use() {
                    Ok(kept) => {
                        self.order_step(attempt, Phase::Tidying, Step::RemoveImagesBut(Vec::from_iter(kept)))
                    }
                    Err(why) => self.conclude(Err(why)),
                }
            }
            (_, Some(why)) => self.conclude(Err(why)),
            (Phase::Clearing, None) => self.order_step(attempt, Phase::Draining(None), Step::Count),
            (Phase::Draining(previous), None) if is_at_rest && previous == Some(counts) => {
                self.order_step(attempt, Phase::Releasing, Step::Release);
            }
            (Phase::Draining(_), None) if attempt.began.elapsed() > PATIENCE => {
                self.conclude(Err(format!("messages were still in flight after {} s", PATIENCE.as_secs())));
            }
            (Phase::Draining(_), None) => {
                self.order_step(attempt, Phase::Draining(Some(counts)), Step::Count)
            }
            (Phase::Releasing, None) => self.order_step(attempt, Phase::Dumping, Step::Dump(images)),
            (Phase::Checking, None) => self.order_step(attempt, Phase::Restoring, Step::Restore),
            (Phase::Restoring, None) => {
                self.tell_all(Order::Checkpoint(Step::Resume(Outcome::Restarted)));
                self.await_interval();
                if !self.conductor.callers.is_empty() {
                    self.take_checkpoint(None, false);
                }
            }
        }
    }

    /// Returns the checkpoint's size.
    fn commit(&self, attempt: &mut Attempt) -> Result<u64> {
        let job = &self.job;
        let starts = [0].into_iter().chain(job.programs.iter().map(|program| program.end));
        let programs = job.programs.iter().zip(starts);
        let record = Record {
            release: VERSION.into(),
            mpiexec: std::env::current_exe()
                .map_err(|error| format!("cannot find mpiexec itself: {error}"))?
                .into(),
            taken: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs(),
            images: attempt.images.clone(),
            programs: programs
                .map(|(it, start)| Program { name: it.command[0].clone(), ranks: it.end - start })
                .collect(),
            host_of_rank: job.host_of_rank.clone(),
            hosts: std::mem::take(&mut attempt.hosts).into_values().collect(),
            input_rank: job.input_rank.filter(|_| !job.input_is_inherited),
            labels_output: self.conductor.labels_output,
            interval_seconds: self.checkpoints().interval.unwrap_or_default().as_secs(),
        };
        Folder(self.folder()).commit(&record).map(|()| record.bytes())
    }

    fn conclude(&mut self, bytes: Result<u64>) {
        let (folder, ranks) = (self.checkpoints().folder.clone(), self.job.host_of_rank.len());
        let answer = postcard::to_allocvec(&bytes.clone().map(|bytes| Taken { folder, ranks, bytes }));
        for mut caller in self.conductor.callers.drain(..) {
            // A caller who has left needs no answer.
            let _ = caller.write_all(answer.as_ref().expect("it has a known length"));
        }
        let outcome = match (bytes, std::mem::take(&mut self.conductor.stops)) {
            (Ok(_), true) => {
                self.verdict.get_or_insert(Verdict::of_checkpoint(self.checkpoints().folder.as_ref()));
                return self.end_ranks(libc::SIGKILL);
            }
            (Ok(_), false) => Outcome::Saved,
            (Err(why), _) => {
                if self.verdict.is_none() {
                    let _ = self.prints.send(Print::Line(format!("mpiexec: no checkpoint was taken: {why}")));
                }
                Outcome::Unsaved
            }
        };
        self.tell_all(Order::Checkpoint(Step::Resume(outcome)));
        self.await_interval();
    }
}
