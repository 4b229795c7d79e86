//! GPU memory of the runtime's own. It is kept between calls, since allocating and freeing wait for the whole GPU.
//!
//! Freeing memory that another process has mapped is undefined, and only that process knows whether it still has. So a
//! block that has had a ticket is never freed. It is used again, and counts towards the limit.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use crate::stream::Stream;
use crate::sys::Allocation;

/// The least size of a block. The driver packs smaller allocations together, and sharing one would expose its
/// neighbours.
const GRAIN: usize = 2 << 20;

pub struct Block {
    pub address: usize,
    len: usize,
    pub allocation: Allocation,
    pub is_exported: Cell<bool>,
}

/// The blocks of one context. A block is busy while anything else holds it.
#[derive(Default)]
pub struct Scratch(RefCell<Vec<Rc<Block>>>);

impl Scratch {
    /// Takes an idle block of at least `len` bytes, or allocates one. Returns `None` past the limit, or when the GPU
    /// is full.
    pub fn take_block(&self, stream: &Stream, len: usize) -> Option<Rc<Block>> {
        let is_idle = |block: &Rc<Block>| Rc::strong_count(block) == 1;
        let mut blocks = self.0.borrow_mut();
        if let Some(fit) = blocks.iter().filter(|it| is_idle(it) && it.len >= len).min_by_key(|it| it.len) {
            return Some(fit.clone());
        }
        // In coarse steps, so that slowly growing messages do not allocate each time.
        let len = len.checked_next_multiple_of(GRAIN.max(len.next_power_of_two() / 8))?;
        let can_free = |block: &Rc<Block>| is_idle(block) && !block.is_exported.get();
        let staying: usize = blocks.iter().filter(|block| !can_free(block)).map(|block| block.len).sum();
        let room = stream.cuda.scratch_limit.checked_sub(staying).filter(|room| len <= *room)?;
        // Doubling keeps the outgrown blocks that stay smaller, all together, than the new one.
        let outgrown = blocks.iter().filter(|it| is_idle(it) && it.is_exported.get()).map(|it| it.len).max();
        let len = len.max(outgrown.unwrap_or(0).saturating_mul(2).min(room / GRAIN * GRAIN));
        let _current = stream.enter();
        for outgrown in blocks.extract_if(.., |block| can_free(block)) {
            stream.free(outgrown.address);
        }
        let address = stream.allocate(len)?;
        let allocation = stream.cuda.driver.allocation_at(address);
        blocks.push(Rc::new(Block { address, len, allocation, is_exported: Cell::new(false) }));
        blocks.last().cloned()
    }
}
