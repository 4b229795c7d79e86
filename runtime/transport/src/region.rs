//! Memory that is lent to a transport.

/// Contiguous memory that a transport may use after the call that handed it over has returned.
#[derive(Debug, Clone, Copy)]
pub struct Region {
    start: *mut u8,
    len: usize,
}

impl Region {
    /// # Safety
    /// The memory stays valid, and no Rust reference to it is live, until it is withdrawn or its read is reported.
    pub unsafe fn new(start: *mut u8, len: usize) -> Region {
        Region { start, len }
    }

    pub fn start(self) -> *mut u8 {
        self.start
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn is_empty(self) -> bool {
        self.len == 0
    }

    pub(crate) fn addresses(self) -> std::ops::Range<usize> {
        let start = self.start.expose_provenance();
        start..start + self.len
    }

    /// Returns the region's first `len` bytes, or all of it.
    pub fn first(self, len: usize) -> Region {
        Region { len: len.min(self.len), ..self }
    }

    /// Returns what follows [`Region::first`].
    pub fn after(self, len: usize) -> Region {
        let len = len.min(self.len);
        Region { start: self.start.wrapping_add(len), len: self.len - len }
    }

    /// # Safety
    /// The slice is dropped before the region is withdrawn.
    pub(crate) unsafe fn bytes<'a>(self) -> &'a [u8] {
        // SAFETY: the region is valid. An empty one may be null.
        if self.is_empty() { &[] } else { unsafe { std::slice::from_raw_parts(self.start, self.len) } }
    }

    /// # Safety
    /// The slice is the only one of these bytes, and is dropped before the region's read is reported.
    pub(crate) unsafe fn bytes_mut<'a>(self) -> &'a mut [u8] {
        if self.is_empty() {
            return &mut [];
        }
        // SAFETY: the region is valid.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }
}
