//! The operations that can be under way, each with the context that a provider may demand and a buffer.

use std::cell::UnsafeCell;
use std::ops::Range;

use super::sys::{Context, Zeroed, fi_context2};
use crate::Region;

pub const RECEIVES: Range<usize> = 0..64;
pub const SENDS: Range<usize> = RECEIVES.end..RECEIVES.end + 64;
pub const TRANSFERS: Range<usize> = SENDS.end..SENDS.end + 16;

pub struct Slots {
    contexts: Box<[UnsafeCell<fi_context2>]>,
    /// The buffers, which are reached only through `start`, since the provider writes to them.
    _memory: Vec<u8>,
    start: *mut u8,
    stride: usize,
}

impl Slots {
    pub fn new(buffer_len: usize) -> Slots {
        // Whole pages, so that none of the program's data is registered with them.
        let stride = buffer_len.next_multiple_of(64);
        let page = rustix::param::page_size();
        let mut memory = vec![0; TRANSFERS.end * stride + 2 * page];
        let start = memory.as_mut_ptr().map_addr(|address| address.next_multiple_of(page));
        let contexts = (0..TRANSFERS.end).map(|_| fi_context2::zeroed().into()).collect();
        Slots { contexts, _memory: memory, start, stride }
    }

    pub fn memory(&self) -> Range<usize> {
        let start = self.start.expose_provenance();
        start..start + TRANSFERS.end * self.stride
    }

    pub fn buffer(&self, slot: usize) -> Region {
        assert!(slot < TRANSFERS.end);
        // SAFETY: it lies in `self`, which outlives the endpoint.
        unsafe { Region::new(self.start.add(slot * self.stride), self.stride) }
    }

    pub fn context(&self, slot: usize) -> Context {
        self.contexts[slot].get().cast()
    }

    pub fn slot_of(&self, context: usize) -> Option<usize> {
        let slot = context.checked_sub(self.context(0).addr())? / size_of::<fi_context2>();
        (slot < TRANSFERS.end).then_some(slot)
    }
}
