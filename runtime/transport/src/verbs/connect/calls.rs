//! This rank's calls to its peers.

use std::sync::Arc;
use std::time::{Duration, Instant};

use weft_job::stop_probe::TICKS;

use super::address::{Address, Greeting, Kind, Signed};
use super::method::{Callee, Origin, Setback};
use super::path;
use super::rules::next_generation;
use super::worker::Worker;
use crate::Peer;
use crate::verbs::connection::Established;
use crate::verbs::network::Errand;
use crate::verbs::options::MOST_PORTS;
use crate::verbs::paths::Path;

/// The pause before a request is repeated. It doubles each time, so that a crowd does not swamp its callee.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// After this much silence the launcher is asked whether a former peer has finished.
const DOUBT_AFTER: Duration = Duration::from_millis(250);

/// A call's peer, and for a stripe its rail.
pub type CallId = (Peer, Option<usize>);

pub struct Call {
    address: Arc<Address>,
    request: Greeting,
    path: Path,
    /// How many paths the peer has, and how many have been given up.
    paths: usize,
    detours: usize,
    /// When the peer was last heard on this path, or it was first tried.
    pub heard: Instant,
    pub due: Instant,
    pause: Duration,
    quiet_ticks: u32,
    is_stopped: bool,
    was_connected: bool,
    /// Why the last request failed, if that is known.
    last_error: Option<String>,
}

fn callee((peer, stripe): CallId) -> Callee {
    Callee { peer, is_stripe: stripe.is_some() }
}

impl Call {
    fn new(address: Arc<Address>, request: Greeting, path: Path) -> Call {
        let now = Instant::now();
        Call {
            address,
            request,
            path,
            paths: 1,
            detours: 0,
            heard: now,
            due: now,
            pause: FIRST_PAUSE,
            quiet_ticks: 0,
            is_stopped: false,
            was_connected: false,
            last_error: None,
        }
    }
}

impl Worker {
    /// Makes a call for a main connection, on the best path that has not failed. Returns `None` if none is needed.
    fn plan(&mut self, peer: Peer) -> Option<Call> {
        let rails = &self.shared.rails;
        let mut network = self.shared.lock_first();
        let channel = network.channel(peer);
        let Some(address) = channel.address.clone().filter(|_| channel.needs_connection()) else {
            network.withdraw_demand(peer);
            return None;
        };
        let paths = address.paths_from(&self.outlets);
        let past = &mut channel.past;
        let Some(path) = paths.choose(&mut past.failed_paths, |rail| rails.devices[rail].is_up()) else {
            let reason = super::no_path(&self.outlets, &address);
            network.ask(Errand::Unreachable { peer, rail: 0, reason });
            return None;
        };
        past.generation = next_generation(past.generation, rails.rank, peer);
        let request = Greeting {
            acknowledged: past.tally.acknowledged,
            ..super::greeting(rails, Kind::Request, path.ours, past.generation)
        };
        Some(Call {
            paths: paths.len(),
            quiet_ticks: channel.silence.unwrap_or(0),
            was_connected: channel.past.has_connected,
            ..Call::new(address, request, path)
        })
    }

    pub fn start_call(&mut self, peer: Peer) {
        if let Some(call) = self.plan(peer) {
            self.calls.insert((peer, None), call);
            self.send_request((peer, None));
        }
    }

    /// Calls the rails of `peer` that its long messages could be read from as well, while there are places to spare.
    pub fn call_stripes(&mut self, peer: Peer) {
        let shared = self.shared.clone();
        let rails = &shared.rails;
        let mut network = shared.lock_first();
        let Some(channel) = network.channels.get(&peer).filter(|it| it.main.is_some()) else { return };
        let Some(address) = channel.address.clone() else { return };
        let (paths, failed, wanted) =
            (address.paths_from(&self.outlets), channel.past.failed_paths, channel.tried_stripes);
        let mut taken = Vec::from_iter(channel.places().map(|place| network.connections[place].path));
        taken.extend(self.calls.range((peer, None)..(peer + 1, None)).map(|(_, call)| call.path));
        for theirs in (0..MOST_PORTS).filter(|rail| wanted >> rail & 1 == 1) {
            let is_free = |ours: usize| {
                ours < rails.stripes && rails.devices[ours].is_up() && taken.iter().all(|it| it.ours != ours)
            };
            if taken.iter().all(|it| it.theirs != theirs)
                && self.has_places_to_spare(&network)
                && self.places(&network).may_call()
                && let Some(path) = paths.choose_stripe(theirs, failed, is_free)
            {
                let generation = network.next_serial();
                let request = Greeting {
                    is_stripe: true,
                    ..super::greeting(rails, Kind::Request, path.ours, generation)
                };
                self.calls.insert((peer, Some(path.ours)), Call::new(address.clone(), request, path));
                taken.push(path);
            }
        }
    }

    fn send_request(&mut self, id: CallId) {
        let Some(call) = self.calls.get_mut(&id) else { return };
        call.due = Instant::now() + call.pause;
        call.pause = (2 * call.pause).min(LONGEST_PAUSE).min(self.shared.rails.options.timeout / TICKS);
        // A stopped peer is left alone, since it would find all the requests waiting when it resumes.
        if call.is_stopped {
            return;
        }
        let (to, _) = &call.address.ports[call.path.theirs];
        if let Err(setback) =
            self.methods[call.path.ours].call(callee(id), to, call.request, &call.address.secret)
        {
            self.suffer(id, setback);
        }
    }

    fn end_call(&mut self, id: CallId) -> Option<Call> {
        let call = self.calls.remove(&id)?;
        let _alone = self.shared.exclude_rank();
        self.methods[call.path.ours].cancel(callee(id));
        Some(call)
    }

    /// Ends a call. If it was for a main connection, that is the next to be called for.
    pub fn postpone(&mut self, id: CallId) {
        if self.end_call(id).is_some() && id.1.is_none() {
            self.shared.lock_first().demands.push_front(id.0);
        }
    }

    pub fn id_of(&self, rail: usize, callee: Callee) -> Option<CallId> {
        let id = (callee.peer, callee.is_stripe.then_some(rail));
        self.calls.get(&id).is_some_and(|call| call.path.ours == rail).then_some(id)
    }

    pub fn suffer(&mut self, id: CallId, setback: Setback) {
        match setback {
            Setback::Shortage(fault) => {
                self.postpone(id);
                self.shrink(fault);
            }
            Setback::Path(reason) => {
                if let Some(call) = self.calls.get_mut(&id) {
                    call.last_error = Some(reason);
                }
            }
        }
    }

    /// Makes a call again with a higher generation, and on another path if its own has been marked as failed.
    fn call_anew(&mut self, peer: Peer, is_detour: bool) {
        if let Some(old) = self.end_call((peer, None))
            && let Some(call) = self.plan(peer)
        {
            let Call { quiet_ticks, last_error, .. } = old;
            let detours = old.detours + usize::from(is_detour);
            self.calls.insert((peer, None), Call { quiet_ticks, last_error, detours, ..call });
        }
    }

    pub fn take_answer(&mut self, rail: usize, signed: Signed, rest: &[u8], origin: Origin) {
        let answer = signed.greeting;
        let peer = answer.rank;
        let Some(id) = self.id_of(rail, Callee { peer, is_stripe: answer.is_stripe }) else { return };
        let Some(call) = self.calls.get_mut(&id) else { return };
        if !signed.is_genuine(&call.address.secret, rest) || answer.generation < call.request.generation {
            return;
        }
        let is_current = answer.generation == call.request.generation;
        let first = path::first_packet(&call.address.secret, &call.request);
        // An acceptance counts for nothing unless it can be used.
        if answer.kind == Kind::Busy {
            (call.heard, call.quiet_ticks, call.is_stopped) = (Instant::now(), 0, false);
        }
        match answer.kind {
            Kind::Acceptance if is_current => match self.methods[rail].complete(callee(id), &origin, first) {
                Ok(endpoint) => {
                    let established = Established { endpoint, rail, greeting: answer, is_connector: true };
                    match self.adopt(established) {
                        Ok(_) => drop(self.calls.remove(&id)),
                        Err(setback) => self.suffer(id, setback),
                    }
                }
                Err(setback) => self.suffer(id, setback),
            },
            _ if answer.is_stripe => drop(self.end_call(id)),
            Kind::Gone => {
                self.end_call(id);
                self.shared.lock_first().note_departure(peer);
            }
            Kind::Busy if !is_current => {
                let mut network = self.shared.lock_first();
                let past = &mut network.channel(peer).past;
                past.generation = past.generation.max(answer.generation);
                drop(network);
                self.call_anew(peer, false);
            }
            _ => {}
        }
    }

    /// Repeats the requests that are due, and tries other paths for those that have gone unanswered for long.
    pub fn retry(&mut self) {
        let now = Instant::now();
        let patience = LONGEST_PAUSE.min(self.shared.rails.options.timeout / TICKS);
        for id @ (peer, stripe) in
            Vec::from_iter(self.calls.iter().filter(|(_, it)| it.due <= now).map(|it| *it.0))
        {
            let Some(call) = self.calls.get(&id) else { continue };
            let silence = now.saturating_duration_since(call.heard);
            let is_down = !self.shared.rails.devices[call.path.ours].is_up();
            // The peer may only be slow, so each round of its paths takes twice as long.
            let is_futile = (is_down && silence > FIRST_PAUSE)
                || silence > patience * (1 << (call.detours / call.paths).min(4));
            let is_futile = is_futile && (call.paths > 1 || stripe.is_some()) && !call.is_stopped;
            let mut has_left = false;
            if is_futile || (call.was_connected && silence > DOUBT_AFTER) {
                let mut network = self.shared.lock_first();
                has_left = network.has_left(peer);
                if let Some(channel) = network.channels.get_mut(&peer).filter(|_| is_futile) {
                    channel.past.failed_paths.insert(call.path);
                }
                if call.was_connected && !has_left {
                    network.ask(Errand::Doubt(peer));
                }
            }
            if has_left || (is_futile && stripe.is_some()) {
                self.postpone(id);
            } else if is_futile {
                self.call_anew(peer, true);
            }
            self.send_request(id);
        }
    }

    /// Gives up the calls that have gone unanswered for the whole timeout.
    pub fn tick_calls(&mut self) {
        let mut unanswered = Vec::new();
        for (&id, call) in self.calls.iter_mut().filter(|(id, _)| id.1.is_none()) {
            call.is_stopped = self.stop_probes.tick(id.0, &mut call.quiet_ticks);
            unanswered.extend((call.quiet_ticks >= TICKS).then_some(id));
        }
        for id in unanswered {
            let Some(Call { address, path, last_error, .. }) = self.end_call(id) else { continue };
            let last_error = last_error.map(|last_error| format!(" ({last_error})")).unwrap_or_default();
            let ((theirs, _), (ours, _)) = (address.ports[path.theirs], self.address.ports[path.ours]);
            let seconds = self.shared.rails.options.timeout.as_secs();
            let reason = format!("{theirs} has not answered {ours} for {seconds} s{last_error}");
            self.shared.lock_first().ask(Errand::Unreachable { peer: id.0, rail: path.ours, reason });
        }
    }
}
