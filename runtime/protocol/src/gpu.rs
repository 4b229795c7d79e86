//! Long messages in a GPU's memory.
//!
//! On one host an RTS carries a ticket, with which a receiver on a GPU copies the data itself. Between hosts an
//! adapter may read it in place. Otherwise the data is streamed as any other, through a pipeline that overlaps the
//! GPU's copies with the transport's.

use rustc_hash::FxHashMap;
use weft_datatype::Span;
use weft_datatype::gpu::{Reader, Writer};
use weft_transport::Peer;

/// The most pipelines in each direction. A pipeline holds pinned memory; further streams wait for the GPU at each piece.
const MOST_PIPELINES: usize = 16;

/// The tickets and pipelines of the messages under way.
#[derive(Default)]
pub struct GpuMessages {
    /// The tickets, by the sender and its transfer.
    tickets: FxHashMap<(Peer, u32), Vec<u8>>,
    /// The pipelines, by this process's transfer.
    readers: FxHashMap<u32, Reader>,
    writers: FxHashMap<u32, Writer>,
}

impl GpuMessages {
    pub fn keep_ticket(&mut self, peer: Peer, send: u32, ticket: &[u8]) {
        if !ticket.is_empty() {
            self.tickets.insert((peer, send), ticket.into());
        }
    }

    pub fn take_ticket(&mut self, peer: Peer, send: u32) -> Option<Vec<u8>> {
        self.tickets.remove(&(peer, send))
    }

    /// Reads the piece at `position` of a stream of `len` bytes.
    #[inline(always)]
    pub fn read(&mut self, send: u32, span: &Span, position: usize, len: usize, into: &mut [u8]) {
        if !span.is_on_device() {
            return span.read(position, into);
        }
        if position == 0 && self.readers.len() < MOST_PIPELINES {
            self.readers.extend(span.reader(len).map(|reader| (send, reader)));
        }
        match self.readers.get_mut(&send) {
            Some(reader) => reader(into),
            None => span.read(position, into),
        }
        if position + into.len() == len {
            self.readers.remove(&send);
        }
    }

    /// Ends a stream before its last piece.
    pub fn end_read(&mut self, send: u32) {
        self.readers.remove(&send);
    }

    /// Does the reverse of [`GpuMessages::read`].
    #[inline(always)]
    pub fn write(&mut self, receive: u32, span: &Span, position: usize, len: usize, from: &[u8]) {
        if !span.is_on_device() {
            return span.write(position, from);
        }
        if position == 0 && self.writers.len() < MOST_PIPELINES {
            self.writers.extend(span.writer(len).map(|writer| (receive, writer)));
        }
        match self.writers.get_mut(&receive) {
            Some(writer) => writer(from),
            None => span.write(position, from),
        }
        if position + from.len() == len {
            self.writers.remove(&receive);
        }
    }
}
