//! A relay's logins to other hosts, until each has started a proxy or has been handed back to the head.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use crate::links::{Arrival, Links};
use crate::protocol::News;

/// How long logins may all be silent, unless hosts have less time still. To give one up too soon costs only another.
const TIMEOUT: Duration = Duration::from_secs(5);
/// How many lines of one login are held back.
const MOST_LINES: usize = 1000;

pub struct Logins {
    /// The links that have yet to answer, each with the text that it has printed. That of a login that fails is not
    /// worth showing, since the head tries again.
    pending: BTreeMap<usize, Vec<String>>,
    timeout: Duration,
    /// When a login last began or succeeded. A host that is busy with many is slow, and not cut off.
    last_progress: Instant,
    unreached: Vec<usize>,
    /// Why the first of those hosts was not reached.
    why: Option<String>,
}

impl Logins {
    pub fn new(host_timeout: Option<Duration>) -> Logins {
        Logins {
            pending: BTreeMap::new(),
            timeout: host_timeout.map_or(TIMEOUT, |timeout| timeout.min(TIMEOUT)),
            last_progress: Instant::now(),
            unreached: Vec::new(),
            why: None,
        }
    }

    pub fn add(&mut self, link: usize) {
        self.pending.insert(link, Vec::new());
        self.last_progress = Instant::now();
    }

    pub fn note_failure(&mut self, hosts: Vec<usize>, why: String) {
        self.unreached.extend(hosts);
        self.why.get_or_insert(why);
    }

    /// Returns when the logins that are still pending will be given up.
    pub fn deadline(&self) -> Option<Instant> {
        (!self.pending.is_empty()).then(|| self.last_progress + self.timeout)
    }

    /// Takes what has come on a link, and returns what the relay must act on.
    pub fn screen(&mut self, link: usize, arrival: Arrival, links: &mut Links) -> Vec<Arrival> {
        let Some(mut text) = self.pending.remove(&link) else {
            let is_withdrawn = links.all.get(link).is_none_or(|link| link.hosts.is_empty());
            return if is_withdrawn { Vec::new() } else { vec![arrival] };
        };
        match arrival {
            Arrival::Ready => {
                self.last_progress = Instant::now();
                return text.into_iter().map(News::Stray).map(Arrival::News).chain([arrival]).collect();
            }
            Arrival::News(News::Stray(line)) => {
                text.truncate(MOST_LINES);
                text.push(line);
                self.pending.insert(link, text);
            }
            _ => self.note_failure(links.withdraw(link), text.pop().unwrap_or("it gave no reason".into())),
        }
        Vec::new()
    }

    /// Gives up the pending logins if their time is over. Call it when no arrival waits, since one may be an answer.
    pub fn expire(&mut self, links: &mut Links) {
        if self.deadline().is_some_and(|deadline| Instant::now() >= deadline) {
            for link in std::mem::take(&mut self.pending).into_keys() {
                self.note_failure(
                    links.withdraw(link),
                    format!("no answer for {} s", self.timeout.as_secs()),
                );
            }
        }
    }

    /// Returns the news of all that have failed, once none is pending, so that the head needs one more link for them.
    pub fn take_failures(&mut self) -> Option<News> {
        let why = self.why.take_if(|_| self.pending.is_empty())?;
        Some(News::Unreached { hosts: std::mem::take(&mut self.unreached), why })
    }
}
