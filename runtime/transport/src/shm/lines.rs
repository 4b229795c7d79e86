//! The cache lines of one ring, as the processor reaches them. The model checker has its own.

use std::slice;
use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;

use rustix::mm::{Advice, madvise};
use rustix::param::page_size;

use crate::{Region, valgrind};

/// Starts to bring the bytes near this processor.
#[inline(always)]
pub fn prefetch(bytes: &[u8]) {
    for _line in bytes.chunks(super::ring::LINE).map(<[u8]>::as_ptr) {
        // SAFETY: a prefetch changes nothing and cannot fault.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("prefetcht1 [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("prfm pldl2keep, [{}]", in(reg) _line, options(nostack, readonly, preserves_flags));
        }
    }
}

/// Whether it pays to fetch a neighbour's lines ahead. It does on Intel's servers. On AMD's, a bounce buffer takes
/// from a half to four fifths of the time of warmed lines, and a reduction that fetches ahead takes a tenth longer.
pub static FETCHING_AHEAD_PAYS: LazyLock<bool> = LazyLock::new(|| {
    cfg_select! {
        target_arch = "x86_64" => std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Genu",
        _ => false,
    }
});

#[derive(Clone, Copy)]
pub struct Lines(pub *mut u8);

impl Lines {
    /// # Safety
    /// The word is aligned, within the ring and only used atomically.
    #[inline(always)]
    pub unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the same condition.
        unsafe { AtomicU64::from_ptr(self.0.add(offset).cast()) }
    }

    /// # Safety
    /// The bytes are within the ring, and the other side does not write them meanwhile.
    #[inline(always)]
    pub unsafe fn bytes<'a>(self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the same condition.
        unsafe { slice::from_raw_parts(self.0.add(offset), len) }
    }

    /// # Safety
    /// The bytes are within the ring, and the other side does not touch them meanwhile.
    #[inline(always)]
    pub unsafe fn bytes_mut<'a>(self, offset: usize, len: usize) -> &'a mut [u8] {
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

#[cfg(test)]
mod tests {
    use super::super::ring::{BounceBuffers, Consumer, LINE, Producer, Ring, Shape};
    use super::*;

    #[derive(Clone)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "only its memory is used")] [u8; LINE]);

    struct Shared(Ring);
    // SAFETY: the test moves the consumer's copy to one other thread, as `Ring::new` allows.
    unsafe impl Send for Shared {}

    #[test]
    fn messages_of_every_length_arrive_whole_and_in_order_between_threads() {
        let shape = Shape { slots: 8, data_bytes: 2048, bounce_buffers: 2, bounce_bytes: 512 };
        let mut memory = vec![Line([0; LINE]); (shape.bytes() + shape.bytes_of_bounce_buffers()) / LINE];
        let start: *mut u8 = memory.as_mut_ptr().cast();
        // SAFETY: the memory is aligned, zero and outlives both threads.
        let ring = unsafe { Ring::new(Lines(start), Lines(start.add(shape.bytes())), shape) };
        let message = |number: usize| vec![number as u8; number * 37 % (shape.longest_message() + 1)];
        let theirs = Shared(ring);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let (mut consumer, bounce_buffers) =
                    (Consumer::new({ theirs }.0), &mut BounceBuffers::at_first(shape, false));
                for number in 0..5_000 {
                    while !consumer.consume(bounce_buffers, |bytes| assert_eq!(bytes, message(number))) {
                        std::thread::yield_now();
                    }
                }
            });
            let (mut producer, bounce_buffers) =
                (Producer::new(ring), &mut BounceBuffers::at_first(shape, true));
            for bytes in (0..5_000).map(message) {
                while producer
                    .reserve(bytes.len(), bounce_buffers)
                    .map(|room| room.copy_from_slice(&bytes))
                    .is_none()
                {
                    std::thread::yield_now();
                }
                producer.commit();
            }
        });
    }
}
