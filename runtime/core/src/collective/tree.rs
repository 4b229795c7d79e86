//! The binomial tree. A subtree is a run of consecutive ranks, counted from the root.

use super::Team;

/// One rank's place in the tree.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    team: Team<'a>,
    /// This rank, counted from the root.
    place: u32,
}

impl<'a> Tree<'a> {
    #[inline]
    pub fn new(team: Team<'a>, root: u32) -> Tree<'a> {
        Tree { team, place: team.before(team.rank, root) }
    }

    #[inline]
    pub fn parent(self) -> Option<u32> {
        (self.place > 0).then(|| self.team.before(self.team.rank, 1 << self.place.trailing_zeros()))
    }

    /// Returns how many ranks this one's subtree has.
    #[inline]
    pub fn size(self) -> u32 {
        1u32.checked_shl(self.place.trailing_zeros()).unwrap_or(u32::MAX).min(self.team.size - self.place)
    }

    /// Returns each child's rank, the nearest first, and which of this subtree's ranks are in the child's.
    #[inline]
    pub fn children(self) -> impl DoubleEndedIterator<Item = (u32, std::ops::Range<usize>)> + use<'a> {
        let team = self.team;
        let size = self.size();
        let child = move |distance: u32| {
            (team.after(team.rank, distance), distance as usize..size.min(2 * distance) as usize)
        };
        team.distances().filter(move |distance| *distance < size).map(child)
    }
}
