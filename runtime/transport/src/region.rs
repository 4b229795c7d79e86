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
}
