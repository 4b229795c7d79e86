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

    /// Returns a reference to the object at `index`. Every call does this for each handle, so it counts no borrow.
    #[inline(always)]
    pub fn get(&self, index: u32) -> Option<Rc<T>> {
        // SAFETY: the reference ends in this function, which runs nothing that could borrow the table.
        let slab = unsafe { self.0.try_borrow_unguarded() }.expect("no call is made while a table changes");
        slab.get(index).map(|(object, _)| object.clone())
    }
}
