//! Parts of the blocks of one host's ranks, laid end to end so that they travel together.

use std::ops::Range;

use crate::Span;
use crate::collective::{Blocks, Team};
use crate::levels::Ranks;

/// Which bytes of the blocks a parcel has.
#[derive(Clone, Copy)]
pub enum Cut {
    /// Those bytes of all the blocks, joined.
    Joined,
    /// Those bytes of each block, as far as it reaches.
    Each,
    /// The same, but a short block leaves a gap, so that ranks that do not know its length can find the others.
    Padded,
}

pub struct Parcel<'a> {
    pub blocks: &'a Blocks,
    pub ranks: &'a Ranks,
    pub cut: Cut,
    pub bytes: Range<usize>,
}

impl Parcel<'_> {
    /// Returns each rank, the bytes of its block, and where they begin in the parcel.
    pub fn parts(&self) -> impl Iterator<Item = (u32, Range<usize>, usize)> {
        let (mut passed, mut filled) = (0, 0);
        self.ranks.iter().map(move |rank| {
            let (len, position) = (self.blocks.len_of(rank), filled);
            let [start, end] =
                [self.bytes.start, self.bytes.end].map(|it| it.saturating_sub(passed).min(len));
            passed += if let Cut::Joined = self.cut { len } else { 0 };
            filled += if let Cut::Padded = self.cut { self.bytes.len() } else { end - start };
            (rank, start..end, position)
        })
    }

    pub fn len(&self) -> usize {
        match (self.cut, self.whole()) {
            (_, Some(whole)) => whole.len(),
            (Cut::Padded, _) => self.ranks.count() as usize * self.bytes.len(),
            _ => self.parts().map(|(_, bytes, _)| bytes.len()).sum(),
        }
    }

    /// Returns it as a part of the blocks' own buffer, if it lies so there.
    pub fn whole(&self) -> Option<Span> {
        let (Blocks::Even(span, len), Some(ranks)) = (self.blocks, self.ranks.range()) else { return None };
        let all = span.slice(ranks.start as usize * len..ranks.end as usize * len);
        match self.cut {
            Cut::Joined => Some(all.slice(self.bytes.start.min(all.len())..self.bytes.end.min(all.len()))),
            Cut::Each | Cut::Padded => (self.bytes == (0..*len)).then_some(all),
        }
    }

    pub fn pack(&self, team: Team, into: &Span) {
        for (rank, bytes, position) in self.parts() {
            let (span, block) = self.blocks.find(rank);
            team.copy_bytes((span, block.start + bytes.start), (into, position), bytes.len());
        }
    }

    pub fn unpack(&self, team: Team, from: &Span) {
        for (rank, bytes, position) in self.parts() {
            let (span, block) = self.blocks.find(rank);
            team.copy_bytes((from, position), (span, block.start + bytes.start), bytes.len());
        }
    }
}

/// Several parcels, as the blocks of a collective. Those that do not lie whole in their buffer get scratch memory.
pub struct Parcels<'a> {
    team: Team<'a>,
    pub blocks: Blocks,
    /// The parcels in scratch memory, each with its block's number.
    copied: Vec<(Parcel<'a>, u32)>,
}

impl<'a> Parcels<'a> {
    /// `None` makes an empty block.
    pub fn new(team: Team<'a>, parcels: impl Iterator<Item = Option<Parcel<'a>>>) -> Parcels<'a> {
        let (mut spans, mut copied) = (Vec::new(), Vec::new());
        for (parcel, number) in parcels.zip(0..) {
            let whole = parcel.as_ref().and_then(Parcel::whole);
            copied.extend(parcel.filter(|_| whole.is_none()).map(|parcel| (parcel, number)));
            spans.push(whole.unwrap_or(Span::EMPTY));
        }
        let lengths = Vec::from_iter(copied.iter().map(|(parcel, _)| parcel.len()));
        let rooms = Blocks::cut(&team.scratch(lengths.iter().sum()), lengths);
        for ((_, number), nth) in copied.iter().zip(0..) {
            spans[*number as usize] = rooms.get(nth);
        }
        Parcels { team, blocks: Blocks::Listed(spans), copied }
    }

    pub fn packed(self) -> Blocks {
        for (parcel, number) in &self.copied {
            parcel.pack(self.team, &self.blocks.get(*number));
        }
        self.blocks
    }

    pub fn unpack(self) {
        for (parcel, number) in &self.copied {
            parcel.unpack(self.team, &self.blocks.get(*number));
        }
    }
}
