//! Ordered sets of processes.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

use rustc_hash::FxHashSet;
use weft_debugger::records;
use weft_transport::Peer;

use crate::members::Members;
use crate::plans::Plans;
use crate::{HandleIndex, Result, Session, ensure};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Comparison {
    Identical,
    Congruent,
    Similar,
    Unequal,
}

/// An `MPI_Group`.
pub struct Group {
    pub handle: HandleIndex,
    /// The session that it derives from.
    pub session: Option<Rc<Session>>,
    members: Members,
    plans: OnceCell<Box<Plans<Group>>>,
}

impl Group {
    fn new(members: Members, session: Option<Rc<Session>>) -> Rc<Group> {
        Rc::new(Group { handle: HandleIndex::default(), session, members, plans: OnceCell::new() })
    }

    pub fn consecutive(peers: Range<Peer>, session: Option<Rc<Session>>) -> Rc<Group> {
        Group::new(Members::Consecutive(peers), session)
    }

    /// Makes a group of the same session.
    pub fn derive(&self, peers: impl IntoIterator<Item = Peer>) -> Rc<Group> {
        Group::new(Members::of(peers.into_iter().collect()), self.session.clone())
    }

    /// Returns the group of the members with these ranks. If that is this group it is shared, with all that its
    /// collectives have worked out.
    pub(crate) fn part(self: &Rc<Group>, ranks: impl Iterator<Item = u32> + Clone) -> Rc<Group> {
        match ranks.clone().eq(0..self.size()) {
            true => self.clone(),
            false => self.derive(ranks.map(|rank| self.peer(rank))),
        }
    }

    #[inline(always)]
    pub(crate) fn plans(&self) -> &Plans<Group> {
        self.plans.get_or_init(Box::default)
    }

    #[inline(always)]
    pub fn size(&self) -> u32 {
        self.members.size()
    }

    #[inline(always)]
    pub fn peer(&self, rank: u32) -> Peer {
        self.members.peer(rank)
    }

    /// Returns the record that debuggers read. It is right for as long as the group lives.
    pub(crate) fn record(&self) -> records::Group {
        self.members.record()
    }

    pub fn peers(&self) -> impl Iterator<Item = Peer> {
        (0..self.size()).map(|rank| self.peer(rank))
    }

    pub fn rank_of(&self, peer: Peer) -> Option<u32> {
        self.members.rank_of(peer)
    }

    /// Whether every member is a rank of this process's job, which has `size` ranks.
    pub(crate) fn is_within_job(&self, size: u32) -> bool {
        self.members.highest().is_none_or(|peer| peer < size)
    }

    pub fn contains(&self, peer: Peer) -> bool {
        self.rank_of(peer).is_some()
    }

    pub fn is_within(&self, other: &Group) -> bool {
        std::ptr::eq(self, other) || self.peers().all(|peer| other.contains(peer))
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
