//! The ranks of a new area that share memory with this one.

use std::rc::Rc;

use crate::Group;
use crate::collective::{Call, Team};
use crate::comm::Comm;

pub struct Site {
    /// The neighbours' ranks, which ascend and include this one's.
    pub ranks: Box<[u32]>,
    /// This rank's number among them.
    pub me: usize,
    pub spans_hosts: bool,
    /// The first rank of each host, if the hosts have leaders and the neighbours are all the ranks on this one.
    pub leaders: Option<Rc<Group>>,
    group: Rc<Group>,
}

/// Returns the first rank of each host, if the communicator has levels and this host has so many ranks.
fn leaders(comm: &Comm, neighbours: usize) -> Option<Rc<Group>> {
    let call = comm.next_call();
    let levels = comm.team(&call).levels().filter(|levels| levels.host.size() as usize == neighbours)?;
    Some(comm.group.part((0..levels.hosts.count()).map(|host| levels.hosts.ranks(host).get(0))))
}

impl Site {
    /// With `is_shared`, all the ranks are neighbours whatever carries their messages.
    pub fn of(comm: &Comm, is_shared: bool) -> Site {
        let mut ranks = Vec::new();
        if is_shared {
            ranks.extend(0..comm.size());
        } else {
            let links = &comm.engine.messaging.borrow().links;
            let others = links.neighbours().into_iter().filter(|peer| links.is_neighbour(*peer));
            ranks.extend(others.filter_map(|peer| comm.group.rank_of(peer)).chain([comm.rank]));
            ranks.sort_unstable();
        }
        let spans_hosts = ranks.len() < comm.size() as usize;
        Site {
            me: ranks.partition_point(|rank| *rank < comm.rank),
            spans_hosts,
            leaders: spans_hosts.then(|| leaders(comm, ranks.len())).flatten(),
            group: comm.group.part(ranks.iter().copied()),
            ranks: ranks.into(),
        }
    }

    pub fn team<'a>(&'a self, call: &'a Call<'a>) -> Team<'a> {
        call.team(&self.group).expect("a rank is among its neighbours")
    }

    /// Gathers some words from every neighbour, and gives each one's to `read`. Every rank of `comm` makes the call.
    pub fn gather<const N: usize, T>(
        &self,
        comm: &Comm,
        mine: [u64; N],
        read: impl Fn([u64; N]) -> T,
    ) -> Vec<T> {
        let words = comm.engine.block_on(self.team(&comm.next_call()).gather_lists(&mine));
        words.as_chunks().0.iter().copied().map(read).collect()
    }
}
