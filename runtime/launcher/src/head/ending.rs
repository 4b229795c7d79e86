//! What ends a job: a rank's failure or a signal, and how it is ended.

use std::time::{Duration, Instant};

use super::exit_reason::{ExitReason, Kind};
use super::{Alarm, HANG_UP, Head};
use crate::links::Link;
use crate::protocol::{Ending, Order, Stage};
use crate::signals;

/// How long ranks run on after one exits with an error, since others are often about to say why.
const LINGER: Duration = Duration::from_millis(200);
/// How soon a repeated signal counts as the same one. A signal to both the process and its group arrives twice.
const ECHO: Duration = Duration::from_millis(250);

impl Head {
    /// Decides whether a rank's end also ends the job, and how soon.
    pub(super) fn take_ending(&mut self, ending: Ending) {
        match ExitReason::of_ending(&self.job, ending) {
            None => {
                self.departed = self.departed.or(Some(ending));
                self.subscriptions.note_exit(ending.rank, &mut self.links);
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
                let ranks_are_over = repeated || self.links.all.is_empty();
                self.set_alarm(
                    if ranks_are_over { Duration::from_secs(1) } else { self.job.grace + HANG_UP },
                    Alarm::Leave,
                );
            }
        }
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
        self.links.all.iter().for_each(Link::wake);
        // A host that has not answered is not worth waiting for: its proxy ends with its link.
        let is_unstarted = |&host: &usize| {
            !self.hosts[host].has_answered && !self.hosts[host].is_over && self.is_remote(host)
        };
        let unstarted = Vec::from_iter((0..self.hosts.len()).filter(is_unstarted));
        for &host in &unstarted {
            self.mark_over(host);
        }
        self.links.give_up(&unstarted, |host| self.hosts[host].is_over);
    }
}
