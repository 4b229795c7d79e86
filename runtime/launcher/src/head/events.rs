//! What the head's threads tell its main loop, and what the head does about each.

use std::io;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::console::Print;
use super::exit_reason::ExitReason;
use super::inspection::Requester;
use super::{Head, debugger};
use crate::links::Arrival;
use crate::protocol::{News, Order, Report};
use crate::{callback, signals};

/// Something that the main loop must act on. Hosts and links go by their numbers.
pub enum Event {
    Arrived(usize, Arrival),
    Signal(i32),
    Input(Vec<u8>),
    /// The console has written so many more bytes of this host's output.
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
    /// A checkpoint's record has been written, or could not be. It holds the checkpoint's size.
    Committed(crate::Result<u64>),
    /// The rank that spawned this job has answered a request to the name service.
    NameAnswer(String),
    /// The rank that spawned this job has gone, or given up.
    Orphaned,
}

impl Head {
    pub(super) fn handle(&mut self, event: Event) {
        match event {
            Event::Arrived(link, arrival) => {
                if let Some(news) = self.links.take(link, arrival) {
                    self.take_news(link, news);
                }
            }
            Event::Signal(signal) => self.take_signal(signal),
            Event::Input(bytes) => self.take_input(bytes),
            Event::Written { host, bytes } => self.tell(host, Order::OutputWritten(bytes)),
            Event::OutputFailed(error) => self.fail(ExitReason::of_output(&error), Duration::ZERO),
            Event::Asked(requester) => self.inspect(requester),
            Event::CheckpointWanted { client, stops } => self.take_checkpoint(Some(client), stops),
            Event::Committed(bytes) => self.take_commit(bytes),
            Event::Flushed => self.leaving = true,
            Event::NameAnswer(line) => self.pass_on_name_answer(line),
            Event::Orphaned => self.fail(ExitReason::of_orphaning(), Duration::ZERO),
        }
    }

    fn take_news(&mut self, link: usize, news: News) {
        match news {
            News::Report(host, report) => self.take_report(link, host, report),
            News::Lost(hosts, why) => self.lose(&hosts, &why),
            // A job that is ending does not wait for them.
            News::Stopped(_) if self.exit_reason.is_some() => {}
            News::Stopped(hosts) => hosts.into_iter().for_each(|host| self.hosts[host].silent_beats = 0),
            News::Closed(hosts) => self.lose_link(link, &hosts),
            News::Unreached { hosts, why } => self.fall_back(&hosts, &why),
            News::Stray(text) if text == callback::FELL_BACK && !self.topics.insert(text.clone()) => {}
            News::Stray(text) => self.print(Print::Line(text)),
        }
    }

    fn take_report(&mut self, link: usize, host: usize, report: Report) {
        if !std::mem::replace(&mut self.hosts[host].has_answered, true) {
            self.note_first_answer(host);
        }
        self.hosts[host].silent_beats = 0;
        match report {
            Report::Output { rank, stream, bytes } => self.print(Print::Output { host, rank, stream, bytes }),
            Report::Notice(text) => self.notify(&text),
            Report::NoticeOnce { topic, text } => self.notify_once(topic, &text),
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
            Report::InputTaken => self.note_input_taken(host),
            Report::InputRead(total) => self.note_input_read(total),
            Report::Waiting { rank } => self.barrier.first_rank = self.barrier.first_rank.or(Some(rank)),
            Report::Barrier(entries) => {
                self.barrier.entries.extend(entries);
                self.barrier.hosts += 1;
                if self.barrier.hosts == self.hosts.len() {
                    self.store.publish(&std::mem::take(&mut self.barrier).entries);
                    self.tell_all(Order::BarrierOver);
                }
            }
            Report::Lookup(key) => self.store.look_up(link, &mut self.links.all[link], key),
            Report::Confirmed => self.store.confirm(link, &mut self.links.all[link], host),
            Report::SessionState(update) => self.subscriptions.publish(update, &mut self.links),
            Report::Subscribe { rank } => _ = self.subscriptions.subscribe(link, rank, &mut self.links),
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
            Report::Suspended => self.note_suspended(host),
            Report::Alive => {}
            Report::Done => self.mark_over(host),
        }
        if let (Some(gone), Some(waiting), None) = (self.departed, self.barrier.first_rank, &self.exit_reason)
        {
            self.fail(ExitReason::of_early_exit(&self.job, gone, waiting), Duration::ZERO);
        }
    }

    /// Stops the head itself once every host has stopped its ranks.
    fn note_suspended(&mut self, host: usize) {
        self.hosts[host].is_suspended = true;
        while self.hosts.get(self.suspended_below).is_some_and(|host| host.is_suspended || host.is_over) {
            self.suspended_below += 1;
        }
        if self.suspended_below == self.hosts.len() {
            self.suspended_below = 0;
            for host in &mut self.hosts {
                host.is_suspended = false;
            }
            signals::send(std::process::id() as i32, libc::SIGSTOP);
        }
    }
}
