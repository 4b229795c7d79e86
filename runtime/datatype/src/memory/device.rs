//! Spans in a GPU's memory.
//!
//! Such a span always has a datatype, if only bytes. So it is never taken for contiguous, nothing gives its address
//! to the processor, and the short path needs no test for it.

use std::rc::Rc;
use std::slice;

use weft_transport::{GpuAllocation, GpuRegion, Peer, Region};

use super::Span;
use super::backing::Backing;
use crate::builtin::Builtin;
use crate::datatype::{Datatype, Operand};

/// The most that is held on the host while data passes between two layouts or two GPUs.
const PIECE: usize = 4 << 20;

/// Where some bytes lie: from `base` on or, with a datatype, from `skipped` bytes into an array of it at `base`.
#[derive(Clone)]
pub struct Place {
    pub base: usize,
    pub datatype: Option<Rc<Datatype>>,
    pub skipped: usize,
}

impl Place {
    pub fn at(base: usize) -> Place {
        Place { base, datatype: None, skipped: 0 }
    }

    pub fn after(&self, bytes: usize) -> Place {
        match self.datatype {
            None => Place::at(self.base + bytes),
            Some(_) => Place { skipped: self.skipped + bytes, ..self.clone() },
        }
    }
}

/// A stream from a GPU. Each call takes the next bytes, while the GPU fetches those after them.
pub type Reader = Box<dyn FnMut(&mut [u8])>;
/// A stream to a GPU. Each call gives the next bytes. The one that gives the last returns when all have arrived.
pub type Writer = Box<dyn FnMut(&[u8])>;

/// One allocation of a GPU. Its work is complete when a method returns, and a failure of the GPU ends the job.
///
/// Every `unsafe` method has one condition: its places hold `len` bytes for as long as they are used.
#[allow(clippy::missing_safety_doc, reason = "it is stated once, above")]
pub trait DeviceMemory {
    /// Identifies the GPU. The number is equal for memory that one kernel can reach.
    fn gpu(&self) -> u64;

    /// Allocates memory of the runtime's own on the same GPU, and returns it with its address.
    fn scratch(&self, len: usize) -> Option<(usize, Box<dyn DeviceMemory>)>;

    unsafe fn reader(&self, from: Place, len: usize) -> Reader;

    unsafe fn writer(&self, to: Place, len: usize) -> Writer;

    /// Waits for the program's own work on this GPU. The other methods do that themselves, but only for this GPU.
    fn wait_for_program(&self);

    /// Copies to `to`, which is in this memory. `from` is on the same GPU, or on any if neither has a datatype.
    unsafe fn copy(&self, from: &Place, to: &Place, len: usize);

    /// Makes `right` into `left` ∘ `right`. With `false` the GPU has no such arithmetic, and nothing was done.
    unsafe fn reduce(&self, what: (Builtin, Operand), left: usize, right: usize, len: usize) -> bool;

    /// Returns what a network adapter needs to reach these bytes, if it may.
    fn for_adapter(&self, address: usize, len: usize) -> Option<&dyn GpuAllocation>;

    /// Returns a ticket: the IPC handle and offset with which another process on this host copies these bytes.
    fn ticket(&self, address: usize, len: usize) -> Option<Vec<u8>>;

    /// Returns a ticket that stays valid, for [`DeviceMemory::map`].
    fn standing_ticket(&self, address: usize, len: usize) -> Option<Vec<u8>>;

    /// Maps what `peer`'s ticket stands for into this GPU's reach, and returns it with its address.
    fn map(&self, peer: Peer, ticket: &[u8], len: usize) -> Option<(usize, Box<dyn DeviceMemory>)>;

    /// Ends the use of memory from [`DeviceMemory::map`].
    fn unmap(&self);

    /// Copies what `peer`'s ticket stands for. With `false` it is out of reach, and nothing was done.
    unsafe fn redeem(&self, peer: Peer, ticket: &[u8], to: &Place, len: usize) -> bool;
}

/// What puts a span on a GPU.
pub struct Device(Rc<Backing>);

impl Device {
    pub fn new(memory: Box<dyn DeviceMemory>, byte: Rc<Datatype>) -> Device {
        Device(Rc::new(Backing::Device { memory, byte }))
    }
}

pub(super) fn place(base: *mut u8, datatype: &Rc<Datatype>, skipped: usize) -> Place {
    match datatype.contiguous_offset(usize::MAX) {
        Some(offset) => Place::at(base.addr().wrapping_add_signed(offset) + skipped),
        None => Place { base: base.addr(), datatype: Some(datatype.clone()), skipped },
    }
}

impl Span {
    /// Marks the span as lying in a GPU's memory.
    ///
    /// # Safety
    /// The span's bytes are in that memory.
    #[inline(always)]
    pub unsafe fn on(mut self, Device(backing): Device) -> Span {
        if let Backing::Device { byte, .. } = &*backing {
            self.scattered = self.scattered.take().or_else(|| Some(byte.clone()));
        }
        self.owner = Some(backing);
        self
    }

    #[inline(always)]
    pub fn is_on_device(&self) -> bool {
        self.scattered.is_some() && matches!(self.owner.as_deref(), Some(Backing::Device { .. }))
    }

    fn device(&self) -> Option<(&dyn DeviceMemory, Place)> {
        let Backing::Device { memory, .. } = self.owner.as_deref()? else { return None };
        Some((&**memory, place(self.start, self.scattered.as_ref()?, self.skipped)))
    }

    /// Allocates scratch memory on this span's GPU, if it has one with room.
    #[inline(never)]
    pub fn device_scratch(&self, len: usize) -> Option<Span> {
        self.beside(len, |memory| memory.scratch(len))
    }

    /// Makes a span of the `len` bytes that `obtain` gets from this span's GPU.
    fn beside(
        &self,
        len: usize,
        obtain: impl FnOnce(&dyn DeviceMemory) -> Option<(usize, Box<dyn DeviceMemory>)>,
    ) -> Option<Span> {
        let Backing::Device { memory, byte } = self.owner.as_deref().filter(|_| len > 0)? else {
            return None;
        };
        let (address, obtained) = obtain(&**memory)?;
        let start = std::ptr::without_provenance_mut(address);
        // SAFETY: the memory is that long, and the span keeps it.
        Some(unsafe { Span::of_user_bytes(start, len).on(Device::new(obtained, byte.clone())) })
    }

    /// Returns the span's memory and address, if it is one block on a GPU.
    fn device_block(&self) -> Option<(&dyn DeviceMemory, usize)> {
        self.device().and_then(|(memory, place)| place.datatype.is_none().then_some((memory, place.base)))
    }

    /// Does what [`Span::array_at`] does, for one block on a GPU.
    pub(super) fn device_array_at(
        &self,
        offset: isize,
        count: usize,
        datatype: &Rc<Datatype>,
    ) -> Option<Span> {
        let start = self.start.with_addr(self.device_block()?.1);
        // SAFETY: the array is within this span, whose memory it keeps, and is on the GPU before it is used.
        unsafe {
            let array = Span::of_user_bytes(start, self.len).array_at(offset, count, datatype)?;
            Some(array.on(Device(self.owner.clone()?)))
        }
    }

    /// Lets other processes on this host map these bytes, where they lie, and use them at any time.
    pub fn standing_ticket(&self) -> Option<Vec<u8>> {
        let (memory, address) = self.device_block()?;
        memory.standing_ticket(address, self.len)
    }

    /// Maps the `len` bytes of `peer`'s standing ticket, if this span's GPU can reach them.
    pub fn map_beside(&self, peer: Peer, ticket: &[u8], len: usize) -> Option<Span> {
        self.beside(len, |memory| memory.map(peer, ticket, len))
    }

    /// Ends the use of a span from [`Span::map_beside`]. It does nothing to other spans.
    pub fn unmap(&self) {
        if let Some((memory, _)) = self.device() {
            memory.unmap();
        }
    }

    /// Opens a stream from the first `len` bytes of a span on a GPU. The caller keeps the span while it uses the stream.
    pub fn reader(&self, len: usize) -> Option<Reader> {
        // SAFETY: they are within the span.
        self.device().map(|(memory, place)| unsafe { memory.reader(place, len.min(self.len)) })
    }

    /// Does the reverse of [`Span::reader`].
    pub fn writer(&self, len: usize) -> Option<Writer> {
        // SAFETY: they are within the span.
        self.device().map(|(memory, place)| unsafe { memory.writer(place, len.min(self.len)) })
    }

    /// Copies `len` bytes between two spans that have them, of which at least one is on a GPU.
    #[inline(never)]
    pub(super) fn copy_with_device(&self, from: &Span, len: usize) {
        let is_itself = self.starts_with(from)
            && self.scattered.as_ref().map(Rc::as_ptr) == from.scattered.as_ref().map(Rc::as_ptr);
        // SAFETY: both spans have `len` bytes, and a contiguous one is in the host's memory.
        unsafe {
            match (from.device(), self.device()) {
                _ if len == 0 || is_itself => {}
                (Some((theirs, from)), Some((ours, to))) if theirs.gpu() == ours.gpu() => {
                    ours.copy(&from, &to, len)
                }
                (Some((theirs, from)), Some((ours, to)))
                    if from.datatype.is_none() && to.datatype.is_none() =>
                {
                    theirs.wait_for_program();
                    ours.copy(&from, &to, len);
                }
                _ if from.is_contiguous() => self.write(0, slice::from_raw_parts(from.start, len)),
                _ if self.is_contiguous() => from.read(0, slice::from_raw_parts_mut(self.start, len)),
                _ => self.copy_through(from, len, &mut vec![0; len.min(PIECE)]),
            }
        }
    }

    /// Returns these bytes, contiguous on the GPU of `beside`, and their address. They are copied unless they are so already.
    fn packed_beside(&self, beside: &Span) -> Option<(Span, usize)> {
        let gpu = beside.device()?.0.gpu();
        match self.device_block() {
            Some((memory, base)) if memory.gpu() == gpu => Some((self.clone(), base)),
            _ => {
                let copy = beside.device_scratch(self.len)?;
                copy.copy_from(self);
                copy.packed_beside(beside)
            }
        }
    }

    /// This span becomes `left` ∘ itself, unless its GPU cannot do that.
    #[inline(never)]
    pub fn reduce_on_device(&self, left: &Span, what: (Builtin, Operand)) -> Option<()> {
        assert_eq!(self.len, left.len);
        let (memory, _) = self.device().filter(|_| !self.is_empty())?;
        let ((_kept, left), (result, right)) = (left.packed_beside(self)?, self.packed_beside(self)?);
        // SAFETY: both spans are that long.
        unsafe { memory.reduce(what, left, right, self.len) }.then(|| self.copy_from(&result))
    }

    /// Does what [`Span::region`] does, for one block of a GPU's memory.
    pub fn gpu_region(&self, len: usize) -> Option<GpuRegion<'_>> {
        let (memory, base) = self.device_block()?;
        let allocation = memory.for_adapter(base, self.len)?;
        memory.wait_for_program();
        // SAFETY: the memory is valid while the span is in use, and nothing makes a reference to it.
        let region = unsafe { Region::new(self.start.with_addr(base), len.min(self.len)) };
        Some(GpuRegion { region, allocation })
    }

    /// Lets another process on this host copy these bytes while the span lives. Those that cannot be shared where
    /// they lie are first copied on the GPU, and the span then stands for the copy.
    pub fn ticket(&mut self) -> Option<Vec<u8>> {
        let in_place =
            |span: &Span| span.device_block().and_then(|(memory, base)| memory.ticket(base, span.len));
        in_place(self).or_else(|| {
            let copy = self.device_scratch(self.len)?;
            let ticket = in_place(&copy)?;
            copy.copy_from(self);
            *self = copy;
            Some(ticket)
        })
    }

    /// Fills the first `len` bytes from `peer`'s ticket, if this span is on a GPU that can reach them.
    pub fn redeem(&self, peer: Peer, ticket: &[u8], len: usize) -> bool {
        // SAFETY: they are within the span.
        self.device()
            .is_some_and(|(memory, to)| unsafe { memory.redeem(peer, ticket, &to, len.min(self.len)) })
    }
}
