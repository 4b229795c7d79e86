//! What the choice of an algorithm may depend on.

use super::{Blocks, Team};
use crate::Span;
use crate::op::Reducer;
use crate::thresholds::Thresholds;

/// Between two ranks doubling sends no more than a ring does, and in one step. Beyond this length that no longer makes
/// up for its having twice as much to reduce.
const PAIR_BY_DOUBLING_UP_TO: usize = 1 << 20;

/// The facts about a call that all its ranks know alike.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    team: Team<'a>,
    pub ranks: u32,
    /// The length of a rank's data, or of a block. Blocks that are not even give their mean in an allgather, and zero in
    /// the operations where no rank knows them all.
    pub bytes: usize,
    /// Whether all blocks have one length.
    pub is_even: bool,
    pub is_commutative: bool,
    /// Whether an alltoall is in place.
    pub is_in_place: bool,
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn of(team: Team<'a>, bytes: usize) -> Shape<'a> {
        Shape { team, ranks: team.size, bytes, is_even: true, is_commutative: true, is_in_place: false }
    }

    #[inline(always)]
    pub fn reduction(team: Team<'a>, input: &Span, reducer: &Reducer) -> Shape<'a> {
        Shape { is_commutative: reducer.commutative, ..Shape::of(team, input.len()) }
    }

    pub fn of_blocks(team: Team<'a>, blocks: &Blocks) -> Shape<'a> {
        Shape { is_even: blocks.is_even(), ..Shape::of(team, blocks.total() / team.size as usize) }
    }

    pub fn rooted(team: Team<'a>, mine: Option<&Span>, blocks: &Blocks) -> Shape<'a> {
        let bytes = if blocks.is_even() { mine.map_or(blocks.len_of(0), Span::len) } else { 0 };
        Shape { is_even: blocks.is_even(), ..Shape::of(team, bytes) }
    }

    pub fn exchange(team: Team<'a>, out: Option<&Blocks>, into: &Blocks) -> Shape<'a> {
        Shape { is_in_place: out.is_none(), ..Shape::rooted(team, None, into) }
    }

    /// Whether each rank's share of the data reaches one of the site's thresholds.
    #[inline(always)]
    pub fn share_reaches(self, threshold: fn(Thresholds) -> usize) -> bool {
        let engine = self.team.call.engine;
        self.bytes >= Thresholds::LEAST * self.ranks as usize && {
            let is_one_world = self.team.group.is_within_job(engine.size);
            let thresholds = if is_one_world { engine.thresholds } else { Thresholds::BETWEEN_WORLDS };
            self.bytes / self.ranks as usize >= threshold(thresholds)
        }
    }

    /// Whether a reduction is long enough for a ring.
    #[inline(always)]
    pub fn suits_ring(self) -> bool {
        (self.ranks > 2 || self.ranks == 2 && self.bytes > PAIR_BY_DOUBLING_UP_TO)
            && self.share_reaches(|thresholds| thresholds.reduction_by_ring)
    }

    /// Whether the call is short, and its few ranks oversubscribe one host. In a star each needs a processor only once.
    #[inline(always)]
    pub fn suits_star(self) -> bool {
        let Team { call, group, .. } = self.team;
        call.is_oversubscribed
            && (3..=64).contains(&self.ranks)
            && self.bytes <= 1024
            && group.peers().all(|peer| call.engine.neighbours.binary_search(&peer).is_ok())
    }
}
