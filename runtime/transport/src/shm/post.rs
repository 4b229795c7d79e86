//! A post's bytes, while they are written and while they are read.

use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, Release};

use super::AtomicU64;
use super::lines::Lines;

/// Keeps some room from being used again. When it is dropped, it flips a bit in a word that only this rank writes.
pub struct Hold<'a>(&'a AtomicU64, u64);

impl<'a> Hold<'a> {
    /// Sets a bit until this is dropped.
    #[inline(always)]
    pub fn take(word: &'a AtomicU64, bit: u64) -> Hold<'a> {
        word.store(word.load(Relaxed) | bit, Relaxed);
        Hold(word, bit)
    }

    #[inline(always)]
    pub fn until_receipt(word: &'a AtomicU64, bit: u64) -> Hold<'a> {
        Hold(word, bit)
    }
}

impl Drop for Hold<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(self.0.load(Relaxed) ^ self.1, Release);
    }
}

/// A post that is being read.
pub struct Post<'a> {
    lines: Lines,
    len: usize,
    pub label: usize,
    _hold: Hold<'a>,
}

impl<'a> Post<'a> {
    /// # Safety
    /// `lines` have `len` bytes, which nobody writes while the hold lasts.
    #[inline(always)]
    pub(super) unsafe fn new(lines: Lines, len: usize, label: usize, hold: Hold<'a>) -> Post<'a> {
        Post { lines, len, label, _hold: hold }
    }

    #[inline(always)]
    #[allow(clippy::len_without_is_empty, reason = "no caller asks")]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Gives up the bytes, which have passed to their reader.
    #[inline(always)]
    pub(super) fn emptied(self) -> Post<'a> {
        Post { len: 0, ..self }
    }

    #[inline(always)]
    pub fn get(&self, bytes: Range<usize>) -> &[u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        // SAFETY: they are in range, and nobody writes them.
        unsafe { self.lines.bytes(bytes.start, bytes.len()) }
    }
}

/// Where a draft will be posted.
#[derive(Clone, Copy)]
pub struct Address {
    pub slot: usize,
    pub stamp: u64,
    /// What the slot says of data that is too long for it.
    pub place: usize,
}

/// The room for a post.
pub struct Draft<'a> {
    post: Post<'a>,
    /// It has none if it lies in this process's own memory.
    pub(super) address: Option<Address>,
}

impl<'a> Draft<'a> {
    /// # Safety
    /// `lines` have `len` bytes, which nobody else uses while the hold lasts, unless they are posted.
    #[inline(always)]
    pub(super) unsafe fn new(
        lines: Lines,
        len: usize,
        hold: Hold<'a>,
        address: Option<Address>,
    ) -> Draft<'a> {
        Draft { post: Post { lines, len, label: 0, _hold: hold }, address }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.post.len
    }

    #[inline(always)]
    pub fn is_on_board(&self) -> bool {
        self.address.is_some()
    }

    #[inline(always)]
    pub fn get_mut(&mut self, bytes: Range<usize>) -> &mut [u8] {
        assert!(bytes.start <= bytes.end && bytes.end <= self.post.len);
        // SAFETY: they are in range, and this draft's alone.
        unsafe { self.post.lines.bytes_mut(bytes.start, bytes.len()) }
    }

    /// Makes it a post that only this rank reads.
    #[inline(always)]
    pub fn into_post(self, label: usize) -> Post<'a> {
        Post { label, ..self.post }
    }
}
