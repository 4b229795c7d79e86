//! A schedule in which every host meets every host, and each of its ranks serves a share of them.
//!
//! Two hosts meet in the slot whose number is the sum of theirs, modulo the number of hosts, so both have it in one round.
//! One rank of each then swaps a piece of the data with the other. A round has as many slots as the widest host has ranks.
//! Where the hosts are fewer, several pieces of long data go abreast. A narrower host takes its slots in several turns.

use std::ops::Range;

use super::cluster::Cluster;
use super::pipeline::pipeline;
use crate::Span;
use crate::collective::team::all;

/// About the most bytes that a rank handles in one stage of a round. Its scratch memory is a few times this.
pub const ROUND: usize = 2 << 20;

pub struct Meeting {
    /// The other host, which in one slot is this one.
    pub host: u32,
    /// The rank that serves it there.
    partner: u32,
    /// Which bytes go. The algorithm says of what.
    pub piece: Range<usize>,
    /// Whether no earlier meeting has had this piece.
    pub is_first: bool,
}

/// The meeting that each of this host's ranks serves, if any.
pub type Turn = [Option<Meeting>];

#[derive(Clone, Copy)]
pub struct Meetings<'a> {
    cluster: Cluster<'a>,
    len: usize,
    piece: usize,
    /// How many hosts, and how many pieces for each, a round has.
    hosts: u32,
    abreast: u32,
}

impl<'a> Meetings<'a> {
    /// Cuts `len` bytes into pieces of whole units. They go abreast only if they reach the start of `pieces`, and are no
    /// longer than its end.
    pub fn new(cluster: Cluster<'a>, len: usize, pieces: Range<usize>, unit: usize) -> Meetings<'a> {
        let (count, widest) = (cluster.hosts.count(), cluster.hosts.widest);
        let hosts = count.div_ceil(count.div_ceil(widest));
        let abreast = (len / pieces.start.min(pieces.end).max(1)).clamp(1, (widest / hosts) as usize);
        let piece = len.div_ceil(abreast).min(pieces.end).max(1).next_multiple_of(unit);
        Meetings { cluster, len, piece, hosts, abreast: abreast as u32 }
    }

    /// Returns how many rounds each meeting lasts.
    fn passes(self) -> usize {
        self.len.div_ceil(self.piece * self.abreast as usize)
    }

    /// Returns the turn and the place that a slot has on a host of so many ranks.
    fn seat(self, slot: u32, ranks: u32) -> (u32, u32) {
        let slots = self.hosts * self.abreast;
        if slots <= ranks { (0, slot * ranks / slots) } else { (slot / ranks, slot % ranks) }
    }

    fn turns(self, round: usize) -> Vec<Box<Turn>> {
        let Cluster { host, hosts, here, .. } = self.cluster;
        let slots = self.hosts * self.abreast;
        let idle = |_| Box::from_iter((0..host.size).map(|_| None));
        let mut turns = Vec::from_iter((0..slots.div_ceil(host.size)).map(idle));
        for slot in 0..slots {
            let sum = (round / self.passes()) as u32 * self.hosts + slot % self.hosts;
            let start =
                (round % self.passes() * self.abreast as usize + (slot / self.hosts) as usize) * self.piece;
            if sum < hosts.count() && start < self.len {
                let other = self.cluster.after(sum, hosts.count() - here);
                let (ranks, (turn, place)) = (hosts.ranks(other), self.seat(slot, host.size));
                turns[turn as usize][place as usize] = Some(Meeting {
                    host: other,
                    partner: ranks.get(self.seat(slot, ranks.count()).1),
                    piece: start..self.len.min(start + self.piece),
                    is_first: sum == 0,
                });
            }
        }
        turns
    }

    /// Holds all the meetings. In each turn, `up` returns what this rank sends, `room` where it receives, and `down` is
    /// given what came. An empty piece does not travel, and one for this host goes straight from `up` to `down`.
    pub async fn hold(
        self,
        up: impl AsyncFn(&Turn) -> Span,
        room: impl Fn(&Meeting) -> Span,
        down: impl AsyncFn(&Turn, Span),
    ) {
        let Cluster { team, host, hosts, here, .. } = self.cluster;
        let up = async |round| {
            let mut pieces = Vec::new();
            for turn in self.turns(round) {
                let piece = up(&turn).await;
                pieces.push((turn, piece));
            }
            pieces
        };
        let across = async |_, mut pieces: Vec<(Box<Turn>, Span)>| {
            let mut exchanges = Vec::new();
            for (turn, piece) in &mut pieces {
                if let Some(meeting) = turn[host.rank as usize].as_ref().filter(|it| it.host != here) {
                    let out = std::mem::replace(piece, room(meeting));
                    exchanges.push(team.exchange_some(
                        (meeting.partner, &out),
                        (meeting.partner, piece.clone()),
                        false,
                    ));
                }
            }
            all(exchanges.into_iter()).await;
            pieces
        };
        let down = async |_, pieces: Vec<(Box<Turn>, Span)>| {
            for (turn, piece) in pieces {
                down(&turn, piece).await;
            }
        };
        pipeline(team.call, hosts.count().div_ceil(self.hosts) as usize * self.passes(), up, across, down)
            .await;
    }
}
