//! Collectives over several hosts work within each host, and between one leader from each.

use std::collections::BTreeSet;
use std::rc::Rc;

use super::{Call, Team};
use crate::Group;
use crate::comm::Comm;

pub struct Levels {
    /// The members on this host. The first is their leader.
    host: Rc<Group>,
    leaders: Rc<Group>,
}

impl Comm {
    /// `None` with one host, or with one member on each.
    #[inline(always)]
    pub(super) fn levels(&self) -> Option<&Levels> {
        self.levels.get_or_init(|| Levels::of(self)).as_ref()
    }
}

impl Levels {
    fn of(comm: &Comm) -> Option<Levels> {
        let host_of = &comm.engine.host_of;
        // In the order of their ranks, since members in different worlds number the hosts differently.
        let mut hosts = BTreeSet::new();
        let leaders: Vec<_> = comm.group.peers().filter(|peer| hosts.insert(host_of(*peer))).collect();
        let here = host_of(comm.engine.rank);
        (2..comm.size() as usize).contains(&leaders.len()).then(|| Levels {
            host: comm.group.derive(comm.group.peers().filter(|peer| host_of(*peer) == here)),
            leaders: comm.group.derive(leaders),
        })
    }

    /// This host's team, and the leaders' if this process is one.
    pub(super) fn teams<'a>(&'a self, call: &'a Call<'a>) -> (Team<'a>, Option<Team<'a>>) {
        (call.team(&self.host).expect("a process is on its own host"), call.team(&self.leaders))
    }

    /// The root's rank on this host if it is here, and the rank among the leaders of its host's leader.
    pub(super) fn locate(&self, comm: &Comm, root: u32) -> (Option<u32>, u32) {
        let (host_of, root) = (&comm.engine.host_of, comm.group.peer(root));
        let leader = self.leaders.peers().position(|leader| host_of(leader) == host_of(root));
        (self.host.rank_of(root), leader.expect("every host has a leader") as u32)
    }
}
