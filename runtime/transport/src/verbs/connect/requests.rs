//! Peers' requests for connections.

use std::time::{Duration, Instant};

use super::address::{Greeting, Kind, Signed};
use super::method::{Handle, Origin, Setback};
use super::path;
use super::rules::{Standing, Verdict, judge};
use super::worker::Worker;
use crate::verbs::connection::Established;
use crate::verbs::network::Network;
use crate::verbs::options::MOST_PORTS;

/// The most requests that wait for a place, and for how long each does before its sender is told to ask again.
const MOST_WAITING: usize = 1024;
const LONGEST_WAIT: Duration = Duration::from_millis(200);

pub struct Request {
    pub greeting: Greeting,
    rail: usize,
    origin: Origin,
    since: Instant,
}

impl Worker {
    fn answer(&self, request: &Request, kind: Kind) -> Greeting {
        let Greeting { is_stripe, generation, .. } = request.greeting;
        Greeting { is_stripe, ..super::greeting(&self.shared.rails, kind, request.rail, generation) }
    }

    fn refuse(&mut self, request: Request, answer: Option<Greeting>) {
        self.methods[request.rail]
            .refuse(request.origin, answer.map(|answer| (answer, &self.address.secret)));
    }

    fn turn_away(&mut self, request: Request, kind: Kind) {
        let answer = self.answer(&request, kind);
        self.refuse(request, Some(answer));
    }

    pub fn take_request(&mut self, rail: usize, signed: Signed, rest: &[u8], origin: Origin) {
        let greeting @ Greeting { rank: peer, generation, .. } = signed.greeting;
        let request = Request { greeting, rail, origin, since: Instant::now() };
        let is_sound = peer < self.shared.rails.size && usize::from(greeting.rail) < MOST_PORTS;
        if !is_sound || !signed.is_genuine(&self.address.secret, rest) {
            return self.refuse(request, None);
        }
        let shared = self.shared.clone();
        let mut network = shared.lock_first();
        let past = network.past(peer);
        let known = network.channels.get(&peer).and_then(|channel| {
            let is_it = |place: &usize| {
                let stripe = &network.connections[*place];
                !stripe.is_connector && stripe.generation == generation
            };
            if greeting.is_stripe { channel.stripes.iter().copied().find(is_it) } else { channel.main }
        });
        let standing = match known.map(|place| &network.connections[place].health) {
            Some(health) if health.may_speak || health.failure.is_some() => Standing::Connected,
            Some(_) => Standing::Answering,
            None if self.calls.contains_key(&(peer, None)) => Standing::Calling,
            None => Standing::Unconnected,
        };
        let highest = match greeting.is_stripe {
            true => known.map_or(0, |_| generation),
            false => past.generation,
        };
        match (judge(generation, highest, standing), known) {
            (Verdict::Admit, _) if greeting.is_stripe => {
                let is_welcome = self.has_places_to_spare(&network) && !network.is_closing;
                drop(network);
                if is_welcome { self.accept(request) } else { self.turn_away(request, Kind::Busy) }
            }
            (Verdict::Admit, _) => {
                if let Some(place) = known {
                    network.replace(place);
                }
                drop(network);
                self.hold(request, standing == Standing::Calling);
            }
            // By RDMA CM a request never comes twice, so this is a new call after one that lapsed.
            (Verdict::AnswerAgain, Some(place)) if request.origin.id.is_none() => {
                drop(network);
                self.confirm(&request, place);
            }
            (Verdict::Ignore, _) => {
                drop(network);
                self.refuse(request, None);
            }
            _ => {
                drop(network);
                let answer =
                    Greeting { generation: highest.saturating_add(1), ..self.answer(&request, Kind::Busy) };
                self.refuse(request, Some(answer));
            }
        }
    }

    /// Has a request wait for its turn. One that `has_crossed` this rank's own call takes that one's place.
    fn hold(&mut self, request: Request, has_crossed: bool) {
        let peer = request.greeting.rank;
        if let Some(earlier) = self.requests.iter_mut().find(|it| it.greeting.rank == peer) {
            if request.greeting.generation >= earlier.greeting.generation {
                *earlier = Request { since: earlier.since, ..request };
            }
        } else if has_crossed {
            self.postpone((peer, None));
            self.requests.push_front(request);
            self.is_requests_turn = true;
        } else if self.requests.len() < MOST_WAITING {
            self.requests.push_back(request);
        } else {
            self.turn_away(request, Kind::Busy);
        }
    }

    /// Takes the first request whose sender's earlier connection is gone, with all that it had carried.
    pub fn next_request(&mut self, network: &Network) -> Option<Request> {
        let is_ready =
            |it: &Request| network.channels.get(&it.greeting.rank).is_none_or(|it| it.main.is_none());
        self.requests.remove(self.requests.iter().position(is_ready)?)
    }

    /// Answers the requests that have waited for long, and those that come too late.
    pub fn dismiss_requests(&mut self) {
        let shared = self.shared.clone();
        let network = shared.lock_first();
        let is_late = |it: &Request| network.is_gone_for(it.greeting.rank);
        let (late, rest): (Vec<_>, Vec<_>) = self.requests.drain(..).partition(is_late);
        drop(network);
        for request in late {
            self.turn_away(request, Kind::Gone);
        }
        for request in rest {
            match request.since.elapsed() > LONGEST_WAIT {
                true => self.turn_away(request, Kind::Busy),
                false => self.requests.push_back(request),
            }
        }
    }

    pub fn accept(&mut self, mut request: Request) {
        let Request { greeting, rail, .. } = request;
        let first = path::first_packet(&self.address.secret, &greeting);
        let alone = self.shared.exclude_rank();
        let prepared = self.methods[rail].prepare(&mut request.origin, first);
        drop(alone);
        let adopted = prepared
            .and_then(|endpoint| self.adopt(Established { endpoint, rail, greeting, is_connector: false }));
        match adopted {
            Ok(place) => self.confirm(&request, place),
            Err(Setback::Shortage(fault)) => {
                self.shrink(fault);
                self.turn_away(request, Kind::Busy);
            }
            // The connector asks again, or on another path.
            Err(Setback::Path(_)) => self.refuse(request, None),
        }
    }

    /// Tells the connector that the connection at `place` is ready.
    fn confirm(&mut self, request: &Request, place: usize) {
        let network = self.shared.lock_first();
        let connection = &network.connections[place];
        let handle = Handle::of(&connection.endpoint);
        let answer = Greeting {
            acknowledged: connection.tally.acknowledged,
            ..self.answer(request, Kind::Acceptance)
        };
        let has_been_heard = connection.health.may_speak;
        drop(network);
        // It fails if the call has lapsed, as it does while this rank is stopped. The connector makes another.
        if !has_been_heard
            && self.methods[request.rail]
                .accept(&request.origin, handle, answer, &self.address.secret)
                .is_err()
        {
            self.shared.lock_first().replace(place);
        }
    }
}
