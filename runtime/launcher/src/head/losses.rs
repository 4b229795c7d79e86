//! Hosts that are lost, and which of them to name. A host that is lost takes with it those that its relay leads to.

use std::collections::{BTreeSet, HashSet};
use std::time::Duration;

use super::exit_reason::{ExitReason, Kind};
use super::{Alarm, Head};
use crate::heartbeat::Heartbeat;
use crate::links::{self, Link};
use crate::protocol::Order;

/// How many times the usual timeout a host has for its first answer.
const FIRST_ANSWER: u32 = 3;

impl Head {
    pub(super) fn is_remote(&self, host: usize) -> bool {
        self.links.to(host).is_some_and(Link::is_remote)
    }

    /// Returns the first host on the way from the head to `host` from which on all are among `gone`.
    fn culprit(&self, host: usize, gone: &HashSet<usize>) -> usize {
        let way_up = std::iter::successors(Some(host), |&host| self.hosts[host].relay);
        way_up.take_while(|host| gone.contains(host)).last().unwrap_or(host)
    }

    /// Counts one heartbeat interval against each remote host, gives up those silent for too long, and pings the rest.
    pub(super) fn check_silence(&mut self) {
        let remote = Vec::from_iter((0..self.hosts.len()).filter(|&host| self.is_remote(host)));
        remote.iter().for_each(|&host| self.hosts[host].silent_beats += 1);
        // One fault may fall between the answers of two hosts to the same ping.
        let is_suspect = |&host: &usize| self.hosts[host].silent_beats + 1 >= Heartbeat::BEATS;
        let suspects = HashSet::from_iter(remote.iter().copied().filter(is_suspect));

        for (has_answered, times) in [(true, 1), (false, FIRST_ANSWER)] {
            let is_late = |&&host: &&usize| {
                let host = &self.hosts[host];
                !host.is_over
                    && host.has_answered == has_answered
                    && host.silent_beats >= Heartbeat::BEATS * times
            };
            let late = remote.iter().filter(is_late);
            let culprits = HashSet::<usize>::from_iter(late.map(|&host| self.culprit(host, &suspects)));
            let mut silent = Vec::from_iter(suspects.iter().copied());
            silent.retain(|&host| culprits.contains(&self.culprit(host, &suspects)));
            let seconds = self.job.host_timeout.unwrap_or_default().as_secs() * u64::from(times);
            self.lose(
                &silent,
                &format!("no answer for {seconds} s; WEFT_HOST_TIMEOUT_SECONDS sets the limit"),
            );
            self.links.give_up(&silent, |host| self.hosts[host].is_over);
        }
        self.links.send_to_all(&links::encode(&Order::Ping));
    }

    /// Gives up the hosts behind a command that has ended, which is `link` or lies beyond it.
    pub(super) fn lose_link(&mut self, link: usize, hosts: &[usize]) {
        let gone = HashSet::from_iter(hosts.iter().copied());
        let (started, unstarted): (Vec<_>, Vec<_>) =
            hosts.iter().partition(|&&host| self.hosts[self.culprit(host, &gone)].has_answered);
        let hint = if self.links.all[link].is_remote() { self.hint } else { "see the message above" };
        self.lose(&unstarted, &format!("no proxy started; {hint}"));
        self.lose(&started, "its proxy was killed or the connection to it was closed");
    }

    /// Gives up these hosts and ends the job, unless they had finished.
    pub(super) fn lose(&mut self, hosts: &[usize], why: &str) {
        let lost = Vec::from_iter(hosts.iter().copied().filter(|&host| !self.hosts[host].is_over));
        if lost.is_empty() {
            return;
        }
        for &host in &lost {
            self.mark_over(host);
        }
        // Naming their ranks takes a pass over the whole job, so it is done only if the text will be used.
        if self.exit_reason.as_ref().is_none_or(|earlier| earlier.kind == Kind::Abort) {
            let gone = HashSet::from_iter(hosts.iter().copied());
            let culprits = BTreeSet::from_iter(lost.iter().map(|&host| self.culprit(host, &gone)));
            let others = lost.iter().filter(|host| !culprits.contains(host)).count();
            self.exit_reason =
                Some(ExitReason::of_lost_hosts(&self.job, &Vec::from_iter(culprits), others, why));
        }
        self.set_alarm(Duration::ZERO, Alarm::EndRanks);
    }
}
