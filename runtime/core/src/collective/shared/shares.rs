//! A reduction in which every rank works, and each line leaves each cache and socket once.
//!
//! At each tier, a unit's members cut the data into shares. Each reduces its share from the posts of the members who hold
//! those bytes in the unit's parts, and posts the result. The results of the top tier come down the same way.

use std::ops::Range;

use weft_blocking::also_blocking;

use super::{Board, Operand, Room, Sum, copy_out};
use crate::Span;
use crate::op::{Kernel, Reducer};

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

    /// Reduces one round, whose operand here is these `pieces` of `input`, end to end. This rank's share of the result is
    /// left in `result`.
    #[also_blocking]
    pub async fn up(
        &self,
        board: &Board<'_>,
        input: &Span,
        pieces: &[Range<usize>],
        reducer: &Reducer,
        result: &Span,
    ) {
        let (kernel, total) = (reducer.kernel().expect("its row needs a kernel"), input.len());
        let (team, first) = (board.team, &self.steps[0]);
        // This rank's own share need not be copied, unless the result takes its place.
        let may_keep = input.is_contiguous() && !result.overlaps(input) && !first.after.is_empty();
        let places = || {
            pieces
                .iter()
                .scan(0, |end, piece| Some(std::mem::replace(end, *end + piece.len())..*end))
                .zip(pieces)
        };
        let home = places().find(|(place, _)| may_keep && overlap(&first.after, place) == first.after);
        let kept = home
            .as_ref()
            .map(|(place, piece)| Operand::Span(input, piece.start + first.after.start - place.start));
        let is_given = kept.is_some() && others(&first.takers, team.rank).next().is_some();
        let mut draft = board.room(0, self.len, is_given).await;
        for (place, piece) in places() {
            let is_home = home.as_ref().is_some_and(|(home, _)| *home == place);
            let gap = if is_home { first.after.clone() } else { place.end..place.end };
            input.read(piece.start, draft.get_mut(place.start..gap.start));
            input.read(piece.start + gap.end - place.start, draft.get_mut(gap.end..place.end));
        }
        let posted = board.post(draft, team.call.label(total), others(&first.takers, team.rank));
        let mut own = Some(kept.unwrap_or(Operand::Post(posted, first.after.start)));
        let mut partial = Span::EMPTY;
        for (step, part) in self.steps.iter().zip(0..) {
            if part > 0 {
                board.post_copy(part, &partial, total, others(&step.takers, team.rank)).await;
            }
            let is_result = usize::from(part) + 1 == self.steps.len() && result.is_contiguous();
            let next = if is_result { result.clone() } else { team.scratch(step.after.len()) };
            let own = own
                .take()
                .unwrap_or(Operand::Span(&partial, step.after.start.saturating_sub(step.before.start)));
            step.reduce(board, part, Some(own), &mut (&next, 0), kernel, total).await;
            partial = next;
        }
        result.copy_from(&partial);
    }

    /// Gives every rank all of the result. `output` has this round's bytes from `start` on, and this rank's share is there.
    #[also_blocking]
    pub async fn down(&self, board: &Board<'_>, output: &Span, start: usize) {
        let (rank, total) = (board.team.rank, output.len());
        for (step, part) in self.steps.iter().rev().zip(self.steps.len() as u8..) {
            let own = output.slice(start + step.after.start..start + step.after.end);
            board.post_copy(part, &own, total, others(&step.sources, rank)).await;
            // Each begins after its own share, so that they do not all ask one rank at once.
            let (earlier, later) =
                step.takers.split_at(step.takers.iter().position(|(it, _)| *it == rank).unwrap_or(0));
            for (holder, share) in later.iter().chain(earlier).filter(|(holder, _)| *holder != rank) {
                if let Some(post) = board.read_operand(*holder, part, total, share.len()).await {
                    let bytes = overlap(share, &step.before);
                    copy_out(&post, within(share, &bytes), output, start + bytes.start..total);
                }
            }
        }
    }
}

impl Step {
    /// Reduces this rank's share into `room`. `own` begins where its own operand enters that share.
    #[also_blocking]
    async fn reduce<'a>(
        &self,
        board: &'a Board<'_>,
        part: u8,
        mut own: Option<Operand<'a>>,
        room: &mut impl Room,
        kernel: Kernel,
        total: usize,
    ) {
        board.expect(others(&self.sources, board.team.rank), part);
        let (mut sum, mut covered) = (Sum::new(kernel, self.after.len()), 0);
        for (source, share) in &self.sources {
            let bytes = overlap(share, &self.after);
            let operand = match *source == board.team.rank {
                true => own.take(),
                false => {
                    let post = board.read_operand(*source, part, total, share.len()).await;
                    post.map(|post| Operand::Post(post, bytes.start - share.start))
                }
            };
            let is_first = covered < self.after.len();
            covered += bytes.len();
            let Some(operand) = operand else { continue };
            if bytes == self.after {
                sum.add(room, operand);
                continue;
            }
            sum.settle(room);
            operand.lend(bytes.len(), |operand| {
                room.lend(within(&self.after, &bytes), |room| match is_first {
                    true => room.copy_from_slice(operand),
                    false => kernel(operand, None, room),
                });
            });
        }
        sum.settle(room);
    }
}
