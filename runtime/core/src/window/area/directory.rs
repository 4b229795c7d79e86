//! The memory attached to a dynamic window.
//!
//! Each rank keeps a log of what it attaches and detaches, which origins read without its help. Its header describes the
//! log, with a generation that is odd during a change. An origin checks the generation for each operation, and when that
//! has moved on reads the entries that are new. A full log is rewritten with only what is still attached, which begins a
//! new era, and origins then read all of it. An outgrown log stays until the window is freed, since someone may be
//! reading it.

use std::cell::RefMut;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

use weft_transport::RemoteKey;

use super::gpu::ON_GPU;
use super::transfer::Direction;
use super::{Area, share, unshare};
use crate::window::host::DIRECTORY;
use crate::window::place::{Block, Chunk, Chunks};
use crate::{Result, Span, ensure, error};

const WORD: usize = size_of::<u64>();
/// An entry has an address, a length and a key. A length of zero means that the memory was detached.
const ENTRY_WORDS: usize = 5;
const ENTRY: usize = ENTRY_WORDS * WORD;
const FIRST_CAPACITY: usize = 64;

/// The generation, the era, and an entry for the log's used part.
type Description = [u64; 2 + ENTRY_WORDS];

/// What this rank has attached.
pub struct Directory {
    uses_device: bool,
    chunks: Chunks<RemoteKey>,
    /// How many attachments that have no bytes are at each address.
    empty: BTreeMap<usize, usize>,
    /// The logs with their keys. The last is in use.
    logs: Vec<(Span, RemoteKey)>,
    /// The bytes of that log which hold entries of this era.
    used: usize,
    era: u64,
}

/// A member's chunks as an origin knows them.
#[derive(Clone, Default)]
pub struct Listing {
    generation: u64,
    era: u64,
    /// The bytes of the log that have been read.
    read: usize,
    pub chunks: Chunks<RemoteKey>,
}

fn entry(&Chunk { start, len, handle: [a, b, c] }: &Chunk<RemoteKey>) -> [u64; ENTRY_WORDS] {
    [start as u64, len as u64, a, b, c]
}

fn chunk([start, len, a, b, c]: [u64; ENTRY_WORDS]) -> Chunk<RemoteKey> {
    Chunk { start: start as usize, len: len as usize, handle: [a, b, c] }
}

fn load<const N: usize>(memory: &Span, offset: usize) -> [u64; N] {
    std::array::from_fn(|word| memory.word(offset + word * WORD).load(Acquire))
}

fn store<const N: usize>(memory: &Span, offset: usize, words: [u64; N]) {
    memory.write(offset, words.map(u64::to_ne_bytes).as_flattened());
}

impl Directory {
    pub fn new(uses_device: bool) -> Directory {
        let (chunks, empty, logs) = Default::default();
        Directory { uses_device, chunks, empty, logs, used: 0, era: 0 }
    }

    /// Returns the keys of all the memory that is open to the device.
    pub fn keys(&self) -> Vec<RemoteKey> {
        let keys = self.chunks.iter().map(|chunk| chunk.handle).chain(self.logs.iter().map(|log| log.1));
        keys.filter(|key| self.uses_device && *key != ON_GPU).collect()
    }

    /// Adds a change that has been made to the chunks. With `None`, or if the log is full, it rewrites the log.
    fn publish(&mut self, header: &Span, change: Option<Chunk<RemoteKey>>) {
        let Some((log, key)) = self.logs.last() else { return };
        header.word(DIRECTORY).fetch_add(1, SeqCst);
        let change = change.filter(|_| self.used < log.len());
        if change.is_none() {
            self.used = 0;
            self.era += 1;
        }
        let mut append = |chunk: &Chunk<RemoteKey>| {
            store(log, self.used, entry(chunk));
            self.used += ENTRY;
        };
        match &change {
            Some(change) => append(change),
            None => self.chunks.iter().for_each(append),
        }
        let used = Chunk { start: log.address().unwrap_or_default(), len: self.used, handle: *key };
        store(header, DIRECTORY + WORD, [self.era]);
        store(header, DIRECTORY + 2 * WORD, entry(&used));
        header.word(DIRECTORY).fetch_add(1, SeqCst);
    }
}

impl Listing {
    /// Applies the entries that follow those which have been read.
    fn replay(&mut self, entries: &Span) {
        for offset in (0..entries.len()).step_by(ENTRY) {
            match chunk(load(entries, offset)) {
                Chunk { start, len: 0, .. } => drop(self.chunks.remove(start)),
                attached => self.chunks.insert(attached),
            }
        }
        self.read += entries.len();
    }
}

impl Area {
    fn directory(&self) -> Result<RefMut<'_, Directory>> {
        let directory = self.directory.as_ref().map(|directory| directory.borrow_mut());
        directory
            .ok_or_else(|| error!(RmaFlavor, "this call takes only a window from MPI_Win_create_dynamic"))
    }

    /// Returns the key by which origins reach `memory`.
    fn open(&self, memory: &Span, uses_device: bool) -> Result<RemoteKey> {
        if memory.is_on_device() {
            self.needs_progress_thread.set(true);
            return Ok(ON_GPU);
        }
        let key = if uses_device { share(self.engine(), memory) } else { Some(RemoteKey::default()) };
        key.ok_or_else(|| {
            error!(RmaAttach, "the device cannot pin {} more bytes; raise ulimit -l", memory.len())
        })
    }

    pub fn attach(&self, start: usize, memory: Span) -> Result<()> {
        let mut directory = self.directory()?;
        let len = memory.len();
        if len == 0 {
            *directory.empty.entry(start).or_default() += 1;
            return Ok(());
        }
        ensure!(
            start.checked_add(len).is_some_and(|end| directory.chunks.overlapping(start..end).is_none()),
            RmaAttach,
            "the {len} bytes at {start:#x} overlap memory that is attached already"
        );
        let header = self.host().header(self.host().me);
        // A rewritten log is at most half full, so rewriting is rare.
        let needed = 2 * (directory.chunks.iter().len() + 1) * ENTRY;
        if directory.logs.last().is_none_or(|(log, _)| log.len() < needed) {
            let log = Span::zeroed((2 * needed).max(FIRST_CAPACITY * ENTRY));
            let key = self.open(&log, directory.uses_device)?;
            directory.logs.push((log, key));
            directory.publish(&header, None);
        }
        memory.expect_unseen_writes();
        let attached = Chunk { start, len, handle: self.open(&memory, directory.uses_device)? };
        directory.chunks.insert(attached.clone());
        self.exposed.chunks.borrow_mut().insert(Chunk { start, len, handle: memory });
        directory.publish(&header, Some(attached));
        Ok(())
    }

    pub fn detach(&self, start: usize) -> Result<()> {
        let mut directory = self.directory()?;
        let Some(chunk) = directory.chunks.remove(start) else {
            let count = directory.empty.remove(&start);
            let count = count.ok_or_else(|| error!(RmaAttach, "no memory is attached at {start:#x}"))?;
            directory.empty.extend((count > 1).then_some((start, count - 1)));
            return Ok(());
        };
        self.exposed.chunks.borrow_mut().remove(start);
        directory.publish(&self.host().header(self.host().me), Some(Chunk { len: 0, ..chunk }));
        if directory.uses_device && chunk.handle != ON_GPU {
            unshare(self.engine(), chunk.handle);
        }
        Ok(())
    }

    fn describe(&self, rank: u32) -> Description {
        let member = self.member(rank);
        if let Some(neighbour) = member.neighbour {
            fence(Acquire);
            return load(&self.host().header(neighbour), DIRECTORY);
        }
        let copy = Span::zeroed(size_of::<Description>());
        self.start_transfer(Direction::Read, rank, member.header_key, DIRECTORY, copy.clone());
        self.settle(rank);
        load(&copy, 0)
    }

    /// Returns the memory that `rank` has in the window now.
    pub(super) fn listing(&self, rank: u32) -> Result<Rc<Listing>> {
        let member = self.member(rank);
        if self.directory.is_none() {
            let whole = Chunk { start: member.base, len: member.size, handle: member.data_key };
            let listing = || Rc::new(Listing { chunks: Chunks::from_iter([whole]), ..Listing::default() });
            return Ok(member.listing.borrow_mut().get_or_insert_with(listing).clone());
        }
        loop {
            let description @ [generation, ..] = self.describe(rank);
            if let Some(known) = member.listing.borrow().as_ref().filter(|it| it.generation == generation) {
                return Ok(known.clone());
            }
            if generation % 2 == 1 || self.describe(rank) != description {
                std::thread::yield_now();
            } else if let Some(listing) = self.catch_up(rank, description)? {
                return Ok(listing);
            }
        }
    }

    /// Reads the new entries of the log that has this description. Returns `None` if something changed meanwhile.
    fn catch_up(&self, rank: u32, description: Description) -> Result<Option<Rc<Listing>>> {
        let [generation, era, log @ ..] = description;
        let log = chunk(log);
        let listing = &self.member(rank).listing;
        let known = || listing.borrow().as_ref().map(|it| (it.era, it.read));
        let before = known();
        let first =
            before.filter(|(known, read)| *known == era && *read <= log.len).map_or(0, |(_, read)| read);
        let entries = Span::zeroed(log.len - first);
        if !entries.is_empty() {
            let block = Block { chunk: &log, offset: first, bytes: 0..entries.len() };
            self.move_blocks(Direction::Read, rank, &[block], &entries)?;
            self.settle(rank);
        }
        // Another thread of this rank may have caught up during these waits.
        if self.describe(rank) != description || known() != before {
            return Ok(None);
        }
        let mut updated = listing.take().filter(|_| first > 0).unwrap_or_default();
        let inner = Rc::make_mut(&mut updated);
        inner.generation = generation;
        inner.era = era;
        inner.replay(&entries);
        listing.replace(Some(updated.clone()));
        Ok(Some(updated))
    }
}
