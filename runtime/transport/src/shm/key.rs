//! The names of posts, from which their writers and readers work out a slot and a stamp.

/// How many slots a board has. A word has a bit for each.
pub const SLOTS: usize = u64::BITS as usize;

/// The name of one post, which its writer never uses again.
#[derive(Clone, Copy)]
pub struct Key {
    pub(super) origin: Origin,
    pub(super) stamp: u64,
    /// Its slot, before that wraps.
    slot: usize,
    parts: u8,
    /// Whether every rank ends the context's calls in order, so that a writer may wait for earlier calls too.
    pub is_in_order: bool,
}

#[derive(Clone, Copy, Default)]
pub struct Origin {
    pub context: u64,
    pub call: u64,
    pub round: u64,
}

impl Key {
    /// Names the first post of a round of the call that has this number in its context. A writer may wait for the readers
    /// of its earlier rounds, so they must need nothing more from it.
    ///
    /// A round has at most `parts` posts. That is a power of two, so that the same part of each round falls on slots that
    /// its readers have in their caches.
    #[inline(always)]
    pub fn new(context: u64, call: u64, round: u64, parts: u8, is_in_order: bool) -> Key {
        // Contexts are random names, so two keys share a stamp no more often than two communicators share a name.
        let mixed = (context ^ context >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15).wrapping_add(call);
        let mixed = (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
        let turn = call.wrapping_mul(5).wrapping_add(round).wrapping_add(context >> 4) as usize;
        // It is odd, as no slot's word is at first.
        let stamp = mixed.wrapping_add(round << 9) | 1;
        Key {
            origin: Origin { context, call, round },
            stamp,
            slot: turn.wrapping_mul(parts.into()),
            parts,
            is_in_order,
        }
    }

    #[inline(always)]
    pub fn part(self, part: u8) -> Key {
        Key {
            stamp: self.stamp.wrapping_add(u64::from(part) << 1),
            slot: self.slot.wrapping_add(part.into()),
            ..self
        }
    }

    /// Makes the posts of a plan invisible to ranks that have another, and so might read posts that do not name them.
    #[inline(always)]
    pub fn of_plan(self, plan: usize) -> Key {
        Key { stamp: self.stamp.wrapping_add((plan as u64).wrapping_mul(0x94d0_49bb_1331_11eb) << 1), ..self }
    }

    /// Returns a number other than zero that names this post.
    #[inline(always)]
    pub fn name(self) -> u64 {
        self.stamp
    }

    #[inline(always)]
    pub fn round(self) -> u64 {
        self.origin.round
    }

    #[inline(always)]
    pub fn next_round(&mut self) {
        self.origin.round += 1;
        self.stamp = self.stamp.wrapping_add(1 << 9);
        self.slot = self.slot.wrapping_add(self.parts.into());
    }

    #[inline(always)]
    pub(super) fn slot(self) -> usize {
        self.slot % SLOTS
    }

    pub(super) fn may_wait_for(self, other: Origin) -> bool {
        let Origin { context, call, round } = self.origin;
        context == other.context
            && if call == other.call { other.round < round } else { self.is_in_order && other.call < call }
    }
}
