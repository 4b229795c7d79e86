//! The rules by which ranks agree on one connection, and share out their places for connections.
//!
//! Each request for a pair's main connection has a generation, higher than any that its sender knows. The two ranks
//! never choose the same one, and the highest wins. That settles requests that cross, come late or come twice.
//!
//! A rank's own calls take at most half its places. So some place is always free or holds a connection, which can be
//! closed without anyone's having room, and ranks that are full and call each other all get through.

use crate::Peer;

/// Returns the generation for `rank` to ask `peer` for, when it knows of `highest`.
pub fn next_generation(highest: u32, rank: Peer, peer: Peer) -> u32 {
    (highest / 2 + 1) * 2 + u32::from(rank < peer)
}

/// Where a rank stands with a peer.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    Unconnected,
    Calling,
    /// It has accepted a request, and the connector may not have heard.
    Answering,
    Connected,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The request replaces whatever this rank has with its sender.
    Admit,
    AnswerAgain,
    /// Something newer is under way, or is there already.
    Ignore,
    /// This rank has given up a higher generation, of which the sender does not know.
    Outbid,
}

pub fn judge(asked: u32, highest: u32, standing: Standing) -> Verdict {
    match standing {
        _ if asked > highest => Verdict::Admit,
        Standing::Answering if asked == highest => Verdict::AnswerAgain,
        Standing::Unconnected | Standing::Answering => Verdict::Outbid,
        Standing::Calling | Standing::Connected => Verdict::Ignore,
    }
}

/// How a rank's places for connections are taken.
#[derive(Debug, Clone, Copy)]
pub struct Places {
    pub limit: usize,
    pub connections: usize,
    pub calls: usize,
}

impl Places {
    pub fn free(self) -> usize {
        self.limit.saturating_sub(self.connections + self.calls)
    }

    pub fn most_calls(self) -> usize {
        self.limit / 2
    }

    pub fn may_call(self) -> bool {
        self.free() > 0 && self.calls < self.most_calls()
    }

    /// Returns how many connections must close for so many waiting `requests` of peers and `demands` of its own.
    pub fn shortfall(self, requests: usize, demands: usize) -> usize {
        let wanted = requests + demands.min(self.most_calls().saturating_sub(self.calls));
        if wanted == 0 { 0 } else { (self.connections + self.calls + wanted).saturating_sub(self.limit) }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::{BTreeMap, BTreeSet};

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    const RANKS: u32 = 6;

    #[derive(Clone, Copy)]
    enum Datagram {
        Request,
        Acceptance,
        Busy,
    }

    /// A model of one rank, which closes a connection at once and with its peer.
    #[derive(Default)]
    struct Rank {
        demands: BTreeSet<Peer>,
        peers: BTreeMap<Peer, (u32, Standing)>,
    }

    struct Model {
        limit: usize,
        ranks: Vec<Rank>,
        in_flight: Vec<(Peer, Peer, Datagram, u32)>,
    }

    impl Model {
        fn state(&mut self, rank: Peer, peer: Peer) -> &mut (u32, Standing) {
            self.ranks[rank as usize].peers.entry(peer).or_insert((0, Standing::Unconnected))
        }

        fn with(&self, rank: Peer, standing: Standing) -> Vec<Peer> {
            self.ranks[rank as usize]
                .peers
                .iter()
                .filter(|(_, it)| it.1 == standing)
                .map(|it| *it.0)
                .collect()
        }

        fn places(&self, rank: Peer) -> Places {
            let count = |standing| self.with(rank, standing).len();
            let connections = count(Standing::Connected) + count(Standing::Answering);
            Places { limit: self.limit, connections, calls: count(Standing::Calling) }
        }

        fn make_room(&mut self, rank: Peer, requests: usize, demands: usize) {
            let shortfall = self.places(rank).shortfall(requests, demands);
            for peer in self.with(rank, Standing::Connected).into_iter().take(shortfall) {
                self.state(rank, peer).1 = Standing::Unconnected;
                self.state(peer, rank).1 = Standing::Unconnected;
            }
        }

        /// Starts a call if it may, and repeats those that are unanswered.
        fn call(&mut self, rank: Peer) {
            for peer in self.ranks[rank as usize].demands.clone() {
                if self.state(rank, peer).1 == Standing::Unconnected {
                    self.make_room(rank, 0, 1);
                    if self.places(rank).may_call() {
                        let state = self.state(rank, peer);
                        *state = (next_generation(state.0, rank, peer), Standing::Calling);
                    }
                }
                if let (generation, Standing::Calling) = *self.state(rank, peer) {
                    self.in_flight.push((rank, peer, Datagram::Request, generation));
                }
            }
        }

        fn deliver(&mut self, (from, to, datagram, generation): (Peer, Peer, Datagram, u32)) {
            let (highest, standing) = *self.state(to, from);
            match datagram {
                Datagram::Request => match judge(generation, highest, standing) {
                    Verdict::Admit => {
                        assert_ne!(standing, Standing::Connected, "a sound connection was replaced");
                        self.state(to, from).1 = Standing::Unconnected;
                        self.make_room(to, 1, 0);
                        if self.places(to).free() > 0 {
                            *self.state(to, from) = (generation, Standing::Answering);
                            self.in_flight.push((to, from, Datagram::Acceptance, generation));
                        }
                    }
                    Verdict::AnswerAgain => self.in_flight.push((to, from, Datagram::Acceptance, generation)),
                    Verdict::Outbid => self.in_flight.push((to, from, Datagram::Busy, highest + 1)),
                    Verdict::Ignore => {}
                },
                Datagram::Acceptance if (highest, standing) == (generation, Standing::Calling) => {
                    assert_eq!(*self.state(from, to), (generation, Standing::Answering));
                    for (rank, peer) in [(from, to), (to, from)] {
                        self.state(rank, peer).1 = Standing::Connected;
                        self.ranks[rank as usize].demands.remove(&peer);
                    }
                }
                Datagram::Busy if standing == Standing::Calling && generation > highest => {
                    self.state(to, from).0 = next_generation(generation, to, from);
                }
                _ => {}
            }
            let places = self.places(to);
            assert!(places.connections + places.calls <= self.limit);
        }
    }

    proptest! {
        #![proptest_config(crate::verbs::seeded())]

        #[test]
        fn every_rank_reaches_every_other_within_its_limit_whatever_is_lost_late_or_repeated(
            limit in 2..5usize,
            steps in vec((0..6u8, any::<u16>()), 0..400),
        ) {
            let rank = |rank| Rank { demands: (0..RANKS).filter(|it| *it != rank).collect(), ..Rank::default() };
            let mut model = Model { limit, ranks: (0..RANKS).map(rank).collect(), in_flight: Vec::new() };
            for (action, which) in steps {
                if action < 2 || model.in_flight.is_empty() {
                    model.call(u32::from(which) % RANKS);
                    continue;
                }
                let nth = usize::from(which) % model.in_flight.len();
                let datagram = if action == 2 { model.in_flight[nth] } else { model.in_flight.remove(nth) };
                if action != 3 {
                    model.deliver(datagram);
                }
            }
            for _ in 0..4 * RANKS * RANKS {
                (0..RANKS).for_each(|rank| model.call(rank));
                for datagram in std::mem::take(&mut model.in_flight) {
                    model.deliver(datagram);
                }
            }
            prop_assert!(model.ranks.iter().all(|rank| rank.demands.is_empty()));
        }
    }
}
