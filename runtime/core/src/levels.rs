//! Collectives over several hosts work within each host, and between one leader from each.

use std::collections::BTreeMap;
use std::rc::Rc;

use weft_transport::Peer;

use crate::Group;

/// A group's members by host, as one of them sees them.
pub struct Levels {
    /// The members on this host. The first is their leader.
    pub host: Rc<Group>,
    pub leaders: Rc<Group>,
    /// For each host, the rank of its leader among the leaders.
    leader_ranks: BTreeMap<u32, u32>,
}

impl Levels {
    /// Returns `None` for a group on one host, or with one member on each.
    pub fn of(group: &Group, own: Peer, host_of: &dyn Fn(Peer) -> u32) -> Option<Rc<Levels>> {
        // The leaders are in the order of their ranks, since members in different worlds number the hosts differently.
        let mut leaders = Vec::new();
        let mut leader_ranks = BTreeMap::new();
        for peer in group.peers() {
            leader_ranks.entry(host_of(peer)).or_insert_with(|| {
                leaders.push(peer);
                leaders.len() as u32 - 1
            });
        }
        let here = host_of(own);
        (2..group.size() as usize).contains(&leaders.len()).then(|| {
            let host = group.derive(group.peers().filter(|peer| host_of(*peer) == here));
            Rc::new(Levels { host, leaders: group.derive(leaders), leader_ranks })
        })
    }

    /// Returns the rank among the leaders of this host's leader. The host has members.
    pub fn leader_of(&self, host: u32) -> u32 {
        self.leader_ranks[&host]
    }
}
