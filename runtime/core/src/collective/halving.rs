//! Recursive halving, which several reductions begin with. In each step a rank gives a partner half of the bytes that it
//! still answers for, and reduces the other half. Ranks beyond a power of two first hand their operand to a neighbour.

use std::ops::Range;

use super::Team;
use crate::Span;
use crate::op::{Reducer, Side};

/// The ranks that take part, which are a power of two, and the share of the data that each ends with.
pub struct Halving<'a, Cut> {
    team: Team<'a>,
    pub count: u32,
    /// Gives the byte at which a participant's share begins.
    cut: Cut,
}

/// Returns the first rank that a participant stands for.
pub fn first_rank_of(team: Team, participant: u32) -> u32 {
    participant + participant.min(team.size - (1 << team.size.ilog2()))
}

/// Cuts `len` bytes into equal shares, at multiples of `unit`.
pub fn evenly(team: Team, len: usize, unit: usize) -> impl Fn(u32) -> usize + use<> {
    let count = 1 << team.size.ilog2();
    move |participant| {
        (len / unit / count * participant as usize + (len / unit % count).min(participant as usize)) * unit
    }
}

impl<'a, Cut: Fn(u32) -> usize> Halving<'a, Cut> {
    pub fn new(team: Team<'a>, cut: Cut) -> Self {
        Halving { team, count: 1 << team.size.ilog2(), cut }
    }

    pub fn rank_of(&self, participant: u32) -> u32 {
        first_rank_of(self.team, participant + 1) - 1
    }

    /// Returns this rank's number among the participants, unless the next rank stands for it.
    pub fn own(&self) -> Option<u32> {
        let (rank, pairs) = (self.team.rank, self.team.size - self.count);
        if rank < 2 * pairs { (rank % 2 == 1).then_some(rank / 2) } else { Some(rank - pairs) }
    }

    pub fn stands_for_two(&self) -> bool {
        self.own().is_some_and(|own| own < self.team.size - self.count)
    }

    /// Returns the bytes of the `width` participants, a power of two, among which `participant` is.
    pub fn bytes(&self, participant: u32, width: u32) -> Range<usize> {
        let first = participant & !(width - 1);
        (self.cut)(first)..(self.cut)(first + width)
    }

    /// Returns 1, 2, 4 and so on, below the number of participants.
    pub fn widths(&self) -> impl DoubleEndedIterator<Item = u32> + use<Cut> {
        (0..self.count.ilog2()).map(|bit| 1 << bit)
    }

    /// Returns this rank's share of the result, if it is a participant. The operation must commute.
    pub async fn reduce(&self, input: &Span, reducer: &Reducer) -> Option<Span> {
        let team = self.team;
        let Some(own) = self.own() else {
            team.send(team.rank + 1, input).await;
            return None;
        };
        let combine = async |partner, own: Span| {
            let sum = team.scratch_beside(&own, own.len());
            match reducer.fold(&own, Side::Left, &sum) {
                Some(fold) => team.receive_folding(partner, fold).await,
                None => {
                    team.receive(partner, sum.clone()).await;
                    reducer.apply(&own, &sum);
                }
            }
            sum
        };
        let mut partial =
            if self.stands_for_two() { combine(team.rank - 1, input.clone()).await } else { input.clone() };
        for width in self.widths().rev() {
            let start = self.bytes(own, 2 * width).start;
            let [kept, given] = [own, own ^ width].map(|half| self.bytes(half, width));
            let [kept, given] =
                [kept, given].map(|bytes| partial.slice(bytes.start - start..bytes.end - start));
            let sending = team.send(self.rank_of(own ^ width), &given);
            partial = combine(self.rank_of(own ^ width), kept).await;
            sending.await;
        }
        Some(partial)
    }
}
