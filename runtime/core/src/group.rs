//! Ordered sets of processes.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use weft_debugger::records;
use weft_transport::Peer;

use crate::plans::Plans;
use crate::{HandleIndex, Result, Session, ensure};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

enum Members {
    /// A range of peers, which takes no memory however large the job is.
    Consecutive(Range<Peer>),
    /// The peer of each rank. The second list has the ranks in the order of their peers, and is made on first use.
    Listed(Box<[Peer]>, OnceCell<Box<[u32]>>),
}

/// An `MPI_Group`.
pub struct Group {
    pub handle: HandleIndex,
    /// The session that it derives from.
    pub session: Option<Rc<Session>>,
    members: Members,
    plans: OnceCell<Box<Plans>>,
}

/// Returns the ranks in the order of their peers.
fn by_peer(peers: &[Peer]) -> Box<[u32]> {
    let mut ranks = Box::from_iter(0..peers.len() as u32);
    ranks.sort_unstable_by_key(|rank| peers[*rank as usize]);
    ranks
}

impl Group {
    pub fn consecutive(peers: Range<Peer>, session: Option<Rc<Session>>) -> Rc<Group> {
        Rc::new(Group {
            handle: HandleIndex::default(),
            session,
            members: Members::Consecutive(peers),
            plans: OnceCell::new(),
        })
    }

    /// Makes a group of the same session.
    pub fn derive(&self, peers: impl IntoIterator<Item = Peer>) -> Rc<Group> {
        let peers = Box::from_iter(peers);
        let session = self.session.clone();
        if peers.windows(2).all(|pair| pair[0] + 1 == pair[1]) {
            let first = peers.first().copied().unwrap_or(0);
            return Group::consecutive(first..first + peers.len() as Peer, session);
        }
        Rc::new(Group {
            handle: HandleIndex::default(),
            session,
            members: Members::Listed(peers, OnceCell::new()),
            plans: OnceCell::new(),
        })
    }

    #[inline(always)]
    pub(crate) fn plans(&self) -> &Plans {
        self.plans.get_or_init(Box::default)
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        match &self.members {
            Members::Consecutive(peers) => peers.end - peers.start,
            Members::Listed(peers, _) => peers.len() as u32,
        }
    }

    #[inline(always)]
    pub fn peer(&self, rank: u32) -> Peer {
        match &self.members {
            Members::Consecutive(peers) => peers.start + rank,
            Members::Listed(peers, _) => peers[rank as usize],
        }
    }

    /// Returns the record that debuggers read. It is right for as long as the group lives.
    pub(crate) fn record(&self) -> records::Group {
        match &self.members {
            Members::Consecutive(peers) => {
                records::Group { size: self.size(), first: peers.start, listed: 0 }
            }
            Members::Listed(peers, _) => {
                records::Group { size: self.size(), first: 0, listed: records::address(&**peers) }
            }
        }
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        match &self.members {
            Members::Consecutive(peers) => peers.contains(&peer).then(|| peer - peers.start),
            Members::Listed(peers, ranks) => {
                let ranks = ranks.get_or_init(|| by_peer(peers));
                let place = ranks.binary_search_by_key(&peer, |rank| peers[*rank as usize]);
                place.ok().map(|place| ranks[place])
            }
        }
    }

    /// Whether every member is a rank of this process's job, which has `size` ranks.
    pub(crate) fn is_within_job(&self, size: u32) -> bool {
        match &self.members {
            Members::Consecutive(peers) => peers.end <= size,
            Members::Listed(peers, ranks) => {
                ranks.get_or_init(|| by_peer(peers)).last().is_none_or(|rank| peers[*rank as usize] < size)
            }
        }
    }

    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    pub fn is_within(&self, other: &Group) -> bool {
        self.peers().all(|peer| other.contains(peer))
    }

    pub fn compare(&self, other: &Group) -> Comparison {
        if std::ptr::eq(self, other) || self.peers().eq(other.peers()) {
            Comparison::Identical
        } else if self.size() == other.size() && self.is_within(other) {
            Comparison::Similar
        } else {
            Comparison::Unequal
        }
    }

    pub fn union(&self, other: &Group) -> Rc<Group> {
        self.derive(self.peers().chain(other.peers().filter(|peer| !self.contains(*peer))))
    }

    pub fn intersection(&self, other: &Group) -> Rc<Group> {
        self.derive(self.peers().filter(|peer| other.contains(*peer)))
    }

    pub fn difference(&self, other: &Group) -> Rc<Group> {
        self.derive(self.peers().filter(|peer| !other.contains(*peer)))
    }

    pub fn check_rank(&self, rank: i64) -> Result<u32> {
        let size = self.size();
        ensure!((0..size.into()).contains(&rank), Rank, "rank {rank} is not among the group's {size} ranks");
        Ok(rank as u32)
    }

    /// Makes a group of the members with these ranks, which must be distinct.
    pub fn select(&self, ranks: impl IntoIterator<Item = i64>) -> Result<Rc<Group>> {
        let mut seen = FxHashSet::default();
        let peers = ranks.into_iter().map(|rank| {
            let rank = self.check_rank(rank)?;
            ensure!(seen.insert(rank), Rank, "rank {rank} is listed twice");
            Ok(self.peer(rank))
        });
        Ok(self.derive(peers.collect::<Result<Vec<_>>>()?))
    }

    /// Does what [`Group::select`] does, from triples of first rank, last rank and stride.
    pub fn select_ranges(&self, ranges: &[[i32; 3]]) -> Result<Rc<Group>> {
        for &[first, last, stride] in ranges {
            let leads_there = stride != 0 && (first == last || (last > first) == (stride > 0));
            ensure!(leads_there, Arg, "a stride of {stride} does not lead from rank {first} to rank {last}");
        }
        self.select(ranges.iter().flat_map(|range| {
            let [first, last, stride] = range.map(i64::from);
            (0..=(last - first) / stride).map(move |step| first + step * stride)
        }))
    }
}
