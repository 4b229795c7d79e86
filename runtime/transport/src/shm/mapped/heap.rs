//! The process's mapped blocks. They are global, since any thread may free one, even after the transports have closed.
//!
//! A forked child expects its own copy of them, as of any other allocation. The kernel copies no shared mapping, so
//! the handlers here do.

use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::mem::ManuallyDrop;
use std::ops::Range;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};

use rustix::param::page_size;

use super::arena::{Arena, Block};
use super::mapping::Mapping;

/// The most blocks at a time. Each is a mapping, and the kernel allows a process about 65,000.
const MOST_BLOCKS: usize = 4096;
/// How much freed memory is kept, so that a loop that allocates and frees does not fault its pages in each time.
const SPARE_BYTES: usize = 16 << 20;

struct Heap {
    /// The arena that new blocks come from, and the shortest length that gets one.
    source: Option<(Arc<Arena>, usize)>,
    /// The program's blocks, by their addresses.
    blocks: BTreeMap<usize, Block>,
    /// Freed blocks of that arena, with the latest last.
    spares: VecDeque<Block>,
}

static HEAP: Mutex<Heap> =
    Mutex::new(Heap { source: None, blocks: BTreeMap::new(), spares: VecDeque::new() });

fn lock() -> MutexGuard<'static, Heap> {
    HEAP.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn open(arena: Arc<Arena>, shortest: usize) {
    let mut heap = lock();
    heap.source = Some((arena, shortest.max(1)));
    heap.spares.clear();
}

pub fn close(arena: &Arc<Arena>) {
    let mut heap = lock();
    if heap.source.take_if(|(source, _)| Arc::ptr_eq(source, arena)).is_some() {
        heap.spares.clear();
    }
}

/// Returns the address of memory that this host's ranks can map, or `None` if ordinary memory must do.
pub fn allocate_mapped(len: usize, alignment: usize) -> Option<usize> {
    // A fork holds the C library's lock on its handlers while it waits for the heap's, so this comes first.
    if alignment > page_size() || !*HANDLES_FORKS {
        return None;
    }
    let Heap { source, blocks, spares } = &mut *lock();
    let (arena, _) =
        source.as_ref().filter(|(_, shortest)| len >= *shortest && blocks.len() < MOST_BLOCKS)?;
    let len = len.checked_next_multiple_of(page_size())?;
    let spare = spares.iter().rposition(|spare| spare.mapping.len == len).and_then(|at| spares.remove(at));
    let block = spare.or_else(|| arena.allocate(len))?;
    let address = block.mapping.address;
    blocks.insert(address, block);
    Some(address)
}

/// Frees the memory at `address` if it came from [`allocate_mapped`], and returns whether it did.
pub fn free_mapped(address: usize) -> bool {
    let Heap { source, blocks, spares } = &mut *lock();
    let Some(block) = blocks.remove(&address) else { return false };
    let is_current = source.as_ref().is_some_and(|(arena, _)| block.offset_in(arena).is_some());
    if is_current && block.mapping.len <= SPARE_BYTES {
        spares.push_back(block);
        while spares.iter().map(|spare| spare.mapping.len).sum::<usize>() > SPARE_BYTES {
            spares.pop_front();
        }
    }
    true
}

/// Returns where these addresses begin in the file, if they are all in one block of `arena`.
pub fn offset_of(arena: &Arc<Arena>, addresses: Range<usize>) -> Option<u64> {
    let heap = lock();
    let (start, block) = heap.blocks.range(..=addresses.start).next_back()?;
    let offset = block.offset_in(arena).filter(|_| addresses.end - start <= block.mapping.len)?;
    Some(offset + (addresses.start - start) as u64)
}

/// A fork that is under way. The heap stays locked, so that the child finds it whole.
struct Fork {
    heap: MutexGuard<'static, Heap>,
    /// A copy of each block. They are made before the fork, since the parent runs on as soon as it has happened.
    snapshots: Vec<Option<Mapping>>,
}

thread_local! {
    /// It has no destructor, so that an exit handler can still fork.
    static FORK: Cell<Option<ManuallyDrop<Fork>>> = const { Cell::new(None) };
}

static HANDLES_FORKS: LazyLock<bool> = LazyLock::new(|| {
    // SAFETY: the handlers use only the heap's lock, system calls and the allocator, which works in all three.
    unsafe { libc::pthread_atfork(Some(before_fork), Some(in_parent), Some(in_child)) == 0 }
});

extern "C" fn before_fork() {
    let heap = lock();
    let snapshots = heap.blocks.values().map(Block::snapshot).collect();
    FORK.set(Some(ManuallyDrop::new(Fork { heap, snapshots })));
}

extern "C" fn in_parent() {
    drop(FORK.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    let Some(Fork { mut heap, snapshots }) = FORK.take().map(ManuallyDrop::into_inner) else { return };
    heap.source = None;
    heap.spares.drain(..).for_each(Block::abandon);
    let mut snapshots = snapshots.into_iter();
    heap.blocks.retain(|_, block| block.make_private(snapshots.next().flatten()));
}
