//! Spans as plain bytes, for system calls.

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
