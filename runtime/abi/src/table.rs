//! The storage behind handles.

use std::cell::RefCell;
use std::rc::Rc;

use weft_core::Slab;

/// The objects of one kind, each with the number of handles to it that the program holds.
pub struct Table<T>(pub RefCell<Slab<(Rc<T>, u64)>>);

impl<T> Table<T> {
    pub const fn new() -> Table<T> {
        Table(RefCell::new(Slab::new()))
    }
}
