//! A team of several hosts.

use std::rc::Rc;

use crate::Group;
use crate::collective::Team;
use crate::levels::{Hosts, Levels, Ranks};

/// The most ranks of other hosts that an algorithm reaches freely. That leaves the program some of a rank's connections,
/// at their default limit. It is no setting, since all ranks must choose alike and their limits may differ.
pub const FEW_PEERS: u32 = 192;

#[derive(Clone, Copy)]
pub struct Cluster<'a> {
    pub team: Team<'a>,
    /// The members on this host.
    pub host: Team<'a>,
    pub hosts: &'a Hosts,
    pub here: u32,
    pub(super) levels: &'a Levels<Group>,
}

impl<'a> Team<'a> {
    /// Returns its members by host. That is `None` with one host, or with a few that have one member each.
    pub(crate) fn levels(self) -> Option<&'a Levels<Group>> {
        let find = || {
            let hosts = Hosts::of(self.group.peers().map(&self.call.engine.host_of));
            let has_levels = hosts.count() > 1 && (hosts.widest > 1 || hosts.count() > FEW_PEERS);
            has_levels.then(|| Box::new(self.levels_on(Rc::new(hosts))))
        };
        self.group.plans().levels.get_or_init(find).as_deref()
    }

    pub(in crate::collective) fn levels_on(self, hosts: Rc<Hosts>) -> Levels<Group> {
        let (here, place) = self.locate(&hosts, self.rank);
        let host = self.group.derive(hosts.ranks(here).iter().map(|rank| self.group.peer(rank)));
        Levels { hosts, here, place, host, lanes: Default::default() }
    }

    fn locate(self, hosts: &Hosts, rank: u32) -> (u32, u32) {
        hosts.locate(rank, (self.call.engine.host_of)(self.group.peer(rank)))
    }
}

impl<'a> Cluster<'a> {
    pub fn of(team: Team<'a>) -> Cluster<'a> {
        let levels = team.levels().expect("its row needs the levels");
        let host =
            Team { call: team.call, group: &levels.host, rank: levels.place, size: levels.host.size() };
        Cluster { team, host, hosts: &levels.hosts, here: levels.here, levels }
    }

    /// Returns a rank's host, and its place there.
    pub fn locate(self, rank: u32) -> (u32, u32) {
        self.team.locate(self.hosts, rank)
    }

    pub fn own_ranks(self) -> &'a Ranks {
        self.hosts.ranks(self.here)
    }

    /// Returns the bytes that cross the network in the time of a short message.
    pub fn step(self) -> usize {
        self.team.tuning().network_step
    }

    /// Returns the host that comes `steps` after `host`, round the ring.
    pub fn after(self, host: u32, steps: u32) -> u32 {
        (host + steps) % self.hosts.count()
    }

    /// Returns how many steps after `host` this one comes.
    pub fn distance_from(self, host: u32) -> u32 {
        self.after(self.here, self.hosts.count() - host)
    }

    /// Whether a rank may reach all those of the other hosts.
    pub fn is_small(self) -> bool {
        self.team.size - self.hosts.narrowest <= FEW_PEERS
    }
}
