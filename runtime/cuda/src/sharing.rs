//! Copies between the GPUs of two processes on one host, through CUDA IPC.
//!
//! A kept mapping is found by its allocation's number, which is new for memory
//! that is freed and allocated again at the same address. Another number for addresses that overlap a mapping's
//! therefore shows that mapping to be stale, and it is closed first.

use std::ops::Range;

use weft_datatype::gpu::Place;
use weft_job::Peer;

use crate::context::Context;
use crate::mappings::Mapping;
use crate::sys::{Allocation, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS, CUDA_SUCCESS, IpcHandle};

/// What another process needs to map some bytes of an allocation.
struct Ticket {
    handle: IpcHandle,
    /// The whole allocation's number and addresses, in its owner.
    their_id: u64,
    theirs: Range<usize>,
    offset: usize,
}

impl Ticket {
    fn to_bytes(&self) -> Vec<u8> {
        let words =
            [self.their_id as usize, self.theirs.start, self.theirs.end, self.offset].map(usize::to_le_bytes);
        [&self.handle.0, words.as_flattened()].concat()
    }

    /// Reads a ticket. Returns `None` unless it stands for `len` bytes or more.
    fn from_bytes(bytes: &[u8], len: usize) -> Option<Ticket> {
        let (handle, words) = bytes.split_first_chunk()?;
        let [id, start, end, offset] =
            <[_; 4]>::try_from(words.as_chunks().0).ok()?.map(usize::from_le_bytes);
        let ticket = Ticket { handle: IpcHandle(*handle), their_id: id as u64, theirs: start..end, offset };
        (offset.saturating_add(len) <= ticket.theirs.len()).then_some(ticket)
    }
}

impl Context {
    /// Makes a ticket for `len` bytes at `address`, if they can be shared.
    pub fn ticket(&self, allocation: &Allocation, address: usize, len: usize) -> Option<Vec<u8>> {
        if !(self.cuda.uses_ipc && allocation.can_share(address, len)) {
            return None;
        }
        let their_id = allocation.id;
        let theirs = allocation.base..allocation.base + allocation.len;
        let mut handle = IpcHandle([0; 64]);
        let _current = self.enter();
        self.stream.wait_for_program();
        // SAFETY: `handle` is a valid place for the result.
        let status = unsafe { self.cuda.driver.cuIpcGetMemHandle(&mut handle, theirs.start) };
        (status == CUDA_SUCCESS)
            .then(|| Ticket { handle, their_id, offset: address - theirs.start, theirs }.to_bytes())
    }

    /// Copies the bytes of a ticket from `peer` to `to`. Returns `None` if they cannot be mapped.
    ///
    /// # Safety
    /// `to` holds `len` bytes.
    pub unsafe fn redeem(&self, peer: Peer, ticket: &[u8], to: &Place, len: usize) -> Option<()> {
        let ticket = Ticket::from_bytes(ticket, len)?;
        let _current = self.cuda.uses_ipc.then(|| self.enter())?;
        let is_wanted =
            |it: &Mapping| it.context_id == self.id && it.peer == peer && it.their_id == ticket.their_id;
        let known = self.cuda.mappings.take(is_wanted);
        let mapping = known.or_else(|| self.open_mapping(peer, &ticket))?;
        // SAFETY: the mapping has the bytes, and their owner waits for this copy.
        unsafe { self.start_copy(&Place::at(mapping.base + ticket.offset), to, len) };
        self.stream.finish();
        self.cuda.counters.ipc_copies.update(|count| count + 1);
        self.cuda.mappings.keep(mapping);
        Some(())
    }

    /// Maps a ticket's bytes. Returns their address, and the mapping, which is the caller's to close.
    pub fn map(&self, peer: Peer, ticket: &[u8], len: usize) -> Option<(usize, Mapping)> {
        let ticket = Ticket::from_bytes(ticket, len)?;
        let _current = self.cuda.uses_ipc.then(|| self.enter())?;
        self.open_mapping(peer, &ticket).map(|mapping| (mapping.base + ticket.offset, mapping))
    }

    /// Opens a ticket's allocation. It fails where the GPUs cannot reach each other, or this process is not allowed
    /// to see the other one.
    fn open_mapping(&self, peer: Peer, Ticket { handle, their_id, theirs, .. }: &Ticket) -> Option<Mapping> {
        self.cuda.mappings.close(|it| {
            it.peer == peer
                && it.their_id != *their_id
                && it.theirs.start < theirs.end
                && theirs.start < it.theirs.end
        });
        let driver = &self.cuda.driver;
        let mut base = 0;
        // SAFETY: `base` is a valid place for the result, and the driver checks the handle.
        let status =
            unsafe { driver.cuIpcOpenMemHandle_v2(&mut base, *handle, CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS) };
        if status != CUDA_SUCCESS {
            return None;
        }
        self.cuda.counters.ipc_opens.update(|count| count + 1);
        Some(Mapping {
            peer,
            their_id: *their_id,
            theirs: theirs.clone(),
            context: self.stream.context.expose_provenance(),
            context_id: self.id,
            base,
            id: driver.allocation_at(base).id,
        })
    }
}
