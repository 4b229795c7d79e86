//! The operations that can be under way, each with the context that a provider may demand and a buffer.

use std::cell::UnsafeCell;
use std::io;
use std::ops::Range;
use std::sync::atomic::AtomicU32;

use rustix::mm::{self, Advice, MapFlags, ProtFlags};

use super::sys::{Context, Zeroed, fi_context2};
use crate::Region;

pub const RECEIVES: Range<usize> = 0..64;
pub const SENDS: Range<usize> = RECEIVES.end..RECEIVES.end + 64;
pub const TRANSFERS: Range<usize> = SENDS.end..SENDS.end + 16;

/// The word that peers read to see that this rank lives, and whether it has been losing messages.
#[repr(C, align(8))]
pub struct KeepAlive {
    /// How many receives have failed.
    pub failures: AtomicU32,
    /// How many messages have come from peers.
    pub arrivals: AtomicU32,
}

pub struct Slots {
    contexts: Box<[UnsafeCell<fi_context2>]>,
    /// A mapping with the buffers, and then the keep-alive word.
    start: *mut u8,
    stride: usize,
}

impl Drop for Slots {
    fn drop(&mut self) {
        // libfabric's registration cache learns of an unmapping by hooking the C library.
        // SAFETY: `new` mapped it, and the endpoint has been closed.
        unsafe { libc::munmap(self.start.cast(), self.memory().len() + size_of::<KeepAlive>()) };
    }
}

impl Slots {
    pub fn new(buffer_len: usize) -> io::Result<Slots> {
        let stride = buffer_len.next_multiple_of(64);
        let len = TRANSFERS.end * stride + size_of::<KeepAlive>();
        let rights = ProtFlags::READ | ProtFlags::WRITE;
        // SAFETY: the kernel chooses the address.
        let start = unsafe { mm::mmap_anonymous(std::ptr::null_mut(), len, rights, MapFlags::PRIVATE) }?;
        let contexts = (0..TRANSFERS.end).map(|_| fi_context2::zeroed().into()).collect();
        let slots = Slots { contexts, start: start.cast(), stride };
        // SAFETY: a child of the program does not use the transport. Left out, it cannot take these pages away.
        unsafe { mm::madvise(start, len, Advice::LinuxDontFork) }?;
        Ok(slots)
    }

    /// Returns the addresses of the buffers.
    pub fn memory(&self) -> Range<usize> {
        let start = self.start.expose_provenance();
        start..start + TRANSFERS.end * self.stride
    }

    pub fn keep_alive(&self) -> &KeepAlive {
        // SAFETY: it lies in the mapping, is aligned as the buffers are, and began as zeros.
        unsafe { &*self.start.add(self.memory().len()).cast() }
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
