//! The agent's event loop: it starts a host's ranks, obeys the head, and ends them if the head goes.

mod ending;

use std::io;
use std::time::Instant;

use super::checkpoint::cleanup::Cleanup;
use super::checkpoint::{Checkpointer, Event, isolation};
use super::input::Input;
use super::inspection::{self, InspectClients};
use super::library::LibraryMonitor;
use super::ranks::Ranks;
use super::spawn::{Spawned, Spawner, StartFailure};
use super::uplink::{FIRST_WAIT, Uplink};
use super::warnings::Warnings;
use super::watch::{readable, wait_for};
use crate::checkpoints::Progress;
use crate::heartbeat::Heartbeat;
use crate::job::Job;
use crate::protocol::{Order, Report, Stage, Started};
use crate::signals::Signals;
use crate::standby::Standby;

/// How many ranks start in one turn of the loop. A few at a time keep the agent answering.
const STARTS_PER_TURN: usize = 16;
const SCRATCH: usize = 64 << 10;

struct Agent {
    job: Job,
    host: usize,
    uplink: Uplink,
    signals: Signals,
    warnings: Warnings,
    ranks: Ranks,
    /// What starts the ranks. It is `None` once no more are to start.
    spawner: Option<Spawner>,
    started: Vec<Started>,
    /// This host's part in checkpoints, in a job that can have them.
    checkpointer: Option<Checkpointer>,
    /// The socket for `weft inspect`. On the head's own host, the head has it instead.
    clients: Option<InspectClients>,
    input: Input,
    heartbeat: Option<Heartbeat>,
    silent_beats: u32,
    suspended: bool,
    /// When to kill whatever is left.
    deadline: Option<Instant>,
    done: bool,
    /// Whether to keep reading once done. srun soon stops passing input to any task if one has exited.
    stays: bool,
    scratch: Vec<u8>,
}

/// Serves this host's part of the job, which is the first of `orders`, until it is over or the head has gone.
pub fn run(
    uplink: Uplink,
    mut orders: Vec<Order>,
    standby: Option<&Standby>,
    name: &str,
    signals: Signals,
    cleanup: &Cleanup,
) -> io::Result<()> {
    let stand_by = |host_timeout| standby.map_or(Ok(()), |standby| standby.watch_me(host_timeout));
    let Order::Start(excerpt) = orders.remove(0) else { return Err(io::ErrorKind::InvalidData.into()) };
    let job = excerpt.into_job();
    let host = job.hosts.iter().position(|host| host == name);
    let host = host.ok_or_else(|| io::Error::other(format!("{name} is not one of the job's hosts")))?;
    let clients = uplink.is_remote().then(InspectClients::listen).flatten();
    let saved = job.restart().map(|restart| restart.record.hosts[host].clone());
    if saved.is_some() {
        cleanup.arm(&job, host)?;
    }
    let host_timeout = job.host_timeout.unwrap_or(FIRST_WAIT);
    stand_by(host_timeout)?;
    let serve = |signals| serve(job, host, uplink, clients, orders, signals);
    match saved {
        Some(saved) if isolation::prepare(&saved)? => super::supervise(signals, cleanup, |signals| {
            stand_by(host_timeout)?;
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
    clients: Option<InspectClients>,
    orders: Vec<Order>,
    signals: Signals,
) -> io::Result<()> {
    let mut agent = Agent {
        ranks: Ranks::new(&job, job.ranks_on(host).count())?,
        heartbeat: job.host_timeout.filter(|_| uplink.is_remote()).map(Heartbeat::new),
        stays: uplink.is_remote(),
        clients,
        checkpointer: job.checkpoints.is_some().then(|| Checkpointer::new(&job, host)).transpose()?,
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
            self.ranks.library_monitor =
                LibraryMonitor::new(&self.job, spawner.predictions(), &mut self.uplink);
        }
        match (spawner, &mut self.checkpointer) {
            (Ok(spawner), None) => self.spawner = Some(spawner),
            (Ok(spawner), Some(checkpointer)) => match checkpointer.start(&spawner, &self.signals) {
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

    /// Waits once and acts on what has come. It returns whether there is more to do.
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

        let sources = [
            readable(&self.ranks.requests),
            readable(&self.ranks.outputs).filter(|_| self.ranks.head_keeps_up()),
            readable(&self.signals.0),
            readable(&self.uplink.input),
            self.clients.as_ref().and_then(|clients| readable(&clients.listener)),
            self.checkpointer.as_ref().and_then(|checkpointer| readable(&checkpointer.ready)),
            self.uplink.output.pending(),
            self.input.pending(),
        ];
        let starting = self.spawner.as_ref().filter(|_| !self.suspended).map(|_| Instant::now());
        let times = [
            starting,
            self.warnings.deadline,
            self.deadline.filter(|_| !self.done && !self.is_undoing()),
            self.heartbeat.as_ref().map(|heartbeat| heartbeat.next),
            self.checkpointer.as_ref().and_then(|checkpointer| checkpointer.deadline),
        ];
        let [requests, output, signal, orders, client, ..] =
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
        if client && self.clients.as_mut().is_some_and(InspectClients::admit) {
            self.uplink.report(Report::Asked);
        }
        self.take_checkpoint_events()?;
        if orders {
            let Some(orders) = self.uplink.receive(&mut self.scratch) else { return Ok(false) };
            self.silent_beats = 0;
            orders.into_iter().for_each(|order| self.obey(order));
        }
        if self.heartbeat.as_mut().is_some_and(|heartbeat| heartbeat.beats(Instant::now())) {
            self.silent_beats += 1;
        }
        Ok(self.silent_beats < Heartbeat::BEATS)
    }

    fn start_some(&mut self) -> io::Result<()> {
        for _ in 0..STARTS_PER_TURN {
            let Some(spawner) = self.spawner.as_ref().filter(|_| !self.suspended) else { break };
            let index = self.ranks.started();
            let (rank, processors) = spawner.ranks[index].clone();
            let is_last = index + 1 == spawner.ranks.len();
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

    fn take_checkpoint_events(&mut self) -> io::Result<()> {
        for event in self.checkpointer.as_mut().map(Checkpointer::events).unwrap_or_default() {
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

    fn refuse(&mut self, (status, reason): StartFailure) {
        self.spawner = None;
        self.uplink.report(Report::Failed { status, reason });
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::For(host, order) if host == self.host => self.obey(*order),
            Order::For(..) | Order::Relay { .. } | Order::Start(_) | Order::GiveUp(_) => {}
            Order::BarrierOver => self.ranks.end_barrier(),
            Order::Found { key, entries } => self.ranks.take_found(key, entries, &mut self.uplink),
            Order::Confirm => self.uplink.report(Report::Confirmed),
            Order::SessionState(update) => self.ranks.take_session_update(update),
            Order::Answer { rank, line } => self.ranks.pass_on(rank, &line),
            Order::Input(piece) if self.input.is_wanted => self.input.add(piece),
            Order::Input(piece) if piece.is_empty() => {}
            Order::Input(_) => self.uplink.report(Report::InputTaken),
            Order::OutputWritten(bytes) => self.ranks.unwritten = self.ranks.unwritten.saturating_sub(bytes),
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
            Order::Survey => {
                self.uplink.report(Report::Survey(inspection::survey(&self.job.hosts[self.host])))
            }
            Order::Surveyed(survey) => {
                if let Some(clients) = &mut self.clients {
                    clients.answer(&survey);
                }
            }
            Order::Checkpoint(_) if self.is_undoing() => {}
            Order::Checkpoint(step) => {
                if let Some(answer) =
                    self.checkpointer.as_mut().and_then(|checkpointer| checkpointer.obey(step))
                {
                    self.uplink.report(Report::Checkpoint(answer));
                }
            }
            Order::Dismiss => self.stays = false,
            Order::Ping => self.uplink.report(Report::Alive),
        }
    }

    /// Tells the head how much input it need no longer hold. Only a checkpoint needs it to hold what is still in the
    /// pipe.
    fn report_input_read(&mut self) {
        let unread = self.checkpointer.as_ref().map_or(0, Checkpointer::unread_input);
        if let read @ 1.. = self.input.written().saturating_sub(unread) {
            self.uplink.report(Report::InputRead(read));
        }
    }
}
