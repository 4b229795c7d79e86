//! GPU memory of the runtime's own. It is kept between calls, since allocating and freeing wait for the whole GPU.
//!
//! Freeing memory that another process has mapped is undefined, and only that process knows whether it still has. So a
//! block that has had a ticket is never freed. It is used again, and counts towards the limit.

use std::cell::Cell;
use std::rc::Rc;

use crate::context::Context;
use crate::sys::{Allocation, CUDA_SUCCESS};

/// The driver packs smaller allocations together, and sharing one would expose its neighbours.
const GRAIN: usize = 2 << 20;

pub struct Block {
    pub address: usize,
    len: usize,
    pub allocation: Allocation,
    pub is_exported: Cell<bool>,
}

impl Context {
    /// `None` past the limit, or when the GPU is full.
    pub fn take_block(&self, len: usize) -> Option<Rc<Block>> {
        let is_idle = |block: &Rc<Block>| Rc::strong_count(block) == 1;
        let mut blocks = self.blocks.borrow_mut();
        if let Some(fit) = blocks.iter().filter(|it| is_idle(it) && it.len >= len).min_by_key(|it| it.len) {
            return Some(fit.clone());
        }
        // In coarse steps, so that slowly growing messages do not allocate each time.
        let len = len.checked_next_multiple_of(GRAIN.max(len.next_power_of_two() / 8))?;
        let can_free = |block: &Rc<Block>| is_idle(block) && !block.is_exported.get();
        let staying: usize = blocks.iter().filter(|block| !can_free(block)).map(|block| block.len).sum();
        let room = self.cuda.scratch_limit.checked_sub(staying).filter(|room| len <= *room)?;
        // Doubling keeps the outgrown blocks that stay smaller, all together, than the new one.
        let outgrown = blocks.iter().filter(|it| is_idle(it) && it.is_exported.get()).map(|it| it.len).max();
        let len = len.max(outgrown.unwrap_or(0).saturating_mul(2).min(room / GRAIN * GRAIN));
        let _current = self.enter();
        blocks.extract_if(.., |block| can_free(block)).for_each(|outgrown| self.free(outgrown.address));
        let address = self.allocate(len)?;
        let allocation = self.cuda.driver.allocation_at(address);
        blocks.push(Rc::new(Block { address, len, allocation, is_exported: Cell::new(false) }));
        blocks.last().cloned()
    }

    /// The context is current.
    pub fn allocate(&self, len: usize) -> Option<usize> {
        let mut address = 0;
        // SAFETY: `address` is a valid place for the result.
        (unsafe { self.cuda.driver.cuMemAlloc_v2(&mut address, len) } == CUDA_SUCCESS).then_some(address)
    }

    /// The context is current, and `address` is from [`Context::allocate`].
    pub fn free(&self, address: usize) {
        self.finish();
        // SAFETY: the stream, which alone used it, is idle.
        self.cuda.require("free GPU memory", unsafe { self.cuda.driver.cuMemFree_v2(address) });
    }
}
