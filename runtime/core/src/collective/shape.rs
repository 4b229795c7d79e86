//! What the choice of an algorithm may depend on.

use super::{Blocks, Team};
use crate::Span;
use crate::op::Reducer;

/// It fills the top bits of a key, which the length of a block in memory never reaches.
const MOST_IDLE: usize = (1 << 12) - 1;

/// The facts about a call that all its ranks know alike.
#[derive(Clone, Copy)]
pub struct Shape<'a> {
    pub team: Team<'a>,
    /// The length of a rank's data, or of a block. Blocks that are not even give their mean in an allgather, and zero in
    /// the operations where no rank knows them all.
    pub bytes: usize,
    /// Whether all blocks have one length.
    pub is_even: bool,
    /// Whether `bytes` is sure to be the length of every block, on every rank.
    pub has_one_length: bool,
    /// How many blocks of an allgather do not travel, as far as that counts.
    pub idle: u16,
    pub reduces: bool,
    pub is_commutative: bool,
    /// Whether the length of an operand is a power of two, so that any piece holds whole ones.
    pub has_round_operands: bool,
    /// Whether an alltoall is in place.
    pub is_in_place: bool,
    /// Whether anything but the ranks' places rules out shared memory. The program's own operations do, since they take
    /// whole datatypes.
    pub needs_messages: bool,
}

impl<'a> Shape<'a> {
    #[inline(always)]
    pub fn of(team: Team<'a>, bytes: usize) -> Shape<'a> {
        let needs_messages = !team.call.is_numbered();
        Shape {
            team,
            bytes,
            is_even: true,
            has_one_length: true,
            idle: 0,
            reduces: false,
            is_commutative: true,
            has_round_operands: true,
            is_in_place: false,
            needs_messages,
        }
    }

    #[inline(always)]
    pub fn reduction(team: Team<'a>, input: &Span, reducer: &Reducer) -> Shape<'a> {
        let shape = Shape {
            reduces: true,
            is_commutative: reducer.commutative,
            has_round_operands: reducer.unit.is_power_of_two(),
            ..Shape::of(team, input.len())
        };
        let is_plain = reducer.kernel().is_some() && reducer.commutative;
        if is_plain { shape } else { shape.by_messages() }
    }

    #[inline(always)]
    pub fn of_blocks(team: Team<'a>, blocks: &Blocks) -> Shape<'a> {
        if blocks.is_even() {
            return Shape::of(team, blocks.len_of(0));
        }
        let idle = (0..team.size).filter(|rank| !blocks.travels(*rank)).take(MOST_IDLE).count() as u16;
        Shape {
            is_even: false,
            has_one_length: false,
            idle,
            ..Shape::of(team, blocks.total() / team.size as usize)
        }
    }

    #[inline(always)]
    pub fn rooted(team: Team<'a>, mine: Option<&Span>, blocks: &Blocks) -> Shape<'a> {
        let bytes = if blocks.is_even() { mine.map_or(blocks.len_of(0), Span::len) } else { 0 };
        // A receiver may have room to spare, so the ranks' lengths may differ.
        Shape { is_even: blocks.is_even(), has_one_length: false, ..Shape::of(team, bytes) }
    }

    #[inline(always)]
    pub fn exchange(team: Team<'a>, out: Option<&Blocks>, into: &Blocks) -> Shape<'a> {
        Shape {
            is_in_place: out.is_none(),
            has_one_length: into.is_even(),
            // A receiver may have room to spare.
            ..Shape::rooted(team, None, out.unwrap_or(into))
        }
    }

    #[inline(always)]
    pub fn by_messages(self) -> Shape<'a> {
        Shape { needs_messages: true, ..self }
    }

    pub fn ranks(self) -> usize {
        self.team.size as usize
    }

    /// Returns a number other than zero, which only calls of one shape share within a group.
    #[inline(always)]
    pub fn key(self) -> u64 {
        let call = self.team.call;
        let facts = [
            self.is_even,
            self.is_commutative,
            self.has_round_operands,
            self.is_in_place,
            self.needs_messages,
            call.is_in_order(),
            call.is_oversubscribed,
            true,
        ];
        let key = facts.iter().fold(self.bytes as u64, |key, fact| key << 1 | u64::from(*fact));
        key ^ u64::from(self.idle) << (MOST_IDLE as u64).leading_zeros()
    }
}
