//! Memory of the runtime's own, kept between calls so that collectives neither allocate nor fault pages in.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::Span;

const KEPT_BLOCKS: usize = 8;
const LARGEST_KEPT: usize = 16 << 20;

/// Its words are aligned for any type.
pub struct Scratch(Box<[Cell<u128>]>);

impl Scratch {
    pub fn new(len: usize) -> Rc<Scratch> {
        let words = Box::into_raw(vec![0u128; len.div_ceil(size_of::<u128>())].into_boxed_slice());
        // SAFETY: `Cell<u128>` has the layout of `u128`. Going this way leaves the pages untouched.
        Rc::new(Scratch(unsafe { Box::from_raw(words as *mut [Cell<u128>]) }))
    }

    pub fn start(&self) -> *mut u8 {
        self.0.as_ptr().cast_mut().cast()
    }

    pub fn capacity(&self) -> usize {
        size_of_val(&*self.0)
    }
}

#[derive(Default)]
pub struct ScratchPool(RefCell<Vec<Rc<Scratch>>>);

impl ScratchPool {
    /// The bytes are left over from earlier use.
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
    fn grow(&self, len: usize) -> Rc<Scratch> {
        if len > LARGEST_KEPT {
            return Scratch::new(len);
        }
        let (mut blocks, block) = (self.0.borrow_mut(), Scratch::new(len.next_power_of_two().max(256)));
        blocks.retain(|kept| Rc::strong_count(kept) > 1);
        if blocks.len() < KEPT_BLOCKS {
            blocks.push(block.clone());
        }
        block
    }
}
