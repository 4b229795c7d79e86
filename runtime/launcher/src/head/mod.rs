//! The process that the user started. It joins the hosts' barriers, and decides when and why the job ends.

mod checkpoint;
mod console;
mod debugger;
mod ending;
mod exit_codes;
mod exit_reason;
mod input;
mod inspection;
mod links;
mod names;
mod restart;
mod sinks;
mod subscriptions;

use std::collections::HashSet;
use std::io;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use checkpoint::Coordinator;
use console::{Console, Print};
use exit_codes::ExitCodes;
use exit_reason::{ExitReason, Kind};
use input::Relay;
use inspection::{Inspection, Requester};
use links::Link;
use names::Names;
pub use names::tell_parent;
use sinks::Sinks;
use subscriptions::Subscriptions;
use weft_pmi::Entry;
use weft_pmi::spawn::Ended;
use weft_settings::limits::explain_spawn;

use crate::heartbeat::Heartbeat;
use crate::job::Job;
use crate::plan::Plan;
use crate::protocol::{self, Ending, Order, Report, Started};
use crate::signals::{self, Signals};
use crate::standby::Standby;

/// How long ssh or srun may take to exit after its proxies.
const HANG_UP: Duration = Duration::from_secs(5);

enum Event {
    Report(usize, Report),
    Lost(usize, String),
    /// This host is alive, but its agent is stopped.
    Stopped(usize),
    /// The link with this number has ended.
    Closed(usize),
    Stray(String),
    Signal(i32),
    Input(Vec<u8>),
    Written {
        host: usize,
        bytes: usize,
    },
    OutputFailed(io::Error),
    Flushed,
    Asked(Requester),
    CheckpointWanted {
        client: UnixStream,
        stops: bool,
    },
    /// With the checkpoint's size.
    Committed(crate::Result<u64>),
    /// From the rank that spawned this world.
    NameAnswer(String),
    /// That rank has gone, or given up.
    Orphaned,
}

#[derive(Default, Clone)]
struct Host {
    link: usize,
    has_answered: bool,
    silent_beats: u32,
    is_suspended: bool,
    is_over: bool,
}

#[derive(Default)]
struct Barrier {
    first_rank: Option<u32>,
    hosts: usize,
    entries: Vec<Entry>,
}

#[derive(Clone, Copy, PartialEq)]
enum Alarm {
    TimeLimit(Duration),
    EndInspection,
    Checkpoint,
    EndRanks,
    CutLinks,
    Leave,
}

struct Head {
    job: Job,
    links: Vec<Link>,
    standby: Option<Standby>,
    hosts: Vec<Host>,
    prints: Sender<Print>,
    relay: Option<Relay>,
    barrier: Barrier,
    started: Vec<Started>,
    inspection: Inspection,
    coordinator: Coordinator,
    names: Names,
    /// Those on which a notice has been printed.
    topics: HashSet<String>,
    exit_codes: ExitCodes,
    subscriptions: Subscriptions,
    /// The first rank to end well, which no later barrier can include.
    departed: Option<Ending>,
    exit_reason: Option<ExitReason>,
    signalled_at: Option<Instant>,
    alarms: Vec<(Instant, Alarm)>,
    heartbeat: Option<Heartbeat>,
    leaving: bool,
}

/// Runs the job to its end. Unless a spawning rank is there to report it, the reason has been printed.
pub fn run(plan: Plan) -> Ended {
    let is_spawned = plan.job.parent_port.is_some();
    let (mut head, events) = match Head::start(plan) {
        Ok(started) => started,
        Err(error) => {
            let reason = format!("cannot start the job: {}", explain_spawn(&error));
            if !is_spawned {
                crate::complain(&reason);
            }
            return Ended { status: 1, reason };
        }
    };
    head.run_while(&events, |head| head.hosts.iter().any(|host| !host.is_over));
    head.tell_all(Order::Dismiss);
    head.alarms.retain(|(_, alarm)| *alarm == Alarm::Leave);
    head.set_alarm(HANG_UP, Alarm::CutLinks);
    head.run_while(&events, |head| head.links.iter().any(|link| link.is_open));
    head.links.iter_mut().for_each(Link::reap);
    head.links.clear();
    head.standby.take().into_iter().for_each(Standby::dismiss);

    head.list_exit_codes();
    let had_exit_reason = head.exit_reason.is_some();
    head.flush(&events);
    if !had_exit_reason && head.exit_reason.is_some() {
        head.flush(&events);
    }
    if let Some(ExitReason {
        kind: Kind::Signal(signal @ (libc::SIGINT | libc::SIGTERM | libc::SIGHUP)),
        ..
    }) = head.exit_reason
    {
        signals::die_of(signal);
    }
    let (status, reason) =
        head.exit_reason.map(|exit_reason| (exit_reason.status, exit_reason.text)).unwrap_or_default();
    Ended { status, reason }
}

fn start_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> io::Result<()> {
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).map(drop)
}

impl Head {
    fn start(mut plan: Plan) -> io::Result<(Head, Receiver<Event>)> {
        let sinks = Sinks::new(plan.output.clone(), plan.label, &plan.job)?;
        let signals = Signals::block()?;
        let (events, arrivals) = channel();
        let (links, standby) = links::start(&mut plan, &signals, &events)?;
        plan.job.input_is_inherited &= plan.job.streams.readers.is_none();
        let mut hosts = vec![Host::default(); plan.job.hosts.len()];
        for (number, link) in links.iter().enumerate() {
            link.hosts.iter().for_each(|&host| hosts[host].link = number);
        }
        let (prints, to_print) = channel();
        let mut head = Head {
            heartbeat: plan
                .job
                .host_timeout
                .filter(|_| links.iter().any(|link| link.is_remote()))
                .map(Heartbeat::new),
            job: plan.job,
            links,
            standby,
            hosts,
            prints,
            relay: None,
            barrier: Barrier::default(),
            started: Vec::new(),
            inspection: Inspection::default(),
            coordinator: Coordinator::new(events.clone(), plan.label),
            names: Names::default(),
            topics: HashSet::new(),
            exit_codes: ExitCodes::new(plan.output.lists_exit_codes),
            subscriptions: Subscriptions::default(),
            departed: None,
            exit_reason: None,
            signalled_at: None,
            alarms: Vec::new(),
            leaving: false,
        };
        if head.job.input_rank.is_some() && !head.job.input_is_inherited {
            let restart = head.job.checkpoints.as_mut().and_then(|it| it.restart.as_mut());
            let saved = restart.and_then(|restart| restart.record.input.take());
            saved.iter().filter_map(input::warning).for_each(|warning| head.notify(&warning));
            head.relay = Some(Relay::start(saved, events.clone())?);
        }
        head.tell_all(Order::Start(Box::new(head.job.clone())));
        if let Some(limit) = plan.timeout {
            head.set_alarm(limit, Alarm::TimeLimit(limit));
        }

        // A spawned world shares its output with its parent.
        let writers = head.job.host_of_rank.len() + usize::from(head.job.parent_port.is_some());
        let console = Console::new(sinks, writers, head.job.input_rank, events.clone());
        start_thread(move || console.run(to_print))?;
        if head.job.parent_port.is_some() {
            let events = events.clone();
            start_thread(move || names::listen_to_parent(events))?;
        }
        if head.job.checkpoints.is_some() {
            head.prepare_checkpoints();
            let events = events.clone();
            start_thread(move || checkpoint::listen(events))?;
        }
        let requesters = events.clone();
        start_thread(move || inspection::listen(requesters))?;
        start_thread(
            move || while signals.wait().is_ok_and(|signal| events.send(Event::Signal(signal)).is_ok()) {},
        )?;
        Ok((head, arrivals))
    }

    fn run_while(&mut self, events: &Receiver<Event>, busy: impl Fn(&Head) -> bool) {
        while !self.leaving && busy(self) {
            self.turn(events);
        }
    }

    /// Prints the exit_reason after all the output, and waits until that is written.
    fn flush(&mut self, events: &Receiver<Event>) {
        let is_for_parent =
            |exit_reason: &ExitReason| self.job.parent_port.is_some() && exit_reason.kind != Kind::Orphaned;
        let exit_reason = self.exit_reason.as_ref().filter(|exit_reason| !is_for_parent(exit_reason));
        let reason = exit_reason.map(|exit_reason| &exit_reason.text).filter(|reason| !reason.is_empty());
        let _ = self.prints.send(Print::Last(reason.map(|reason| format!("mpiexec: {reason}"))));
        self.leaving = false;
        if self.signalled_at.is_some() {
            self.set_alarm(Duration::from_secs(1), Alarm::Leave);
        }
        self.run_while(events, |_| true);
    }

    fn turn(&mut self, events: &Receiver<Event>) {
        self.relay_input();
        let times = self
            .alarms
            .iter()
            .map(|(time, _)| *time)
            .chain(self.heartbeat.as_ref().map(|heartbeat| heartbeat.next));
        let times = times.chain(self.checkpoint_awaits_input());
        let wait = times.min().map_or(Duration::MAX, |time| time.saturating_duration_since(Instant::now()));
        if let Ok(event) = events.recv_timeout(wait) {
            self.handle(event);
        }
        let now = Instant::now();
        if self.heartbeat.as_mut().is_some_and(|heartbeat| heartbeat.beats(now)) {
            self.check_silence();
        }
        while let Some(due) = self.alarms.iter().position(|(time, _)| *time <= now) {
            match self.alarms.remove(due).1 {
                Alarm::TimeLimit(limit) => {
                    self.exit_reason.get_or_insert(ExitReason::of_timeout(limit));
                    self.inspect(Requester::TimeLimit);
                }
                Alarm::EndInspection => self.end_inspection(),
                Alarm::Checkpoint => self.take_checkpoint(None, false),
                Alarm::EndRanks => self.end_ranks(libc::SIGTERM),
                Alarm::CutLinks => self.links.iter_mut().for_each(Link::cut),
                Alarm::Leave => self.leaving = true,
            }
        }
        self.advance_checkpoint();
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Report(host, report) => self.take_report(host, report),
            Event::Lost(host, why) => self.lose(&[host], &why),
            // A job that is ending does not wait for it.
            Event::Stopped(_) if self.exit_reason.is_some() => {}
            Event::Stopped(host) => self.hosts[host].silent_beats = 0,
            Event::Closed(link) => {
                let Some(link) = self.links.get_mut(link) else { return };
                link.is_open = false;
                let (started, unstarted): (Vec<_>, Vec<_>) =
                    link.hosts.iter().partition(|&&host| self.hosts[host].has_answered);
                let why = format!("no proxy started; {}", link.hint);
                self.lose(&unstarted, &why);
                self.lose(&started, "its proxy was killed or the connection to it was closed");
            }
            Event::Stray(text) => drop(self.prints.send(Print::Line(text))),
            Event::Signal(signal) => self.take_signal(signal),
            Event::Input(bytes) => self.take_input(bytes),
            Event::Written { host, bytes } => self.tell(host, Order::OutputWritten { host, bytes }),
            Event::OutputFailed(error) => self.fail(ExitReason::of_output(&error), Duration::ZERO),
            Event::Asked(requester) => self.inspect(requester),
            Event::CheckpointWanted { client, stops } => self.take_checkpoint(Some(client), stops),
            Event::Committed(bytes) => self.take_commit(bytes),
            Event::Flushed => self.leaving = true,
            Event::NameAnswer(line) => self.pass_on_name_answer(line),
            Event::Orphaned => self.fail(ExitReason::of_orphaning(), Duration::ZERO),
        }
    }

    fn take_report(&mut self, host: usize, report: Report) {
        (self.hosts[host].has_answered, self.hosts[host].silent_beats) = (true, 0);
        match report {
            Report::Output { rank, stream, bytes } => {
                drop(self.prints.send(Print::Output { host, rank, stream, bytes }))
            }
            Report::Notice(text) => self.notify(&text),
            Report::NoticeOnce { topic, text } => {
                if self.topics.insert(topic) {
                    self.notify(&text);
                }
            }
            Report::Started(ranks) => {
                self.started.extend(ranks);
                // Restarted ranks have pids of a namespace, which would send a debugger to other processes.
                if self.started.len() == self.job.host_of_rank.len() && self.job.restart().is_none() {
                    debugger::publish(&self.job, std::mem::take(&mut self.started));
                }
            }
            Report::Survey(survey) => self.take_survey(host, survey),
            Report::Asked => self.inspect(Requester::Host(host)),
            Report::Checkpoint(progress) => self.take_progress(host, progress),
            Report::CheckpointWanted => self.take_checkpoint(None, false),
            Report::InputTaken => self.relay.iter_mut().for_each(|relay| relay.note_taken(host)),
            Report::InputRead(total) => self.relay.iter_mut().for_each(|relay| relay.note_read(total)),
            Report::Waiting { rank } => self.barrier.first_rank = self.barrier.first_rank.or(Some(rank)),
            Report::Barrier(entries) => {
                self.barrier.entries.extend(entries);
                self.barrier.hosts += 1;
                if self.barrier.hosts == self.hosts.len() {
                    let entries = std::mem::take(&mut self.barrier).entries;
                    self.tell_all(Order::BarrierOver(entries));
                }
            }
            Report::SessionState(update) => self.take_session_update(update),
            Report::Subscribe { rank } => self.subscribe(host, rank),
            Report::Names { rank, line } => self.take_name_request(rank, &line),
            Report::Aborted { rank, code } => {
                debugger::note_abort();
                self.fail(ExitReason::of_abort(&self.job, rank, code), Duration::ZERO)
            }
            Report::Ended(ending) => {
                self.exit_codes.note(ending);
                self.take_ending(ending)
            }
            Report::Failed { status, reason } => {
                self.fail_with_cause(
                    ExitReason::failure(status, format!("on {}, {reason}", self.job.hosts[host])),
                    Duration::ZERO,
                );
            }
            Report::Suspended => {
                self.hosts[host].is_suspended = true;
                if self.hosts.iter().all(|host| host.is_suspended || host.is_over) {
                    self.hosts.iter_mut().for_each(|host| host.is_suspended = false);
                    signals::send(std::process::id() as i32, libc::SIGSTOP);
                }
            }
            Report::Alive => {}
            Report::Done => self.hosts[host].is_over = true,
        }
        if let (Some(gone), Some(waiting), None) = (self.departed, self.barrier.first_rank, &self.exit_reason)
        {
            self.fail(ExitReason::of_early_exit(&self.job, gone, waiting), Duration::ZERO);
        }
    }

    fn notify(&self, text: &str) {
        let _ = self.prints.send(Print::Line(format!("mpiexec: {text}")));
    }

    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        let time = Instant::now() + delay;
        match self.alarms.iter_mut().find(|(_, set)| *set == alarm) {
            Some((earlier, _)) => *earlier = time.min(*earlier),
            None => self.alarms.push((time, alarm)),
        }
    }

    fn tell(&self, host: usize, order: Order) {
        if let Some(link) = self.links.get(self.hosts[host].link) {
            link.send(&Arc::new(protocol::encode(&order)));
        }
    }

    fn tell_all(&self, order: Order) {
        let order = Arc::new(protocol::encode(&order));
        self.links.iter().for_each(|link| link.send(&order));
    }
}
