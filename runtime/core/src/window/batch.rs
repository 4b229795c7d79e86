//! Knows when the operations towards one target are complete.
//!
//! Each unfinished access holds its batch, and each batch holds the next, so a batch is gone exactly when it and all
//! before it are complete. A flush seals the latest, so that other threads' later operations cannot delay it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};

#[derive(Default)]
pub struct Batch {
    is_sealed: Cell<bool>,
    next: Cell<Option<Rc<Batch>>>,
}

#[derive(Default)]
pub struct Batches(RefCell<Weak<Batch>>);

pub struct Sealed(Weak<Batch>);

impl Batches {
    pub fn join(&self) -> Rc<Batch> {
        let latest = self.0.borrow().upgrade();
        if let Some(open) = latest.clone().filter(|batch| !batch.is_sealed.get()) {
            return open;
        }
        let batch = Rc::<Batch>::default();
        latest.inspect(|sealed| sealed.next.set(Some(batch.clone())));
        self.0.replace(Rc::downgrade(&batch));
        batch
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.0.borrow().strong_count() == 0
    }

    /// `None` if everything is complete.
    #[inline(always)]
    pub fn seal(&self) -> Option<Sealed> {
        let latest = self.0.borrow().upgrade()?;
        latest.is_sealed.set(true);
        Some(Sealed(Rc::downgrade(&latest)))
    }
}

impl Sealed {
    pub fn is_complete(&self) -> bool {
        self.0.strong_count() == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_batch_waits_for_earlier_accesses_and_not_for_later_ones() {
        let batches = Batches::default();
        let mut accesses = Vec::new();
        let [first, second, third] = [(); 3].map(|()| {
            accesses.push(Some(batches.join()));
            batches.seal().unwrap()
        });
        accesses[1] = None;
        assert!(!first.is_complete() && !second.is_complete());
        accesses[0] = None;
        assert!(first.is_complete() && second.is_complete() && !third.is_complete());
        accesses[2] = None;
        assert!(batches.seal().is_none());
    }
}
