//! Cache lines of shared memory, as the processor reaches them. The model checker has its own.

use std::slice;
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

use crate::{Region, valgrind};

pub const LINE: usize = 64;

/// Starts to bring the bytes near this processor.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    for _line in bytes.chunks(LINE).map(<[u8]>::as_ptr) {
        // SAFETY: a prefetch changes nothing and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht1 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Lines(pub *mut u8);

impl Lines {
    #[inline(always)]
    pub fn after(self, offset: usize) -> Lines {
        Lines(self.0.wrapping_add(offset))
    }

    /// Shows a use of these bytes to the simulator's model of caches. In a variant it does nothing.
    #[inline(always)]
    fn observe(self, _offset: usize, _len: usize, _is_write: bool) {
        #[cfg(feature = "simulation")]
        super::observer::observe(self.0.addr() + _offset, _len, _is_write);
    }

    /// Says that a [`Lines::word`] is about to be written.
    #[inline(always)]
    pub fn note_store(self, offset: usize) {
        self.observe(offset, size_of::<u64>(), true);
    }

    /// # Safety
    /// The word is aligned, within the mapping and only used atomically.
    #[inline(always)]
    pub unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        self.observe(offset, size_of::<u64>(), false);
        // SAFETY: the same condition.
        unsafe { AtomicU64::from_ptr(self.0.add(offset).cast()) }
    }

    /// # Safety
    /// The bytes are within the mapping, and nobody writes them meanwhile.
    #[inline(always)]
    pub unsafe fn bytes<'a>(self, offset: usize, len: usize) -> &'a [u8] {
        self.observe(offset, len, false);
        // SAFETY: the same condition.
        unsafe { slice::from_raw_parts(self.0.add(offset), len) }
    }

    /// # Safety
    /// The bytes are within the mapping, and nobody else touches them meanwhile.
    #[inline(always)]
    pub unsafe fn bytes_mut<'a>(self, offset: usize, len: usize) -> &'a mut [u8] {
        self.observe(offset, len, true);
        // SAFETY: the same condition.
        unsafe { slice::from_raw_parts_mut(self.0.add(offset), len) }
    }

    /// Tells valgrind of bytes that the other side has written over this side's, which it may have taken for
    /// undefined.
    #[inline(always)]
    pub fn mark_written(self, offset: usize, len: usize) {
        // SAFETY: no byte of the region is read or written.
        valgrind::mark_defined(unsafe { Region::new(self.0.wrapping_add(offset), len) });
    }

    /// Has the kernel supply the whole pages among these bytes now. If it cannot, each comes at its first use.
    pub fn populate(&self, offset: usize, len: usize) {
        let start = self.0.wrapping_add(offset);
        let skipped = start.align_offset(page_size());
        let whole = len.saturating_sub(skipped) / page_size() * page_size();
        // SAFETY: this advice changes no byte and no mapping.
        let _ = unsafe { madvise(start.wrapping_add(skipped).cast(), whole, Advice::LinuxPopulateWrite) };
    }

    /// Starts to bring the line into this processor's cache.
    #[inline(always)]
    pub fn fetch(&self, offset: usize) {
        self.observe(offset, 1, false);
        let _line = self.0.wrapping_add(offset);
        // SAFETY: a prefetch changes nothing and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht0 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl1keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }

    /// Starts to bring the line into this processor's cache, and takes it out of the other processor's.
    #[inline(always)]
    pub fn fetch_to_write(&self, offset: usize) {
        let _line = self.0.wrapping_add(offset);
        // SAFETY: a prefetch changes nothing and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetchw [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pstl2keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}
