//! Lanes, each of which has one rank from every host and carries one share of the data between the hosts.
//!
//! A host's ranks are spread over its adapters, and its lanes are spread over its ranks, so long data uses every adapter.

use std::ops::Range;

use super::cluster::Cluster;
use crate::Span;
use crate::collective::{Blocks, Team};
use crate::op::Reducer;

#[derive(Clone, Copy)]
pub struct Lanes<'a> {
    cluster: Cluster<'a>,
    pub count: u32,
    /// The length of which shares are multiples.
    unit: usize,
}

impl<'a> Lanes<'a> {
    /// Makes as many lanes as are `wanted`, rounded up to a power of two, if every host has the ranks for them.
    pub fn new(cluster: Cluster<'a>, wanted: usize, unit: usize) -> Lanes<'a> {
        Lanes {
            cluster,
            count: wanted.next_power_of_two().min(cluster.hosts.narrowest as usize) as u32,
            unit,
        }
    }

    /// Makes the lanes that reduce `len` bytes. A share is sent in every step, so more hosts take shorter ones.
    pub fn for_reduction(cluster: Cluster<'a>, len: usize, reducer: &Reducer) -> Lanes<'a> {
        let steps = cluster.hosts.count().ilog2().saturating_sub(1).max(1) as usize;
        let wanted = if reducer.commutative { (len * steps * steps).div_ceil(5 * cluster.step()) } else { 1 };
        Lanes::new(cluster, wanted, reducer.unit)
    }

    fn place(self, lane: u32, ranks: u32) -> u32 {
        lane * ranks / self.count
    }

    /// Returns the lane of the rank that has this place on this host.
    fn at(self, place: u32) -> Option<u32> {
        let ranks = self.cluster.host.size;
        Some((place * self.count).div_ceil(ranks)).filter(|lane| self.place(*lane, ranks) == place)
    }

    pub fn own(self) -> Option<u32> {
        self.at(self.cluster.host.rank)
    }

    /// Returns the rank that a lane has on a host.
    pub fn rank(self, lane: u32, host: u32) -> u32 {
        let ranks = self.cluster.hosts.ranks(host);
        ranks.get(self.place(lane, ranks.count()))
    }

    /// Returns this rank's lane as a team, in which a host's number is its rank.
    pub fn team(self) -> Option<Team<'a>> {
        let (Cluster { team, hosts, here, levels, .. }, lane) = (self.cluster, self.own()?);
        let group = levels.lanes[self.count.next_power_of_two().ilog2() as usize].get_or_init(|| {
            let group =
                team.group.derive((0..hosts.count()).map(|host| team.group.peer(self.rank(lane, host))));
            group.plans().levels.get_or_init(|| None);
            group
        });
        Some(Team { call: team.call, group, rank: here, size: hosts.count() })
    }

    fn bytes(self, lane: Option<u32>, len: usize) -> Range<usize> {
        let cut = |lane: u32| len / self.unit * lane as usize / self.count as usize * self.unit;
        lane.map_or(0..0, |lane| cut(lane)..cut(lane + 1))
    }

    pub fn share(self, lane: Option<u32>, data: &Span) -> Span {
        data.slice(self.bytes(lane, data.len()))
    }

    /// Returns the length of the share of each of this host's ranks.
    fn lengths(self, len: usize) -> impl Iterator<Item = usize> {
        (0..self.cluster.host.size).map(move |place| self.bytes(self.at(place), len).len())
    }

    /// Reduces this host's operands, and returns this rank's share of the result.
    pub async fn reduce(self, input: &Span, reducer: &Reducer) -> Span {
        let host = self.cluster.host;
        let share = host.scratch_beside(input, self.bytes(self.own(), input.len()).len());
        if self.count == 1 {
            host.reduce(input, &share, reducer, 0).await;
        } else {
            host.reduce_scatter(input, &Vec::from_iter(self.lengths(input.len())), &share, reducer).await;
        }
        share
    }

    /// Gives all this host's ranks the shares of `data` that its lanes have.
    pub async fn spread(self, data: &Span) {
        let host = self.cluster.host;
        if self.count == 1 {
            host.bcast(data, 0).await;
        } else {
            host.allgather(None, &Blocks::cut(data, self.lengths(data.len()))).await;
        }
    }

    /// Brings the lanes' shares to the `output` of the rank that has the place `root` on this host.
    pub async fn collect(self, share: &Span, output: &Span, root: u32) {
        let host = self.cluster.host;
        if self.count == 1 {
            return host.pass((0, share), (root, output)).await;
        }
        let shares = match host.rank == root {
            true => Blocks::cut(output, self.lengths(output.len())),
            false => Blocks::unused(false),
        };
        host.gather(Some(share), &shares, root).await;
    }
}
