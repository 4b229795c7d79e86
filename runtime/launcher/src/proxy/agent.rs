//! The agent's event loop: it starts a host's ranks, obeys the head, and ends them if the head goes.

mod ending;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;

use super::checkpoint::cleanup::Cleanup;
use super::checkpoint::{Custody, Event, isolation};
use super::input::Input;
use super::inquiry::{self, Callers};
use super::library::Witness;
use super::ranks::Ranks;
use super::spawn::{Refusal, Spawned, Spawner};
use super::uplink::{Outbox, Uplink};
use super::warnings::Warnings;
use super::watch::{readable, wait_for};
use crate::checkpoints::Progress;
use crate::job::Job;
use crate::protocol::{Order, Report, Stage, Started};
use crate::pulse::Pulse;
use crate::signals::Signals;
use crate::standby::Standby;

/// How long a proxy waits to hear what its job is.
const FIRST_WAIT: Duration = Duration::from_secs(300);
/// What the head may have, for all that a proxy knows until then.
const SHORTEST_PATIENCE: Duration = Duration::from_secs(1);
/// Starting a few ranks at a time keeps the agent answering.
const STARTS_PER_TURN: usize = 16;
const SCRATCH: usize = 64 << 10;

struct Agent {
    job: Job,
    host: usize,
    uplink: Uplink,
    signals: Signals,
    warnings: Warnings,
    ranks: Ranks,
    /// `None` once no more ranks are to start.
    spawner: Option<Spawner>,
    started: Vec<Started>,
    /// Only in a job that can be checkpointed.
    custody: Option<Custody>,
    /// On the head's own host, the head takes the calls.
    callers: Option<Callers>,
    input: Input,
    pulse: Option<Pulse>,
    silent_beats: u32,
    suspended: bool,
    /// When to kill whatever is left.
    deadline: Option<Instant>,
    done: bool,
    /// Whether to keep reading once done. srun soon stops passing input to any task if one has exited.
    stays: bool,
    scratch: Vec<u8>,
}

pub fn run(
    mut uplink: Uplink,
    standby: Option<&Standby>,
    name: &str,
    signals: Signals,
    cleanup: &Cleanup,
) -> io::Result<()> {
    let mut scratch = vec![0; SCRATCH];
    let mut orders = Vec::new();
    let stand_by = |patience| standby.map_or(Ok(()), |standby| standby.watch_me(patience));
    stand_by(SHORTEST_PATIENCE)?;
    while orders.is_empty() {
        let [arrived] = wait_for([readable(&uplink.input)], Some(Instant::now() + FIRST_WAIT))?;
        let Some(received) = uplink.receive(&mut scratch).filter(|_| arrived) else { return Ok(()) };
        orders = received;
    }
    let Order::Start(job) = orders.remove(0) else { return Err(io::ErrorKind::InvalidData.into()) };
    let host = job.hosts.iter().position(|host| host == name);
    let host = host.ok_or_else(|| io::Error::other(format!("{name} is not one of the job's hosts")))?;
    let callers = uplink.is_remote().then(Callers::listen).flatten();
    let saved = job.restart().map(|restart| restart.record.hosts[host].clone());
    if saved.is_some() {
        cleanup.arm(&job, host)?;
    }
    let patience = job.patience.unwrap_or(FIRST_WAIT);
    stand_by(patience)?;
    let serve = |signals| serve(*job, host, uplink, callers, orders, signals);
    match saved {
        Some(saved) if isolation::prepare(&saved)? => super::supervise(signals, cleanup, |signals| {
            stand_by(patience)?;
            isolation::enter(&saved)?;
            serve(signals)
        }),
        _ => serve(signals),
    }
}

fn serve(
    job: Job,
    host: usize,
    uplink: Uplink,
    callers: Option<Callers>,
    orders: Vec<Order>,
    signals: Signals,
) -> io::Result<()> {
    let mut agent = Agent {
        ranks: Ranks::new(&job, job.ranks_on(host).count())?,
        pulse: job.patience.filter(|_| uplink.is_remote()).map(Pulse::new),
        stays: uplink.is_remote(),
        callers,
        custody: job.checkpoints.is_some().then(|| Custody::new(&job, host)).transpose()?,
        started: Vec::new(),
        input: Input::new(&job, host)?,
        job,
        host,
        uplink,
        signals,
        warnings: Warnings::default(),
        spawner: None,
        silent_beats: 0,
        suspended: false,
        deadline: None,
        done: false,
        scratch: vec![0; SCRATCH],
    };
    agent.uplink.report(Report::Alive);
    if agent.job.restart().is_none() {
        agent.prepare_ranks()?;
    }
    orders.into_iter().for_each(|order| agent.obey(order));
    while agent.turn()? {}
    Ok(())
}

impl Agent {
    fn prepare_ranks(&mut self) -> io::Result<()> {
        let spawner = Spawner::new(&self.job, self.host);
        for notice in spawner.iter().flat_map(Spawner::notices) {
            let text = format!("on {}, {notice}", self.job.hosts[self.host]);
            self.uplink.report(Report::NoticeOnce { topic: notice.clone(), text });
        }
        if let Ok(spawner) = &spawner {
            self.ranks.witness = Witness::new(&self.job, spawner.forecasts(), &mut self.uplink);
        }
        match (spawner, &mut self.custody) {
            (Ok(spawner), None) => self.spawner = Some(spawner),
            (Ok(spawner), Some(custody)) => match custody.start(&spawner, &self.signals) {
                Ok(all) => {
                    spawner
                        .ranks
                        .iter()
                        .for_each(|(rank, processors)| self.report_binding(*rank, processors));
                    self.adopt_all(all, Stage::Started)?;
                }
                Err(refusal) => self.refuse(refusal),
            },
            (Err(refusal), _) => self.refuse(refusal),
        }
        Ok(())
    }

    /// Whether there is more to do.
    fn turn(&mut self) -> io::Result<bool> {
        self.start_some()?;
        self.finish_if_over();
        if self.input.feed() {
            self.report_input_read();
            self.uplink.report(Report::InputTaken);
        }
        let leaving = self.done && !self.stays;
        if self.uplink.flush().is_err() || leaving && self.uplink.output.unsent.is_empty() {
            return Ok(false);
        }

        fn pending(outbox: &Outbox) -> Option<(BorrowedFd<'_>, PollFlags)> {
            (!outbox.unsent.is_empty()).then_some((outbox.descriptor.as_fd(), PollFlags::OUT))
        }
        let sources = [
            readable(&self.ranks.requests),
            readable(&self.ranks.outputs).filter(|_| self.ranks.head_keeps_up()),
            readable(&self.signals.0),
            readable(&self.uplink.input),
            self.callers.as_ref().and_then(|callers| readable(&callers.listener)),
            self.custody.as_ref().and_then(|custody| readable(&custody.news)),
            pending(&self.uplink.output),
            self.input.pending(),
        ];
        let starting = self.spawner.as_ref().filter(|_| !self.suspended).map(|_| Instant::now());
        let times = [
            starting,
            self.warnings.deadline,
            self.deadline.filter(|_| !self.done && !self.is_undoing()),
            self.pulse.as_ref().map(|pulse| pulse.next),
            self.custody.as_ref().and_then(|custody| custody.deadline),
        ];
        let [requests, output, signal, orders, call, ..] =
            wait_for(sources, times.into_iter().flatten().min())?;

        if requests {
            self.ranks.serve_requests(&mut self.uplink, &mut self.scratch);
        }
        if output {
            self.ranks.forward_output(&mut self.uplink, &mut self.scratch);
        }
        if signal {
            self.take_signal(self.signals.wait()?);
        }
        if self.warnings.deadline.is_some_and(|deadline| Instant::now() >= deadline) {
            self.warnings.take().for_each(|signal| self.ranks.signal(signal));
        }
        if call && self.callers.as_mut().is_some_and(Callers::admit) {
            self.uplink.report(Report::Asked);
        }
        self.follow_custody()?;
        if orders {
            let Some(orders) = self.uplink.receive(&mut self.scratch) else { return Ok(false) };
            self.silent_beats = 0;
            orders.into_iter().for_each(|order| self.obey(order));
        }
        if self.pulse.as_mut().is_some_and(|pulse| pulse.beats(Instant::now())) {
            self.silent_beats += 1;
        }
        Ok(self.silent_beats < Pulse::BEATS)
    }

    fn start_some(&mut self) -> io::Result<()> {
        for _ in 0..STARTS_PER_TURN {
            let Some(spawner) = self.spawner.as_ref().filter(|_| !self.suspended) else { break };
            let index = self.ranks.started();
            let ((rank, processors), is_last) =
                (spawner.ranks[index].clone(), index + 1 == spawner.ranks.len());
            let spawned = spawner.spawn(&self.job, index);
            self.report_binding(rank, &processors);
            match spawned {
                Ok(spawned) => {
                    self.adopt(rank, Stage::Started, spawned)?;
                    if is_last {
                        self.report_start();
                    }
                }
                Err(refusal) => self.refuse(refusal),
            }
        }
        Ok(())
    }

    fn report_binding(&mut self, rank: u32, processors: &[u32]) {
        if self.job.binding.report {
            let list = processors.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
            let state =
                if list.is_empty() { "not bound".into() } else { format!("bound to processors {list}") };
            self.uplink
                .report(Report::Notice(format!("rank {rank} on {} is {state}", self.job.host_of(rank))));
        }
    }

    fn adopt(&mut self, rank: u32, stage: Stage, mut spawned: Spawned) -> io::Result<()> {
        let input = spawned.channels.input.take();
        self.started.push(Started { rank, program: spawned.file.clone().into(), pid: spawned.pid });
        self.ranks.add(rank, self.job.programs[self.job.program_of(rank)].app_number, stage, spawned)?;
        input.map_or(Ok(()), |pipe| self.input.open(pipe))
    }

    fn adopt_all(&mut self, all: Vec<Spawned>, stage: Stage) -> io::Result<()> {
        for (rank, spawned) in Vec::from_iter(self.job.ranks_on(self.host)).into_iter().zip(all) {
            self.adopt(rank, stage, spawned)?;
        }
        self.report_start();
        Ok(())
    }

    fn report_start(&mut self) {
        self.spawner = None;
        self.uplink.report(Report::Started(std::mem::take(&mut self.started)));
    }

    fn follow_custody(&mut self) -> io::Result<()> {
        for event in self.custody.as_mut().map(Custody::events).unwrap_or_default() {
            match event {
                Event::Progress(progress) => {
                    if matches!(progress, Ok(Progress::Dumped(_))) {
                        self.report_input_read();
                    }
                    self.uplink.report(Report::Checkpoint(progress));
                }
                Event::Notice(text) => {
                    self.uplink.report(Report::Notice(format!("on {}, {text}", self.job.hosts[self.host])))
                }
                Event::Wanted => self.uplink.report(Report::CheckpointWanted),
                Event::Ended { pid, wait_status } => {
                    self.ranks.note_end(pid, wait_status, &mut self.uplink, &mut self.scratch);
                }
                Event::Lost(rank) => self.refuse((1, format!("rank {rank} was killed during a checkpoint"))),
                Event::Restored(all) => self.adopt_all(all, Stage::Initialized)?,
            }
        }
        Ok(())
    }

    fn refuse(&mut self, (status, reason): Refusal) {
        self.spawner = None;
        self.uplink.report(Report::Failed { status, reason });
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Start(_) => {}
            Order::BarrierOver(entries) => self.ranks.end_barrier(entries),
            Order::Standing { host, news } if host == self.host => self.ranks.take_news(news),
            Order::Standing { .. } => {}
            Order::Answer { rank, line } => self.ranks.pass_on(rank, &line),
            Order::Input(piece) if self.input.is_wanted => self.input.add(piece),
            Order::Input(piece) if piece.is_empty() => {}
            Order::Input(_) => self.uplink.report(Report::InputTaken),
            Order::OutputWritten { host, bytes } if host == self.host => {
                self.ranks.unwritten = self.ranks.unwritten.saturating_sub(bytes);
            }
            Order::OutputWritten { .. } => {}
            Order::Signal(signal) if self.warnings.note_order(signal) => {}
            Order::Signal(signal) => {
                self.suspended = false;
                self.ranks.signal(signal);
            }
            Order::Suspend => {
                self.suspended = true;
                self.ranks.signal(libc::SIGSTOP);
                self.uplink.report(Report::Suspended);
            }
            Order::End(signal) => self.end(signal),
            Order::Survey => self.uplink.report(Report::Survey(inquiry::survey(&self.job.hosts[self.host]))),
            Order::Surveyed { host, survey } if host == self.host => {
                self.callers.iter_mut().for_each(|callers| callers.answer(&survey));
            }
            Order::Surveyed { .. } => {}
            Order::Checkpoint(_) if self.is_undoing() => {}
            Order::Checkpoint(step) => {
                if let Some(answer) = self.custody.as_mut().and_then(|custody| custody.obey(step)) {
                    self.uplink.report(Report::Checkpoint(answer));
                }
            }
            Order::Dismiss => self.stays = false,
            Order::Ping => self.uplink.report(Report::Alive),
        }
    }

    /// Only a checkpoint needs the head to hold what is still in the pipe.
    fn report_input_read(&mut self) {
        let unread = self.custody.as_ref().map_or(0, Custody::unread_input);
        if let read @ 1.. = self.input.written().saturating_sub(unread) {
            self.uplink.report(Report::InputRead(read));
        }
    }
}
