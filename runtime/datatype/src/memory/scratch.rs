//! Memory of the runtime's own, kept between calls so that collectives neither allocate nor fault pages in.

use std::cell::RefCell;
use std::rc::Rc;

use super::Span;
use super::backing::Backing;

const KEPT_BLOCKS: usize = 8;
const LARGEST_KEPT: usize = 16 << 20;

/// A few blocks of scratch memory. A block is free again once no span uses it.
#[derive(Default)]
pub struct ScratchPool(RefCell<Vec<Rc<Backing>>>);

impl ScratchPool {
    /// Returns `len` bytes, whose values are left over from earlier use.
    #[inline]
    pub fn take(&self, len: usize) -> Span {
        let fit = self
            .0
            .borrow()
            .iter()
            .find(|block| Rc::strong_count(block) == 1 && block.capacity() >= len)
            .cloned();
        Span::over(fit.unwrap_or_else(|| self.grow(len)), len)
    }

    #[cold]
    fn grow(&self, len: usize) -> Rc<Backing> {
        if len > LARGEST_KEPT {
            return Backing::zeroed(len);
        }
        let block = Backing::zeroed(len.next_power_of_two().max(256));
        let mut blocks = self.0.borrow_mut();
        blocks.retain(|kept| Rc::strong_count(kept) > 1);
        if blocks.len() < KEPT_BLOCKS {
            blocks.push(block.clone());
        }
        block
    }
}
