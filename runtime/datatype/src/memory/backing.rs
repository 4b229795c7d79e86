use std::cell::Cell;
use std::rc::Rc;

use super::DeviceMemory;
use crate::datatype::Datatype;

/// What a span keeps alive.
pub enum Backing {
    /// Scratch memory. Its words are aligned for any type.
    Host(Box<[Cell<u128>]>),
    /// A GPU's memory. `byte` is the datatype of its spans that have no gaps.
    Device { memory: Box<dyn DeviceMemory>, byte: Rc<Datatype> },
}

impl Backing {
    pub fn zeroed(len: usize) -> Rc<Backing> {
        let words = Box::into_raw(vec![0u128; len.div_ceil(size_of::<u128>())].into_boxed_slice());
        // SAFETY: `Cell<u128>` has the layout of `u128`. Going this way leaves the pages untouched.
        Rc::new(Backing::Host(unsafe { Box::from_raw(words as *mut [Cell<u128>]) }))
    }

    #[inline(always)]
    fn words(&self) -> &[Cell<u128>] {
        match self {
            Backing::Host(words) => words,
            Backing::Device { .. } => &[],
        }
    }

    pub fn start(&self) -> *mut u8 {
        self.words().as_ptr().cast_mut().cast()
    }

    pub fn capacity(&self) -> usize {
        size_of_val(self.words())
    }
}
