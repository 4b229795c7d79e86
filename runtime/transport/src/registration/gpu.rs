//! Registrations of a GPU's memory.
//!
//! Nothing tells of its being freed, so one is found by its allocation's number as well as its pages. A registration
//! also keeps freed memory from the GPU, so only a few bytes' worth are kept, and only while they are in use.

use std::ops::Range;
use std::time::{Duration, Instant};

use super::mappings::{covers, overlaps};
use super::{Cache, Entry, Lease, MOST_KEPT, Registrar, pages_of};
use crate::GpuRegion;

/// How many refusals, with no success, show that an adapter cannot reach the GPU.
const MOST_REFUSALS: u32 = 8;

#[derive(Default)]
pub struct GpuEntries {
    /// The kept registrations, the least recently used first. Each is one user of its entry.
    kept: Vec<Kept>,
    pub limit: usize,
    pub idle_limit: Duration,
    pub registrations: u64,
    refusals: u32,
}

struct Kept {
    allocation: u64,
    pages: Range<usize>,
    lease: Lease,
    last_use: Instant,
}

impl<R: Registrar> Cache<R> {
    /// Registers a GPU's memory, as [`Cache::acquire`] does the host's. Most adapters cannot do it, so a refusal is
    /// not reported.
    pub fn acquire_gpu(&mut self, memory: GpuRegion) -> Option<(Lease, &R::Handle)> {
        let allocation = memory.allocation.id();
        let pages = pages_of(&memory.region.addresses());
        let known =
            self.gpu.kept.iter().position(|it| it.allocation == allocation && covers(&it.pages, &pages));
        let kept = match known {
            Some(place) => {
                self.hits += 1;
                Kept { last_use: Instant::now(), ..self.gpu.kept.remove(place) }
            }
            None => {
                Kept { allocation, lease: self.add_gpu(memory, &pages)?, pages, last_use: Instant::now() }
            }
        };
        let (Lease(id), _) = self.lend(kept.lease.0)?;
        self.gpu.kept.push(kept);
        while self.gpu.kept.len() > MOST_KEPT
            || self.gpu.kept.iter().map(|it| it.pages.len()).sum::<usize>() > self.gpu.limit
        {
            let oldest = self.gpu.kept.remove(0);
            self.release(oldest.lease);
        }
        Some((Lease(id), &self.entries[id as usize].as_ref()?.handle))
    }

    #[inline]
    pub(super) fn release_idle_gpu(&mut self) {
        while self.gpu.kept.first().is_some_and(|oldest| oldest.last_use.elapsed() >= self.gpu.idle_limit) {
            let oldest = self.gpu.kept.remove(0);
            self.release(oldest.lease);
        }
    }

    fn add_gpu(&mut self, memory: GpuRegion, pages: &Range<usize>) -> Option<Lease> {
        if self.gpu.registrations == 0 && self.gpu.refusals >= MOST_REFUSALS {
            return None;
        }
        let is_stale = |it: &mut Kept| it.allocation != memory.allocation.id() && overlaps(&it.pages, pages);
        for stale in Vec::from_iter(self.gpu.kept.extract_if(.., is_stale)) {
            self.release(stale.lease);
        }
        let Some(handle) = self.registrar.register_gpu(pages.clone(), memory.allocation) else {
            self.gpu.refusals = self.gpu.refusals.saturating_add(1);
            return None;
        };
        self.gpu.registrations += 1;
        // It locks none of the host's pages.
        Some(Lease(self.insert(Entry { handle, pages: 0..0, users: 1, last_use: 0, kept: false })))
    }
}
