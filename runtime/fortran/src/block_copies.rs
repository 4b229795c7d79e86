//! Finds the copies of the common blocks that a process may have.
//!
//! The library defines each block as initialised data, which GNU ld prefers to a common symbol, so most programs
//! and plugins have no copy. Another linker, or an older library, gives every plugin its own. The loader binds
//! this library to one of them, the *primary*, and `in_primary` finds the others when their addresses first arrive.

use std::ops::Range;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::blocks::Block;
use crate::family::places::ALL;
use crate::loaded::{self, Generation, Object};

/// Maps an address inside a copy to that of the same member of the primary. Any other stays as it is.
#[inline(always)]
pub fn in_primary<T>(pointer: *mut T) -> *mut T {
    let address = pointer.addr();
    if STACK.contains(address) || PROGRAM.contains(address) {
        return pointer;
    }
    look_up(address).map_or(pointer, <*mut u8>::cast)
}

/// A range of addresses that never holds a copy, so that ordinary arguments need no question to the loader.
struct Plain {
    start: AtomicUsize,
    len: AtomicUsize,
}

static STACK: Plain = Plain::empty();
static PROGRAM: Plain = Plain::empty();
static HEAP_START: AtomicUsize = AtomicUsize::new(usize::MAX);

impl Plain {
    const fn empty() -> Plain {
        Plain { start: AtomicUsize::new(0), len: AtomicUsize::new(0) }
    }

    /// Sets the range. Each is only ever set to one.
    fn set(&self, range: &Range<usize>) {
        self.start.store(range.start, Relaxed);
        self.len.store(range.len(), Release);
    }

    #[inline(always)]
    fn contains(&self, address: usize) -> bool {
        let len = self.len.load(Acquire);
        address.wrapping_sub(self.start.load(Relaxed)) < len
    }
}

fn heap_end() -> usize {
    // SAFETY: an increment of zero changes nothing.
    unsafe { libc::sbrk(0).addr() }
}

/// Records where the stack and the heap are. It runs when the library is loaded.
pub fn note_stack_and_heap() {
    // Linux maps nothing within 128 MiB of the first thread's stack, at whose top it puts these random bytes.
    const BELOW_TOP: usize = 64 << 20;
    // SAFETY: it only reads the auxiliary vector.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    STACK.set(&(top.saturating_sub(BELOW_TOP)..top));
    HEAP_START.store(heap_start().unwrap_or_else(heap_end), Relaxed);
}

fn heap_start() -> Option<usize> {
    // It is the 47th field, and the second, the command's name, may hold spaces.
    let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
    stat.rsplit_once(") ")?.1.split(' ').nth(47 - 3)?.parse().ok().filter(|start| *start != 0)
}

/// The copies in one object, by their first addresses.
type Copies = Vec<(&'static Block, usize)>;

/// The loaded objects in the order of their addresses. One is examined when its data is first passed to MPI.
struct Known {
    generation: Generation,
    objects: Vec<(Object, Option<Copies>)>,
}

fn known() -> MutexGuard<'static, Known> {
    static KNOWN: Mutex<Known> =
        Mutex::new(Known { generation: Generation { loads: 0, unloads: 0 }, objects: Vec::new() });
    KNOWN.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Known {
    fn replace(&mut self, generation: Generation, objects: Vec<Object>) {
        // After an unload, another build of a plugin may have the old one's name and place.
        if generation.unloads != self.generation.unloads {
            self.objects.clear();
        }
        let examined = |object: &Object| self.objects.iter().find(|(old, _)| old == object)?.1.clone();
        self.objects = objects.into_iter().map(|object| (object.clone(), examined(&object))).collect();
        self.objects.sort_by_key(|(object, _)| object.addresses.start);
        self.generation = generation;
    }

    fn holder(&mut self, address: usize) -> Option<&mut (Object, Option<Copies>)> {
        let index = self.objects.partition_point(|(object, _)| object.addresses.end <= address);
        self.objects.get_mut(index).filter(|(object, _)| object.addresses.contains(&address))
    }
}

/// Returns the primary's member, if `address` is inside a copy. The loader is never called with the lock held, since a
/// plugin's constructor may call MPI under the loader's.
#[inline(never)]
fn look_up(address: usize) -> Option<*mut u8> {
    let is_primary = |block: &Block| block.offset(block.at::<u8>(0).addr(), address).is_some();
    if (HEAP_START.load(Relaxed)..heap_end()).contains(&address) || ALL.iter().any(is_primary) {
        return None;
    }
    let member = |copies: &Copies| {
        copies.iter().find_map(|(block, start)| Some(block.at(block.offset(*start, address)?)))
    };
    let generation = loaded::generation();
    let mut table = known();
    if table.generation != generation {
        drop(table);
        let objects = loaded::objects();
        table = known();
        table.replace(generation, objects);
    }
    let object = match table.holder(address)? {
        (_, Some(copies)) => return member(copies),
        (object, None) => object.clone(),
    };
    drop(table);

    let copies = copies_in(&object);
    if object.is_program() && copies.is_empty() {
        PROGRAM.set(&object.addresses);
    }
    let found = member(&copies);
    if let Some((_, examined)) = known().holder(address) {
        *examined = Some(copies);
    }
    found
}

#[cold]
fn copies_in(object: &Object) -> Copies {
    let names: Vec<_> = ALL.iter().flat_map(|block| block.spellings().map(|name| (block, name))).collect();
    let mut copies: Copies =
        names.iter().filter_map(|(block, name)| Some((*block, object.export(name)?))).collect();
    // A version script may have hidden them.
    if copies.is_empty() {
        let symbols = object.private_symbols(|size| ALL.iter().any(|block| block.size == size));
        for (symbol, start) in symbols.unwrap_or_default() {
            if let Some((block, _)) = names.iter().find(|(_, name)| *name == symbol) {
                copies.push((*block, start));
            }
        }
    }
    copies.retain(|(block, start)| *start != block.at::<u8>(0).addr());
    copies
}
