use std::rc::Rc;

use weft_core::datatype::Operand;
use weft_core::gpu::{DeviceMemory, Place, Reader, Writer};
use weft_core::op::Builtin;
use weft_transport::Peer;

use crate::context::Context;
use crate::pipeline::Pipeline;
use crate::scratch::Block;
use crate::sys::Allocation;

/// One allocation, the program's or the runtime's own.
pub struct Memory {
    pub context: Rc<Context>,
    pub allocation: Allocation,
    /// Scratch memory is busy while it is held.
    pub _block: Option<Rc<Block>>,
}

impl DeviceMemory for Memory {
    fn gpu(&self) -> u64 {
        self.context.id
    }

    fn scratch(&self, len: usize) -> Option<(usize, Box<dyn DeviceMemory>)> {
        let block = self.context.take_block(len)?;
        let memory = Memory {
            context: self.context.clone(),
            allocation: block.allocation,
            _block: Some(block.clone()),
        };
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
        self.context.wait_for_program();
    }

    unsafe fn copy(&self, from: &Place, to: &Place, len: usize) {
        let _current = self.context.enter();
        // SAFETY: the same condition.
        unsafe { self.context.start_copy(from, to, len) };
        self.context.finish();
    }

    unsafe fn reduce(&self, what: (Builtin, Operand), left: usize, right: usize, len: usize) -> bool {
        let _current = self.context.enter();
        // SAFETY: the same condition.
        unsafe { self.context.start_reducing(what, left, right, len) }
            .map(|()| self.context.finish())
            .is_some()
    }

    fn ticket(&self, address: usize, len: usize) -> Option<Vec<u8>> {
        self.context.ticket(&self.allocation, address, len)
    }

    unsafe fn redeem(&self, peer: Peer, ticket: &[u8], to: &Place, len: usize) -> bool {
        // SAFETY: the same condition.
        unsafe { self.context.redeem(peer, ticket, to, len) }.is_some()
    }
}
