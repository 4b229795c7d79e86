//! A host's part in checkpoints.
//!
//! ```text
//! agent ─┬─ reaper ── ranks     the tree that is saved, all at one instant and with its shared memory once
//!        └─ worker ── criu      whatever takes long, so that the agent goes on answering
//! ```

pub mod cleanup;
mod files;
mod images;
pub mod isolation;
mod reaper;
mod restart;
#[cfg(test)]
mod tests;

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use reaper::ReaperReport;
use rustix::io::{FdFlags, fcntl_setfd};
use weft_checkpoint::{Folder, Round};
use weft_debugger::survey::{Process, name_ranks};
use weft_pmi::checkpoint::{Line, Order, Word};
use weft_settings::limits::explain_spawn;

use super::channels::{self, Channels};
use super::spawn::{Spawned, Spawner, StartFailure};
use super::watch::Watch;
use crate::Result;
use crate::checkpoints::{Checkpoints, Counts, Outcome, Progress, Step};
use crate::job::Job;
use crate::process::{close_all_but, fork};
use crate::signals::{self, Signals};

/// How long a rank may take to let go of its MPI call, or of its transports.
const RANK_TIMEOUT: Duration = Duration::from_secs(120);
/// How many orders a rank may leave unanswered. They must not fill the line of one that reads none.
const MOST_OWED: u32 = 16;
/// The keys of the reaper's line and the worker's pipe. A rank's key is its index.
const REAPER: usize = usize::MAX;
const WORKER: usize = usize::MAX - 1;

/// What the agent must act on.
pub enum Event {
    Progress(Result<Progress>),
    Wanted,
    Ended {
        pid: i32,
        wait_status: i32,
    },
    /// This rank has died, and its reaper is stopped and cannot say so.
    Lost(u32),
    Restored(Vec<Spawned>),
    Notice(String),
}

/// One rank's checkpoint line, and what is outstanding on it.
struct RankLink {
    rank: u32,
    /// The line, or `None` once the rank has left MPI.
    line: Option<Line>,
    /// How many orders it has yet to answer. Only the last answer is to the present step.
    owed: u32,
    /// Whether it has had an order since it was last told to go on.
    is_held: bool,
    /// The pid of the process that calls MPI, which a script may have started.
    pid: i32,
}

/// The agent's state for checkpoints and restarts.
pub struct Checkpointer {
    /// A descriptor that is readable when there may be events.
    pub ready: Watch,
    /// When to stop waiting for the ranks' answers.
    pub deadline: Option<Instant>,
    pub is_restarting: bool,
    /// Whether a restart has begun, and its ranks have not gone on yet.
    pub awaits_resumption: bool,
    /// Whether the worker is putting back what a failed restart has cut.
    pub is_undoing: bool,
    /// The input rank's end of its pipe.
    input: Option<OwnedFd>,
    job: Job,
    host: usize,
    /// The tree as it runs now.
    tree: weft_checkpoint::Host,
    reaper: Option<Line>,
    ranks: Vec<RankLink>,
    /// The ranks' answers so far, while some are awaited.
    gathered: Option<Progress>,
    /// Every rank below this index has answered the present step.
    answered_below: usize,
    worker: Option<PipeReader>,
    /// The ranks that the worker is restoring.
    restoring: Vec<Spawned>,
    is_stopped: bool,
}

impl Checkpointer {
    pub fn new(job: &Job, host: usize) -> io::Result<Checkpointer> {
        Ok(Checkpointer {
            ready: Watch::new()?,
            deadline: None,
            is_restarting: job.restart().is_some(),
            awaits_resumption: job.restart().is_some(),
            is_undoing: false,
            input: None,
            job: job.clone(),
            host,
            tree: weft_checkpoint::Host { name: job.hosts[host].clone(), ..Default::default() },
            reaper: None,
            ranks: Vec::new(),
            gathered: None,
            answered_below: 0,
            worker: None,
            restoring: Vec::new(),
            is_stopped: false,
        })
    }

    fn settings(&self) -> &Checkpoints {
        self.job.checkpoints.as_ref().expect("only such a job has a checkpointer")
    }

    /// Makes all that leads into the tree, always in one order. Returns the reaper's far end, and the ranks' two.
    fn open_channels(&mut self) -> io::Result<(OwnedFd, Vec<(Channels, Channels)>)> {
        let (reaper, reapers_end) = Line::pair()?;
        self.ready.add(&reaper, REAPER)?;
        self.reaper = Some(reaper);
        let mut pairs = Vec::new();
        for rank in self.job.ranks_on(self.host) {
            let (mut near, far) = channels::open(&self.job, rank)?;
            let line = near.checkpoints.take().map(Line::from);
            if let Some(line) = &line {
                self.ready.add(line, self.ranks.len())?;
            }
            self.ranks.push(RankLink { rank, line, owed: 0, is_held: false, pid: 0 });
            if let Some(input) = &far.input {
                self.input = Some(input.try_clone()?);
            }
            pairs.push((near, far));
        }
        let name = |end: RawFd| Ok(std::fs::read_link(format!("/proc/self/fd/{end}"))?.display().to_string());
        self.tree.channels =
            far_ends(&reapers_end, &pairs).into_iter().map(name).collect::<io::Result<_>>()?;
        Ok((reapers_end, pairs))
    }

    /// Starts all of the host's ranks, under a reaper.
    pub fn start(&mut self, spawner: &Spawner, signals: &Signals) -> Result<Vec<Spawned>, StartFailure> {
        let refusal = |error| (1, format!("cannot start the ranks: {}", explain_spawn(&error)));
        let (reapers_end, pairs) = self.open_channels().map_err(refusal)?;
        let (near, far): (Vec<_>, Vec<_>) = pairs.into_iter().unzip();
        self.tree.root =
            reaper::start(&self.job, spawner, far, reapers_end.into(), signals).map_err(refusal)?;
        let mut spawned = Vec::new();
        for (index, channels) in near.into_iter().enumerate() {
            match self.reaper.as_ref().and_then(reaper::listen) {
                Some(ReaperReport::Started(pid)) => {
                    self.tree.ranks.push(pid);
                    spawned.push(Spawned { pid, file: spawner.file(&self.job, index).into(), channels });
                }
                Some(ReaperReport::Refused(refusal)) => return Err(refusal),
                _ => return Err((1, "the process that starts the ranks was killed".into())),
            }
        }
        Ok(spawned)
    }

    /// How many bytes wait in the input rank's pipe.
    pub fn unread_input(&self) -> u64 {
        self.input.as_ref().and_then(|pipe| rustix::io::ioctl_fionread(pipe).ok()).unwrap_or(0)
    }

    /// Begins a step. It returns the answer, unless that will come as an event or there is none.
    pub fn obey(&mut self, step: Step) -> Option<Result<Progress>> {
        let settings = self.settings().clone();
        let host = self.host;
        let begun = match step {
            Step::Count => self.ask_ranks(Order::Count, Progress::Counted(Counts::default())),
            Step::Release => self.ask_ranks(Order::Release, Progress::Done),
            Step::Freeze => {
                self.is_stopped = true;
                let reaper = self.tree.root;
                self.delegate(&[], || images::freeze(reaper, RANK_TIMEOUT).map(|()| Progress::Done))
            }
            Step::Dump(name) => {
                self.is_stopped = true;
                let tree = self.tree.clone();
                let ranks = Vec::from_iter(self.ranks.iter().map(|it| (it.rank, it.pid)));
                self.delegate(&[], || {
                    images::dump(&settings, &name, host, tree, &ranks).map(Box::new).map(Progress::Dumped)
                })
            }
            Step::RemoveImagesBut(kept) => self.delegate(&[], || {
                Folder(settings.folder.as_ref()).remove_images_but(&kept);
                Ok(Progress::Done)
            }),
            Step::Check => self.delegate_rewind(&[], images::check),
            Step::Cut => {
                self.delegate_rewind(&[], |rewind| rewind.cut(Round::First).map(|()| Progress::Done))
            }
            Step::Restore => self.restore(&settings),
            Step::Resume(outcome) => {
                self.resume(outcome);
                Ok(())
            }
        };
        begun.err().map(|why| self.answer(Err(why)))
    }

    fn answer(&mut self, answer: Result<Progress>) -> Result<Progress> {
        self.gathered = None;
        self.deadline = None;
        answer
    }

    fn ask_ranks(&mut self, order: Order, nothing_yet: Progress) -> Result<()> {
        if self.ranks.is_empty() {
            return Err("the ranks did not start".into());
        }
        self.gathered = Some(nothing_yet);
        self.deadline = Some(Instant::now() + RANK_TIMEOUT);
        self.answered_below = 0;
        self.ranks.iter_mut().try_for_each(|link| {
            if link.owed >= MOST_OWED {
                return Err(format!("rank {} has not answered earlier attempts", link.rank));
            }
            link.line.as_ref().ok_or_else(|| has_left(link.rank))?.order(order);
            link.owed += 1;
            link.is_held = true;
            Ok(())
        })
    }

    fn resume(&mut self, outcome: Outcome) {
        self.settle_restart();
        if std::mem::take(&mut self.is_stopped) {
            let tree = Process(self.tree.root as u32).tree();
            tree.into_iter().for_each(|process| signals::send(process.0 as i32, libc::SIGCONT));
        }
        let order = match outcome {
            Outcome::Unsaved => Order::ResumeUnsaved,
            Outcome::Saved => Order::ResumeSaved,
            Outcome::Restarted => Order::ResumeRestarted,
        };
        for link in &mut self.ranks {
            let is_listening = std::mem::take(&mut link.is_held) || link.owed == 0;
            if is_listening && let Some(line) = &link.line {
                line.order(order);
            }
        }
    }

    /// Runs `work` in a forked worker, which has only the `kept` descriptors. Its result comes as an event.
    fn delegate(&mut self, kept: &[RawFd], work: impl FnOnce() -> Result<Progress>) -> Result<()> {
        let start = || {
            let (results, mut far) = io::pipe()?;
            if fork()?.is_none() {
                close_all_but(&[kept, &[far.as_raw_fd()]].concat());
                signals::block_only_file_size();
                // If the worker is killed, the step is over only when CRIU has ended too.
                let _ = fcntl_setfd(&far, FdFlags::empty());
                if let Ok(bytes) = postcard::to_allocvec(&work()) {
                    let _ = far.write_all(&bytes);
                }
                std::process::exit(0);
            }
            self.ready.add(&results, WORKER).map(|()| results)
        };
        self.worker = Some(
            start()
                .map_err(|error: io::Error| format!("cannot start a process: {}", explain_spawn(&error)))?,
        );
        Ok(())
    }

    /// Reads what the ranks, the reaper and the worker have sent, and never waits for more.
    pub fn events(&mut self) -> Vec<Event> {
        let mut events = Vec::new();
        for key in self.ready.ready() {
            match key {
                REAPER => match self.reaper.as_ref().and_then(reaper::listen) {
                    Some(ReaperReport::Ended { pid, wait_status }) => {
                        events.push(Event::Ended { pid, wait_status })
                    }
                    // If ranks are left they die with it, and the agent adopts them.
                    _ => self.reaper = None,
                },
                WORKER if std::mem::take(&mut self.is_undoing) => {
                    events.extend(self.collect_work().err().map(Event::Notice));
                }
                WORKER => {
                    let result = self.collect_work();
                    if result.is_ok() && !self.restoring.is_empty() {
                        self.is_restarting = false;
                        events.push(Event::Restored(std::mem::take(&mut self.restoring)));
                    }
                    events.push(Event::Progress(result));
                }
                index => events.extend(self.take_reply(index)),
            }
        }
        if self.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            let late = name_ranks(self.ranks.iter().filter(|link| link.owed > 0).map(|link| link.rank));
            let why = format!(
                "{late} gave no answer in {} s, being stopped or before MPI_Init",
                RANK_TIMEOUT.as_secs()
            );
            events.push(Event::Progress(self.answer(Err(why))));
        }
        events
    }

    fn collect_work(&mut self) -> Result<Progress> {
        let mut bytes = Vec::new();
        if let Some(mut worker) = self.worker.take() {
            let _ = worker.read_to_end(&mut bytes);
        }
        postcard::from_bytes(&bytes).unwrap_or_else(|_| Err("the process that ran CRIU was killed".into()))
    }

    fn take_reply(&mut self, index: usize) -> Option<Event> {
        let link = &mut self.ranks[index];
        let word = link.line.as_ref()?.next_word();
        match word {
            Some(Word::Asks) => return Some(Event::Wanted),
            Some(_) => link.owed = link.owed.saturating_sub(1),
            None => {
                link.line = None;
                link.owed = 0;
            }
        }
        if word.is_none() && self.is_stopped && !self.is_restarting {
            return Some(Event::Lost(link.rank));
        }
        let refusal = match (word, self.gathered.as_mut().filter(|_| link.owed == 0)?) {
            (Some(Word::Counted { sent, received, is_idle }), Progress::Counted(counts)) => {
                counts.add(Counts { sent, received, busy_ranks: (!is_idle).into() });
                None
            }
            (Some(Word::Released { pid }), _) => {
                link.pid = pid;
                None
            }
            (Some(Word::Refused(what)), _) => {
                Some(format!("rank {} has {what}, which cannot be saved", link.rank))
            }
            _ => Some(has_left(link.rank)),
        };
        while self.ranks.get(self.answered_below).is_some_and(|link| link.owed == 0) {
            self.answered_below += 1;
        }
        let answer = match refusal {
            Some(why) => Err(why),
            None => Ok(self.gathered.take_if(|_| self.answered_below == self.ranks.len())?),
        };
        Some(Event::Progress(self.answer(answer)))
    }
}

fn has_left(rank: u32) -> String {
    format!("rank {rank} has ended or called MPI_Finalize")
}

fn far_ends(reapers: &OwnedFd, ranks: &[(Channels, Channels)]) -> Vec<RawFd> {
    [reapers].into_iter().chain(ranks.iter().flat_map(|(_, far)| far.all())).map(AsRawFd::as_raw_fd).collect()
}
