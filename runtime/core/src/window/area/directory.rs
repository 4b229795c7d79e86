//! The memory attached to a dynamic window.
//!
//! Each rank keeps a table of it that origins read without its help, and describes the table in its header, with a
//! generation that is odd during a change. An origin checks the generation for each operation, and reads the table
//! again when it has moved on. An outgrown table stays until the window is freed, since someone may be reading it.

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, SeqCst};
use std::sync::atomic::fence;

use weft_transport::RemoteKey;

use super::gpu::ON_GPU;
use super::transfer::Way;
use super::{Area, share, unshare};
use crate::window::host::DIRECTORY;
use crate::window::place::{Block, Chunk};
use crate::{Result, Span, ensure, error};

const WORD: usize = size_of::<u64>();
/// An address, a length and a key.
const ENTRY_WORDS: usize = 5;
const ENTRY: usize = ENTRY_WORDS * WORD;
const FIRST_CAPACITY: usize = 64;

/// The generation, and an entry for the table's used part.
type Description = [u64; 1 + ENTRY_WORDS];

pub struct Directory {
    uses_device: bool,
    /// In the order of the exposed chunks.
    chunks: Vec<Chunk<RemoteKey>>,
    /// The addresses of attachments that have no bytes.
    empty: Vec<usize>,
    /// The last is in use.
    tables: Vec<(Span, RemoteKey)>,
}

/// A member's chunks as an origin knows them.
pub struct Listing {
    generation: u64,
    pub chunks: Vec<Chunk<RemoteKey>>,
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

fn store(memory: &Span, offset: usize, words: [u64; ENTRY_WORDS]) {
    memory.write(offset, words.map(u64::to_ne_bytes).as_flattened());
}

impl Directory {
    pub fn new(uses_device: bool) -> Directory {
        Directory { uses_device, chunks: Vec::new(), empty: Vec::new(), tables: Vec::new() }
    }

    pub fn keys(&self) -> Vec<RemoteKey> {
        let keys =
            self.chunks.iter().map(|chunk| chunk.handle).chain(self.tables.iter().map(|table| table.1));
        keys.filter(|key| self.uses_device && *key != ON_GPU).collect()
    }

    /// The chunks from position `changed` on are not in the table yet.
    fn publish(&self, header: &Span, changed: usize) {
        let Some((table, key)) = self.tables.last() else { return };
        header.word(DIRECTORY).fetch_add(1, SeqCst);
        for (position, chunk) in self.chunks.iter().enumerate().skip(changed) {
            store(table, position * ENTRY, entry(chunk));
        }
        let used = Chunk {
            start: table.address().unwrap_or_default(),
            len: self.chunks.len() * ENTRY,
            handle: *key,
        };
        store(header, DIRECTORY + WORD, entry(&used));
        header.word(DIRECTORY).fetch_add(1, SeqCst);
    }
}

impl Area {
    fn directory(&self) -> Result<std::cell::RefMut<'_, Directory>> {
        let directory = self.directory.as_ref().map(|directory| directory.borrow_mut());
        directory
            .ok_or_else(|| error!(RmaFlavor, "this call takes only a window from MPI_Win_create_dynamic"))
    }

    pub fn attach(&self, start: usize, memory: Span) -> Result<()> {
        let (mut directory, len) = (self.directory()?, memory.len());
        if len == 0 {
            directory.empty.push(start);
            return Ok(());
        }
        let position = directory.chunks.partition_point(|chunk| chunk.start + chunk.len <= start);
        ensure!(
            start
                .checked_add(len)
                .is_some_and(|end| directory.chunks.get(position).is_none_or(|it| end <= it.start)),
            RmaAttach,
            "the {len} bytes at {start:#x} overlap memory that is attached already"
        );
        let uses_device = directory.uses_device;
        let open = |memory: &Span| {
            if memory.is_on_device() {
                self.needs_helper.set(true);
                return Ok(ON_GPU);
            }
            let key = if uses_device { share(self.engine(), memory) } else { Some(RemoteKey::default()) };
            key.ok_or_else(|| {
                error!(RmaAttach, "the device cannot pin {} more bytes; raise ulimit -l", memory.len())
            })
        };
        let (used, mut changed) = (directory.chunks.len() * ENTRY, position);
        if directory.tables.last().is_none_or(|(table, _)| table.len() == used) {
            let table = Span::zeroed((2 * used).max(FIRST_CAPACITY * ENTRY));
            directory.tables.push((table.clone(), open(&table)?));
            changed = 0;
        }
        memory.expect_unseen_writes();
        let opened = open(&memory).map(|handle| {
            directory.chunks.insert(position, Chunk { start, len, handle });
            self.exposed.chunks.borrow_mut().insert(position, Chunk { start, len, handle: memory });
        });
        directory.publish(&self.host().header(self.host().me), changed);
        opened
    }

    pub fn detach(&self, start: usize) -> Result<()> {
        let mut directory = self.directory()?;
        let Ok(position) = directory.chunks.binary_search_by_key(&start, |chunk| chunk.start) else {
            let position = directory.empty.iter().position(|empty| *empty == start);
            let position =
                position.ok_or_else(|| error!(RmaAttach, "no memory is attached at {start:#x}"))?;
            directory.empty.swap_remove(position);
            return Ok(());
        };
        let chunk = directory.chunks.remove(position);
        self.exposed.chunks.borrow_mut().remove(position);
        directory.publish(&self.host().header(self.host().me), position);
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
        self.start_transfer(Way::Read, rank, member.header_key, DIRECTORY, copy.clone());
        self.settle(rank);
        load(&copy, 0)
    }

    /// The memory that `rank` has in the window now.
    pub(super) fn listing(&self, rank: u32) -> Result<Rc<Listing>> {
        let member = self.member(rank);
        if self.directory.is_none() {
            let whole = || vec![Chunk { start: member.base, len: member.size, handle: member.data_key }];
            let mut listing = member.listing.borrow_mut();
            return Ok(listing
                .get_or_insert_with(|| Rc::new(Listing { generation: 0, chunks: whole() }))
                .clone());
        }
        loop {
            let description @ [generation, table @ ..] = self.describe(rank);
            if let Some(known) = member.listing.borrow().as_ref().filter(|it| it.generation == generation) {
                return Ok(known.clone());
            }
            if generation % 2 == 1 || self.describe(rank) != description {
                std::thread::yield_now();
                continue;
            }
            let table = chunk(table);
            let copy = Span::zeroed(table.len);
            if table.len > 0 {
                self.move_blocks(
                    Way::Read,
                    rank,
                    &[Block { chunk: &table, offset: 0, bytes: 0..table.len }],
                    &copy,
                )?;
                self.settle(rank);
            }
            if self.describe(rank) == description {
                let chunks = (0..table.len).step_by(ENTRY).map(|offset| chunk(load(&copy, offset))).collect();
                let listing = Rc::new(Listing { generation, chunks });
                member.listing.replace(Some(listing.clone()));
                return Ok(listing);
            }
        }
    }
}
