//! The process that the user started. It joins the hosts' barriers, and decides when and why the job ends.

mod checkpoint;
mod console;
mod debugger;
mod ending;
mod events;
mod exit_codes;
mod exit_reason;
mod fallback;
mod input;
mod inspection;
mod losses;
mod names;
mod restart;
mod sinks;
mod start;
mod store;

use std::collections::HashSet;
use std::io;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use checkpoint::Coordinator;
use console::{Console, Print};
use events::Event;
use exit_codes::ExitCodes;
use exit_reason::{ExitReason, Kind};
use fallback::Fallback;
use input::Feed;
use inspection::{Inspection, Requester};
use names::Names;
pub use names::tell_parent;
use sinks::Sinks;
use start::Top;
use store::Store;
use weft_pmi::spawn::Ended;
use weft_pmi::{Entry, Server};
use weft_settings::limits::explain_spawn;

use crate::heartbeat::Heartbeat;
use crate::job::Job;
use crate::links::{self, Link, Links};
use crate::plan::Plan;
use crate::process::start_thread;
use crate::protocol::{Ending, Order, Started};
use crate::signals::{self, Signals};
use crate::subscriptions::Subscriptions;

/// How long ssh or srun may take to exit after its proxies.
const HANG_UP: Duration = Duration::from_secs(5);

/// What the head knows of one host's proxy.
#[derive(Default, Clone)]
struct Host {
    /// The host whose relay logs in to it.
    relay: Option<usize>,
    has_answered: bool,
    silent_beats: u32,
    is_suspended: bool,
    is_over: bool,
}

/// The PMI barrier that hosts are entering, with the entries that they have brought.
#[derive(Default)]
struct Barrier {
    first_rank: Option<u32>,
    hosts: usize,
    entries: Vec<Entry>,
}

/// Something that the head does at a set time.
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
    links: Links,
    /// What the user should check when a command starts no proxy.
    hint: &'static str,
    fallback: Option<Fallback>,
    is_quiet: bool,
    hosts: Vec<Host>,
    prints: Sender<Print>,
    feed: Option<Feed>,
    barrier: Barrier,
    store: Store,
    started: Vec<Started>,
    inspection: Inspection,
    coordinator: Coordinator,
    names: Names,
    /// The topics on which a notice has been printed.
    topics: HashSet<String>,
    exit_codes: ExitCodes,
    subscriptions: Subscriptions,
    /// The first rank to end well, which no later barrier can include.
    departed: Option<Ending>,
    exit_reason: Option<ExitReason>,
    signalled_at: Option<Instant>,
    alarms: Vec<(Instant, Alarm)>,
    heartbeat: Option<Heartbeat>,
    /// Every host below this number is suspended or over.
    suspended_below: usize,
    /// Whether the hosts have been told to end their ranks.
    is_ending: bool,
    /// Whether to stop waiting, and leave the present loop of events.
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
    for host in 0..head.hosts.len() {
        head.run_while(&events, |head| !head.hosts[host].is_over);
    }
    head.tell_all(Order::Dismiss);
    head.alarms.retain(|(_, alarm)| *alarm == Alarm::Leave);
    head.set_alarm(HANG_UP, Alarm::CutLinks);
    for link in 0..head.links.all.len() {
        head.run_while(&events, |head| head.links.all[link].is_open);
    }
    head.links.close();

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
    let (status, reason) = head.exit_reason.map(|reason| (reason.status, reason.text)).unwrap_or_default();
    Ended { status, reason }
}

impl Head {
    fn start(mut plan: Plan) -> io::Result<(Head, Receiver<Event>)> {
        let sinks = Sinks::new(plan.output.clone(), plan.label, &plan.job)?;
        let signals = Signals::block()?;
        let (events, arrivals) = channel();
        let Top { links, tree, logins, hint } = start::start(&mut plan, &signals, &events)?;
        plan.job.input_is_inherited &= plan.job.streams.readers.is_none();
        let mut hosts = vec![Host::default(); plan.job.hosts.len()];
        logins.iter().for_each(|&(host, relay)| hosts[host].relay = Some(relay));
        let mut store = Store::default();
        store.publish(&[Server::universe_entry(
            &postcard::to_stdvec(&plan.universe).map_err(io::Error::other)?,
        )]);
        let (prints, to_print) = channel();
        let mut head = Head {
            heartbeat: plan
                .job
                .host_timeout
                .filter(|_| links.all.iter().any(Link::is_remote))
                .map(Heartbeat::new),
            job: plan.job,
            links,
            hint,
            fallback: Fallback::new(tree, &logins),
            is_quiet: plan.is_quiet,
            hosts,
            prints,
            feed: None,
            barrier: Barrier::default(),
            store,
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
            suspended_below: 0,
            is_ending: false,
            leaving: false,
        };
        if head.job.input_rank.is_some() && !head.job.input_is_inherited {
            let restart = head.job.checkpoints.as_mut().and_then(|it| it.restart.as_mut());
            let saved = restart.and_then(|restart| restart.record.input.take());
            if let Some(warning) = saved.as_ref().and_then(input::warning) {
                head.notify(&warning);
            }
            head.feed = Some(Feed::start(saved, events.clone())?);
        }
        head.links.all.iter_mut().for_each(|link| link.send_job(&head.job));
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

    /// Prints the exit reason after all the output, and waits until that is written.
    fn flush(&mut self, events: &Receiver<Event>) {
        let is_for_parent =
            |reason: &ExitReason| self.job.parent_port.is_some() && reason.kind != Kind::Orphaned;
        let reason = self.exit_reason.as_ref().filter(|reason| !is_for_parent(reason));
        let text = reason.map(|reason| &reason.text).filter(|text| !text.is_empty());
        self.print(Print::Last(text.map(|text| format!("mpiexec: {text}"))));
        self.leaving = false;
        if self.signalled_at.is_some() {
            self.set_alarm(Duration::from_secs(1), Alarm::Leave);
        }
        self.run_while(events, |_| true);
    }

    /// Waits for one event or alarm, and acts on it.
    fn turn(&mut self, events: &Receiver<Event>) {
        self.feed_input();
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
                // Every further rank that fails sets it again, and one order to each host is enough.
                Alarm::EndRanks if self.is_ending => {}
                Alarm::EndRanks => self.end_ranks(libc::SIGTERM),
                Alarm::CutLinks => self.links.all.iter_mut().for_each(Link::cut),
                Alarm::Leave => self.leaving = true,
            }
        }
        self.advance_checkpoint();
    }

    fn notify(&self, text: &str) {
        self.print(Print::Line(format!("mpiexec: {text}")));
    }

    /// Prints a notice, unless there has been one on its topic.
    fn notify_once(&mut self, topic: String, text: &str) {
        if self.topics.insert(topic) {
            self.notify(text);
        }
    }

    fn print(&self, print: Print) {
        // The console ends only with the process.
        let _ = self.prints.send(print);
    }

    /// Sets an alarm. If it is set already, the earlier time stands.
    fn set_alarm(&mut self, delay: Duration, alarm: Alarm) {
        let time = Instant::now() + delay;
        match self.alarms.iter_mut().find(|(_, set)| *set == alarm) {
            Some((earlier, _)) => *earlier = time.min(*earlier),
            None => self.alarms.push((time, alarm)),
        }
    }

    fn tell(&mut self, host: usize, order: Order) {
        let order = links::encode(&Order::For(host, Box::new(order)));
        self.links.send_towards(host, &order);
        if let Some(fallback) = &mut self.fallback {
            fallback.keep(Some(host), &order);
        }
    }

    fn tell_all(&mut self, order: Order) {
        let order = links::encode(&order);
        self.links.send_to_all(&order);
        if let Some(fallback) = &mut self.fallback {
            fallback.keep(None, &order);
        }
    }
}
