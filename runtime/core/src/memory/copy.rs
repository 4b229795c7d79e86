//! Copy loops. A call to `memcpy` costs more than a short copy itself, so short ones are spelled out.

use std::ptr;

/// # Safety
/// Both ranges are valid. They may overlap.
#[inline(always)]
pub unsafe fn bytes(from: *const u8, to: *mut u8, len: usize) {
    /// Copies from one to two `T`s' worth, as two words that may overlap.
    #[inline(always)]
    unsafe fn ends<T>(from: *const u8, to: *mut u8, len: usize) {
        let last = len - size_of::<T>();
        // SAFETY: both words lie within the `len` bytes, and both are read before either is written.
        unsafe {
            let (head, tail) =
                (from.cast::<T>().read_unaligned(), from.add(last).cast::<T>().read_unaligned());
            to.cast::<T>().write_unaligned(head);
            to.add(last).cast::<T>().write_unaligned(tail);
        }
    }
    // SAFETY: the caller vouches for the ranges, and each arm's lengths suit its word.
    unsafe {
        match len {
            8..=16 => ends::<std::mem::MaybeUninit<u64>>(from, to, len),
            4..=7 => ends::<std::mem::MaybeUninit<u32>>(from, to, len),
            0 => {}
            _ => ptr::copy(from, to, len),
        }
    }
}

/// Copies `count` blocks of `len` bytes, stepping each side by its own stride.
///
/// # Safety
/// Every block is valid on both sides.
#[inline]
pub unsafe fn strided(
    (from, from_stride): (*const u8, isize),
    (to, to_stride): (*mut u8, isize),
    len: usize,
    count: usize,
) {
    let each = |len: usize| {
        for block in 0..count as isize {
            // SAFETY: the caller vouches for every block.
            unsafe {
                bytes(from.wrapping_offset(block * from_stride), to.wrapping_offset(block * to_stride), len)
            };
        }
    };
    // With a constant length, each block is one load and one store.
    match len {
        4 => each(4),
        8 => each(8),
        16 => each(16),
        _ => each(len),
    }
}
