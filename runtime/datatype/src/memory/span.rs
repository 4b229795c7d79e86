use std::ops::Range;
use std::rc::Rc;
use std::slice;

use weft_transport::Region;

use super::backing::Backing;
use super::copy;
use crate::datatype::{Datatype, Run};

/// The most padding around a structure that a user's function is given. An extent can be far larger than a structure.
const MOST_PADDING: isize = 64 << 10;

/// The bytes of a message, in the order in which they are sent, wherever they lie. Like a `Cell`, it can be
/// written through any copy of it, and it lends its memory only for the length of a copy or a reduction.
///
/// Its fields are whole words, and the short path never takes its address, so it stays in registers there. A copy
/// through memory would stall until every earlier store, even one to another core's cache line, had finished.
pub struct Span {
    pub(super) start: *mut u8,
    pub(super) len: usize,
    /// The datatype of bytes that have gaps. With one, `start` is the base of an array of it, and the bytes begin `skipped` bytes into the array.
    pub(super) scattered: Option<Rc<Datatype>>,
    pub(super) skipped: usize,
    pub(super) owner: Option<Rc<Backing>>,
}

impl Clone for Span {
    #[inline(always)]
    fn clone(&self) -> Span {
        Span { scattered: self.scattered.clone(), owner: self.owner.clone(), ..*self }
    }
}

impl Drop for Span {
    #[inline(always)]
    fn drop(&mut self) {
        /// Takes the owners by value, since `Rc`'s own drop would take the span's address.
        #[inline(never)]
        fn release(_: Option<Rc<Datatype>>, _: Option<Rc<Backing>>) {}

        match (self.scattered.take(), self.owner.take()) {
            (None, None) => {}
            (scattered, owner) => release(scattered, owner),
        }
    }
}

impl Span {
    pub const EMPTY: Span = Span::contiguous(std::ptr::dangling_mut(), 0);

    #[inline(always)]
    const fn contiguous(start: *mut u8, len: usize) -> Span {
        Span { start, len, scattered: None, skipped: 0, owner: None }
    }

    #[inline(always)]
    fn array(base: *mut u8, len: usize, datatype: &Rc<Datatype>) -> Span {
        Span { start: base, len, scattered: Some(datatype.clone()), skipped: 0, owner: None }
    }

    /// Makes a span of a user's buffer. Returns `None` if its size overflows.
    ///
    /// # Safety
    /// `count` of `datatype` at `base` stay valid, and out of others' hands, for as long as an operation uses them.
    #[inline(always)]
    pub unsafe fn of_user(base: *mut u8, count: usize, datatype: &Rc<Datatype>) -> Option<Span> {
        let len = datatype.size().checked_mul(count).filter(|len| *len <= isize::MAX as usize)?;
        Some(match datatype.contiguous_offset(count) {
            Some(offset) => Span::contiguous(base.wrapping_offset(offset), len),
            None => Span::array(base, len, datatype),
        })
    }

    /// Makes a span of a user's contiguous bytes.
    ///
    /// # Safety
    /// The condition is that of [`Span::of_user`].
    pub unsafe fn of_user_bytes(start: *mut u8, len: usize) -> Span {
        Span::contiguous(start, len)
    }

    #[inline]
    pub(super) fn over(scratch: Rc<Backing>, len: usize) -> Span {
        assert!(len <= scratch.capacity());
        Span { start: scratch.start(), len, scattered: None, skipped: 0, owner: Some(scratch) }
    }

    pub fn zeroed(len: usize) -> Span {
        Span::over(Backing::zeroed(len), len)
    }

    pub fn from_bytes(bytes: &[u8]) -> Span {
        let span = Span::zeroed(bytes.len());
        span.write(0, bytes);
        span
    }

    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len];
        self.read(0, &mut bytes);
        bytes
    }

    /// Makes a contiguous copy that owns its memory.
    pub fn snapshot(&self) -> Span {
        let copy = Span::zeroed(self.len);
        copy.copy_from(self);
        copy
    }

    /// Returns the address that a debugger shows for this buffer.
    #[inline(always)]
    pub fn shown_address(&self) -> u64 {
        self.start.addr() as u64
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Whether it is one block that the processor can reach.
    #[inline(always)]
    pub fn is_contiguous(&self) -> bool {
        self.scattered.is_none()
    }

    /// Whether both begin at the same byte of the same buffer.
    pub fn starts_with(&self, other: &Span) -> bool {
        self.start == other.start && self.skipped == other.skipped
    }

    /// Whether two contiguous spans have a byte in common.
    pub fn overlaps(&self, other: &Span) -> bool {
        self.start.addr() < other.start.addr() + other.len
            && other.start.addr() < self.start.addr() + self.len
    }

    /// Whether both are contiguous and equally long, and do not overlap.
    #[inline(always)]
    pub fn is_apart_from(&self, other: &Span) -> bool {
        let distance = self.start.addr().abs_diff(other.start.addr());
        self.is_contiguous() && other.is_contiguous() && self.len == other.len && distance >= self.len
    }

    #[inline(always)]
    pub fn slice(&self, bytes: Range<usize>) -> Span {
        assert!(bytes.start <= bytes.end && bytes.end <= self.len);
        let (moved, skipped) =
            if self.is_contiguous() { (bytes.start, 0) } else { (0, self.skipped + bytes.start) };
        let (scattered, owner) = (self.scattered.clone(), self.owner.clone());
        Span { start: self.start.wrapping_add(moved), len: bytes.len(), scattered, skipped, owner }
    }

    /// Selects the bytes of a contiguous span that the runs name. The runs ascend within it.
    pub fn picked(&self, runs: &[Run]) -> crate::Result<Span> {
        let ascends = |run: &Run| run.offset >= 0 && run.stride >= 0 && run.end() <= self.len;
        assert!(self.is_contiguous() && runs.iter().all(ascends));
        let layout = Datatype::of_runs(runs)?;
        if let Some(offset) = layout.contiguous_offset(1) {
            return Ok(self.slice(offset as usize..offset as usize + layout.size()));
        }
        let mut picked = self.clone();
        picked.len = layout.size();
        picked.scattered = Some(layout);
        Ok(picked)
    }

    /// Returns the first `len` bytes for a transport, if they are contiguous. The caller keeps the span
    /// until the transport has finished with the region.
    pub fn region(&self, len: usize) -> Option<Region> {
        // SAFETY: the memory is valid while the span is in use, and references to it never outlive a call here.
        self.is_contiguous().then(|| unsafe { Region::new(self.start, len.min(self.len)) })
    }

    /// Fills `into` with the bytes from `position` on.
    #[inline(always)]
    pub fn read(&self, position: usize, into: &mut [u8]) {
        assert!(position <= self.len && into.len() <= self.len - position);
        // SAFETY: the range was checked to be within the span.
        unsafe {
            match &self.scattered {
                None => copy::bytes(self.start.wrapping_add(position), into.as_mut_ptr(), into.len()),
                Some(datatype) => {
                    copy::gather(self.start, datatype, self.owner.as_deref(), self.skipped + position, into)
                }
            }
        }
    }

    /// Does what [`Span::read`] does on a contiguous span, for bytes that a distant processor reads next.
    pub fn read_past_cache(&self, position: usize, into: &mut [u8]) {
        assert!(self.is_contiguous() && position <= self.len && into.len() <= self.len - position);
        // SAFETY: the range was checked to be within the span.
        unsafe { copy::past_cache(self.start.wrapping_add(position), into) }
    }

    /// Copies `from` to the bytes from `position` on.
    #[inline(always)]
    pub fn write(&self, position: usize, from: &[u8]) {
        assert!(position <= self.len && from.len() <= self.len - position);
        // SAFETY: the range was checked to be within the span.
        unsafe {
            match &self.scattered {
                None => copy::bytes(from.as_ptr(), self.start.wrapping_add(position), from.len()),
                Some(datatype) => {
                    copy::scatter(self.start, datatype, self.owner.as_deref(), self.skipped + position, from)
                }
            }
        }
    }

    /// Copies one block. Returns `None`, with nothing copied, unless both spans are contiguous and have those bytes.
    #[inline(always)]
    pub fn copy_block(&self, position: usize, from: &Span, from_position: usize, len: usize) -> Option<()> {
        let fits =
            |span: &Span, start: usize| span.is_contiguous() && start <= span.len && len <= span.len - start;
        if !(fits(self, position) && fits(from, from_position)) {
            return None;
        }
        // SAFETY: both ranges are within their spans.
        unsafe {
            copy::bytes(from.start.wrapping_add(from_position), self.start.wrapping_add(position), len)
        };
        Some(())
    }

    /// Copies as much as both have.
    #[inline]
    pub fn copy_from(&self, from: &Span) {
        let len = self.len.min(from.len);
        if !(self.is_contiguous() && from.is_contiguous()) {
            self.copy_in_pieces(from, len);
        } else if self.start != from.start {
            // SAFETY: both are contiguous and at least this long.
            unsafe { copy::bytes(from.start, self.start, len) }
        }
    }

    #[inline(never)]
    fn copy_in_pieces(&self, from: &Span, len: usize) {
        if self.is_on_device() || from.is_on_device() {
            self.copy_with_device(from, len);
        } else {
            self.copy_through(from, len, &mut [0; 4096]);
        }
    }

    #[inline(always)]
    pub(super) fn copy_through(&self, from: &Span, len: usize, room: &mut [u8]) {
        let step = room.len();
        for position in (0..len).step_by(step) {
            let piece = &mut room[..step.min(len - position)];
            from.read(position, piece);
            self.write(position, piece);
        }
    }

    /// Lends `input`'s bytes and this span's, which are equally many, to `work`.
    #[inline]
    pub fn combine(&self, input: &Span, work: impl FnOnce(&[u8], &mut [u8])) {
        assert_eq!(self.len, input.len);
        if self.is_empty() {
            return;
        }
        if self.is_apart_from(input) {
            // SAFETY: both are valid for this length and do not overlap, and their operation alone uses them.
            unsafe {
                work(
                    slice::from_raw_parts(input.start, self.len),
                    slice::from_raw_parts_mut(self.start, self.len),
                )
            }
        } else {
            let mut result = self.to_vec();
            work(&input.to_vec(), &mut result);
            self.write(0, &result);
        }
    }

    /// Lends both spans to `work` as arrays of `datatype`, gaps and all, by their base addresses.
    pub fn combine_as(&self, input: &Span, datatype: &Rc<Datatype>, work: impl FnOnce(*mut u8, *mut u8)) {
        let count = self.len / datatype.size();
        let laid_out = |span: &Span| -> (*mut u8, Option<(Span, Rc<Backing>)>) {
            // Even one element needs an array's layout, since the function may assign a structure with its padding.
            if let Some(offset) = datatype.contiguous_offset(2).filter(|_| span.is_contiguous()) {
                return (span.start.wrapping_offset(-offset), None);
            }
            let (lowest, reach) = datatype.true_bounds();
            let spread = datatype.extent() * (count as isize - 1);
            let padding = datatype.extent().saturating_abs().min(MOST_PADDING);
            // Rounded down, so that the base is as well aligned as the scratch memory.
            let first = (lowest + spread.min(0) - padding) & !15;
            let scratch = Backing::zeroed((lowest + reach + spread.max(0) + padding - first) as usize);
            let base = scratch.start().wrapping_offset(-first);
            let array = Span::array(base, span.len, datatype);
            array.copy_from(span);
            (base, Some((array, scratch)))
        };
        let ((input, _kept), (inout, staged)) = (laid_out(input), laid_out(self));
        work(input, inout);
        if let Some((array, _scratch)) = &staged {
            self.copy_from(array);
        }
    }
}
