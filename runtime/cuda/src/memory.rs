//! One allocation on a GPU, as the core's [`DeviceMemory`].

use std::cell::Cell;
use std::rc::Rc;

use weft_datatype::datatype::Operand;
use weft_datatype::gpu::{DeviceMemory, Place, Reader, Writer};
use weft_datatype::op::Builtin;
use weft_job::Peer;
use weft_transport::GpuAllocation;

use crate::context::Context;
use crate::mappings::Mapping;
use crate::pipeline::Pipeline;
use crate::scratch::Block;
use crate::sys::Allocation;

/// One allocation, the program's, the runtime's own or another process's.
pub struct Memory {
    pub context: Rc<Context>,
    pub allocation: Allocation,
    /// The block of scratch memory, if it is one. Holding it keeps it busy.
    block: Option<Rc<Block>>,
    mapping: Cell<Option<Mapping>>,
}

impl Memory {
    pub fn new(context: Rc<Context>, allocation: Allocation) -> Memory {
        Memory { context, allocation, block: None, mapping: Cell::new(None) }
    }
}

impl DeviceMemory for Memory {
    fn gpu(&self) -> u64 {
        self.context.id
    }

    fn scratch(&self, len: usize) -> Option<(usize, Box<dyn DeviceMemory>)> {
        let block = self.context.scratch.take_block(&self.context.stream, len)?;
        let memory =
            Memory { block: Some(block.clone()), ..Memory::new(self.context.clone(), block.allocation) };
        Some((block.address, Box::new(memory)))
    }

    unsafe fn reader(&self, from: Place, len: usize) -> Reader {
        // SAFETY: the same condition.
        let mut pipeline = unsafe { Pipeline::new(self.context.clone(), from, len) };
        Box::new(move |into| pipeline.read(into))
    }

    unsafe fn writer(&self, to: Place, len: usize) -> Writer {
        // SAFETY: the same condition.
        let mut pipeline = unsafe { Pipeline::new(self.context.clone(), to, len) };
        Box::new(move |from| pipeline.write(from))
    }

    fn wait_for_program(&self) {
        let _current = self.context.enter();
        self.context.stream.wait_for_program();
    }

    unsafe fn copy(&self, from: &Place, to: &Place, len: usize) {
        let _current = self.context.enter();
        // SAFETY: the same condition.
        unsafe { self.context.start_copy(from, to, len) };
        self.context.stream.finish();
    }

    unsafe fn reduce(&self, what: (Builtin, Operand), left: usize, right: usize, len: usize) -> bool {
        let _current = self.context.enter();
        // SAFETY: the same condition.
        let started =
            unsafe { self.context.kernels.start_reducing(&self.context.stream, what, left, right, len) };
        if started.is_some() {
            self.context.stream.finish();
        }
        started.is_some()
    }

    fn for_adapter(&self, address: usize, len: usize) -> Option<&dyn GpuAllocation> {
        (self.context.cuda.uses_rdma && self.allocation.can_share(address, len)).then_some(self)
    }

    fn ticket(&self, address: usize, len: usize) -> Option<Vec<u8>> {
        let Some(block) = &self.block else {
            // The receiver would map so large an allocation anew each time, so a short part goes through scratch.
            let cuda = &self.context.cuda;
            let is_better_copied =
                self.allocation.len > cuda.mappings.most_bytes && len <= cuda.scratch_limit / 4;
            return if is_better_copied { None } else { self.standing_ticket(address, len) };
        };
        let ticket = self.standing_ticket(address, len)?;
        block.is_exported.set(true);
        Some(ticket)
    }

    fn standing_ticket(&self, address: usize, len: usize) -> Option<Vec<u8>> {
        self.context.ticket(&self.allocation, address, len)
    }

    fn map(&self, peer: Peer, ticket: &[u8], len: usize) -> Option<(usize, Box<dyn DeviceMemory>)> {
        let (address, mapping) = self.context.map(peer, ticket, len)?;
        let memory = Memory::new(self.context.clone(), Allocation::default());
        memory.mapping.set(Some(mapping));
        Some((address, Box::new(memory)))
    }

    fn unmap(&self) {
        if let Some(mapping) = self.mapping.take() {
            mapping.close(&self.context.cuda.driver);
        }
    }

    unsafe fn redeem(&self, peer: Peer, ticket: &[u8], to: &Place, len: usize) -> bool {
        // SAFETY: the same condition.
        unsafe { self.context.redeem(peer, ticket, to, len) }.is_some()
    }
}
