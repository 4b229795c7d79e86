//! What ends a job: a rank's failure, a signal or a lost host.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use super::exit_reason::{ExitReason, Kind};
use super::links::Link;
use super::{Alarm, HANG_UP, Head, Host};
use crate::heartbeat::Heartbeat;
use crate::protocol::{Ending, Order, Stage};
use crate::signals;

/// How long ranks run on after one exits with an error, since others are often about to say why.
const LINGER: Duration = Duration::from_millis(200);
/// How soon a repeated signal counts as the same one. A signal to both the process and its group arrives twice.
const ECHO: Duration = Duration::from_millis(250);
/// How many times the usual timeout a host has for its first answer.
const FIRST_ANSWER: u32 = 3;

impl Head {
    /// Decides whether a rank's end also ends the job, and how soon.
    pub(super) fn take_ending(&mut self, ending: Ending) {
        match ExitReason::of_ending(&self.job, ending) {
            None => {
                self.departed = self.departed.or(Some(ending));
                self.note_exit(ending.rank);
            }
            Some(reason) if ending.was_told_to_end => self.fail(reason, Duration::ZERO),
            // After MPI_Finalize the others need nothing from it, and may still be writing results.
            Some(reason) if ending.stage == Stage::Finalized => self.fail_with_cause(reason, self.job.grace),
            Some(reason) if libc::WIFSIGNALED(ending.wait_status) => {
                self.fail_with_cause(reason, Duration::ZERO)
            }
            Some(reason) => self.fail_with_cause(reason, LINGER),
        }
    }

    /// Acts on a signal to `mpiexec` itself. A second signal to end kills the ranks.
    pub(super) fn take_signal(&mut self, signal: i32) {
        match signal {
            libc::SIGCHLD | libc::SIGTTIN => {}
            libc::SIGTSTP => self.tell_all(Order::Suspend),
            _ if !signals::ENDING.contains(&signal) => self.tell_all(Order::Signal(signal)),
            _ if self.signalled_at.is_some_and(|first| first.elapsed() < ECHO) => {}
            _ => {
                let repeated = self.signalled_at.replace(Instant::now()).is_some();
                self.exit_reason.get_or_insert_with(|| ExitReason::of_signal(signal));
                self.end_ranks(if repeated { libc::SIGKILL } else { signal });
                // Neither a stuck host nor a stuck reader of the output may hold the user up.
                let ranks_are_over = repeated || self.links.is_empty();
                self.set_alarm(
                    if ranks_are_over { Duration::from_secs(1) } else { self.job.grace + HANG_UP },
                    Alarm::Leave,
                );
            }
        }
    }

    /// Counts one heartbeat interval against each remote host, gives up those silent for too long, and pings the rest.
    pub(super) fn check_silence(&mut self) {
        let host_timeout = self.job.host_timeout.unwrap_or_default().as_secs();
        for (answered, times) in [(true, 1), (false, FIRST_ANSWER)] {
            let mut silent = Vec::new();
            for (number, host) in self.hosts.iter_mut().enumerate() {
                if !host.is_over && host.has_answered == answered && self.links[host.link].is_remote() {
                    host.silent_beats += 1;
                    if host.silent_beats >= Heartbeat::BEATS * times {
                        silent.push(number);
                    }
                }
            }
            let seconds = host_timeout * u64::from(times);
            self.lose(
                &silent,
                &format!("no answer for {seconds} s; WEFT_HOST_TIMEOUT_SECONDS sets the limit"),
            );
            self.cut_finished_links(&silent);
        }
        self.tell_all(Order::Ping);
    }

    /// Cuts the links to these hosts, unless they also lead to hosts that are still at work.
    fn cut_finished_links(&mut self, hosts: &[usize]) {
        for link in BTreeSet::from_iter(hosts.iter().map(|&host| self.hosts[host].link)) {
            let link = &mut self.links[link];
            if link.hosts.iter().all(|&host| self.hosts[host].is_over) {
                link.abandon();
            }
        }
    }

    /// Gives up these hosts and ends the job, unless they had finished.
    pub(super) fn lose(&mut self, hosts: &[usize], why: &str) {
        let lost: Vec<_> = hosts.iter().copied().filter(|&host| !self.hosts[host].is_over).collect();
        if lost.is_empty() {
            return;
        }
        for &host in &lost {
            self.mark_over(host);
        }
        // Naming their ranks takes a pass over the whole job, so it is done only if the text will be used.
        if self.exit_reason.as_ref().is_none_or(|earlier| earlier.kind == Kind::Abort) {
            self.exit_reason = Some(ExitReason::of_lost_hosts(&self.job, &lost, why));
        }
        self.set_alarm(Duration::ZERO, Alarm::EndRanks);
    }

    /// Notes that a host has finished or been lost, so that nothing more is expected of it.
    pub(super) fn mark_over(&mut self, host: usize) {
        self.hosts[host].is_over = true;
        // Where several ranks read the input, the others go on without this host's.
        if self.job.streams.readers.is_some() {
            self.note_input_taken(host);
        }
    }

    /// Ends the job as [`Head::fail`] does, but replaces an earlier abort, which may only have been this cause's
    /// effect.
    pub(super) fn fail_with_cause(&mut self, reason: ExitReason, delay: Duration) {
        match &mut self.exit_reason {
            Some(earlier) if earlier.kind == Kind::Abort => *earlier = reason,
            _ => self.fail(reason, delay),
        }
    }

    /// Ends the job after `delay`. The first reason stands.
    pub(super) fn fail(&mut self, reason: ExitReason, delay: Duration) {
        self.exit_reason.get_or_insert(reason);
        self.set_alarm(delay, Alarm::EndRanks);
    }

    /// Tells every host to end its ranks with this signal.
    pub(super) fn end_ranks(&mut self, signal: i32) {
        self.is_ending = true;
        self.tell_all(Order::End(signal));
        self.links.iter().for_each(Link::wake);
        // A host that has not answered is not worth waiting for: its proxy ends with its link.
        let unstarted =
            |host: &Host| !host.has_answered && !host.is_over && self.links[host.link].is_remote();
        let unstarted: Vec<_> = (0..self.hosts.len()).filter(|&host| unstarted(&self.hosts[host])).collect();
        for &host in &unstarted {
            self.mark_over(host);
        }
        self.cut_finished_links(&unstarted);
    }
}
