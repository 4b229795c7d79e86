//! An allocator that counts the bytes that each thread has asked for.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// A thread's count. It falls below zero if the thread frees what another has allocated.
#[derive(Debug, Clone, Copy)]
pub struct Heap {
    pub now: isize,
    /// The most since [`Heap::restart`].
    pub peak: isize,
}

thread_local! {
    static HEAP: Cell<Heap> = const { Cell::new(Heap { now: 0, peak: 0 }) };
    static IS_COUNTING: Cell<bool> = const { Cell::new(false) };
}

impl Heap {
    /// Counts from zero.
    pub fn restart() {
        HEAP.set(Heap { now: 0, peak: 0 });
        IS_COUNTING.set(true);
    }

    pub fn read() -> Heap {
        HEAP.get()
    }

    /// Leaves out what `work` allocates and frees.
    pub fn ignoring<T>(work: impl FnOnce() -> T) -> T {
        let was_counting = IS_COUNTING.replace(false);
        let result = work();
        IS_COUNTING.set(was_counting);
        result
    }
}

fn count(bytes: isize) {
    if IS_COUNTING.get() {
        let Heap { now, peak } = HEAP.get();
        HEAP.set(Heap { now: now + bytes, peak: peak.max(now + bytes) });
    }
}

/// The global allocator of a test that reads the [`Heap`].
pub struct CountingAllocator;

// SAFETY: every call is passed on to the system's allocator as it is.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count(layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, len: usize) -> *mut u8 {
        count(len as isize - layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.realloc(block, layout, len) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-(layout.size() as isize));
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(block, layout) }
    }
}
