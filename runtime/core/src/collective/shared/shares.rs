//! A reduction in which every rank works, and each line leaves each cache and socket once.
//!
//! At each tier, a unit's members cut the data into shares. Each reduces its share from the posts of the members who hold
//! those bytes in the unit's parts, and posts the result. The results of the top tier come down the same way.

use std::ops::Range;

use weft_blocking::also_blocking;

use super::{Board, Data, Room, Sum};
use crate::Span;
use crate::op::Reducer;

/// The fewest bytes that are worth a holder of their own.
pub const LEAST_SHARE: usize = 1 << 10;
/// About the unit in which shares are cut, so that they begin lines.
const GRAIN: usize = 256;

/// A rank, and the bytes that it holds.
type Share = (u32, Range<usize>);

/// This rank's part at one tier.
struct Step {
    /// Its shares in its part of the unit, and in the whole unit. Either may be empty.
    before: Range<usize>,
    after: Range<usize>,
    /// The shares in each part that overlap `after`, one part after another.
    sources: Vec<Share>,
    /// The shares in the unit that overlap `before`.
    takers: Vec<Share>,
}

/// The plan for rounds of one length.
pub struct Sweep {
    pub len: usize,
    steps: Vec<Step>,
    /// The shares of the top tier.
    pub results: Vec<Share>,
}

fn overlap(one: &Range<usize>, other: &Range<usize>) -> Range<usize> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Counts `bytes` from the start of `share`.
fn within(share: &Range<usize>, bytes: &Range<usize>) -> Range<usize> {
    bytes.start - share.start..bytes.end - share.start
}

fn others(shares: &[Share], rank: u32) -> impl Iterator<Item = u32> + Clone {
    shares.iter().map(|(holder, _)| *holder).filter(move |holder| *holder != rank)
}

impl Sweep {
    /// Plans for `len` bytes. `results` are the top tier's shares, if the caller cares who holds them.
    pub fn new(board: &Board, len: usize, reducer: &Reducer, mut results: Option<Vec<Share>>) -> Sweep {
        let grain = reducer.unit * (GRAIN / reducer.unit).max(1);
        let grains = len.div_ceil(grain);
        let shares = |unit: Range<u32>| {
            let count = (len / LEAST_SHARE).clamp(1, unit.len());
            let cut = move |nth: usize| if nth == count { len } else { nth * grains / count * grain };
            (0..count).map(move |nth| {
                (board.seating.ranks[unit.start as usize + nth * unit.len() / count], cut(nth)..cut(nth + 1))
            })
        };
        let overlaps = |bytes: &Range<usize>, (_, share): &Share| !overlap(bytes, share).is_empty();
        let mut sweep = Sweep { len, steps: Vec::with_capacity(board.tiers.len()), results: Vec::new() };
        let mut before = 0..len;
        for (tier, above) in board.tiers.iter().zip((0..board.tiers.len()).rev()) {
            sweep.results = results.take_if(|_| above == 0).unwrap_or_else(|| shares(tier.unit()).collect());
            let own = sweep.results.iter().find(|(holder, _)| *holder == board.team.rank);
            let after = own.map_or(0..0, |(_, share)| share.clone());
            let sources =
                tier.parts.iter().cloned().flat_map(shares).filter(|it| overlaps(&after, it)).collect();
            let takers = sweep.results.iter().filter(|it| overlaps(&before, it)).cloned().collect();
            sweep.steps.push(Step {
                before: std::mem::replace(&mut before, after.clone()),
                after,
                sources,
                takers,
            });
        }
        sweep
    }

    /// Returns this rank's share of the result.
    pub fn own(&self) -> Range<usize> {
        self.steps[self.steps.len() - 1].after.clone()
    }

    /// Reduces one round, whose operand here is `pieces` end to end. This rank's share of the result is left in `result`,
    /// or else in the draft of the part after the last tier's.
    #[also_blocking]
    pub async fn up<'a>(
        &self,
        board: &Board<'a>,
        pieces: &[Span],
        total: usize,
        reducer: &Reducer,
        mut result: Option<Span>,
    ) -> Option<Room<'a>> {
        let rank = board.team.rank;
        let kernel = reducer.kernel().expect("its row needs a kernel");
        let mut room = Some(board.draft(0, self.len).await);
        // This rank's own share need not be copied, unless the result takes its place.
        let mut kept = None;
        let (own, mut start) = (&self.steps[0].after, 0);
        for piece in pieces {
            let place = start..start + piece.len();
            start = place.end;
            let mut gap = place.end..place.end;
            if !own.is_empty() && overlap(own, &place) == *own && piece.is_contiguous() {
                let operand = piece.slice(within(&place, own));
                if result
                    .as_ref()
                    .is_none_or(|result| result.len() != own.len() || result.is_apart_from(&operand))
                {
                    (kept, gap) = (Some(Data::Private(operand)), own.clone());
                }
            }
            let room = room.as_mut()?;
            room.copy_in(place.start..gap.start, piece, 0);
            room.copy_in(gap.end..place.end, piece, gap.end - place.start);
        }
        for (step, part) in self.steps.iter().zip(0..) {
            let label = board.team.call.label(total);
            let posted = room.take().map(|room| board.post(room, label, others(&step.takers, rank)));
            let (mut own, own_start) = match kept.take() {
                Some(kept) => (Some(kept), step.after.start),
                None => (posted, step.before.start),
            };
            if step.after.is_empty() {
                continue;
            }
            let is_top = usize::from(part) + 1 == self.steps.len();
            let room = room.insert(match result.take_if(|_| is_top) {
                Some(result) => Room::Private(result),
                None => board.draft(part + 1, step.after.len()).await,
            });
            others(&step.sources, rank).for_each(|source| board.expect(source, part));
            let (mut sum, mut covered) = (Sum::new(kernel, step.after.len()), 0);
            for (source, share) in &step.sources {
                let bytes = overlap(share, &step.after);
                let (data, start) = match *source == rank {
                    true => (own.take(), own_start),
                    false => (board.read_operand(*source, part, total, share.len()).await, share.start),
                };
                let is_first = covered < step.after.len();
                covered += bytes.len();
                let Some(data) = data else { continue };
                if bytes == step.after {
                    sum.add(room, data, bytes.start - start);
                    continue;
                }
                sum.settle(room);
                sum = sum.onto_room();
                data.lend(bytes.start - start..bytes.end - start, |operand| {
                    room.lend(within(&step.after, &bytes), |room| match is_first {
                        true => room.copy_from_slice(operand),
                        false => kernel(operand, None, room),
                    });
                });
            }
            sum.settle(room);
        }
        room
    }

    /// Gives every rank all of the result, from the drafts that [`Sweep::up`] has left.
    #[also_blocking]
    pub async fn down<'a>(&self, board: &Board<'a>, mut room: Option<Room<'a>>, output: &Span, total: usize) {
        let rank = board.team.rank;
        for (above, step) in self.steps.iter().rev().enumerate() {
            let part = (self.steps.len() + above) as u8;
            let label = board.team.call.label(total);
            let mut own = room.take().map(|room| board.post(room, label, others(&step.sources, rank)));
            if above + 1 < self.steps.len() && !step.before.is_empty() {
                room = Some(board.draft(part + 1, step.before.len()).await);
            }
            // Each begins with its own share, which is there, and so they do not all ask one rank at once.
            let (earlier, later) =
                step.takers.split_at(step.takers.iter().position(|(it, _)| *it == rank).unwrap_or(0));
            for (holder, share) in later.iter().chain(earlier) {
                let data = match *holder == rank {
                    true => own.take(),
                    false => board.read_operand(*holder, part, total, share.len()).await,
                };
                let (Some(data), bytes) = (data, overlap(share, &step.before)) else { continue };
                match &mut room {
                    Some(room) => data.lend(within(share, &bytes), |result| {
                        room.lend(within(&step.before, &bytes), |room| room.copy_from_slice(result));
                    }),
                    None => data.copy_out(within(share, &bytes), output, bytes.start),
                }
            }
        }
    }
}
