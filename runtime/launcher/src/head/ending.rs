//! What ends a job: a rank's failure, a signal or a lost host.

use std::time::{Duration, Instant};

use super::links::Link;
use super::verdict::{Kind, Verdict};
use super::{Alarm, HANG_UP, Head, Host};
use crate::protocol::{Ending, Order, Stage};
use crate::pulse::Pulse;
use crate::signals;

/// When one rank exits with an error, others are often about to say why.
const LINGER: Duration = Duration::from_millis(200);
/// A signal sent to both the process and its group arrives twice, but within this time.
const ECHO: Duration = Duration::from_millis(250);
/// A host has this many times the usual patience to answer for the first time.
const FIRST_ANSWER: u32 = 3;

impl Head {
    pub(super) fn take_ending(&mut self, ending: Ending) {
        match Verdict::of_ending(&self.job, ending) {
            None => {
                self.departed = self.departed.or(Some(ending));
                self.note_exit(ending.rank);
            }
            Some(verdict) if ending.provoked => self.fail(verdict, Duration::ZERO),
            // After MPI_Finalize the others need nothing from it, and may still be writing results.
            Some(verdict) if ending.stage == Stage::Finalized => self.blame(verdict, self.job.grace),
            Some(verdict) if libc::WIFSIGNALED(ending.wait_status) => self.blame(verdict, Duration::ZERO),
            Some(verdict) => self.blame(verdict, LINGER),
        }
    }

    pub(super) fn take_signal(&mut self, signal: i32) {
        match signal {
            libc::SIGCHLD | libc::SIGTTIN => {}
            libc::SIGTSTP => self.tell_all(Order::Suspend),
            _ if !signals::ENDING.contains(&signal) => self.tell_all(Order::Signal(signal)),
            _ if self.signalled_at.is_some_and(|first| first.elapsed() < ECHO) => {}
            _ => {
                let repeated = self.signalled_at.replace(Instant::now()).is_some();
                self.verdict.get_or_insert_with(|| Verdict::of_signal(signal));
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

    pub(super) fn check_silence(&mut self) {
        let patience = self.job.patience.unwrap_or_default().as_secs();
        for (answered, times) in [(true, 1), (false, FIRST_ANSWER)] {
            let mut silent = Vec::new();
            for (number, host) in self.hosts.iter_mut().enumerate() {
                if !host.is_over && host.has_answered == answered && self.links[host.link].is_remote() {
                    host.silent_beats += 1;
                    silent.extend((host.silent_beats >= Pulse::BEATS * times).then_some(number));
                }
            }
            let seconds = patience * u64::from(times);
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
        for &host in hosts {
            let link = &mut self.links[self.hosts[host].link];
            if link.hosts.iter().all(|&host| self.hosts[host].is_over) {
                link.abandon();
            }
        }
    }

    pub(super) fn lose(&mut self, hosts: &[usize], why: &str) {
        let lost: Vec<_> = hosts.iter().copied().filter(|&host| !self.hosts[host].is_over).collect();
        if !lost.is_empty() {
            lost.iter().for_each(|&host| self.hosts[host].is_over = true);
            self.blame(Verdict::of_lost_hosts(&self.job, &lost, why), Duration::ZERO);
        }
    }

    /// Like [`Head::fail`], for a cause that an earlier abort may only have been the effect of.
    pub(super) fn blame(&mut self, verdict: Verdict, delay: Duration) {
        match &mut self.verdict {
            Some(earlier) if earlier.kind == Kind::Abort => *earlier = verdict,
            _ => self.fail(verdict, delay),
        }
    }

    /// Ends the job after `delay`. The first verdict stands.
    pub(super) fn fail(&mut self, verdict: Verdict, delay: Duration) {
        self.verdict.get_or_insert(verdict);
        self.set_alarm(delay, Alarm::EndRanks);
    }

    pub(super) fn end_ranks(&mut self, signal: i32) {
        self.tell_all(Order::End(signal));
        self.links.iter().for_each(Link::wake);
        // A host that has not answered is not worth waiting for: its proxy ends with its link.
        let unstarted =
            |host: &Host| !host.has_answered && !host.is_over && self.links[host.link].is_remote();
        let unstarted: Vec<_> = (0..self.hosts.len()).filter(|&host| unstarted(&self.hosts[host])).collect();
        unstarted.iter().for_each(|&host| self.hosts[host].is_over = true);
        self.cut_finished_links(&unstarted);
    }
}
