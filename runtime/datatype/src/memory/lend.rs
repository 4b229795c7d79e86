//! Spans as plain bytes, for system calls and reduction kernels.

use std::ops::Range;
use std::slice;

use super::Span;

impl Span {
    /// Whether [`Span::lend`] and [`Span::lend_mut`] need no copy.
    pub fn is_lendable(&self) -> bool {
        self.is_empty() || self.region(self.len()).is_some()
    }

    /// Lends the bytes to `work` as one slice, through a copy if need be.
    pub fn lend<T>(&self, work: impl FnOnce(&[u8]) -> T) -> T {
        match self.region(self.len()).filter(|region| !region.is_empty()) {
            // SAFETY: the memory is valid while the span is in use, and its operation alone uses it.
            Some(region) => work(unsafe { slice::from_raw_parts(region.start(), region.len()) }),
            None => work(&self.to_vec()),
        }
    }

    #[inline(always)]
    fn start_of(&self, bytes: &Range<usize>) -> *mut u8 {
        assert!(self.is_contiguous() && bytes.start <= bytes.end && bytes.end <= self.len);
        if bytes.is_empty() { std::ptr::dangling_mut() } else { self.start.wrapping_add(bytes.start) }
    }

    /// Lends some bytes of a contiguous span.
    #[inline(always)]
    pub fn lend_part(&self, bytes: Range<usize>, work: impl FnOnce(&[u8])) {
        // SAFETY: they are within the span, and its operation alone uses it.
        work(unsafe { slice::from_raw_parts(self.start_of(&bytes), bytes.len()) });
    }

    /// Lends some bytes of a contiguous span to be changed. No span that overlaps them may be lent meanwhile.
    #[inline(always)]
    pub fn lend_part_mut(&self, bytes: Range<usize>, work: impl FnOnce(&mut [u8])) {
        // SAFETY: they are within the span, and its operation alone uses it.
        work(unsafe { slice::from_raw_parts_mut(self.start_of(&bytes), bytes.len()) });
    }

    /// Lends the bytes to be filled. `work` returns how many bytes it has filled, from the first. The others keep their values.
    pub fn lend_mut<E>(&self, work: impl FnOnce(&mut [u8]) -> Result<usize, E>) -> Result<usize, E> {
        match self.region(self.len()).filter(|region| !region.is_empty()) {
            // SAFETY: the memory is valid while the span is in use, and its operation alone uses it.
            Some(region) => work(unsafe { slice::from_raw_parts_mut(region.start(), region.len()) }),
            None => {
                let mut bytes = vec![0; self.len()];
                let filled = work(&mut bytes)?;
                self.write(0, &bytes[..filled]);
                Ok(filled)
            }
        }
    }
}
