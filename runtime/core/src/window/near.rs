//! The short path, for contiguous data and a target whose memory is mapped here. Each call does nothing unless
//! it returns `Some`, and none makes progress or runs a callback.

use std::sync::atomic::Ordering::{AcqRel, SeqCst};
use std::sync::atomic::fence;

use super::area::Reach;
use super::{Flavor, Window};
use crate::Span;

impl Window {
    /// Returns the target's memory, and where `len` bytes at the displacement lie in it.
    #[inline(always)]
    fn near(&self, rank: u32, displacement: isize, len: usize) -> Option<(&Span, usize)> {
        let member = self
            .data
            .members
            .find(rank)
            .filter(|member| self.epochs.is_open_to(member) || self.epochs.begins_after_fence())?;
        let Reach::Mapped(memory) = &member.reach else { return None };
        let offset = usize::try_from(displacement.checked_mul(member.unit)?).ok()?;
        (offset.checked_add(len)? <= member.size).then_some((memory, offset))
    }

    #[inline(always)]
    pub fn put_near(&self, rank: u32, displacement: isize, origin: &Span) -> Option<()> {
        let (memory, offset) = self.near(rank, displacement, origin.len())?;
        self.has_stored.set(true);
        memory.copy_block(offset, origin, 0, origin.len())
    }

    #[inline(always)]
    pub fn get_near(&self, rank: u32, displacement: isize, origin: &Span) -> Option<()> {
        let (memory, offset) = self.near(rank, displacement, origin.len())?;
        origin.copy_block(0, memory, offset, origin.len())
    }

    /// Fetches and adds. Both buffers are one integer.
    #[inline(always)]
    pub fn add_near(&self, rank: u32, displacement: isize, amount: &Span, result: &Span) -> Option<()> {
        let (memory, offset) = self.near(rank, displacement, amount.len())?;
        let mut bytes = [0; 8];
        amount.read(0, bytes.get_mut(..amount.len())?);
        let old = self.data.add_by_processor(
            rank,
            memory.atomic(offset, amount.len())?,
            u64::from_le_bytes(bytes),
        )?;
        result.write(0, &old.to_le_bytes()[..amount.len()]);
        Some(())
    }

    #[inline(always)]
    pub fn flush_near(&self, rank: u32) -> Option<()> {
        let member = self.data.members.find(rank)?;
        let is_settled =
            member.batches.is_idle() && !self.data.refused.get() && self.counters.borrow().is_none();
        if !(is_settled
            && self.epochs.is_locked(|| member.grant.get())
            && self.comm().engine.may_skip_progress())
        {
            return None;
        }
        // Only stores can linger. On a shared window, a flush also completes the program's own.
        let has_stored = self.has_stored.take() || self.flavor == Flavor::Shared;
        if has_stored {
            fence(SeqCst)
        } else {
            fence(AcqRel)
        }
        Some(())
    }
}
