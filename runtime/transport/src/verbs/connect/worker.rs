//! The progress thread's loop.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use weft_job::stop_probe::{StopProbes, TICKS};

use super::address::{Address, Kind};
use super::calls::{Call, CallId};
use super::method::{Handle, Method, Setback, Signal};
use super::requests::Request;
use super::rules::Places;
use crate::verbs::connection::Established;
use crate::verbs::health::Cause;
use crate::verbs::network::{Errand, Network};
use crate::verbs::paths::Outlet;
use crate::verbs::shared::Shared;
use crate::{Fault, Peer};

const LONGEST_HOLD: Duration = Duration::from_millis(2);
/// How often the thread polls while a connection closes, or something waits for one.
const PACE: Duration = Duration::from_millis(1);
/// How long nothing is opened after the device has refused.
const RESPITE: Duration = Duration::from_millis(20);
/// The most signals that one rail gives in one round, so that a flood of them holds up nothing else.
const BURST: usize = 64;

/// What the device's refusals have shown.
#[derive(Default)]
pub struct Shortage {
    /// The most connections that there is room for. It grows again, since the room may have been taken only briefly.
    limit: Option<usize>,
    last: Option<Instant>,
    /// Since when there has been no room even for the smallest budget.
    starved: Option<Instant>,
    has_been_told: bool,
}

pub struct Worker {
    pub calls: BTreeMap<CallId, Call>,
    pub requests: VecDeque<Request>,
    /// Peers' requests and this rank's own calls take free places in turn.
    pub is_requests_turn: bool,
    pub shortage: Shortage,
    /// The ticks for which each connector has been waited for.
    pub awaited: BTreeMap<Peer, u32>,
    pub stop_probes: StopProbes,
    pub methods: Vec<Box<dyn Method>>,
    pub address: Address,
    pub outlets: Arc<[Outlet]>,
    pub shared: Arc<Shared>,
}

impl Worker {
    pub fn run(mut self) -> Worker {
        let shared = self.shared.clone();
        let summons = &shared.summons;
        let tick = shared.rails.options.timeout / TICKS;
        let mut ticked = Instant::now();
        let mut flush_at = None;
        let mut step_at = Some(Instant::now());
        loop {
            summons.thread_bell.silence();
            if summons.must_stop.load(SeqCst) {
                return self;
            }
            let now = Instant::now();
            if flush_at.take_if(|due| now >= *due).is_some() {
                summons.flush_is_due.store(false, SeqCst);
                shared.lock_first().flush();
            }
            // However long this process was suspended, that is one tick.
            if now >= ticked + tick {
                ticked = now;
                self.step();
                self.tick();
                step_at = Some(now);
            }
            if summons.has_work.swap(false, SeqCst) || step_at.is_some_and(|due| now >= due) {
                step_at = self.step();
            }
            if summons.flush_is_due.load(SeqCst) {
                flush_at.get_or_insert(now + LONGEST_HOLD);
            }
            if self.wait(step_at.into_iter().chain(flush_at).fold(ticked + tick, Instant::min)) {
                step_at = Some(now);
            }
        }
    }

    /// Sleeps until `deadline` at most. Returns whether a device has something to say.
    fn wait(&self, deadline: Instant) -> bool {
        let shared = &self.shared;
        let devices = shared.rails.devices.iter().map(|device| device.events);
        let sources = Vec::from_iter(self.methods.iter().map(|method| method.descriptor()).chain(devices));
        let own = [
            PollFd::new(&shared.summons.thread_bell, PollFlags::IN),
            PollFd::new(&shared.completions.0, PollFlags::IN),
        ];
        let mut watched =
            Vec::from_iter(own.into_iter().chain(sources.iter().map(|it| PollFd::new(it, PollFlags::IN))));
        let limit = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
        let _ = poll(&mut watched, limit.as_ref());
        // A device that has been removed hangs up for good.
        if watched.iter().any(|it| it.revents().intersects(PollFlags::HUP | PollFlags::ERR)) {
            std::thread::sleep(PACE);
        }
        watched[1..].iter().any(|it| !it.revents().is_empty())
    }

    /// Does a bounded amount of all that there is to do, and returns when to do more.
    fn step(&mut self) -> Option<Instant> {
        let shared = self.shared.clone();
        shared.lock_first().stand_in();
        let mut has_more = false;
        for rail in 0..self.methods.len() {
            has_more |= (0..BURST).take_while(|_| self.take_signal(rail)).count() == BURST;
        }
        if !self.requests.is_empty() {
            self.dismiss_requests();
        }
        has_more |= self.admit();
        let stripes = std::mem::take(&mut shared.lock_first().stripe_demands);
        stripes.into_iter().for_each(|peer| self.call_stripes(peer));
        self.retry();

        let mut network = shared.lock_first();
        let places = self.places(&network);
        let shortfall = places.shortfall(self.requests.len(), network.demands.len());
        network.make_room(shortfall);
        let is_waiting =
            !self.requests.is_empty() || (!network.demands.is_empty() && places.calls < places.most_calls());
        let pause = if has_more {
            Some(Duration::ZERO)
        } else {
            (is_waiting || network.needs_thread()).then_some(PACE)
        };
        pause
            .map(|pause| Instant::now() + pause)
            .into_iter()
            .chain(self.calls.values().map(|call| call.due))
            .min()
    }

    fn take_signal(&mut self, rail: usize) -> bool {
        let alone = self.shared.exclude_rank();
        let signal = self.methods[rail].next_signal();
        drop(alone);
        match signal {
            Ok(None) => return false,
            Ok(Some(Signal::Heard { signed, rest, origin })) => match signed.greeting.kind {
                Kind::Request => self.take_request(rail, signed, &rest, origin),
                _ => self.take_answer(rail, signed, &rest, origin),
            },
            Ok(Some(Signal::Failed(callee, setback))) => {
                if let Some(id) = self.id_of(rail, callee) {
                    self.suffer(id, setback);
                }
            }
            Ok(Some(Signal::HungUp(id))) => {
                let mut network = self.shared.lock_first();
                for connection in
                    network.connections.iter_mut().filter(|it| Handle::of(&it.endpoint).id.addr() == id)
                {
                    connection.health.fail(Cause::Path, "the connection was closed");
                }
                self.shared.summons.call_thread();
            }
            Err(fault) => {
                self.shared.lock_first().lose_device(rail, fault);
                return false;
            }
        }
        true
    }

    pub fn places(&self, network: &Network) -> Places {
        let limit = self.shortage.limit.unwrap_or(usize::MAX).min(network.budget.limit());
        Places { limit, connections: network.held(), calls: self.calls.len() }
    }

    /// Whether a stripe would take no place that a main connection waits for.
    pub fn has_places_to_spare(&self, network: &Network) -> bool {
        self.places(network).free() > self.requests.len() + network.demands.len()
    }

    /// Gives one free place to a request or to a call. Returns whether it did.
    fn admit(&mut self) -> bool {
        let shared = self.shared.clone();
        let mut network = shared.lock_first();
        let places = self.places(&network);
        if places.free() == 0 || self.shortage.last.is_some_and(|last| last.elapsed() < RESPITE) {
            return false;
        }
        // A peer whose own request waits needs no call.
        let is_due = |peer: &Peer| self.requests.iter().all(|request| request.greeting.rank != *peer);
        let demand = network.demands.iter().position(is_due).filter(|_| places.may_call());
        if (self.is_requests_turn || demand.is_none())
            && let Some(request) = self.next_request(&network)
        {
            drop(network);
            self.is_requests_turn = false;
            self.accept(request);
        } else if let Some(peer) = demand.and_then(|nth| network.demands.remove(nth)) {
            drop(network);
            self.is_requests_turn = true;
            self.start_call(peer);
        } else {
            return false;
        }
        true
    }

    pub fn adopt(&mut self, established: Established) -> Result<usize, Setback> {
        let mut network = self.shared.lock_first();
        if !established.is_connector && network.is_gone_for(established.greeting.rank) {
            drop(established);
            return Err(Setback::path("this rank is leaving"));
        }
        let place = network.adopt(established).map_err(Setback::Shortage)?;
        self.shortage.starved = None;
        Ok(place)
    }

    /// Makes do with the connections that there are, since the device has refused another.
    pub fn shrink(&mut self, fault: Fault) {
        let shared = self.shared.clone();
        let mut network = shared.lock_first();
        let held = network.held() + self.calls.len();
        let limit = held.max(2);
        let shortage = &mut self.shortage;
        shortage.limit = Some(limit);
        shortage.last = Some(Instant::now());
        if held < limit
            && shortage.starved.get_or_insert_with(Instant::now).elapsed() > shared.rails.options.timeout
        {
            network.ask(Errand::Fail(Fault::new(format!(
                "{fault}; a rank needs two connections and this one has {held}, so run fewer ranks on this host, \
                 or lower WEFT_CONNECTION_LIMIT"
            ))));
        } else if !std::mem::replace(&mut shortage.has_been_told, true) {
            network.ask(Errand::Say(format!(
                "{fault}; going on with {limit} connections at a time, which is slower"
            )));
        }
        let most_calls = self.places(&network).most_calls();
        drop(network);
        for id in Vec::from_iter(self.calls.keys().copied().skip(most_calls)) {
            self.postpone(id);
        }
    }

    fn tick(&mut self) {
        self.shortage.limit = self.shortage.limit.map(|limit| limit.saturating_add(limit / 2));
        self.tick_calls();
        // A probe may ask the launcher, which the lock must not wait for.
        let awaited = self.shared.lock_first().awaited_connectors();
        self.awaited.retain(|peer, _| awaited.contains(peer));
        let is_stopped = |peer: &Peer| self.stop_probes.tick(*peer, self.awaited.entry(*peer).or_default());
        let stopped = Vec::from_iter(awaited.into_iter().filter(is_stopped));
        self.stop_probes
            .retain(|peer| self.awaited.contains_key(&peer) || self.calls.contains_key(&(peer, None)));
        self.shared.lock_first().tick(&stopped);
    }
}
