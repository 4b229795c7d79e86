//! The search for an address at which one peer answers.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use crate::Secret;

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
/// How often a reset connection is tried again. A peer hangs up when it is swamped, or has just taken another
/// connection from the same rank.
const MOST_RETRIES: u32 = 20;

/// One attempt to connect to a peer, over all its IP addresses.
pub struct Attempt {
    pub secret: Secret,
    untried: VecDeque<SocketAddr>,
    under_way: usize,
    next_at: Instant,
    retries: u32,
    failures: BTreeMap<SocketAddr, String>,
    pub has_warned: bool,
}

impl Attempt {
    pub fn new(secret: Secret, (useful, mirrored): (Vec<SocketAddr>, Vec<SocketAddr>)) -> Attempt {
        Attempt {
            secret,
            untried: useful.into(),
            under_way: 0,
            next_at: Instant::now(),
            retries: 0,
            failures: mirrored.into_iter().map(|to| (to, "also an address of this host".into())).collect(),
            has_warned: false,
        }
    }

    /// Returns the next address to try, if its turn has come.
    pub fn due(&mut self, now: Instant) -> Option<SocketAddr> {
        let address = self.untried.pop_front_if(|_| now >= self.next_at)?;
        self.under_way += 1;
        self.next_at = now + HEAD_START;
        Some(address)
    }

    /// Records why `address` failed.
    pub fn failed(&mut self, address: SocketAddr, error: &io::Error, now: Instant) {
        self.under_way -= 1;
        self.next_at = if self.untried.is_empty() { now + HEAD_START } else { now };
        if matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe)
            && self.retries < MOST_RETRIES
        {
            self.retries += 1;
            self.untried.push_back(address);
        }
        self.failures.insert(address, weft_settings::limits::explain(error));
    }

    /// Returns what became of each address, once none is left to try.
    pub fn failures_if_exhausted(&self) -> Option<String> {
        (self.under_way == 0 && self.untried.is_empty()).then(|| {
            let tried: Vec<_> = self.failures.iter().map(|(to, why)| format!("{to}: {why}")).collect();
            if tried.is_empty() { "it has only loopback addresses".into() } else { tried.join("; ") }
        })
    }
}
