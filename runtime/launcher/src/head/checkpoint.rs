//! Leads every host through a checkpoint or a restart, one step at a time.
//!
//! ```text
//! remove stale images → count until nothing is in flight → release → freeze → dump → commit → remove the old images → resume
//! check → cut files back → restore → resume
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant, SystemTime};

use weft_checkpoint::{Change, Folder, Program, Record, Taken, request};
use weft_debugger::survey::channel;

use super::exit_reason::ExitReason;
use super::input::Feed;
use super::{Alarm, Event, Head, restart, start_thread};
use crate::checkpoints::{Checkpoints, Counts, Outcome, Progress, Step};
use crate::protocol::Order;
use crate::{Result, VERSION};

/// How long messages may take to come to rest.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(300);
const ENDING: &str = "the job is ending";

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    Clearing,
    /// The hosts count their messages. It holds the previous round's counts.
    Draining(Option<Counts>),
    Releasing,
    Freezing,
    Dumping,
    /// A thread writes the record, since the hosts must go on hearing from the head.
    Committing,
    Tidying,
    Checking,
    Cutting,
    Restoring,
}

/// A checkpoint or restart that is under way. Those who ask for one meanwhile share its answer.
struct Attempt {
    phase: Phase,
    began: Instant,
    /// The hosts that have yet to answer this step.
    awaited: BTreeSet<usize>,
    /// Any of them below this number is over, and will never answer.
    over_below: usize,
    /// The name of the images that it writes.
    images: String,
    /// The names of the images that must not be removed.
    kept: Vec<String>,
    counts: Counts,
    hosts: BTreeMap<usize, weft_checkpoint::Host>,
    /// The files that have changed since the checkpoint that is being restarted.
    changes: BTreeSet<(Change, OsString)>,
    refusal: Option<String>,
    /// The checkpoint's size, once it is complete.
    bytes: Option<u64>,
}

/// The head's state for checkpoints.
pub struct Coordinator {
    events: Sender<Event>,
    attempt: Option<Attempt>,
    /// The runs of `weft checkpoint` that wait for an answer.
    clients: Vec<UnixStream>,
    /// Whether the job ends once it is saved.
    stops: bool,
    /// The clients of a job that is being stopped, who wait for its end.
    answered: Vec<UnixStream>,
    /// The lock on the folder, held from the first checkpoint on.
    claim: Option<File>,
    labels_output: bool,
}

impl Coordinator {
    pub fn new(events: Sender<Event>, labels_output: bool) -> Coordinator {
        Coordinator {
            events,
            attempt: None,
            clients: Vec::new(),
            stops: false,
            answered: Vec::new(),
            claim: None,
            labels_output,
        }
    }
}

/// Accepts requests from `weft checkpoint`. If the socket cannot be had, the job runs all the same.
pub fn listen(events: Sender<Event>) {
    let Ok(listener) = channel::listen(request::PURPOSE) else { return };
    while let Ok(client) = channel::accept(&listener) {
        let Some(mut client) = client else { continue };
        let mut kind = [0];
        if client.read_exact(&mut kind).is_ok() {
            let _ = events.send(Event::CheckpointWanted { client, stops: kind == [request::STOP] });
        }
    }
}

impl Attempt {
    fn new(phase: Phase) -> Attempt {
        Attempt {
            phase,
            began: Instant::now(),
            awaited: BTreeSet::new(),
            over_below: 0,
            images: Folder::fresh_name(RandomState::new().hash_one(std::process::id())),
            kept: Vec::new(),
            counts: Counts::default(),
            hosts: BTreeMap::new(),
            changes: BTreeSet::new(),
            refusal: None,
            bytes: None,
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

    /// Begins the restart or sets the first interval, when the job starts.
    pub(super) fn prepare_checkpoints(&mut self) {
        if self.checkpoints().restart.is_some() {
            self.coordinator.claim = Folder(self.folder()).claim().ok();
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

    /// Starts a checkpoint, or adds the client to the one that is under way.
    pub(super) fn take_checkpoint(&mut self, client: Option<UnixStream>, stops: bool) {
        self.coordinator.clients.extend(client);
        self.coordinator.stops |= stops;
        if self.coordinator.attempt.is_some() || self.exit_reason.is_some() {
            return;
        }
        let mut attempt = Attempt::new(Phase::Clearing);
        match self.claim_folder() {
            Ok(kept) => {
                attempt.kept = Vec::from_iter(kept);
                let step = Step::RemoveImagesBut(attempt.kept.clone());
                self.order_step(attempt, Phase::Clearing, step);
            }
            Err(why) => self.conclude(Err(why)),
        }
    }

    fn claim_folder(&mut self) -> Result<Option<String>> {
        if self.coordinator.claim.is_none() {
            self.coordinator.claim = Some(Folder(self.folder()).claim()?);
        }
        Folder(self.folder()).images_in_use()
    }

    fn order_step(&mut self, attempt: Attempt, phase: Phase, step: Step) {
        let awaited = (0..self.hosts.len()).collect();
        let counts = Counts::default();
        self.coordinator.attempt = Some(Attempt { phase, awaited, over_below: 0, counts, ..attempt });
        self.tell_all(Order::Checkpoint(step));
    }

    /// Notes a host's answer to the present step.
    pub(super) fn take_progress(&mut self, host: usize, progress: Result<Progress>) {
        let Some(attempt) = &mut self.coordinator.attempt else { return };
        attempt.awaited.remove(&host);
        match progress {
            Ok(Progress::Counted(counts)) => attempt.counts.add(counts),
            Ok(Progress::Dumped(saved)) => {
                attempt.hosts.insert(host, *saved);
            }
            Ok(Progress::Checked(changes)) => attempt.changes.extend(changes),
            Ok(Progress::Done) => {}
            Err(why) => {
                attempt.refusal.get_or_insert(format!("on {}, {why}", self.job.hosts[host]));
            }
        }
    }

    /// Returns until when a checkpoint that every host has saved waits for more of the input.
    pub(super) fn checkpoint_awaits_input(&self) -> Option<Instant> {
        self.coordinator.attempt.as_ref().filter(|it| it.phase == Phase::Dumping && it.awaited.is_empty())?;
        self.feed.as_ref()?.reads_ahead_until()
    }

    /// Goes on to the next step if no host is still at this one.
    pub(super) fn advance_checkpoint(&mut self) {
        if self.checkpoint_awaits_input().is_some_and(|until| Instant::now() < until) {
            return;
        }
        let is_due = |attempt: &mut Attempt| {
            let running =
                attempt.awaited.range(attempt.over_below..).find(|host| !self.hosts[**host].is_over);
            attempt.over_below = running.copied().unwrap_or(self.hosts.len());
            attempt.phase != Phase::Committing && running.is_none()
        };
        let Some(mut attempt) = self.coordinator.attempt.take_if(is_due) else { return };
        if !attempt.awaited.is_empty() || self.exit_reason.is_some() {
            attempt.refusal.get_or_insert(ENDING.into());
        }
        let counts = attempt.counts;
        let images = attempt.images.clone();
        let is_at_rest = counts.sent == counts.received && counts.busy_ranks == 0;
        match (attempt.phase, attempt.refusal.clone()) {
            (Phase::Tidying | Phase::Committing, why) => {
                self.conclude(attempt.bytes.ok_or(why.unwrap_or_default()))
            }
            (Phase::Checking | Phase::Cutting | Phase::Restoring, Some(why)) => {
                self.fail(ExitReason::failure(1, format!("cannot restart the job: {why}")), Duration::ZERO);
            }
            (Phase::Dumping, None) => self.commit(attempt),
            (Phase::Dumping, Some(_)) => self.tidy(attempt),
            (_, Some(why)) => self.conclude(Err(why)),
            (Phase::Clearing, None) => self.order_step(attempt, Phase::Draining(None), Step::Count),
            (Phase::Draining(previous), None) if is_at_rest && previous == Some(counts) => {
                self.order_step(attempt, Phase::Releasing, Step::Release);
            }
            (Phase::Draining(_), None) if attempt.began.elapsed() > DRAIN_TIMEOUT => {
                self.conclude(Err(format!(
                    "messages were still in flight after {} s",
                    DRAIN_TIMEOUT.as_secs()
                )));
            }
            (Phase::Draining(_), None) => {
                self.order_step(attempt, Phase::Draining(Some(counts)), Step::Count)
            }
            (Phase::Releasing, None) if self.hosts.len() > 1 => {
                self.order_step(attempt, Phase::Freezing, Step::Freeze)
            }
            (Phase::Releasing | Phase::Freezing, None) => {
                if let Some(feed) = &mut self.feed {
                    feed.read_ahead();
                }
                self.order_step(attempt, Phase::Dumping, Step::Dump(images))
            }
            (Phase::Checking, None) => {
                let notices = self.job.restart().map(|saved| restart::notices(saved, &attempt.changes));
                for notice in notices.unwrap_or_default() {
                    self.notify(&notice);
                }
                self.order_step(attempt, Phase::Cutting, Step::Cut);
            }
            (Phase::Cutting, None) => self.order_step(attempt, Phase::Restoring, Step::Restore),
            (Phase::Restoring, None) => {
                self.tell_all(Order::Checkpoint(Step::Resume(Outcome::Restarted)));
                self.await_interval();
                if !self.coordinator.clients.is_empty() {
                    self.take_checkpoint(None, false);
                }
            }
        }
    }

    fn tidy(&mut self, attempt: Attempt) {
        let step = Step::RemoveImagesBut(attempt.kept.clone());
        self.order_step(attempt, Phase::Tidying, step);
    }

    fn commit(&mut self, mut attempt: Attempt) {
        let record = self.record(&mut attempt);
        let folder = self.folder().to_owned();
        let events = self.coordinator.events.clone();
        self.coordinator.attempt = Some(Attempt { phase: Phase::Committing, ..attempt });
        let commit =
            move || record.and_then(|record| Folder(&folder).commit(&record).map(|()| record.bytes()));
        if let Err(error) = start_thread(move || events.send(Event::Committed(commit()))) {
            self.take_commit(Err(format!(
                "cannot start a thread: {}",
                weft_settings::limits::explain_spawn(&error)
            )));
        }
    }

    /// Goes on once the thread has written the record, or has failed to.
    pub(super) fn take_commit(&mut self, bytes: Result<u64>) {
        let Some(mut attempt) = self.coordinator.attempt.take() else { return };
        match bytes {
            Ok(bytes) => {
                attempt.kept = vec![attempt.images.clone()];
                attempt.bytes = Some(bytes);
            }
            // The commit may have taken effect all the same, so the next attempt finds out which images are stale.
            Err(why) => return self.conclude(Err(why)),
        }
        self.tidy(attempt);
    }

    fn record(&mut self, attempt: &mut Attempt) -> Result<Record> {
        let input = self.feed.as_mut().map(Feed::save);
        let job = &self.job;
        let starts = [0].into_iter().chain(job.programs.iter().map(|program| program.end));
        let programs = job.programs.iter().zip(starts);
        Ok(Record {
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
            labels_output: self.coordinator.labels_output,
            interval_seconds: self.checkpoints().interval.unwrap_or_default().as_secs(),
            input,
        })
    }

    /// Answers the clients, and then resumes or ends the ranks.
    fn conclude(&mut self, bytes: Result<u64>) {
        let folder = self.checkpoints().folder.clone();
        let ranks = self.job.host_of_rank.len();
        let has_stopped = std::mem::take(&mut self.coordinator.stops);
        let answer =
            postcard::to_allocvec(&bytes.clone().map(|bytes| Taken { folder, ranks, bytes, has_stopped }));
        let mut clients = std::mem::take(&mut self.coordinator.clients);
        for client in &mut clients {
            // A client who has left needs no answer.
            let _ = client.write_all(answer.as_ref().expect("it has a known length"));
        }
        let outcome = match (bytes, has_stopped) {
            (Ok(_), true) => {
                self.coordinator.answered.extend(clients);
                self.coordinator.claim = None;
                self.exit_reason.get_or_insert(ExitReason::of_checkpoint(self.checkpoints().folder.as_ref()));
                return self.end_ranks(libc::SIGKILL);
            }
            (Ok(_), false) => Outcome::Saved,
            (Err(why), _) => {
                if self.exit_reason.is_none() && why != ENDING {
                    self.notify(&format!("no checkpoint was taken: {why}"));
                }
                Outcome::Unsaved
            }
        };
        self.tell_all(Order::Checkpoint(Step::Resume(outcome)));
        self.await_interval();
    }
}
