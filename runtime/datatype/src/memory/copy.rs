//! Copy loops. A call to `memcpy` costs more than a short copy itself, so short ones are spelled out.

use std::ptr;
use std::rc::Rc;

use super::backing::Backing;
use super::device::place;
use crate::datatype::{Datatype, Run};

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

/// Writes to memory itself where the processor can, so that no line has to be taken from another's cache.
///
/// # Safety
/// `from` has as many bytes as `into`, and is apart from it.
pub unsafe fn past_cache(from: *const u8, into: &mut [u8]) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: any bytes make a vector, each load is within `from`, and the fence follows the stores.
    unsafe {
        use std::arch::x86_64::{__m128i, _mm_loadu_si128, _mm_sfence, _mm_stream_si128};
        let (head, lines, tail) = into.align_to_mut::<[__m128i; 4]>();
        let mut next = from.add(head.len()).cast::<__m128i>();
        for vector in lines.iter_mut().flatten() {
            _mm_stream_si128(vector, _mm_loadu_si128(next));
            next = next.add(1);
        }
        _mm_sfence();
        bytes(from, head.as_mut_ptr(), head.len());
        bytes(next.cast(), tail.as_mut_ptr(), tail.len());
    }
    #[cfg(not(target_arch = "x86_64"))]
    // SAFETY: the same condition.
    unsafe {
        bytes(from, into.as_mut_ptr(), into.len());
    }
}

/// Fills `into` from an array of `datatype`, from byte `position` of its data on.
///
/// # Safety
/// The array at `base` has those bytes, and is on a GPU if `backing` is.
#[inline(never)]
pub unsafe fn gather(
    base: *mut u8,
    datatype: &Rc<Datatype>,
    backing: Option<&Backing>,
    position: usize,
    into: &mut [u8],
) {
    if let Some(Backing::Device { memory, .. }) = backing {
        // SAFETY: the same condition.
        return unsafe { memory.reader(place(base, datatype, position), into.len())(into) };
    }
    let mut packed = into.as_mut_ptr();
    datatype.walk(position..position + into.len(), |run| {
        each_block(
            base,
            run,
            &mut packed,
            #[inline(always)]
            |place, packed, len| {
                // SAFETY: the runs lie in the array, and together are as long as `into`.
                unsafe { bytes(place, packed, len) }
            },
        );
    });
}

/// Does the reverse of [`gather`].
///
/// # Safety
/// The condition is that of [`gather`].
#[inline(never)]
pub unsafe fn scatter(
    base: *mut u8,
    datatype: &Rc<Datatype>,
    backing: Option<&Backing>,
    position: usize,
    from: &[u8],
) {
    if let Some(Backing::Device { memory, .. }) = backing {
        // SAFETY: the same condition.
        return unsafe { memory.writer(place(base, datatype, position), from.len())(from) };
    }
    let mut packed = from.as_ptr().cast_mut();
    datatype.walk(position..position + from.len(), |run| {
        each_block(
            base,
            run,
            &mut packed,
            #[inline(always)]
            |place, packed, len| {
                // SAFETY: the runs lie in the array, and together are as long as `from`, which is only read.
                unsafe { bytes(packed, place, len) }
            },
        );
    });
}

/// Gives `copy` each block's place in the array, its place among the packed bytes, and its length.
#[inline(always)]
fn each_block(base: *mut u8, run: Run, packed: &mut *mut u8, copy: impl Fn(*mut u8, *mut u8, usize) + Copy) {
    /// With a constant length, each block is one load and one store, and four share a turn of the loop.
    #[inline(always)]
    fn with_len(
        first: *mut u8,
        packed: *mut u8,
        run: Run,
        len: usize,
        copy: impl Fn(*mut u8, *mut u8, usize) + Copy,
    ) {
        for turn in 0..run.count / 4 {
            for block in 0..4 {
                let block = 4 * turn + block;
                copy(
                    first.wrapping_offset(block as isize * run.stride),
                    packed.wrapping_add(block * len),
                    len,
                );
            }
        }
        for block in run.count / 4 * 4..run.count {
            copy(first.wrapping_offset(block as isize * run.stride), packed.wrapping_add(block * len), len);
        }
    }
    let first = base.wrapping_offset(run.offset);
    match run.len {
        4 => with_len(first, *packed, run, 4, copy),
        8 => with_len(first, *packed, run, 8, copy),
        16 => with_len(first, *packed, run, 16, copy),
        len => with_len(first, *packed, run, len, copy),
    }
    *packed = packed.wrapping_add(run.len * run.count);
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_copy_past_the_cache_fills_exactly_its_place_at_any_alignment() {
        let from = Vec::from_iter(1..=255u8);
        for (start, len) in (0..20).flat_map(|start| (0..200).map(move |len| (start, len))) {
            let mut room = [0; 256];
            // SAFETY: the source is longer than any place here.
            unsafe { super::past_cache(from.as_ptr(), &mut room[start..start + len]) };
            assert_eq!(room[..], [&vec![0; start], &from[..len], &vec![0; 256 - start - len]].concat());
        }
    }
}
