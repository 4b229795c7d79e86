//! One rank's range of the host's file, and the blocks in it.

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustix::fs::{FallocateFlags, SeekFrom, fallocate, seek};
use rustix::io::Errno;
use rustix::param::page_size;
use rustix::process::{Resource, getrlimit};

use super::mapping::Mapping;
use crate::shm::handover;

/// The length of an arena. The first such range of the file is left to the rings, so no block has offset zero.
const ARENA_BYTES: u64 = 1 << 42;

pub struct Arena {
    pub memory: OwnedFd,
    start: u64,
    /// The longest block, once the first has been asked for.
    longest: OnceLock<u64>,
    /// The end of each block's range, by its start.
    taken: Mutex<BTreeMap<u64, u64>>,
}

/// Pages that the program has been given.
pub struct Block {
    pub mapping: Mapping,
    /// Its arena and its offset in the file. In a forked child it has neither.
    place: Option<(Arc<Arena>, u64)>,
}

impl Arena {
    pub fn new(memory: OwnedFd, position: usize) -> Arena {
        let start = (position as u64 + 1) * ARENA_BYTES;
        Arena { memory, start, longest: OnceLock::new(), taken: Mutex::default() }
    }

    fn taken(&self) -> MutexGuard<'_, BTreeMap<u64, u64>> {
        self.taken.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Makes the file cover the arena, and returns the longest block. That is zero if the arena must not be used.
    fn prepare(&self) -> u64 {
        // Views would use up addresses that the program counts on.
        let has_few_addresses = getrlimit(Resource::As).current.is_some();
        // Such a host promises that an allocation fails at once, but a file's page fails when it is touched.
        let is_strict =
            std::fs::read("/proc/sys/vm/overcommit_memory").is_ok_and(|mode| mode.starts_with(b"2"));
        if has_few_addresses || is_strict || handover::extend(&self.memory, self.start + ARENA_BYTES).is_err()
        {
            return 0;
        }
        // The kernel would grant more, and kill the process later.
        let host = rustix::system::sysinfo();
        (host.totalram * u64::from(host.mem_unit)).min(ARENA_BYTES)
    }

    /// Maps `len` bytes, which are whole pages, in the first gap that holds them.
    pub fn allocate(self: &Arc<Arena>, len: usize) -> Option<Block> {
        if len as u64 > *self.longest.get_or_init(|| self.prepare()) {
            return None;
        }
        // A hole after each block ends the search for the end of its data.
        let room = (len + page_size()) as u64;
        let mut taken = self.taken();
        let mut offset = self.start;
        for (&start, &end) in taken.iter() {
            if start - offset >= room {
                break;
            }
            offset = end;
        }
        // The last page is the one that extended the file.
        if offset + room >= self.start + ARENA_BYTES {
            return None;
        }
        let mapping = Mapping::shared(&self.memory, offset, len)?;
        taken.insert(offset, offset + room);
        Some(Block { mapping, place: Some((self.clone(), offset)) })
    }
}

impl Block {
    /// Returns the block's offset, if it is in this arena.
    pub fn offset_in(&self, arena: &Arc<Arena>) -> Option<u64> {
        self.place.as_ref().filter(|(own, _)| Arc::ptr_eq(own, arena)).map(|(_, offset)| *offset)
    }

    /// Copies the block to private memory. Pages that were never touched take no room in either.
    pub fn snapshot(&self) -> Option<Mapping> {
        let (arena, start) = self.place.as_ref()?;
        let copy = Mapping::private(self.mapping.len)?;
        let end = start + copy.len as u64;
        let mut next = *start;
        loop {
            next = match seek(&arena.memory, SeekFrom::Data(next)) {
                Ok(data) if data < end => data,
                Ok(_) | Err(Errno::NXIO) => return Some(copy),
                Err(_) => return None,
            };
            let hole = seek(&arena.memory, SeekFrom::Hole(next)).ok()?.min(end);
            while next < hole {
                let part = copy.region().after((next - start) as usize).first((hole - next) as usize);
                // SAFETY: nothing else knows of the copy yet.
                let read = rustix::io::pread(&arena.memory, unsafe { part.bytes_mut() }, next);
                next += read.ok().filter(|read| *read > 0)? as u64;
            }
        }
    }

    /// Unmaps a forked child's block, and leaves its pages to the parent.
    pub fn abandon(mut self) {
        drop(self.place.take());
    }

    /// Parts a forked child's block from its parent's, and returns whether the child still has the memory.
    pub fn make_private(&mut self, snapshot: Option<Mapping>) -> bool {
        let Some((arena, offset)) = self.place.take() else { return true };
        let replaced = snapshot.and_then(|snapshot| self.mapping.replace_with(snapshot));
        replaced.or_else(|| self.mapping.copy_on_write(&arena.memory, offset)).is_some()
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some((arena, offset)) = &self.place else { return };
        // The hole takes the pages from every process that maps them. If it fails, they serve the next block here.
        let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
        let _ = fallocate(&arena.memory, hole, *offset, self.mapping.len as u64);
        arena.taken().remove(offset);
    }
}
