//! Bounds what one input may make a parser allocate.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

static HELD: AtomicUsize = AtomicUsize::new(0);
static CEILING: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Bounded;

#[global_allocator]
static ALLOCATOR: Bounded = Bounded;

// SAFETY: it passes each call on, or refuses it.
unsafe impl GlobalAlloc for Bounded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HELD.fetch_add(layout.size(), Relaxed) + layout.size() > CEILING.load(Relaxed) {
            // The report of the failure needs memory too.
            CEILING.store(usize::MAX, Relaxed);
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promise is the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        HELD.fetch_sub(layout.size(), Relaxed);
        // SAFETY: it came from there.
        unsafe { System.dealloc(start, layout) }
    }
}

/// Aborts if `work` ever holds more than this many MiB.
pub fn within_memory(mebibytes: usize, work: impl FnOnce()) {
    CEILING.store(HELD.load(Relaxed) + (mebibytes << 20), Relaxed);
    work();
    CEILING.store(usize::MAX, Relaxed);
}
