//! Memory from `MPI_Alloc_mem` that the host's other ranks can map, so that a receiver copies a message straight from
//! the sender's buffer with no system call.
//!
//! Each rank has an arena: a sparse range of the host's `memfd`, far behind the rings. A block is a mapping of part of
//! it, and a remote key names data by its offset in that file. An offset means the same memory in every process for as
//! long as the file lasts, so a receiver's views never go stale, whatever the sender frees.

mod arena;
mod heap;
mod mapping;
#[cfg(test)]
mod tests;
mod views;

use std::os::fd::OwnedFd;
use std::sync::Arc;

use weft_settings::SHM_MAPPED_FROM;

use crate::{Fault, Region};
use arena::Arena;
pub use heap::{allocate_mapped, free_mapped};
use views::Views;

/// One rank's part in this: the arena that it allocates from, and its views of the others'.
pub struct MappedMemory {
    arena: Arc<Arena>,
    views: Views,
    pub copies: u64,
}

impl MappedMemory {
    /// Takes the host's memory, for the rank at this position among the host's.
    pub fn new(memory: OwnedFd, position: usize) -> MappedMemory {
        MappedMemory { arena: Arc::new(Arena::new(memory, position)), views: Views::default(), copies: 0 }
    }

    /// Lets [`allocate_mapped`] use this rank's arena, until this is dropped.
    pub fn serve_allocations(&self) -> Result<(), Fault> {
        heap::open(self.arena.clone(), SHM_MAPPED_FROM.number()?.unwrap_or_default());
        Ok(())
    }

    /// Returns the offset of `memory` in the host's file, or zero if it is not within one block of this arena.
    pub fn offset_of(&self, memory: Region) -> u64 {
        heap::offset_of(&self.arena, memory.addresses()).unwrap_or(0)
    }

    /// Fills `into` from an offset that a neighbour has given, and returns whether it could.
    pub fn read(&mut self, offset: u64, into: Region) -> bool {
        let is_copied = offset != 0 && self.views.copy(&self.arena.memory, offset, into).is_some();
        self.copies += u64::from(is_copied);
        is_copied
    }
}

impl Drop for MappedMemory {
    fn drop(&mut self) {
        heap::close(&self.arena);
    }
}
