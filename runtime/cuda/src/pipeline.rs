//! Moves data between a GPU and the host through two pinned chunks. The GPU fills or drains one, packing as it
//! goes, while the processor works on the other.

use std::rc::Rc;

use weft_datatype::gpu::Place;

use crate::context::{CHUNK, Chunk, Context};

/// One transfer between a place on a GPU and the host.
pub struct Pipeline {
    context: Rc<Context>,
    place: Place,
    len: usize,
    /// How many bytes the processor has taken or given.
    position: usize,
    /// The chunks for the even and the odd pieces of the data.
    chunks: [Option<Chunk>; 2],
}

impl Pipeline {
    /// # Safety
    /// `place` holds `len` bytes for as long as this is used.
    pub unsafe fn new(context: Rc<Context>, place: Place, len: usize) -> Pipeline {
        context.cuda.counters.staged_bytes.update(|bytes| bytes + len);
        Pipeline { context, place, len, position: 0, chunks: [None; 2] }
    }

    /// Fills `into` with the next bytes from the GPU.
    pub fn read(&mut self, mut into: &mut [u8]) {
        assert!(into.len() <= self.len - self.position);
        while !into.is_empty() {
            let index = self.position / CHUNK;
            let within = self.position % CHUNK;
            if within == 0 {
                let first_missing = if index == 0 { 0 } else { index + 1 };
                for ahead in first_missing..self.len.div_ceil(CHUNK).min(index + 2) {
                    self.start(ahead, |pinned, device| [device, pinned]);
                }
                self.wait(index);
            }
            let (piece, rest) = into.split_at_mut(into.len().min(CHUNK - within));
            // SAFETY: the piece is within the chunk, which the GPU has filled.
            unsafe {
                self.chunk(index).start.add(within).copy_to_nonoverlapping(piece.as_mut_ptr(), piece.len())
            };
            self.position += piece.len();
            into = rest;
        }
    }

    /// Sends `from` to the GPU as the next bytes.
    pub fn write(&mut self, mut from: &[u8]) {
        assert!(from.len() <= self.len - self.position);
        while !from.is_empty() {
            let index = self.position / CHUNK;
            let within = self.position % CHUNK;
            if within == 0 && index >= 2 {
                self.wait(index);
            }
            let (piece, rest) = from.split_at(from.len().min(CHUNK - within));
            // SAFETY: the piece is within the chunk, which the GPU has drained.
            unsafe {
                self.chunk(index).start.add(within).copy_from_nonoverlapping(piece.as_ptr(), piece.len())
            };
            self.position += piece.len();
            from = rest;
            if self.position.is_multiple_of(CHUNK) || self.position == self.len {
                self.start(index, |pinned, device| [pinned, device]);
            }
            if self.position == self.len {
                self.wait(index);
            }
        }
    }

    fn chunk(&mut self, index: usize) -> Chunk {
        *self.chunks[index % 2].get_or_insert_with(|| self.context.take_chunk())
    }

    /// Starts the copy of one chunk's worth. `order` makes the source and the target of its two places.
    fn start(&mut self, index: usize, order: fn(Place, Place) -> [Place; 2]) {
        let chunk = self.chunk(index);
        let skipped = index * CHUNK;
        let [from, to] = order(Place::at(chunk.start.expose_provenance()), self.place.after(skipped));
        let context = &self.context;
        let _current = context.enter();
        // SAFETY: the range is within the place and the chunk, and the event is this context's.
        unsafe {
            context.start_copy(&from, &to, CHUNK.min(self.len - skipped));
            context.cuda.require(
                "mark a copy",
                context.cuda.driver.cuEventRecord(chunk.event, context.stream.handle),
            );
        }
    }

    fn wait(&mut self, index: usize) {
        let event = self.chunk(index).event;
        let cuda = &self.context.cuda;
        let _current = self.context.enter();
        // SAFETY: the event is this context's.
        cuda.require("copy a GPU buffer", unsafe { cuda.driver.cuEventSynchronize(event) });
    }
}

impl Drop for Pipeline {
    fn drop(&mut self) {
        // The GPU may still be using those of one that was abandoned.
        if self.position == self.len {
            self.context.idle_chunks.borrow_mut().extend(self.chunks.into_iter().flatten());
        }
    }
}
