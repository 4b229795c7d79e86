//! Shared memory in which loom sees each use of each line.

use std::cell::Cell;

use loom::cell::UnsafeCell;
use loom::sync::atomic::AtomicU64;

pub const LINE: usize = 64;
/// How many of a line's words can be atomics.
const WORDS: usize = 3;

pub struct Memory {
    bytes: Vec<Cell<u8>>,
    lines: Vec<([AtomicU64; WORDS], UnsafeCell<()>)>,
}

impl Memory {
    pub fn new(len: usize) -> Memory {
        Memory {
            bytes: vec![0.into(); len],
            lines: (0..len.div_ceil(LINE)).map(|_| Default::default()).collect(),
        }
    }
}

#[derive(Clone, Copy)]
pub struct Lines(*const Memory, usize);

impl Lines {
    pub fn of(memory: &Memory) -> Lines {
        Lines(memory, 0)
    }

    pub fn after(self, offset: usize) -> Lines {
        Lines(self.0, self.1 + offset)
    }

    fn memory(&self) -> &Memory {
        // SAFETY: each model joins its threads before it drops the memory.
        unsafe { &*self.0 }
    }

    fn touch(&self, offset: usize, len: usize, access: impl Fn(&UnsafeCell<()>)) -> *mut u8 {
        let (Memory { bytes, lines }, offset) = (self.memory(), self.1 + offset);
        lines[offset / LINE..(offset + len).div_ceil(LINE)].iter().for_each(|(_, line)| access(line));
        bytes[offset..offset + len].as_ptr().cast_mut().cast()
    }

    pub unsafe fn word(&self, offset: usize) -> &AtomicU64 {
        let offset = self.1 + offset;
        &self.memory().lines[offset / LINE].0[offset % LINE / size_of::<u64>()]
    }

    pub unsafe fn bytes<'a>(self, offset: usize, len: usize) -> &'a [u8] {
        // SAFETY: the bytes are in range, and loom has ended the test if another thread may be writing them.
        unsafe { std::slice::from_raw_parts(self.touch(offset, len, |line| line.with(drop)), len) }
    }

    pub unsafe fn bytes_mut<'a>(self, offset: usize, len: usize) -> &'a mut [u8] {
        // SAFETY: the bytes are in range, and loom has ended the test if another thread may be using them.
        unsafe { std::slice::from_raw_parts_mut(self.touch(offset, len, |line| line.with_mut(drop)), len) }
    }

    pub fn fetch(&self, offset: usize) {
        assert!(self.1 + offset < self.memory().bytes.len());
    }

    pub fn fetch_to_write(&self, offset: usize) {
        self.fetch(offset);
    }

    pub fn note_store(self, _offset: usize) {}

    pub fn populate(&self, _offset: usize, _len: usize) {}

    pub fn mark_written(self, _offset: usize, _len: usize) {}
}
