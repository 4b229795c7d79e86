//! The tree that follows the machine. Each unit has a speaker: the root if it is there, or else its first member.

use std::ops::Range;

use crate::seating::{Seating, Tier};

/// One member's place in the tree.
#[derive(Clone, Copy)]
pub struct Tree<'a> {
    ranks: &'a [u32],
    tiers: &'a [Tier],
    /// The positions of this member and of the root.
    own: u32,
    root: u32,
    /// In how many tiers, from the innermost, this member speaks for its unit.
    led: usize,
}

impl<'a> Tree<'a> {
    #[inline(always)]
    pub fn new(seating: &'a Seating, tiers: &'a [Tier], rank: u32, root: u32) -> Tree<'a> {
        let [own, root] = [rank, root].map(|rank| seating.members[rank as usize].position);
        let tree = Tree { ranks: &seating.ranks, tiers, own, root, led: 0 };
        Tree { led: tiers.iter().take_while(|tier| tree.speaker(&tier.unit()) == own).count(), ..tree }
    }

    #[inline(always)]
    fn speaker(self, unit: &Range<u32>) -> u32 {
        if unit.contains(&self.root) { self.root } else { unit.start }
    }

    #[inline(always)]
    pub fn parent(self) -> Option<u32> {
        Some(self.ranks[self.speaker(&self.tiers.get(self.led)?.unit()) as usize])
    }

    #[inline(always)]
    pub fn has_children(self) -> bool {
        self.tiers[..self.led].iter().any(|tier| tier.parts.len() > 1)
    }

    /// Returns the children's ranks, the nearest first.
    #[inline(always)]
    pub fn children(self) -> impl Iterator<Item = u32> + Clone + use<'a> {
        let parts = self.tiers[..self.led].iter().flat_map(|tier| &tier.parts);
        let others = parts.filter(move |part| !part.contains(&self.own));
        others.map(move |part| self.ranks[self.speaker(part) as usize])
    }
}
