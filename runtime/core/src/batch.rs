//! Knows when all the operations so far are complete, such as those on one target of a window or in one send buffer.
//!
//! Each unfinished operation holds its batch, and each batch holds the next, so a batch is gone exactly when it and all
//! before it are complete. A flush seals the latest, so that other threads' later operations cannot delay it.

use std::cell::{Cell, RefCell};
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::task::{Context, Poll};

use weft_protocol::Signal;

#[derive(Default)]
pub struct Batch {
    is_sealed: Cell<bool>,
    next: Cell<Option<Rc<Batch>>>,
    completed: Signal,
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.completed.notify();
        // A loop drops the chain, which may be too long for recursion.
        let mut next = self.next.take();
        while let Some(batch) = next.and_then(Rc::into_inner) {
            next = batch.next.take();
        }
    }
}

/// The latest of a chain of batches.
#[derive(Default)]
pub struct Batches(RefCell<Weak<Batch>>);

/// A future that ends when a batch is complete.
pub struct Sealed(Weak<Batch>);

impl Batches {
    /// Returns the open batch, for a new operation to hold.
    pub fn join(&self) -> Rc<Batch> {
        let latest = self.0.borrow().upgrade();
        if let Some(open) = latest.clone().filter(|batch| !batch.is_sealed.get()) {
            return open;
        }
        let batch = Rc::<Batch>::default();
        if let Some(sealed) = latest {
            sealed.next.set(Some(batch.clone()));
        }
        self.0.replace(Rc::downgrade(&batch));
        batch
    }

    #[inline(always)]
    pub fn is_idle(&self) -> bool {
        self.0.borrow().strong_count() == 0
    }

    /// Closes the latest batch to new operations. Returns `None` if everything is complete.
    #[inline(always)]
    pub fn seal(&self) -> Option<Sealed> {
        let latest = self.0.borrow().upgrade()?;
        latest.is_sealed.set(true);
        Some(Sealed(Rc::downgrade(&latest)))
    }
}

impl Future for Sealed {
    type Output = ();

    fn poll(self: Pin<&mut Self>, context: &mut Context) -> Poll<()> {
        let Some(batch) = self.0.upgrade() else { return Poll::Ready(()) };
        batch.completed.subscribe(context.waker());
        Poll::Pending
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Sealed {
        fn is_complete(&self) -> bool {
            self.0.strong_count() == 0
        }
    }

    #[test]
    fn a_long_chain_of_complete_batches_behind_one_operation_is_dropped_with_it() {
        let batches = Batches::default();
        let first = batches.join();
        for _ in 0..1_000_000 {
            batches.seal();
            batches.join();
        }
        let last = batches.seal().unwrap();
        drop(first);
        assert!(last.is_complete());
    }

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
