//! The search for an address at which one peer answers.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::{Duration, Instant};

use crate::Secret;

/// How long an address has to itself before the next is tried beside it.
const HEAD_START: Duration = Duration::from_millis(500);
/// How often a reset connection is tried again. A peer hangs up when it is swamped.
const MOST_RETRIES: u32 = 20;
/// The pauses before calls to a peer that is known to live, but has no room. They double from the first to the last.
const FIRST_PAUSE: Duration = Duration::from_millis(1);
const LAST_PAUSE: Duration = Duration::from_secs(1);

/// Why a peer could not be reached.
pub struct Failure {
    /// What became of each address.
    pub tried: String,
    /// Whether nothing listens at the likeliest address. Another may be some other host's.
    pub was_refused: bool,
}

/// One attempt to connect to a peer, over all its IP addresses.
pub struct Attempt {
    pub secret: Secret,
    untried: VecDeque<SocketAddr>,
    under_way: usize,
    next_at: Instant,
    retries: u32,
    pause: Duration,
    likeliest: Option<SocketAddr>,
    was_refused: bool,
    pub since: Instant,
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
            pause: FIRST_PAUSE,
            likeliest: None,
            was_refused: false,
            since: Instant::now(),
            failures: mirrored.into_iter().map(|to| (to, "also an address of this host".into())).collect(),
            has_warned: false,
        }
    }

    /// Puts first the addresses that are among `proven`.
    pub fn prefer(&mut self, proven: &BTreeSet<IpAddr>) {
        self.untried.make_contiguous().sort_by_key(|to| !proven.contains(&to.ip()));
    }

    /// Returns when the next address has its turn.
    pub fn next_at(&self) -> Option<Instant> {
        self.untried.front().map(|_| self.next_at)
    }

    /// Has `address` tried again after a pause, however often that takes.
    pub fn postpone(&mut self, address: SocketAddr, now: Instant) {
        self.under_way -= 1;
        self.retries = 0;
        self.untried.push_front(address);
        self.next_at = now + self.pause;
        self.pause = LAST_PAUSE.min(2 * self.pause);
    }

    /// Returns the next address to try, if its turn has come.
    pub fn due(&mut self, now: Instant) -> Option<SocketAddr> {
        let address = self.untried.pop_front_if(|_| now >= self.next_at)?;
        self.likeliest.get_or_insert(address);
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
        self.was_refused |= self.likeliest == Some(address) && error.kind() == ErrorKind::ConnectionRefused;
        self.failures.insert(address, weft_settings::limits::explain(error));
    }

    /// Returns the failure, once no address is left to try.
    pub fn failure_if_exhausted(&self) -> Option<Failure> {
        (self.under_way == 0 && self.untried.is_empty()).then(|| {
            let tried: Vec<_> = self.failures.iter().map(|(to, why)| format!("{to}: {why}")).collect();
            let tried =
                if tried.is_empty() { "it has only loopback addresses".into() } else { tried.join("; ") };
            Failure { tried, was_refused: self.was_refused }
        })
    }
}
