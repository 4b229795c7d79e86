//! Lets the simulator see each use of shared memory on its thread. No variant holds this.

use std::cell::RefCell;
use std::ops::Range;

/// It gets the addresses, and whether they are written.
pub type Observer = Box<dyn FnMut(Range<usize>, bool)>;

thread_local! {
    pub static OBSERVER: RefCell<Option<Observer>> = const { RefCell::new(None) };
}

pub fn observe(start: usize, len: usize, is_write: bool) {
    OBSERVER.with_borrow_mut(|observer| {
        observer.iter_mut().for_each(|observer| observer(start..start + len, is_write))
    });
}
